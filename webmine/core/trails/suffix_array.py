"""A suffix array over sessions, in which the occurrences of a route are adjacent, and the parsing of routes."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.base.groups import find_first_equal
from webmine.core.base.routes import ENTRY, EXIT, ROUTE_SEPARATOR
from webmine.core.base.threads import THREAD_COUNT, map_in_threads
from webmine.core.sessions.dataset import Sessions

Ints = NDArray[np.int32]

LCP_IDENTICAL = 255  # in `lcp`: equal to the previous suffix up to the session's end or the maximum trail length
MIN_THREADED_VIEWS = 100_000
MAX_SUGGESTION_CANDIDATES = 2_000


@dataclass(frozen=True, eq=False)
class SuffixArray:
    """All page views, sorted by the pages from each to the end of its session.

    A view's position is its index in `text`, and its rank is its index in the sorted order.
    """

    names: pl.Series  # by page id; the last is EXIT
    text: Ints  # the page ids of all sessions, with `exit_id` after each session
    session_indices: Ints  # by position
    session_starts: NDArray[np.int64]  # by session: its first position
    visitor_ids: Ints  # by session: the index of its visitor's first session
    positions: Ints  # by rank
    lcp: NDArray[np.uint8]  # by rank: the length of the longest common prefix with the previous rank
    previous_session_ranks: Ints  # by rank: the previous rank of the same session, or -1
    previous_visitor_ranks: Ints  # by rank: the previous rank of the same visitor, or -1

    def __post_init__(self) -> None:
        freeze_arrays(self)

    @classmethod
    def from_sessions(cls, sessions: Sessions) -> Self:
        exit_id, page_ids = len(sessions.page_names), np.require(sessions.page_ids, np.int32, ["C", "W"])
        text, session_indices = np.empty((2, len(page_ids) + len(sessions)), np.int32)
        positions, lcp = np.empty(len(page_ids), np.int32), np.full(len(page_ids), LCP_IDENTICAL, np.uint8)
        bounds = _sort_by_first_page(page_ids, sessions.lengths, exit_id, text, session_indices, positions, lcp)
        # Each thread sorts the ranges of consecutive first pages, with about the same number of views.
        shares = np.linspace(0, len(page_ids), THREAD_COUNT + 1 if len(page_ids) >= MIN_THREADED_VIEWS else 2)
        parts = [bounds[start : stop + 1] for start, stop in pairwise(np.searchsorted(bounds, shares))]
        max_depth = limits.MAX_TRAIL_LENGTH + 1
        list(map_in_threads(lambda part: _sort_suffixes(text, positions, lcp, part, exit_id, max_depth), parts))
        visitor_ids = _find_first_sessions(sessions.attributes["visitor"])
        previous_ranks = _find_previous_ranks(session_indices, positions, visitor_ids)
        return cls(
            names=pl.concat([sessions.page_names, pl.Series([EXIT])]),
            text=text,
            session_indices=session_indices,
            session_starts=sessions.offsets[:-1] + np.arange(len(sessions)),
            visitor_ids=visitor_ids,
            positions=positions,
            lcp=lcp,
            previous_session_ranks=previous_ranks[0],
            previous_visitor_ranks=previous_ranks[1],
        )

    @property
    def exit_id(self) -> int:
        """The page id that terminates each session."""
        return len(self.names) - 1

    @property
    def session_count(self) -> int:
        return len(self.session_starts)

    def get_page_ids(self, route: Sequence[str]) -> list[int]:
        """Return the id of each page of `route`: -1 for an unknown page, or for an exit before the last step."""
        page_ids = [self.names.index_of(name) for name in route]
        return [
            -1 if page_id is None or (page_id == self.exit_id and step < len(page_ids)) else page_id
            for step, page_id in enumerate(page_ids, 1)
        ]

    def search_pages(self, substring: str, max_count: int) -> list[str]:
        """Return the most viewed page names that contain `substring`, ignoring case."""
        pages = pl.DataFrame({"name": self.names, "views": np.bincount(self.text, minlength=len(self.names))})[:-1]
        pages = pages.filter(pl.col("name").str.to_lowercase().str.contains(substring.lower(), literal=True))
        return pages.sort("views", descending=True, maintain_order=True)["name"].head(max_count).to_list()

    def find_occurrences(self, route: Sequence[str], from_entry: bool = False) -> NDArray[np.int64]:
        """Return the ascending start positions of `route`, which may have any length."""
        page_ids = self.get_page_ids(route)
        positions = self.session_starts if from_entry else np.flatnonzero(self.text == page_ids[0])
        for step, page_id in enumerate(page_ids):
            positions = positions[self.text[positions + step] == page_id]
        return positions

    def count_sessions_and_visitors(self, positions: NDArray[np.integer]) -> tuple[int, int]:
        """Return the numbers of distinct sessions and visitors at `positions`."""
        session_indices = self.session_indices[positions]
        return (
            _count_unique(session_indices, self.session_count),
            _count_unique(self.visitor_ids[session_indices], self.session_count),
        )

    def count_visitors_by_page(self) -> NDArray[np.int64]:
        page_ids = np.arange(len(self.names), dtype=np.int32)
        return self.count_nodes(page_ids, np.ones_like(page_ids))["visitors"]

    def count_nodes(self, pages: Ints, lengths: Ints) -> dict[str, NDArray[np.int64]]:
        """Return the count columns of a tree of trails, given each node's last page and length in depth-first order.

        `walks` counts occurrences, `exits` the occurrences that end a session, and `observed` distinct sessions.
        """
        previous_ranks = self.previous_session_ranks, self.previous_visitor_ranks
        columns = _count_nodes(self.text, self.positions, *previous_ranks, self.exit_id, pages, lengths)
        return dict(zip(("walks", "exits", "observed", "visitors"), columns, strict=True))


def freeze_arrays(instance: object) -> None:
    """Make the array attributes of `instance` read-only, as they are when memory-mapped from a cache file.

    Numba would otherwise compile each kernel twice, once for each kind of array.
    """
    for value in vars(instance).values():
        if isinstance(value, np.ndarray):
            value.flags.writeable = False


def split_route(text: str | None) -> tuple[str, ...]:
    """Return the page names in `text`, such as "/a > /b"."""
    return tuple(name.strip() for name in text.split(ROUTE_SEPARATOR)) if text else ()


def parse_route(suffix_array: SuffixArray, text: str) -> tuple[str, ...]:
    """Split `text` and raise `UserError` for an unknown page. The route may start with ENTRY and end with EXIT."""
    route = split_route(text)
    names = route[1:] if route[0] == ENTRY else route
    for name, page_id in zip(names, suffix_array.get_page_ids(names), strict=True):
        if page_id < 0 and name in (ENTRY, EXIT):
            raise UserError(f"{ENTRY} can only start a path, and {EXIT} can only end one.")
        if page_id < 0:
            raise UserError(f"This site has no page “{name}”.{_suggest_page(suffix_array, name)}")
    return route


def _suggest_page(suffix_array: SuffixArray, name: str) -> str:
    matches = suffix_array.search_pages(name, 1)
    if not matches:
        matches = get_close_matches(name, suffix_array.search_pages("", MAX_SUGGESTION_CANDIDATES), n=1)
    return f" Did you mean {matches[0]}?" if matches else ""


def _count_unique(values: Ints, upper_bound: int) -> int:
    is_present = np.zeros(upper_bound, np.bool_)
    is_present[values] = True
    return int(np.count_nonzero(is_present))


@njit(cache=True, nogil=True)
def _sort_by_first_page(
    page_ids: Ints,
    lengths: NDArray[np.int64],
    exit_id: int,
    text: Ints,
    session_indices: Ints,
    positions: Ints,
    lcp: NDArray[np.uint8],
) -> NDArray[np.int64]:
    """Fill `text` and `session_indices`, and counting-sort `positions`. Return the bounds of each page's ranks."""
    bounds = np.zeros(exit_id + 1, np.int64)
    for page in page_ids:
        bounds[page + 1] += 1
    for page in range(exit_id):
        if bounds[page + 1]:
            lcp[bounds[page]] = 0
        bounds[page + 1] += bounds[page]
    next_ranks, position = bounds.copy(), 0
    for session, length in enumerate(lengths):
        for _ in range(length):
            page = text[position] = page_ids[position - session]
            session_indices[position], positions[next_ranks[page]] = session, position
            next_ranks[page] += 1
            position += 1
        text[position], session_indices[position] = exit_id, session
        position += 1
    return bounds


@njit(cache=True, nogil=True)
def _sort_suffixes(
    text: Ints, positions: Ints, lcp: NDArray[np.uint8], bounds: NDArray[np.int64], exit_id: int, max_depth: int
) -> None:
    """Radix-sort `positions` by their next `max_depth` pages, and fill `lcp`, between each two of `bounds`.

    The positions of such a range have the same first page.
    """
    stack, max_size = [(0, 0, 1)], 0
    for index in range(len(bounds) - 1):
        if bounds[index + 1] - bounds[index] > 1:
            stack.append((bounds[index], bounds[index + 1], 1))
            max_size = max(max_size, bounds[index + 1] - bounds[index])
    keys, buffer = np.empty(max_size, np.int32), np.empty(max_size, np.int32)  # by rank − low
    # Only the buckets in `distinct_pages` are touched, so a range costs O(its size) for any number of pages.
    buckets, distinct_pages = np.zeros(exit_id + 1, np.int32), np.empty(exit_id + 1, np.int32)
    while stack:
        low, high, depth = stack.pop()
        distinct_count = 0
        for rank in range(low, high):
            page = keys[rank - low] = text[positions[rank] + depth]
            if buckets[page] == 0:
                distinct_pages[distinct_count] = page
                distinct_count += 1
            buckets[page] += 1
        _sort_prefix(distinct_pages, distinct_count)
        start = low
        for index in range(distinct_count):
            page = distinct_pages[index]
            size, buckets[page] = buckets[page], start
            if index:
                lcp[start] = depth
            if size > 1 and page != exit_id and depth + 1 < max_depth:
                stack.append((start, start + size, depth + 1))
            start += size
        if distinct_count > 1:
            for rank in range(low, high):
                buffer[buckets[keys[rank - low]] - low] = positions[rank]
                buckets[keys[rank - low]] += 1
            for rank in range(low, high):
                positions[rank] = buffer[rank - low]
        for index in range(distinct_count):
            buckets[distinct_pages[index]] = 0


@njit(cache=True, nogil=True)
def _sort_prefix(values: Ints, size: int) -> None:
    """Shell-sort `values[:size]`. Numba's sort allocates, which dominates the cost of millions of tiny sorts."""
    gap = size
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for end in range(gap, size):
            index, value = end, values[end]
            while index >= gap and values[index - gap] > value:
                values[index] = values[index - gap]
                index -= gap
            values[index] = value


def _find_first_sessions(visitors: pl.Series) -> Ints:
    """Return, for each session, the first session of its visitor. Each null of `visitors` is a distinct visitor."""
    first_sessions = np.arange(len(visitors), dtype=np.int32)
    known_indices = np.flatnonzero(visitors.is_not_null().to_numpy())
    first_sessions[known_indices] = known_indices[find_first_equal(visitors.drop_nulls())]
    return first_sessions


@njit(cache=True, nogil=True)
def _find_previous_ranks(session_indices: Ints, positions: Ints, visitor_ids: Ints) -> Ints:
    """Return two rows: for each rank, the previous rank of the same session and of the same visitor, or -1."""
    previous_ranks = np.empty((2, len(positions)), np.int32)
    sessions_by_rank = previous_ranks[0]  # each is read before it is overwritten
    for rank, position in enumerate(positions):
        sessions_by_rank[rank] = session_indices[position]
    # By session: its last rank, its visitor id, and the last rank of the visitor with this id. Adjacent fields share
    # a cache line, and most sessions are their visitor's first.
    records = np.full((len(visitor_ids), 3), -1, np.int32)
    for session, visitor in enumerate(visitor_ids):
        records[session, 1] = visitor
    for rank, session in enumerate(sessions_by_rank):
        visitor = records[session, 1]
        previous_ranks[0, rank], records[session, 0] = records[session, 0], rank
        previous_ranks[1, rank], records[visitor, 2] = records[visitor, 2], rank
    return previous_ranks


@njit(cache=True, nogil=True)
def _count_nodes(
    text: Ints,
    positions: Ints,
    previous_session_ranks: Ints,
    previous_visitor_ranks: Ints,
    exit_id: int,
    pages: Ints,
    lengths: Ints,
) -> NDArray[np.int64]:
    counts = np.zeros((4, len(pages)), np.int64)
    lows, highs = np.zeros((2, len(pages) + 1), np.int64)  # the rank range of each prefix of the current trail
    highs[0] = len(positions)
    for node in range(len(pages)):
        depth = lengths[node] - 1
        low = _find_first_rank(text, positions, lows[depth], highs[depth], depth, pages[node])
        high = _find_first_rank(text, positions, low, highs[depth], depth, pages[node] + 1)
        lows[depth + 1], highs[depth + 1] = low, high
        counts[0, node] = high - low
        if pages[node] != exit_id:
            counts[1, node] = high - _find_first_rank(text, positions, low, high, depth + 1, exit_id)
        counts[2, node] = _count_distinct_in_range(previous_session_ranks[low:high], low)
        counts[3, node] = _count_distinct_in_range(previous_visitor_ranks[low:high], low)
    return counts


@njit(cache=True, nogil=True)
def _find_first_rank(text: Ints, positions: Ints, low: int, high: int, depth: int, page: int) -> int:
    """Return the first rank in `low:high`, a range with `depth` pages in common, whose next page id is >= `page`."""
    while low < high:
        middle = (low + high) // 2
        if text[positions[middle] + depth] < page:
            low = middle + 1
        else:
            high = middle
    return low


@njit(cache=True, nogil=True)
def _count_distinct_in_range(previous_ranks: Ints, low: int) -> int:
    """Count each key at its first rank in a range that starts at `low`: the rank whose previous rank is below `low`."""
    total, bound = np.int32(0), np.int32(low)  # int32 doubles the number of SIMD lanes
    for index in range(len(previous_ranks)):
        total = np.int32(total + (previous_ranks[index] < bound))
    return int(total)
