"""The Markov chain of a site's sessions, of a fixed order or with cloned states, as counts on sorted links."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webmine.core.trails.parameters import CLONED, MAX_ORDER
from webmine.core.trails.suffix_array import SuffixArray, freeze_arrays

Counts = NDArray[np.int64]
Probabilities = NDArray[np.float64]
Mask = NDArray[np.bool_]

NONE = -1  # as a state, the target of an exit; as a link, a transition that was never observed
PAGE_BITS = 32
CLONING_SIGNIFICANCE_LEVEL = 0.05  # the probability of at least one clone when the sessions are first-order


@dataclass(frozen=True, eq=False)
class Chain:
    """A transition matrix in compressed sparse row form. A link is one observed transition.

    A state is an n-gram: the last pages of a trail. States are sorted by length, so single-page states come first.
    """

    first_pages: Counts  # by single-page state: its page id
    entry_counts: Counts  # by single-page state: the number of sessions that start there
    view_counts: Counts  # by state: its number of occurrences
    lengths: Counts  # by state: its number of pages
    suffix_states: Counts  # by state: the longest state that is a proper suffix of it
    offsets: Counts  # state s has the links offsets[s]:offsets[s + 1], by descending count
    pages: Counts  # by link: the next page id
    targets: Counts  # by link: the next state
    counts: Counts  # by link: its number of occurrences

    def __post_init__(self) -> None:
        freeze_arrays(self)

    @cached_property
    def total_views(self) -> int:
        return int(self.view_counts[: len(self.entry_counts)].sum())

    @cached_property
    def session_count(self) -> int:
        return int(self.entry_counts.sum())

    @cached_property
    def sources(self) -> Counts:
        """By link: its source state."""
        return np.repeat(np.arange(len(self.view_counts)), np.diff(self.offsets))

    @cached_property
    def prefix_states(self) -> Counts:
        """By state: the state without its last page."""
        extends_source = (self.targets != NONE) & (self.lengths[self.targets] > self.lengths[self.sources])
        prefix_states = np.full(len(self.view_counts), NONE)
        prefix_states[self.targets[extends_source]] = self.sources[extends_source]
        return prefix_states

    @cached_property
    def last_pages(self) -> Counts:
        """By state: the id of its last page."""
        pages = np.zeros(len(self.view_counts) + 1, np.int64)
        pages[self.targets] = self.pages
        pages[: len(self.first_pages)] = self.first_pages
        return pages[:-1]

    @cached_property
    def suffix_links(self) -> Counts:
        """By link: the link to the same page from the suffix state of its source."""
        return self.find_links(self.suffix_states[self.sources], self.pages)

    @cached_property
    def _link_index(self) -> tuple[Counts, Counts]:
        """The sorted (source, page) keys, and the link of each."""
        keys = (self.sources << PAGE_BITS) + self.pages
        links = np.argsort(keys, kind="stable")
        return keys[links], links

    def compute_initial_probabilities(self, entry_weight: float) -> Probabilities:
        """Return π for each single-page state: its shares of views and of entries, mixed by `entry_weight`."""
        view_shares = self.view_counts[: len(self.entry_counts)] / self.total_views
        if not entry_weight:
            return view_shares
        return (1 - entry_weight) * view_shares + entry_weight * self.entry_counts / self.session_count

    def get_level(self, length: int) -> slice:
        """Return the range of the states that have `length` pages."""
        return slice(*np.searchsorted(self.lengths, [length, length + 1]))

    def find_page_states(self, pages: NDArray[np.integer]) -> Counts:
        """Return the single-page state of each page id, or NONE."""
        return _look_up_values(self.first_pages, np.arange(len(self.first_pages)), pages)

    def find_links(self, states: Counts, pages: NDArray[np.integer]) -> Counts:
        """Return the link from `states[i]` to `pages[i]` for each i, or NONE."""
        return _look_up_values(*self._link_index, (states << PAGE_BITS) + pages)

    def follow_route(self, route: Sequence[int]) -> Counts:
        """Return the links along `route`, up to its first unobserved transition."""
        links, state = [], self.find_page_states(np.array(route[:1]))
        for page in route[1:]:
            link = self.find_links(state, np.array([page]))
            if link[0] == NONE:
                break
            links.append(link[0])
            state = self.targets[link]
        return np.array(links, np.int64)

    def find_state(self, route: Sequence[int]) -> int:
        """Return the state whose pages are exactly `route`, or NONE."""
        states = [*self.find_page_states(np.array(route[:1])), *self.targets[self.follow_route(route)]]
        return int(states[-1]) if len(states) == len(route) == self.lengths[states[-1]] else NONE

    def select_states(self, keep_mask: Mask) -> Chain:
        """Return the chain of the states in `keep_mask`. Links to other states go to their longest selected suffix.

        `keep_mask` must select every single-page state, and the prefix of each selected state.
        """
        new_states = np.append(np.cumsum(keep_mask) - 1, NONE)
        for length in range(2, self.lengths.max(initial=0) + 1):
            dropped_states = np.flatnonzero(~keep_mask & (self.lengths == length))
            new_states[dropped_states] = new_states[self.suffix_states[dropped_states]]
        link_mask = keep_mask[self.sources]
        return Chain(
            first_pages=self.first_pages,
            entry_counts=self.entry_counts,
            view_counts=self.view_counts[keep_mask],
            lengths=self.lengths[keep_mask],
            suffix_states=new_states[self.suffix_states[keep_mask]],
            offsets=np.append(0, np.cumsum(np.diff(self.offsets)[keep_mask])),
            pages=self.pages[link_mask],
            targets=new_states[self.targets[link_mask]],
            counts=self.counts[link_mask],
        )


def _look_up_values(sorted_keys: Counts, values: Counts, queries: NDArray[np.integer]) -> Counts:
    if not len(sorted_keys):
        return np.full(len(queries), NONE)
    indices = np.minimum(np.searchsorted(sorted_keys, queries), len(sorted_keys) - 1)
    return np.where(sorted_keys[indices] == queries, values[indices], NONE)


def build_chain(suffix_array: SuffixArray, order: int = 1) -> Chain:
    """Return the chain whose states are the observed n-grams of up to `order` pages."""
    text, positions, exit_id = suffix_array.text, suffix_array.positions, suffix_array.exit_id
    ngram_levels = [_find_ngrams(suffix_array, length) for length in range(1, order + 2)]
    state_levels = [level.exclude_page(exit_id) for level in ngram_levels[:order]]
    level_sizes = [len(level.first_ranks) for level in state_levels]
    level_offsets = np.cumsum([0, *level_sizes])
    page_states = np.full(exit_id + 1, NONE)
    page_states[state_levels[0].pages] = np.arange(level_sizes[0])
    ranks_by_position = np.zeros(len(text) if order > 1 else 0, np.int32)
    if order > 1:
        ranks_by_position[positions] = np.arange(len(positions), dtype=np.int32)

    def find_states(ranks: NDArray[np.integer], length: int) -> Counts:
        indices = np.searchsorted(state_levels[length - 1].first_ranks, ranks, "right") - 1
        return np.asarray(level_offsets[length - 1] + indices)

    def find_suffix_states(level: _NGrams, suffix_length: int) -> Counts:
        if suffix_length == 1:
            return page_states[level.pages]
        return find_states(ranks_by_position[positions[level.first_ranks] + 1], suffix_length)

    # An n-gram is a link from the state of its first n − 1 pages. Its target is the n-gram itself, or, when
    # n exceeds `order`, the n-gram without its first page.
    link_levels = ngram_levels[1:]
    sources = np.concatenate([find_states(level.first_ranks, length) for length, level in enumerate(link_levels, 1)])
    longer_targets = [find_states(level.first_ranks, length) for length, level in enumerate(link_levels[:-1], 2)]
    targets = np.concatenate([*longer_targets, find_suffix_states(link_levels[-1], order)])
    suffix_states = [find_suffix_states(level, length) for length, level in enumerate(state_levels[1:], 1)]
    pages = np.concatenate([level.pages for level in link_levels])
    counts = np.concatenate([level.counts for level in link_levels])
    targets[pages == exit_id] = NONE

    link_order = np.argsort(sources * (counts.max(initial=0) + 1) - counts, kind="stable")
    return Chain(
        first_pages=state_levels[0].pages,
        entry_counts=np.bincount(text[suffix_array.session_starts], minlength=exit_id)[state_levels[0].pages],
        view_counts=np.concatenate([level.counts for level in state_levels]),
        lengths=np.repeat(np.arange(1, order + 1), level_sizes),
        suffix_states=np.concatenate([np.full(level_sizes[0], NONE), *suffix_states]),
        offsets=np.searchsorted(sources, np.arange(level_offsets[-1] + 1)),
        pages=pages[link_order],
        targets=targets[link_order],
        counts=counts[link_order],
    )


class _NGrams(NamedTuple):
    """The distinct n-grams of one length: their first ranks in the suffix array, occurrence counts and last pages."""

    first_ranks: Counts
    counts: Counts
    pages: Counts

    def exclude_page(self, page: int) -> _NGrams:
        return _NGrams(*(column[self.pages != page] for column in self))


def _find_ngrams(suffix_array: SuffixArray, length: int) -> _NGrams:
    text, positions = suffix_array.text, suffix_array.positions
    first_ranks = np.flatnonzero(suffix_array.lcp < length)
    counts = np.diff(first_ranks, append=len(positions))
    for step in range(1, length - 1):
        in_session = text[positions[first_ranks] + step] != suffix_array.exit_id
        first_ranks, counts = first_ranks[in_session], counts[in_session]
    return _NGrams(first_ranks, counts, text[positions[first_ranks] + length - 1].astype(np.int64))


def build_order_chain(suffix_array: SuffixArray, order: str) -> Chain:
    """Return the chain for one of ORDERS."""
    if order != CLONED:
        return build_chain(suffix_array, int(order))
    full_chain = build_chain(suffix_array, MAX_ORDER)
    return full_chain.select_states(select_cloned_states(full_chain))


def select_cloned_states(chain: Chain) -> Mask:
    """Return the mask of the states that cloning retains: the single pages, the clones and the clones' prefixes.

    A state is a clone if the rate of one of its links differs significantly from the rate in the other occurrences
    of its suffix state.
    """
    links = np.flatnonzero(chain.suffix_links != NONE)
    states = chain.sources[links]
    log_ratios = _compute_log_likelihood_ratio(
        chain.counts[links],
        chain.view_counts[states],
        chain.counts[chain.suffix_links[links]],
        chain.view_counts[chain.suffix_states[states]],
    )
    # Under the null hypothesis P(log ratio > x) < 2·exp(−x) (Chernoff), and each link is one test (Bonferroni).
    critical_value = np.log(2 * max(len(links), 1) / CLONING_SIGNIFICANCE_LEVEL)
    keep_mask: Mask = chain.lengths == 1
    keep_mask[states[log_ratios > critical_value]] = True
    for length in range(chain.lengths.max(initial=0), 1, -1):
        level = chain.get_level(length)
        keep_mask[chain.prefix_states[level][keep_mask[level]]] = True
    return keep_mask


def _compute_log_likelihood_ratio(
    successes: Counts, trials: Counts, total_successes: Counts, total_trials: Counts
) -> Probabilities:
    """Compare separate binomial rates for a sample and for the rest of the total with one pooled rate."""
    sample = _compute_log_likelihood(successes, trials)
    remainder = _compute_log_likelihood(total_successes - successes, total_trials - trials)
    return sample + remainder - _compute_log_likelihood(total_successes, total_trials)


def _compute_log_likelihood(successes: Counts, trials: Counts) -> Probabilities:
    return _compute_x_log_x(successes) + _compute_x_log_x(trials - successes) - _compute_x_log_x(trials)


def _compute_x_log_x(counts: Counts) -> Probabilities:
    return np.asarray(counts * np.log(np.maximum(counts, 1)))
