"""The kernels of `Classifier`. They take a row of the classifier for each view, and the offsets of the sessions."""

import numpy as np
from numpy.typing import NDArray

from webmine.core.base.kernel import kernel

Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Floats = NDArray[np.float32]

HASH_MULTIPLIER = 0x9E3779B97F4A7C15  # 2**64 divided by the golden ratio


@kernel
def score_topics(
    rows: Ints,
    offsets: Longs,
    row_scores: Floats,
    row_weights: Floats,
    last_sessions: Longs,
    totals: Floats,
    topics: Longs,
    scores: Floats,
) -> None:
    """Fill `topics` and `scores`. `last_sessions` (by row, initially -1) and `totals` (by topic) are scratch arrays."""
    for session in range(len(topics)):
        for topic in range(len(totals)):
            totals[topic] = 0
        squared_norm = np.float32(0)
        for view in range(offsets[session], offsets[session + 1]):
            row = rows[view]
            if last_sessions[row] != session:  # a row counts once in a session
                last_sessions[row] = session
                squared_norm += row_weights[row] * row_weights[row]
                for topic in range(len(totals)):
                    totals[topic] += row_scores[row, topic]
        best_topic = 0
        for topic in range(1, len(totals)):
            best_topic = topic if totals[topic] > totals[best_topic] else best_topic
        topics[session], scores[session] = best_topic, totals[best_topic] / np.sqrt(squared_norm)


@kernel
def replace_keys(keys: Longs, known_keys: Longs, slots: Ints, entry_feature: int) -> None:
    """Replace each transition of `keys` with its index in `known_keys`, whose last two stand for all unknown ones.

    `slots` is a hash table with linear probing: initially -1, and of a size that is a power of two.
    """
    for index in range(len(known_keys)):
        slots[_find_slot(known_keys[index], known_keys, slots)] = index
    for view in range(len(keys)):
        index = slots[_find_slot(keys[view], known_keys, slots)]
        keys[view] = index if index >= 0 else len(known_keys) - 1 - (keys[view] >> 32 == entry_feature)


@kernel
def _find_slot(key: int, known_keys: Longs, slots: Ints) -> int:
    slot = np.int64((np.uint64(key) * np.uint64(HASH_MULTIPLIER)) >> np.uint64(32)) & (len(slots) - 1)
    while slots[slot] >= 0 and known_keys[slots[slot]] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return int(slot)


@kernel
def add_log_odds(features: Longs, offsets: Longs, candidates: Ints, log_odds: Floats, totals: Floats) -> None:
    """Add to `totals[session, direction]` the `log_odds` of the session's `features` for that class of `candidates`."""
    for session in range(len(candidates)):
        for direction in range(2):
            class_id, total = candidates[session, direction], np.float32(0)
            for view in range(offsets[session], offsets[session + 1]):
                total += log_odds[features[0, view], class_id] + log_odds[features[1, view], class_id]
            totals[session, direction] += total
