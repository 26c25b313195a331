"""The entry point of trail mining for pages, commands and jobs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from webmine.core.base import limits
from webmine.core.sessions.dataset import Sessions
from webmine.core.trails.chain import NONE, Chain, Probabilities, build_order_chain
from webmine.core.trails.parameters import AUTO, TrailParameters
from webmine.core.trails.prediction import HoldoutEvaluation
from webmine.core.trails.result import IS_OVERRATED, SearchMetadata, Trails
from webmine.core.trails.search import NODE_DTYPE, SearchCriteria, SearchResult, search_trails
from webmine.core.trails.suffix_array import SuffixArray
from webmine.core.trails.thresholds import resolve_criteria
from webmine.core.trails.trees import find_parents, sum_ancestors


class TrailMiner:
    """Builds and retains the suffix array, the chains and the holdout evaluation of `sessions`."""

    def __init__(self, sessions: Sessions, suffix_array: SuffixArray | None = None) -> None:
        self.sessions = sessions
        self.suffix_array = suffix_array or SuffixArray.from_sessions(sessions)
        self._chains: dict[str, Chain] = {}  # by order

    @cached_property
    def evaluation(self) -> HoldoutEvaluation:
        return HoldoutEvaluation.from_sessions(self.sessions)

    def resolve_order(self, order: str) -> str:
        """Return `order`, or for AUTO the order with the lowest holdout log-loss."""
        return self.evaluation.best_order if order == AUTO else order

    def get_chain(self, order: str) -> Chain:
        order = self.resolve_order(order)
        if order not in self._chains:
            self._chains[order] = build_order_chain(self.suffix_array, order)
        return self._chains[order]

    def get_index(self, order: str) -> TrailIndex:
        return TrailIndex(self.suffix_array, self.get_chain(order), self.resolve_order(order))

    def mine_trails(self, parameters: TrailParameters, max_trails: int = limits.MAX_TRAILS_PER_RUN) -> Trails:
        return self.get_index(parameters.order).mine_trails(parameters, max_trails)


@dataclass(frozen=True, eq=False)
class TrailIndex:
    """A chain and the suffix array that it was built from. Picklable and thread-safe.

    Neither depends on the thresholds, so a search costs time in proportion to its result. `order` is never AUTO, and
    the methods ignore `parameters.order`.
    """

    suffix_array: SuffixArray
    chain: Chain
    order: str

    def mine_trails(self, parameters: TrailParameters, max_trails: int = limits.MAX_TRAILS_PER_RUN) -> Trails:
        """Return the trails above the cut-point, or raise `TooManyTrailsError` if they exceed `max_trails`."""
        criteria = resolve_criteria(self.chain, parameters)
        return self._build_result(search_trails(self.chain, criteria, max_trails), criteria)

    def build_empty_result(self, parameters: TrailParameters) -> Trails:
        """Return a result with resolved thresholds and no trails, to display after `TooManyTrailsError`."""
        criteria = resolve_criteria(self.chain, parameters)
        return self._build_result(SearchResult(np.empty(0, NODE_DTYPE), 0, 0), criteria)

    def evaluate_trail(self, route: Sequence[str], parameters: TrailParameters) -> dict[str, float] | None:
        """Return the row that `mine_trails` would give `route` at any λ, or None if its first page has no views."""
        chain, page_ids = self.chain, self.suffix_array.get_page_ids(route)
        first_state, links = chain.find_state(page_ids[:1]), chain.follow_route(page_ids)
        if first_state == NONE:
            return None
        factors = np.zeros(len(page_ids))
        factors[0] = chain.compute_initial_probabilities(float(parameters.entry_weight))[first_state]
        factors[1 : len(links) + 1] = chain.counts[links] / chain.view_counts[chain.sources[links]]
        lengths = np.arange(1, len(page_ids) + 1)
        nodes = pl.DataFrame({"page": page_ids, "length": lengths, "probability": factors.cumprod()})
        return self._add_observations(nodes).with_columns(overrated=IS_OVERRATED).row(-1, named=True)

    def _build_result(self, result: SearchResult, criteria: SearchCriteria) -> Trails:
        nodes = pl.DataFrame({name: result.nodes[name].copy() for name in ("page", "length", "probability", "cut")})
        metadata = SearchMetadata(
            sessions=self.suffix_array.session_count,
            support=float(criteria.support),
            confidence=float(criteria.confidence),
            order=self.order,
            operations=result.operation_count,
        )
        return Trails(self.suffix_array.names, self._add_observations(nodes), metadata)

    def _add_observations(self, nodes: pl.DataFrame) -> pl.DataFrame:
        """Add the observed counts, the occurrences `expected` under the chain, and the `lift` over the baseline."""
        pages, lengths = np.array(nodes["page"], np.int32), np.array(nodes["length"], np.int32)
        counts, parents, is_root = self.suffix_array.count_nodes(pages, lengths), find_parents(lengths), lengths == 1
        occurrences, probabilities = counts["walks"], nodes["probability"].to_numpy()
        # A first page's occurrences divided by its π convert the probabilities below it to expected occurrences.
        scales = np.divide(occurrences, probabilities, np.zeros(len(pages)), where=is_root & (probabilities > 0))
        with np.errstate(divide="ignore", invalid="ignore"):
            log_factors = np.log(np.where(is_root, occurrences, self._compute_baseline_probabilities()[pages]))
            lift = np.exp((np.log(occurrences) - sum_ancestors(parents, log_factors)) / np.maximum(lengths - 1, 1))
        expected = probabilities * sum_ancestors(parents, scales)
        return nodes.with_columns(**counts, expected=expected, lift=np.nan_to_num(lift))

    def _compute_baseline_probabilities(self) -> Probabilities:
        """Return the probability of each page id, and of the exit, if next pages are drawn by their share of views."""
        chain, probabilities = self.chain, np.zeros(self.suffix_array.exit_id + 1)
        probabilities[-1] = chain.session_count / max(chain.total_views, 1)
        probabilities[chain.first_pages] = (1 - probabilities[-1]) * chain.compute_initial_probabilities(0)
        return probabilities
