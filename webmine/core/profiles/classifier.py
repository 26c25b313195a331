"""The fitted rule that labels any session, at a cost linear in its views.

A session's topic is the one whose centroid is nearest. A multinomial naive Bayes model over pages and transitions then
chooses among that topic's classes (one per direction) and the background class of sessions that fit no profile.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.base.threads import map_in_threads
from webmine.core.profiles.labels import UNASSIGNED, Labels

ENTRY_FEATURE = 0  # precedes a session's first page
RARE_TRANSITION_KEYS = (2**62, 2**62 + 1)  # stand for all rare entries, and all other rare transitions
BATCH_SIZE = 10_000  # sessions, whose features then fit in the CPU's cache


@dataclass(frozen=True)
class Classifier:
    """Pages map to rows: a page of the training sample has its own, and the others share one per topic."""

    page_rows: NDArray[np.int32]  # by page id
    row_weights: NDArray[np.float32]
    row_scores: NDArray[np.float32]  # [row, topic]: weight × cosine
    row_features: NDArray[np.int32]
    transition_keys: NDArray[np.int64]  # sorted; it ends with `RARE_TRANSITION_KEYS`
    log_odds: NDArray[np.float32]  # [feature, class] against the background; transitions come last; no rows if unused
    prior_log_odds: NDArray[np.float32]  # by class
    topic_classes: NDArray[np.int32]  # [topic, direction]; both are the same class unless the topic is split
    class_labels: NDArray[np.int32]
    min_scores: NDArray[np.float32]  # by topic; they apply only without `log_odds`

    def label_sessions(self, page_ids: NDArray[np.int32], offsets: NDArray[np.int64]) -> NDArray[np.int32]:
        """Return each session's entry of `class_labels`, or `UNASSIGNED`."""
        session_count = len(offsets) - 1
        if not (session_count and len(self.topic_classes)):
            return np.full(session_count, UNASSIGNED, np.int32)
        class_labels = np.append(self.class_labels, UNASSIGNED).astype(np.int32)  # index -1 maps UNASSIGNED to itself

        def label_batch(start: int) -> NDArray[np.int32]:
            batch_offsets = offsets[start : start + BATCH_SIZE + 1]
            rows = self.page_rows.take(page_ids[batch_offsets[0] : batch_offsets[-1]])
            return class_labels[self._predict(rows, batch_offsets - batch_offsets[0])]

        return np.concatenate(list(map_in_threads(label_batch, range(0, session_count, BATCH_SIZE))))

    def extract_features(self, rows: NDArray[np.int32], offsets: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return two indices into `log_odds` for each view: of its page, and of the transition to it."""
        from webmine.core.profiles.scoring import replace_keys  # imports Numba

        features = np.empty((2, len(rows)), np.int64)
        features[0] = page_features = self.row_features.take(rows)
        features[1] = encode_transitions(page_features, offsets)
        slots = np.full(8 << len(self.transition_keys).bit_length(), -1, np.int32)
        replace_keys(features[1], self.transition_keys, slots, ENTRY_FEATURE)
        features[1] += self.row_features.max() + 1
        return features

    def to_frame(self) -> pl.DataFrame:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        rows = [(name, array.dtype.str, list(array.shape), array.tobytes()) for name, array in arrays.items()]
        return pl.DataFrame(rows, CLASSIFIER_SCHEMA, orient="row")

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> Self:
        """The arrays are writable, as a fitted classifier's are, or Numba would compile each kernel twice."""
        rows = frame.rows()
        return cls(**{name: np.frombuffer(bytearray(data), dtype).reshape(shape) for name, dtype, shape, data in rows})

    def find_topics(self, rows: NDArray[np.int32], offsets: NDArray[np.int64]) -> tuple[Labels, NDArray[np.float32]]:
        """Return each session's nearest topic, and its score: the cosine if the session's pages were orthogonal."""
        from webmine.core.profiles.scoring import score_topics

        row_count, topic_count = self.row_scores.shape
        scratch_arrays = np.full(row_count, -1), np.empty(topic_count, np.float32)
        topics, scores = np.empty(len(offsets) - 1, np.int64), np.empty(len(offsets) - 1, np.float32)
        score_topics(rows, offsets, self.row_scores, self.row_weights, *scratch_arrays, topics, scores)
        return topics, scores

    def _predict(self, rows: NDArray[np.int32], offsets: NDArray[np.int64]) -> Labels:
        from webmine.core.profiles.scoring import add_log_odds

        topics, best_scores = self.find_topics(rows, offsets)
        session_indices, candidates = np.arange(len(topics)), self.topic_classes[topics]
        if not len(self.log_odds):
            return np.where(best_scores >= self.min_scores[topics], candidates[:, 0], UNASSIGNED)
        log_odds = self.prior_log_odds[candidates]
        add_log_odds(self.extract_features(rows, offsets), offsets, candidates, self.log_odds, log_odds)
        directions = log_odds.argmax(axis=1)
        is_member = (log_odds[session_indices, directions] > 0) & (best_scores > 0)
        return np.where(is_member, candidates[session_indices, directions], UNASSIGNED)


CLASSIFIER_SCHEMA = pl.Schema(
    {"name": pl.String(), "dtype": pl.String(), "shape": pl.List(pl.Int64), "data": pl.Binary()}
)


def encode_transitions(page_features: NDArray[np.int32], offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return (previous feature, feature) as one integer for each view."""
    sources = np.roll(page_features, 1).astype(np.int64)
    sources[offsets[:-1]] = ENTRY_FEATURE
    return sources << 32 | page_features
