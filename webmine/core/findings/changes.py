"""Find the trails, entries and exits whose share differs between two sets of sessions, with one row per cause.

The search is greedy: it takes the most significant difference and removes its sessions. A difference that persists in
the remaining sessions is another cause. One that disappears was a part of that trail, or a share that fell only
because the trail's share rose.

A trail must also differ in the same direction among the verified sessions, and gets the weaker of the two z-scores.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from webmine.core.base import limits
from webmine.core.findings.ngrams import END, START, NgramIndex, Trail, decode_trail, strip_boundaries
from webmine.core.findings.significance import (
    FloatArray,
    compute_design_effects,
    compute_hypothesis_weights,
    compute_p_values,
    compute_q_values,
    compute_z_scores,
)
from webmine.core.sessions.dataset import Sessions

FALSE_DISCOVERY_RATE = 0.05
MIN_SESSIONS = 10  # on both sides together; a smaller count cannot be significant
MIN_EXTENSION_SHARE = 0.6  # of a trail's change and z-score, for a longer trail to represent it
Z_SCORE_PENALTY = 0.85  # factor on the z-score of a less informative trail
UNEXPLAINED = -1  # the cause index of a session that belongs to no cause yet

CHANGE_SCHEMA = pl.Schema(
    {
        "trail": pl.List(pl.String),
        "before": pl.Int64(),
        "after": pl.Int64(),
        "q_value": pl.Float64(),
        "before_share": pl.Float64(),
        "after_share": pl.Float64(),
        "change": pl.Float64(),
        "kind": pl.String(),
        "related": pl.Int64(),  # the number of other trails that differ for the same cause
    }
)


def find_changes(sessions: Sessions, after_mask: NDArray[np.bool_]) -> pl.DataFrame:
    """Return a CHANGE_SCHEMA frame, largest change first. `after_mask` selects the second side; neither is empty."""
    search = _CauseSearch(sessions, after_mask)
    search.find_causes()
    return search.build_table().sort(pl.col("change").abs(), "q_value", descending=[True, False])


@dataclass
class _Cause:
    candidate: int  # index of the trail that represents it
    weighted_p_value: float  # p-value / hypothesis weight


class _CauseSearch:
    """The state of the greedy search.

    Per-trail arrays cover only the candidates: the trails that are significant enough in isolation to be reported.
    """

    def __init__(self, sessions: Sessions, after_mask: NDArray[np.bool_]) -> None:
        self.sessions, self.after_mask = sessions, after_mask
        self.sides = np.array([~after_mask, after_mask], float)
        self.totals = self.sides.sum(axis=1)

        min_count = max(MIN_SESSIONS, len(sessions) // limits.MAX_COMPARED_RARITY)
        self.ngrams = NgramIndex.from_sessions(sessions, min_count)
        test_indices = np.flatnonzero(self.ngrams.compute_distinct_mask() & (self.ngrams.session_counts >= min_count))
        incidence = self.ngrams.incidence[:, test_indices]
        counts = self.sides @ incidence
        design_effects = compute_design_effects(incidence, after_mask, sessions.attributes["visitor"])
        weights = compute_hypothesis_weights(incidence)
        z_scores = compute_z_scores(counts, self.totals, design_effects)
        if not sessions.verified_mask.all():
            verified_z_scores = self._compute_verified_z_scores(incidence)
            z_scores = np.clip(verified_z_scores, np.minimum(z_scores, 0), np.maximum(z_scores, 0))

        max_p_values = FALSE_DISCOVERY_RATE * np.minimum(weights * limits.MAX_CHANGES, 1)
        candidates = np.flatnonzero(compute_p_values(z_scores) <= max_p_values)
        self.trails = [self.ngrams.trails[index] for index in test_indices[candidates]]
        self.incidence, self.counts = incidence[:, candidates], counts[:, candidates]
        self.design_effects = design_effects[candidates]
        self.weights, self.z_scores = weights[candidates], z_scores[candidates]
        self.share_changes = self.counts[1] / self.totals[1] - self.counts[0] / self.totals[0]

        self.sessions_by_trail = self.ngrams.incidence.tocsc()
        # What each session adds to the share change of a trail that it contains.
        self.contributions = np.where(after_mask, 1 / self.totals[1], -1 / self.totals[0])
        self.causes: list[_Cause] = []
        self.session_causes = np.full(len(after_mask), UNEXPLAINED)
        self.remaining_counts, self.remaining_totals = self.counts.copy(), self.totals.copy()

    def find_causes(self) -> None:
        """Append to `causes` until no candidate is significant among the remaining sessions."""
        while len(self.causes) < limits.MAX_CHANGES and self.remaining_totals.all():
            scores = self._compute_remaining_scores()
            weighted_p_values = compute_p_values(scores) / self.weights
            significant_mask = (weighted_p_values <= FALSE_DISCOVERY_RATE * (len(self.causes) + 1)) & (scores > 0)
            if not significant_mask.any():
                return
            scores = np.where(significant_mask, scores, 0)
            candidate = self._select_candidate(scores)
            cause_index = self._find_existing_cause(candidate)
            if cause_index is None:
                candidate, cause_index = self._extend_candidate(candidate, scores), len(self.causes)
                self.causes.append(_Cause(candidate, weighted_p_values[candidate]))
            self._assign_sessions(self.trails[candidate], cause_index)

    def build_table(self) -> pl.DataFrame:
        q_values = compute_q_values(np.array([cause.weighted_p_value for cause in self.causes]))
        rows = []
        for index, cause in enumerate(self.causes):
            trail, counts = self.trails[cause.candidate], self.counts[:, cause.candidate]
            metrics = *map(int, counts), q_values[index], *counts / self.totals, self.share_changes[cause.candidate]
            steps = decode_trail(trail, self.sessions.page_names)
            rows.append((steps, *metrics, _classify_trail(trail), self._count_related_trails(index)))
        return pl.DataFrame(rows, CHANGE_SCHEMA, orient="row")

    def _compute_verified_z_scores(self, incidence: sparse.csr_array) -> FloatArray:
        """Return each trail's z-score on the verified sessions, or 0 if a side has none."""
        indices = np.flatnonzero(self.sessions.verified_mask)
        sides, incidence = self.sides[:, indices], incidence[indices]
        if not sides.any(axis=1).all():
            return np.zeros(incidence.shape[1])
        visitors = self.sessions.attributes["visitor"].gather(indices)
        design_effects = compute_design_effects(incidence, self.after_mask[indices], visitors)
        return compute_z_scores(sides @ incidence, sides.sum(axis=1), design_effects)

    def _compute_remaining_scores(self) -> FloatArray:
        """Return the smaller |z| of all sessions and of the remaining sessions, or 0 where their signs differ."""
        remaining_z_scores = compute_z_scores(self.remaining_counts, self.remaining_totals, self.design_effects)
        return np.clip(remaining_z_scores * np.sign(self.z_scores), 0, np.abs(self.z_scores))

    def _select_candidate(self, scores: FloatArray) -> int:
        """Return the candidate with the highest score.

        When a minority's share rises, the majority's falls just as significantly, so majority trails are penalized.
        """
        majority_mask = 2 * self.remaining_counts.sum(axis=0) > self.remaining_totals.sum()
        adjusted_scores = np.round(scores * np.where(majority_mask, Z_SCORE_PENALTY, 1), 6)
        return int(np.lexsort((self.z_scores > 0, adjusted_scores))[-1])

    def _find_existing_cause(self, candidate: int) -> int | None:
        """Return the cause whose sessions account for most of the change in `candidate` or in its rarest page."""
        trail, direction = self.trails[candidate], np.sign(self.z_scores[candidate])
        unigrams = [(page,) for page in strip_boundaries(trail)]
        rarest_unigram = min(unigrams, key=lambda page: self.ngrams.session_counts[self.ngrams.trail_indices[page]])
        for subtrail in (trail, rarest_unigram):
            indices = self._get_session_indices(subtrail)
            # Bin 0 is UNEXPLAINED, and bin i + 1 is cause i.
            change_by_cause = np.bincount(
                self.session_causes[indices] + 1, self.contributions[indices] * direction, len(self.causes) + 1
            )
            if self.causes and 2 * change_by_cause[1:].max() >= change_by_cause.sum() >= change_by_cause[0] > 0:
                cause_index = int(change_by_cause[1:].argmax())
                if np.sign(self.z_scores[self.causes[cause_index].candidate]) == direction:
                    return cause_index
        return None

    def _extend_candidate(self, candidate: int, scores: FloatArray) -> int:
        """Return the longest trail that contains the pages of `candidate` and retains most of its change.

        Among trails with equally many pages, each entry or exit marker is penalized.
        """
        counts, totals = self.remaining_counts, self.remaining_totals
        changes = counts[1] / totals[1] - counts[0] / totals[0]
        pages = strip_boundaries(self.trails[candidate])
        similar_indices: list[int] = np.flatnonzero(
            (changes / changes[candidate] >= MIN_EXTENSION_SHARE) & (scores >= MIN_EXTENSION_SHARE * scores[candidate])
        ).tolist()

        def get_rank(index: int) -> tuple[int, float]:
            step_count, page_count = len(self.trails[index]), len(strip_boundaries(self.trails[index]))
            return page_count, scores[index] * Z_SCORE_PENALTY ** (step_count - page_count)

        return max((index for index in similar_indices if _contains_pages(self.trails[index], pages)), key=get_rank)

    def _get_session_indices(self, trail: Trail) -> NDArray[np.integer]:
        matrix, column = self.sessions_by_trail, self.ngrams.trail_indices[trail]
        return np.asarray(matrix.indices[matrix.indptr[column] : matrix.indptr[column + 1]])

    def _assign_sessions(self, trail: Trail, cause_index: int) -> None:
        """Assign the remaining sessions that contain `trail` to `cause_index`, and subtract them from the counts."""
        indices = self._get_session_indices(trail)
        indices = indices[self.session_causes[indices] == UNEXPLAINED]
        self.session_causes[indices] = cause_index
        self.remaining_counts -= self.sides[:, indices] @ self.incidence[indices]
        self.remaining_totals -= self.sides[:, indices].sum(axis=1)

    def _count_related_trails(self, cause_index: int) -> int:
        """Count the other significant trails that have over half of their change in the sessions of `cause_index`."""
        indices = np.flatnonzero(self.session_causes == cause_index)
        explained_shares = self.contributions[indices] @ self.incidence[indices] / self.share_changes
        significant_mask = compute_p_values(self.z_scores) / self.weights <= FALSE_DISCOVERY_RATE * len(self.causes)
        significant_mask[self.causes[cause_index].candidate] = False
        return int(np.count_nonzero(significant_mask & (explained_shares > 0.5)))


def _contains_pages(trail: Trail, pages: Trail) -> bool:
    return any(trail[start : start + len(pages)] == pages for start in range(len(trail)))


def _classify_trail(trail: Trail) -> str:
    if trail[-1] == END:
        return "exit"
    if trail[0] == START:
        return "entry"
    return "page" if len(trail) == 1 else "trail"
