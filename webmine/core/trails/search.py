"""Borges and Levene's depth-first search for the trails above a cut-point, with exact comparison of ties."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numba import njit
from numpy.typing import NDArray

from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.trails.chain import NONE, Chain, Counts, Probabilities
from webmine.core.trails.exact_threshold import (
    ExactThreshold,
    build_step_threshold,
    build_trail_threshold,
    exceeds_threshold,
)

TIE_TOLERANCE = 1e-12  # relative; the rounding error of a product of MAX_TRAIL_LENGTH ratios is under a tenth of this
MAX_INITIAL_CAPACITY = 2**25  # in nodes; memory pages that are never written are never allocated
SENTINEL_PROBABILITY = -1.0  # of the record that terminates each state's transitions; below any threshold

NODE_DTYPE = np.dtype(
    [
        ("probability", np.float64),
        ("page", np.int32),
        ("length", np.int16),
        ("cut", np.bool_),  # truncated at MAX_TRAIL_LENGTH
    ],
    align=True,
)
# A link, denormalized so that the search reads one record per node and never reads a leaf's state.
TRANSITION_DTYPE = np.dtype(
    [
        ("probability", np.float64),
        ("max_next_probability", np.float64),  # of the target state's transitions
        ("next_offset", np.int32),  # the index of the target state's first transition
        ("next_count", np.int32),  # the number of the target state's transitions
        ("page", np.int32),
        ("link", np.int32),  # the index in the chain
    ],
    align=True,
)

_transition_cache: WeakKeyDictionary[Chain, dict[bool, NDArray[np.void]]] = WeakKeyDictionary()


class TooManyTrailsError(UserError):
    """A search exceeded `max_trails`, or the limit on their total length."""


@dataclass(frozen=True)
class SearchCriteria:
    """`TrailParameters` with both thresholds resolved, as exact fractions."""

    support: Fraction
    confidence: Fraction
    entry_weight: Fraction = Fraction(0)
    exits: bool = False
    separate: bool = False


class SearchResult(NamedTuple):
    """The trails above the cut-point, as NODE_DTYPE records in depth-first order. The leaves are the maximal trails."""

    nodes: NDArray[np.void]
    trail_count: int
    operation_count: int  # as in the paper: one per page, and one per link out of each node


def search_trails(chain: Chain, criteria: SearchCriteria, max_trails: int = limits.MAX_TRAILS_PER_RUN) -> SearchResult:
    """Return the tree of trails, or raise `TooManyTrailsError` if it has more than `max_trails` leaves."""
    # There are at most 1/λ trails, so a capacity of 2/λ nodes nearly always avoids the second pass.
    capacity = min(2 // (criteria.support * criteria.confidence), 4 * max_trails, MAX_INITIAL_CAPACITY)
    nodes = np.empty(capacity, NODE_DTYPE)
    node_count, trail_count, operation_count = _run_search(chain, criteria, max_trails, nodes)
    if node_count > capacity:
        nodes = np.empty(node_count, NODE_DTYPE)
        _run_search(chain, criteria, max_trails, nodes)
    return SearchResult(nodes[:node_count], trail_count, operation_count)


def count_trails(chain: Chain, criteria: SearchCriteria, max_trails: int) -> int:
    """Return the number of maximal trails without storing them."""
    return _run_search(chain, criteria, max_trails, np.empty(0, NODE_DTYPE))[1]


def get_transitions(chain: Chain, exits: bool) -> NDArray[np.void]:
    """Return the TRANSITION_DTYPE records of `chain`, which are cached for its lifetime.

    One record per single-page state comes first, then each state's transitions by descending probability.
    """
    transitions_by_exits = _transition_cache.setdefault(chain, {})
    if exits not in transitions_by_exits:
        transitions_by_exits[exits] = _build_transitions(chain, exits)
    return transitions_by_exits[exits]


def _build_transitions(chain: Chain, exits: bool) -> NDArray[np.void]:
    links = np.flatnonzero(exits | (chain.targets != NONE))
    sources, page_count = chain.sources[links], len(chain.first_pages)
    out_degrees = np.bincount(sources, minlength=len(chain.view_counts) + 1)  # the last is for NONE, the exit state
    offsets = page_count + np.cumsum(out_degrees + 1) - (out_degrees + 1)
    transitions = np.zeros(offsets[-1] + 1, TRANSITION_DTYPE)
    transitions["probability"] = SENTINEL_PROBABILITY

    link_indices = page_count + np.arange(len(links)) + sources
    transitions["probability"][link_indices] = chain.counts[links] / chain.view_counts[sources]
    transitions["link"][link_indices] = links
    indices = np.concatenate([np.arange(page_count), link_indices])
    targets = np.concatenate([np.arange(page_count), chain.targets[links]])
    transitions["page"][indices] = np.concatenate([chain.first_pages, chain.pages[links]])
    transitions["next_offset"][indices] = offsets[targets]
    transitions["next_count"][indices] = out_degrees[targets]
    transitions["max_next_probability"][indices] = transitions["probability"][offsets][targets]
    return transitions


def _run_search(
    chain: Chain, criteria: SearchCriteria, max_trails: int, nodes: NDArray[np.void]
) -> tuple[int, int, int]:
    """Fill `nodes` up to its capacity, and return the numbers of nodes, trails and operations."""
    if criteria.separate:
        start_threshold = build_trail_threshold(chain, criteria.entry_weight, criteria.support)
        step_threshold = build_step_threshold(chain, criteria.confidence)
    else:
        cut_point = criteria.support * criteria.confidence
        start_threshold = step_threshold = build_trail_threshold(chain, criteria.entry_weight, cut_point)
    max_pages = max_trails * limits.MAX_MEAN_TRAIL_LENGTH
    node_count, trail_count, page_count, operation_count = _search_depth_first(
        get_transitions(chain, criteria.exits),
        chain.compute_initial_probabilities(float(criteria.entry_weight)),
        start_threshold,
        step_threshold,
        criteria.separate,
        (max_trails, max_pages, limits.MAX_TRAIL_LENGTH),
        nodes,
    )
    if trail_count > max_trails or page_count > max_pages:
        limit = f"{max_trails:,} trails" if trail_count > max_trails else f"{max_pages:,} pages of trails"
        raise TooManyTrailsError(f"These settings give more than {limit}. Raise the support or the confidence.")
    return node_count, trail_count, operation_count


@njit(cache=True, nogil=True)
def _search_depth_first(
    transitions: NDArray[np.void],
    initial_probabilities: Probabilities,
    start_threshold: ExactThreshold,
    step_threshold: ExactThreshold,
    separate: bool,
    bounds: tuple[int, int, int],
    nodes: NDArray[np.void],
) -> tuple[int, int, int, int]:
    """Fill `nodes` up to its capacity. Return the numbers of nodes, trails, pages in trails and operations."""
    max_trails, max_pages, max_length = bounds
    # For each page of the current trail: the index of the transition into it, and the probability of that prefix.
    stack, prefix_probabilities = np.empty(max_length + 1, np.int64), np.empty(max_length + 1)
    node_count = trail_count = page_count = 0
    operation_count = len(initial_probabilities)

    for state in range(len(initial_probabilities)):
        index, depth, probability = state, 0, initial_probabilities[state]
        if probability < start_threshold.approximation * (1 - TIE_TOLERANCE):
            continue
        is_tie = probability <= start_threshold.approximation * (1 + TIE_TOLERANCE)
        if is_tie and not exceeds_threshold(start_threshold, state, stack[:0]):
            continue
        # A probability between `lower` and `upper` needs the exact comparison.
        cut_point = step_threshold.approximation * probability if separate else step_threshold.approximation
        lower, upper = cut_point * (1 - TIE_TOLERANCE), cut_point * (1 + TIE_TOLERANCE)

        while True:
            transition = transitions[np.uint64(index)]
            stack[np.uint64(depth)] = index
            next_probability = probability * transition["max_next_probability"]
            has_child = next_probability >= lower and (
                next_probability > upper
                or _resolve_tie(step_threshold, transitions, stack, depth + 1, transition["next_offset"])
            )
            is_truncated = has_child and depth + 1 == max_length
            if node_count < len(nodes):
                node = nodes[np.uint64(node_count)]
                node["probability"], node["page"] = probability, transition["page"]
                node["length"], node["cut"] = depth + 1, is_truncated
            node_count += 1
            operation_count += transition["next_count"]
            if has_child and not is_truncated:
                prefix_probabilities[np.uint64(depth)] = probability
                index, depth, probability = transition["next_offset"], depth + 1, next_probability
                continue

            trail_count, page_count = trail_count + 1, page_count + depth + 1
            if trail_count > max_trails or page_count > max_pages:
                return node_count, trail_count, page_count, operation_count
            # Backtrack to the next sibling. Transitions are sorted, so the first that fails rules out the rest.
            while depth:
                index += 1
                probability = prefix_probabilities[np.uint64(depth - 1)] * transitions[np.uint64(index)]["probability"]
                if probability >= lower and (
                    probability > upper or _resolve_tie(step_threshold, transitions, stack, depth, index)
                ):
                    break
                depth -= 1
                index = stack[np.uint64(depth)]
            if not depth:
                break
    return node_count, trail_count, page_count, operation_count


@njit(cache=True, nogil=True)
def _resolve_tie(
    threshold: ExactThreshold, transitions: NDArray[np.void], stack: Counts, length: int, next_index: int
) -> bool:
    """Return whether the trail `stack[:length]`, extended by the transition at `next_index`, exceeds `threshold`."""
    links = np.empty(length, np.int64)
    for step in range(1, length):
        links[step - 1] = transitions[stack[step]]["link"]
    links[-1] = transitions[next_index]["link"]
    return exceeds_threshold(threshold, stack[0], links)
