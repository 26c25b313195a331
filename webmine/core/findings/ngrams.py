"""An index of the frequent trails (page n-grams) of a set of sessions, and of the sessions that contain each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from webmine.core.base import limits
from webmine.core.base.routes import ENTRY, EXIT
from webmine.core.sessions.dataset import Sessions

Trail = tuple[int, ...]  # page ids, optionally preceded by START or followed by END
START, END = -2, -1


@dataclass(frozen=True, eq=False)
class NgramIndex:
    trails: list[Trail]
    incidence: sparse.csr_array  # sessions × trails, with a 1 where the session contains the trail

    @classmethod
    def from_sessions(cls, sessions: Sessions, min_count: int) -> Self:
        """Index the trails that occur at least `min_count` times, extending the frequent ones by one step per pass."""
        boundaries = np.repeat(sessions.offsets, 2)[1:-1]
        tokens = np.insert(sessions.page_ids, boundaries, np.tile([START, END], len(sessions)))
        session_indices = np.repeat(np.arange(len(sessions), dtype=np.int32), sessions.lengths + 2)
        # For each occurrence: the position of its next token, and the index in `level` of its trail so far.
        positions, trail_ids = np.arange(len(tokens)), np.zeros(len(tokens), np.int64)
        level: list[Trail] = [()]
        trails, blocks, radix = [], [], len(sessions.page_names) - START
        for _ in range(limits.MAX_COMPARED_STEPS):
            keys, trail_ids = _encode_frequent_keys(trail_ids * radix + (tokens[positions] - START), min_count)
            level = [(*level[key // radix], key % radix + START) for key in keys]
            positions, trail_ids = positions[trail_ids >= 0], trail_ids[trail_ids >= 0]
            trails += level
            blocks.append(_build_incidence(session_indices[positions], trail_ids, (len(sessions), len(level))))
            extendable_mask = tokens[positions] != END
            positions, trail_ids = positions[extendable_mask] + 1, trail_ids[extendable_mask]
        return cls(trails, sparse.hstack(blocks, format="csr"))

    @cached_property
    def session_counts(self) -> NDArray[np.int64]:
        return np.bincount(self.incidence.indices, minlength=len(self.trails))

    @cached_property
    def trail_indices(self) -> dict[Trail, int]:
        return {trail: index for index, trail in enumerate(self.trails)}

    def compute_distinct_mask(self) -> NDArray[np.bool_]:
        """Among trails with identical sessions, select the one with the most pages and no redundant START or END."""
        keep_mask = np.array([bool(strip_boundaries(trail)) for trail in self.trails], np.bool_)
        session_counts = self.session_counts.tolist()
        for index, trail in enumerate(self.trails):
            for subtrail, step in ((trail[:-1], trail[-1]), (trail[1:], trail[0])):
                if subtrail and session_counts[self.trail_indices[subtrail]] == session_counts[index]:
                    keep_mask[self.trail_indices[subtrail] if step >= 0 else index] = False
        return keep_mask


def strip_boundaries(trail: Trail) -> Trail:
    """Return `trail` without START and END."""
    return tuple(step for step in trail if step >= 0)


def decode_trail(trail: Trail, page_names: pl.Series) -> list[str]:
    return [page_names[step] if step >= 0 else ENTRY if step == START else EXIT for step in trail]


def _encode_frequent_keys(keys: NDArray[np.int64], min_count: int) -> tuple[list[int], NDArray[np.int64]]:
    """Return the keys that occur at least `min_count` times, and each element's index among them or -1."""
    column = pl.Series("key", keys)
    frequent_keys = column.value_counts().filter(pl.col("count") >= min_count)["key"].sort()
    indices = column.replace_strict(frequent_keys, np.arange(len(frequent_keys)), default=-1, return_dtype=pl.Int64)
    return frequent_keys.to_list(), indices.to_numpy()


def _build_incidence(rows: NDArray[np.int32], columns: NDArray[np.int64], shape: tuple[int, int]) -> sparse.csr_array:
    matrix = sparse.csr_array((np.ones(len(rows), np.bool_), (rows, columns.astype(np.int32))), shape)
    return matrix.astype(np.float32)
