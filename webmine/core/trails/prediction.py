"""Next-page prediction with Witten–Bell smoothing, and the evaluation of each Markov order on held-out sessions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from webmine.core.base import limits
from webmine.core.sessions.dataset import Sessions
from webmine.core.trails.chain import NONE, Chain, Counts, Mask, Probabilities, build_chain, select_cloned_states
from webmine.core.trails.parameters import CLONED, MAX_ORDER, ORDERS
from webmine.core.trails.suffix_array import SuffixArray

HOLDOUT_INTERVAL = 5  # one session in five is held out


class Predictor:
    """P(page | state) = (count + T · P(page | suffix state)) / (views + T), for a state with T links.

    A state outside `keep_mask` backs off entirely to its suffix state.
    """

    def __init__(self, chain: Chain, exit_id: int, keep_mask: Mask | None = None) -> None:
        keep_mask = np.ones(len(chain.view_counts), np.bool_) if keep_mask is None else keep_mask
        self.chain, self.exit_id, self.keep_mask = chain, exit_id, keep_mask
        out_degrees = np.diff(chain.offsets)
        self._count_weights = np.where(keep_mask, 1 / (chain.view_counts + out_degrees), 0)
        self._backoff_weights = np.where(keep_mask, out_degrees / (chain.view_counts + out_degrees), 1)
        first_order_links = slice(0, chain.offsets[len(chain.entry_counts)])
        counts = 1 + np.bincount(chain.pages[first_order_links], chain.counts[first_order_links], minlength=exit_id + 1)
        self.unigram_probabilities: Probabilities = counts / counts.sum()

    def interpolate_probabilities(
        self, states: Counts, counts: Counts, suffix_probabilities: Probabilities
    ) -> Probabilities:
        """Return P(page | state) from the page's `counts` after `states` and its probability after their suffixes."""
        return counts * self._count_weights[states] + self._backoff_weights[states] * suffix_probabilities

    def predict_next_page(self, route: Sequence[int]) -> Probabilities:
        """Return the probability of each page id after `route`."""
        chain, probabilities = self.chain, self.unigram_probabilities
        for length in range(1, min(len(route), MAX_ORDER) + 1):
            state = chain.find_state(route[-length:])
            if state != NONE:
                links, counts = slice(*chain.offsets[state : state + 2]), np.zeros(len(probabilities), np.int64)
                counts[chain.pages[links]] = chain.counts[links]
                probabilities = self.interpolate_probabilities(np.array([state]), counts, probabilities)
        return probabilities

    @cached_property
    def link_probabilities(self) -> Probabilities:
        """By link: its smoothed probability."""
        chain = self.chain
        probabilities = self.unigram_probabilities[chain.pages]
        for length in range(1, MAX_ORDER + 1):
            level = chain.get_level(length)
            links = slice(chain.offsets[level.start], chain.offsets[level.stop])
            suffix_probabilities = probabilities[links if length == 1 else chain.suffix_links[links]]
            probabilities[links] = self.interpolate_probabilities(
                chain.sources[links], chain.counts[links], suffix_probabilities
            )
        return probabilities

    @cached_property
    def predicted_pages(self) -> Counts:
        """By state, and last for NONE: the likeliest next page, from its own links or else from its suffix state."""
        chain = self.chain
        probabilities = np.where(chain.pages == self.exit_id, 0, self.link_probabilities)
        page_probabilities = self.unigram_probabilities[: self.exit_id]
        maxima = np.append(np.maximum.reduceat(probabilities, chain.offsets[:-1]), page_probabilities.max())
        predictions = np.full(len(maxima), page_probabilities.argmax())
        best_links = np.flatnonzero(probabilities == maxima[chain.sources])
        states, first_indices = np.unique(chain.sources[best_links], return_index=True)
        predictions[states] = chain.pages[best_links[first_indices]]
        for length in range(1, MAX_ORDER + 1):
            level = chain.get_level(length)
            suffixes = chain.suffix_states[level]
            backoff_maxima = self._backoff_weights[level] * maxima[suffixes]
            predictions[level] = np.where(backoff_maxima >= maxima[level], predictions[suffixes], predictions[level])
            maxima[level] = np.maximum(backoff_maxima, maxima[level])
        return predictions


def select_order_states(chain: Chain, order: str) -> Mask:
    """Return the mask of the states that `order` uses in a chain of MAX_ORDER."""
    return select_cloned_states(chain) if order == CLONED else chain.lengths <= int(order)


@dataclass(frozen=True, eq=False)
class HoldoutEvaluation:
    """A chain of MAX_ORDER built from the training sessions, and the page views of the held-out sessions."""

    chain: Chain
    visitor_counts: Counts  # by page id, in the training sessions
    exit_id: int
    session_count: int  # of held-out sessions
    next_pages: Counts  # by view; `exit_id` after a session's last view
    states: list[Counts]  # by length, then by view: the state of that length that ends at the view, or NONE
    links: list[Counts]  # by length, then by view: the link from that state to the next page, or NONE

    @classmethod
    def from_sessions(cls, sessions: Sessions) -> HoldoutEvaluation:
        training_sessions, test_sessions = split_sessions(sessions)
        suffix_array = SuffixArray.from_sessions(training_sessions)
        chain = build_chain(suffix_array, MAX_ORDER)
        exit_id = len(sessions.page_names)
        next_pages = np.roll(test_sessions.page_ids.astype(np.int64), -1)
        next_pages[test_sessions.offsets[1:] - 1] = exit_id

        states, links = [chain.find_page_states(test_sessions.page_ids)], []
        for _ in range(MAX_ORDER):
            links.append(chain.find_links(states[-1], next_pages))
            states.append(np.roll(np.where(links[-1] == NONE, NONE, chain.targets[links[-1]]), 1))
        visitor_counts = suffix_array.count_visitors_by_page()
        return cls(chain, visitor_counts, exit_id, len(test_sessions), next_pages, states[:-1], links)

    @property
    def click_count(self) -> int:
        """The number of held-out views that have a next page."""
        return int(np.count_nonzero(self.next_pages != self.exit_id))

    @cached_property
    def scores(self) -> pl.DataFrame:
        """One row per order (column `memory`).

        `states` is the size of its chain, `log_loss` is in bits per view with exits included, and `guessed` is its
        accuracy on next pages.
        """
        if not self.click_count:
            return pl.DataFrame(schema={"memory": str, "states": int, "log_loss": float, "guessed": float})
        # One predictor serves every fixed order: restricted to states of up to n pages, it is that of order n.
        predictor = Predictor(self.chain, self.exit_id)
        cloned_predictor = Predictor(self.chain, self.exit_id, select_cloned_states(self.chain))
        rows = [
            self._score_order(order, predictor, select_order_states(self.chain, order))
            for order in ORDERS
            if order != CLONED
        ]
        return pl.DataFrame([*rows, self._score_order(CLONED, cloned_predictor, cloned_predictor.keep_mask)])

    @property
    def best_order(self) -> str:
        """The order with the lowest log-loss; on a tie, the one with the fewest states."""
        return str(self.scores.sort("log_loss", "states", maintain_order=True)["memory"].first() or ORDERS[0])

    def find_longest_states(self, state_mask: Mask) -> Counts:
        """Return, for each view, the longest state in `state_mask` that ends at it, or NONE."""
        longest_states = np.full(len(self.next_pages), NONE)
        for states in self.states:
            longest_states = np.where((states != NONE) & state_mask[states], states, longest_states)
        return longest_states

    def _score_order(self, order: str, predictor: Predictor, state_mask: Mask) -> dict[str, str | float]:
        probabilities = predictor.unigram_probabilities[self.next_pages]
        for states, links in zip(self.states, self.links, strict=True):
            views = np.flatnonzero((states != NONE) & state_mask[states])
            counts = np.where(links[views] == NONE, 0, self.chain.counts[links[views]])
            probabilities[views] = predictor.interpolate_probabilities(states[views], counts, probabilities[views])
        predictions = predictor.predicted_pages[self.find_longest_states(state_mask)]
        return {
            "memory": order,
            "states": int(state_mask.sum()),
            "log_loss": float(-np.log2(probabilities).mean()),
            "guessed": float(np.count_nonzero(predictions == self.next_pages) / self.click_count),
        }


def split_sessions(sessions: Sessions) -> tuple[Sessions, Sessions]:
    """Split the sessions of the last MAX_EVALUATION_VIEWS views into training and held-out sessions.

    The latest fifth is held out, or every fifth session if any start time is null.
    """
    recent_mask = sessions.offsets[:-1] >= len(sessions.page_ids) - limits.MAX_EVALUATION_VIEWS
    sessions = sessions if recent_mask.all() else sessions.take(recent_mask)
    indices = np.arange(len(sessions))
    if sessions.attributes["start"].has_nulls():
        holdout_mask = indices % HOLDOUT_INTERVAL == HOLDOUT_INTERVAL - 1
    else:
        holdout_mask = indices >= len(sessions) - len(sessions) // HOLDOUT_INTERVAL
    return sessions.take(~holdout_mask), sessions.take(holdout_mask)
