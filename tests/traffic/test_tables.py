"""The page, transition, source and action tables agree with naive counting."""

import random
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from statistics import median

import polars as pl
import pytest

from tests.goals.oracle import build_sessions, generate_visits, get_viewed_pages
from webmine.core.sessions.dataset import Sessions
from webmine.core.traffic.pages import (
    build_action_table,
    build_adjacent_page_table,
    build_page_table,
    build_transition_table,
)
from webmine.core.traffic.sources import build_source_table

ROUTES = [get_viewed_pages(events) for events in generate_visits(0, visit_count=200, page_count=10)]
RNG = random.Random(0)
DWELL_SECONDS = [[RNG.randrange(300) for _ in route[1:]] for route in ROUTES]
SESSIONS = Sessions.from_routes(ROUTES, DWELL_SECONDS)
TRANSITIONS = Counter(pair for route in ROUTES for pair in pairwise(["(entry)", *route, "(exit)"]))


def test_page_table_matches_naive_counting():
    rows = build_page_table(SESSIONS).to_dicts()
    dwell_times = [
        pair
        for route, durations in zip(ROUTES, DWELL_SECONDS, strict=True)
        for pair in zip(route, durations, strict=False)
    ]
    assert len(rows) == 10
    for row in rows:
        page = row["page"]
        assert row == {
            "page": page,
            "views": (views := sum(route.count(page) for route in ROUTES)),
            "sessions": sum(page in route for route in ROUTES),
            "entries": TRANSITIONS["(entry)", page],
            "exits": TRANSITIONS[page, "(exit)"],
            "single_page": ROUTES.count([page]),
            "seconds": median(seconds for name, seconds in dwell_times if name == page),
            "exit_share": pytest.approx(TRANSITIONS[page, "(exit)"] / views),
        }


def test_adjacent_pages_match_the_transitions():
    assert {
        (page, next_page): views for page, next_page, views, _ in build_transition_table(SESSIONS).rows()
    } == TRANSITIONS
    previous_pages, next_pages = (
        dict(build_adjacent_page_table(SESSIONS, "/a1", direction)["page", "views"].rows())
        for direction in ("in", "out")
    )
    assert previous_pages == {before: views for (before, page), views in TRANSITIONS.items() if page == "/a1"}
    assert next_pages == {after: views for (page, after), views in TRANSITIONS.items() if page == "/a1"}


def test_source_table_has_top_landings_and_a_row_for_no_source():
    sessions = Sessions.from_routes([["/a", "/b"], ["/b"], ["/b"], ["/c"]])
    source_columns = {"source": pl.Series(["Google"] * 3 + [None]), "channel": pl.Series(["search"] * 3 + ["direct"])}
    table = build_source_table(
        replace(sessions, attributes=sessions.attributes.with_columns(**source_columns)), "sources"
    )
    assert table.rows() == [
        ("Google", "search", 3, 0.75, 3, pytest.approx(4 / 3), pytest.approx(2 / 3), "/b", 2),
        (None, "direct", 1, 0.25, 1, 1, 1, "/c", 1),
    ]


def test_action_table_counts_only_the_selected_sessions():
    visits = [[("view", "/"), ("post", "/form"), ("post", "/form")], [("view", "/a"), ("download", "/a.pdf")]]
    sessions = build_sessions(visits)
    assert build_action_table(sessions.take(sessions.contains_route(["/"]))).rows() == [("/form", "post", 2, 1, 1)]
