"""Trees of the observed paths from a page, to a page or between two pages, to any depth.

The unit is the occurrence: a session that views a page twice leaves it twice. A node's weight therefore equals the
weights of its children plus the occurrences that end there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from webmine.core.base.errors import UserError
from webmine.core.base.routes import ENTRY, EXIT, ROUTE_SEPARATOR, format_routes
from webmine.core.segments.between import Between
from webmine.core.trails.chain import Counts, Mask
from webmine.core.trails.parameters import FlowParameters
from webmine.core.trails.suffix_array import Ints, SuffixArray, parse_route

FORWARD, BACKWARD = 1, -1


class _Transitions(NamedTuple):
    pages: Counts  # by descending count
    counts: Counts
    end_count: int  # the occurrences with no next page in their session


@dataclass(frozen=True, eq=False)
class Flow:
    """The occurrences of one route, as a `pruning.TreeNode`."""

    suffix_array: SuffixArray
    route: tuple[str, ...]  # in chronological order, for either `direction`
    direction: int
    anchors: Counts  # by occurrence: a position of `suffix_array.text` in its session
    next_offset: int  # from an anchor to the page of the next tree level
    goal: int | None = None  # the page id at which every occurrence ends
    is_at_goal: bool = False
    origin_length: int = 0  # the length of the root's route, if there is a goal

    @cached_property
    def _next_pages(self) -> Ints:
        # Position -1, before the first session, wraps around to the exit of the last session.
        return self.suffix_array.text[self.anchors[: 0 if self.is_at_goal else None] + self.next_offset]

    @cached_property
    def _transitions(self) -> _Transitions:
        counts = np.bincount(self._next_pages, minlength=self.suffix_array.exit_id + 1)
        end_count = 0
        if self.goal is None:
            end_count, counts[-1] = int(counts[-1]), 0
        pages = np.flatnonzero(counts)
        pages = pages[np.argsort(-counts[pages], kind="stable")]
        return _Transitions(pages, counts[pages], end_count)

    @cached_property
    def _distinct_counts(self) -> tuple[int, int]:
        return self.suffix_array.count_sessions_and_visitors(self.anchors)

    @property
    def weights(self) -> Counts:
        return self._transitions.counts

    @property
    def scores(self) -> Counts:
        return self.weights

    def get_child(self, index: int) -> Flow:
        return self._extend_route(int(self._transitions.pages[index]))

    def find_node(self, pages: Sequence[str]) -> Flow | None:
        """Return the descendant reached through `pages`, or None."""
        flow = self
        for page_id in self.suffix_array.get_page_ids(pages):
            if page_id not in flow._transitions.pages:
                return None
            flow = flow._extend_route(page_id)
        return flow

    def get_attributes(self) -> dict[str, Any]:
        session_count, visitor_count = self._distinct_counts
        return {
            "page": self.route[-1 if self.direction == FORWARD else 0],
            "is_at_goal": self.is_at_goal,
            "weight": len(self.anchors),
            "end_count": self._transitions.end_count,
            "observed": session_count,
            "visitors": visitor_count,
            "filter": self.build_filter(self.route),
        }

    def build_filter(self, route: tuple[str, ...]) -> dict[str, str]:
        """Return the segment filter that selects exactly the sessions of the node at `route` in this tree."""
        if self.goal is not None:
            origin, next_pages = route[: self.origin_length], route[self.origin_length :]
            goal = self.suffix_array.names[self.goal]
            if goal not in next_pages:
                return {"between": str(Between(origin, next_pages, goal))}
        return {"through": ROUTE_SEPARATOR.join(route)}

    def build_table(self, max_steps: int) -> pl.DataFrame:
        """Group the occurrences by their next `max_steps` pages, the most frequent route first."""
        session_indices = self.suffix_array.session_indices[self.anchors]
        occurrences = pl.DataFrame(
            {
                "route": self._compute_route_ids(max_steps),
                "position": self.anchors + self.next_offset,
                "session": session_indices,
                "visitor": self.suffix_array.visitor_ids[session_indices],
            }
        )
        routes = occurrences.group_by("route").agg(
            pl.first("position"), walks=pl.len(), sessions=pl.n_unique("session"), visitors=pl.n_unique("visitor")
        )
        routes = routes.with_columns(route=self._format_routes(routes["position"].to_numpy(), max_steps))
        share = (pl.col("walks") / len(occurrences)).alias("share")
        routes = routes.select("route", "walks", share, "sessions", "visitors")
        return routes.sort("walks", "route", descending=[True, False])

    def _extend_route(self, page_id: int) -> Flow:
        name = self.suffix_array.names[page_id]
        return replace(
            self,
            route=(*self.route, name) if self.direction == FORWARD else (name, *self.route),
            anchors=self.anchors[self._next_pages == page_id],
            next_offset=self.next_offset + self.direction,
            is_at_goal=page_id == self.goal,
        )

    def _is_nonterminal(self, page_ids: Ints) -> Mask:
        return np.asarray(page_ids != (self.suffix_array.exit_id if self.goal is None else self.goal))

    def _compute_route_ids(self, max_steps: int) -> Counts:
        """Return an id for each occurrence, equal for those with the same next `max_steps` pages."""
        route_ids, active_indices = np.zeros(len(self.anchors), np.int64), np.arange(len(self.anchors))
        for step in range(max_steps):
            page_ids = self.suffix_array.text[self.anchors[active_indices] + self.next_offset + step * self.direction]
            keys = pl.Series(route_ids[active_indices] * len(self.suffix_array.names) + page_ids)
            route_ids[active_indices] = keys.rank("dense").to_numpy() + np.int64(step * len(route_ids))
            active_indices = active_indices[self._is_nonterminal(page_ids)]
        return route_ids

    def _format_routes(self, positions: Counts, max_steps: int) -> pl.Series:
        """Return `route` extended by up to `max_steps` pages from each of `positions`, as strings."""
        if not len(positions):
            return pl.Series([], dtype=pl.String)
        text, names = self.suffix_array.text, self.suffix_array.names
        lengths, active_indices = np.zeros(len(positions), np.int64), np.arange(len(positions))
        for step in range(max_steps):
            lengths[active_indices] += 1
            page_ids = text[positions[active_indices] + step * self.direction]
            active_indices = active_indices[self._is_nonterminal(page_ids)]
        offsets = np.append(0, np.cumsum(lengths))
        starts = positions if self.direction == FORWARD else positions - lengths + 1
        page_ids = text[np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])]
        root = ROUTE_SEPARATOR.join(self.route)
        if self.direction == FORWARD:
            return root + ROUTE_SEPARATOR + format_routes(names, page_ids, offsets)
        return format_routes(names.replace(EXIT, ENTRY), page_ids, offsets) + ROUTE_SEPARATOR + root


def build_flow(suffix_array: SuffixArray, parameters: FlowParameters) -> Flow:
    """Return the root of the tree that `parameters` selects.

    With both `origin` and `goal`, an occurrence runs from the last view of the origin before a view of the goal.
    """
    if parameters.goal and not parameters.origin:
        return _build_backward_flow(suffix_array, parse_route(suffix_array, parameters.goal))
    flow = _build_forward_flow(suffix_array, parse_route(suffix_array, parameters.origin or ENTRY))
    if not parameters.goal:
        return flow
    goal = parse_route(suffix_array, parameters.goal)
    if len(goal) > 1 or goal == (ENTRY,):
        raise UserError("Paths between two pages end on one page. Leave “From page” empty to see what precedes a path.")
    text_length, session_indices = len(suffix_array.text), suffix_array.session_indices
    goal_positions = np.append(suffix_array.find_occurrences(goal), text_length)
    departures = flow.anchors + flow.next_offset
    arrivals = goal_positions[np.searchsorted(goal_positions, departures)]
    is_last_departure = arrivals < np.append(departures[1:], text_length)
    anchors, arrivals = flow.anchors[is_last_departure], arrivals[is_last_departure]
    anchors = anchors[session_indices[arrivals] == session_indices[anchors]]
    return replace(flow, anchors=anchors, goal=suffix_array.get_page_ids(goal)[0], origin_length=len(flow.route))


def _build_forward_flow(suffix_array: SuffixArray, route: tuple[str, ...]) -> Flow:
    if route[-1] == EXIT:
        raise UserError(f"Nothing follows {EXIT}. Put it under “To page” to see how sessions end.")
    from_entry = route[0] == ENTRY
    pages = route[1:] if from_entry else route
    return Flow(suffix_array, route, FORWARD, suffix_array.find_occurrences(pages, from_entry), len(pages))


def _build_backward_flow(suffix_array: SuffixArray, route: tuple[str, ...]) -> Flow:
    if route[0] == ENTRY:
        raise UserError(f"Nothing comes before {ENTRY}. Put it under “From page” to see how sessions start.")
    return Flow(suffix_array, route, BACKWARD, suffix_array.find_occurrences(route), BACKWARD)
