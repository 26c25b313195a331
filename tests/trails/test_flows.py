"""Path trees and trail statistics, against a linear scan of the sessions."""

from collections import Counter
from dataclasses import replace

import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.trails.cases import PAPER_SESSIONS, ROUTES_STRATEGY, deterministic_settings
from tests.trails.oracle import EXIT
from webmine.core.base.errors import UserError
from webmine.core.segments.segment import Segment
from webmine.core.sessions.dataset import Sessions
from webmine.core.trails.flows import build_flow
from webmine.core.trails.parameters import DropOffFilter, FlowParameters
from webmine.core.trails.pruning import PruningLimits, prune_tree
from webmine.core.trails.statistics import TrailStatistics
from webmine.core.trails.suffix_array import SuffixArray

ENTRY = "(entry)"
ORIGIN_STRATEGY = st.sampled_from([None, "A", "B", "A > B", "A > A", ENTRY, f"{ENTRY} > A"])
GOAL_STRATEGY = st.sampled_from([None, None, "A", "B", EXIT])


def scan_occurrences(routes, origin, goal):
    """Yield each occurrence as its session index and its further pages, in the tree's direction."""
    is_backward = goal and not origin
    root = tuple((goal if is_backward else origin or ENTRY).split(" > "))
    for session, route in enumerate(routes):
        pages = (ENTRY, *route, EXIT)
        starts = [start for start in range(len(pages)) if pages[start : start + len(root)] == root]
        for start in starts:
            remainder = pages[start + len(root) :]
            if is_backward:
                yield session, pages[:start][::-1]
            elif not goal:
                yield session, remainder
            elif goal in remainder and not any(
                start < other_start <= start + remainder.index(goal) for other_start in starts
            ):
                yield session, remainder[: remainder.index(goal) + 1]


@deterministic_settings
@given(ROUTES_STRATEGY, ORIGIN_STRATEGY, GOAL_STRATEGY, st.integers(1, 4))
def test_flow_tree_and_table_match_linear_scan(routes, origin, goal, size):
    assume({"A", "B"} <= set("".join(routes)))
    occurrences = list(scan_occurrences(routes, origin, goal))
    sessions = Sessions.from_routes(routes)
    root = build_flow(SuffixArray.from_sessions(sessions), FlowParameters(origin, goal))

    def check_subtree(node, path):
        session_indices = [session for session, pages in occurrences if pages[: len(path)] == path]
        attributes = node.attributes
        assert (attributes["weight"], attributes["observed"]) == (len(session_indices), len(set(session_indices)))
        selected_sessions = Segment.from_mapping(attributes["filter"]).select_sessions(sessions)
        assert selected_sessions.attributes["number"].to_list() == sorted(set(session_indices))
        assert root.find_node(path).get_attributes() == attributes
        outgoing_weight = (
            sum(child.attributes["weight"] for child in node.children) + node.other_weight + attributes["end_count"]
        )
        assert outgoing_weight == (0 if attributes["is_at_goal"] else attributes["weight"])
        for child in node.children:
            check_subtree(child, (*path, child.attributes["page"]))

    check_subtree(prune_tree(root, PruningLimits(max_rows=size, max_depth=9)), ())
    root_text = (" > ".join(root.route),)
    expected_routes = [
        (*pages[:size][::-1], *root_text) if goal and not origin else (*root_text, *pages[:size])
        for _, pages in occurrences
    ]
    assert dict(root.build_table(size).select("route", "walks").iter_rows()) == Counter(
        map(" > ".join, expected_routes)
    )


def test_flow_depth_is_not_limited_by_trail_length():
    root = build_flow(SuffixArray.from_sessions(Sessions.from_routes(["B" + "A" * 300 + "C"])), FlowParameters("B"))
    assert root.find_node(["A"] * 300).get_child(0).get_attributes()["page"] == "C"
    assert root.find_node(["A"] * 301) is None


@pytest.mark.parametrize(
    ("origin", "goal", "message"),
    [
        ("/pricng", None, "Did you mean /pricing"),
        (EXIT, None, "Nothing follows"),
        (None, ENTRY, "Nothing comes before"),
        ("/", "/ > /pricing", "end on one page"),
        (f"{EXIT} > /", None, "can only end"),
    ],
)
def test_invalid_origin_or_goal_is_rejected(origin, goal, message):
    with pytest.raises(UserError, match=message):
        build_flow(SuffixArray.from_sessions(Sessions.from_routes([["/", "/pricing"]])), FlowParameters(origin, goal))


def build_statistics(sessions, *route):
    return TrailStatistics(sessions, SuffixArray.from_sessions(sessions), route)


@deterministic_settings
@given(ROUTES_STRATEGY, st.text("AB", min_size=1, max_size=3))
def test_step_counts_match_drop_off_sessions(routes, trail):
    statistics = build_statistics(Sessions.from_routes(routes), *trail)
    assume({"A", "B"} <= set("".join(routes)))
    for length, row in enumerate(statistics.steps.to_dicts(), 1):
        reaching_routes = [route for route in routes if trail[:length] in route]
        drop_off_routes = [
            route for route in reaching_routes if length == len(trail) or trail[: length + 1] not in route
        ]
        exit_routes = [route for route in drop_off_routes if route.endswith(trail[:length])]
        assert (row["sessions"], row["left"]) == (len(reaching_routes), len(exit_routes))
        assert row["elsewhere"] == len(drop_off_routes) - len(exit_routes)
        exit_sessions = statistics.select_sessions(DropOffFilter(length, "left"))
        assert exit_sessions.format_routes().to_list() == [" > ".join(route) for route in exit_routes]
        assert len(statistics.select_sessions(DropOffFilter(length, "elsewhere"))) == row["elsewhere"]


def test_dwell_times_time_series_and_breakdowns():
    day = 86_400
    sessions = Sessions.from_routes(
        ["AB", "AC", "XABC", "AB"], [[10], [99], [1, 30, 7], [20]], [0, 5, 10 * day, 10 * day]
    )
    attributes = {"source": pl.Series(["Google", "Google", None, "Google"]), "channel": pl.lit("direct")}
    statistics = build_statistics(
        replace(sessions, attributes=sessions.attributes.with_columns(**attributes)), "A", "B"
    )
    assert statistics.steps.select("seconds", "usual_seconds").rows() == [(20, 25), (7, 7)]
    assert statistics.time_series["sessions"].to_list() == [1, *[0] * 9, 2]
    assert statistics.time_series["share"].drop_nulls().to_list() == [0.5, 1]
    assert statistics.build_breakdown("source").rows() == [
        ("Google", 2, 2 / 3, 0.75, "source"),
        ("direct", 1, 1 / 3, 0.25, "channel"),
    ]
    assert statistics.build_breakdown("landing")["sessions"].to_list() == [2, 1]


def test_statistics_of_trail_from_entry_to_exit():
    statistics = build_statistics(Sessions.from_routes(PAPER_SESSIONS), ENTRY, "B", "C", "B", EXIT)
    assert statistics.steps["sessions"].to_list() == [1, 1, 1, 1]
    with pytest.raises(UserError, match="no step 4"):
        statistics.select_sessions(DropOffFilter(4))
