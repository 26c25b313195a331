"""The goal methods agree with their reference implementations."""

import random
from collections import Counter

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest

from tests.goals.oracle import (
    build_sessions,
    generate_visits,
    get_viewed_pages,
    match_steps_naively,
    solve_exact_probabilities,
)
from webmine.core.base.errors import UserError
from webmine.core.goals import absorption
from webmine.core.goals.conversions import build_funnel_table, compute_overall_rate, compute_rates_by_dimension
from webmine.core.goals.paths import build_conversion_path_table, build_drop_off_table
from webmine.core.segments.segment import Segment
from webmine.core.segments.steps import format_steps, match_steps, parse_steps
from webmine.core.sessions.dataset import Sessions

GOALS = [
    "/a1",
    "(post) /b*",
    "/a0 | (download) /b1",
    "/a0 > /a0",
    "/b* > (post) /a1 > /a2",
    "(download) * > (post) *",
    "(post) * > (post) *",
    "/nowhere",
    "*",
]
parametrize_goals = pytest.mark.parametrize(("seed", "goal"), [(seed, goal) for seed in range(3) for goal in GOALS])


def build_case(seed, goal):
    visits, steps = generate_visits(seed), parse_steps(goal)
    sessions = build_sessions(visits)
    return visits, steps, sessions, match_steps(sessions, steps)


@parametrize_goals
def test_step_matching_agrees_with_the_oracle(seed, goal):
    visits, steps, _, progress = build_case(seed, goal)
    matches = [match_steps_naively(events, steps) for events in visits]
    assert progress.completed_steps.tolist() == [step_count for step_count, _ in matches]
    assert progress.preceding_view_counts.tolist() == [len(pages) for _, pages in matches]
    expected_counts = [sum(step_count > step for step_count, _ in matches) for step in range(len(steps))]
    assert build_funnel_table(steps, progress)["sessions"].to_list() == expected_counts
    assert format_steps(steps) == goal


@parametrize_goals
@pytest.mark.parametrize("max_direct_states", [0, 500])
def test_probabilities_agree_with_exact_fractions(seed, goal, max_direct_states, monkeypatch):
    monkeypatch.setattr(absorption, "MAX_DIRECT_SOLVER_STATES", max_direct_states)
    visits, steps, sessions, progress = build_case(seed, goal)
    expected = {page: float(probability) for page, probability in solve_exact_probabilities(visits, steps).items()}
    table = absorption.compute_conversion_probabilities(sessions, progress)
    assert dict(table["page", "chance"].rows()) == pytest.approx(expected, abs=1e-9)


@parametrize_goals
def test_paths_and_drop_offs_partition_the_sessions_and_their_segments_select_them(seed, goal):
    visits, steps, sessions, progress = build_case(seed, goal)
    matches = [match_steps_naively(events, steps) for events in visits]
    routes = Counter(" > ".join(["(entry)", *pages][-3:]) for step_count, pages in matches if step_count == len(steps))
    exits = Counter(pages[-1] for step_count, pages in matches if step_count < len(steps))
    assert dict(build_conversion_path_table(sessions, progress)["via", "sessions"].rows()) == routes
    assert dict(build_drop_off_table(sessions, progress)["page", "sessions"].rows()) == exits
    assert {via: len(Segment(reached=goal, via=via).select_sessions(sessions)) for via in routes} == routes
    assert {
        page: len(Segment(missed=goal, through=f"{page} > (exit)").select_sessions(sessions)) for page in exits
    } == exits


def test_rates_by_landing_page_have_a_wilson_interval():
    visits, steps, sessions, progress = build_case(0, "/a1")
    for row in compute_rates_by_dimension(sessions, progress, "landings").iter_rows(named=True):
        conversions = [
            match_steps_naively(events, steps)[0] for events in visits if get_viewed_pages(events)[0] == row["landing"]
        ]
        interval = binomtest(sum(conversions), len(conversions)).proportion_ci(method="wilson")
        assert (row["sessions"], row["reached"]) == (len(conversions), sum(conversions))
        assert (row["low"], row["high"]) == pytest.approx(tuple(interval), abs=1e-6)


def test_entry_probability_equals_the_conversion_rate_with_many_pages():
    rng = random.Random(1)
    routes = [[f"/{rng.randrange(5000)}" for _ in range(rng.randint(1, 9))] for _ in range(8000)]
    sessions = Sessions.from_routes([["/", *route] for route in routes])
    progress = match_steps(sessions, parse_steps("/12*"))
    home = absorption.compute_conversion_probabilities(sessions, progress).row(
        by_predicate=pl.col("page") == "/", named=True
    )
    assert home["chance"] == pytest.approx(compute_overall_rate(sessions, progress)["rate"][0], abs=1e-8)
    assert home["observed"] == pytest.approx(home["chance"], abs=1e-8)


def test_solver_converges_on_a_long_bidirectional_chain():
    book = [f"/{page:04}" for page in range(3000)]
    rng = random.Random(2)
    other_routes = [[f"/other/{rng.randrange(3000)}" for _ in range(5)] for _ in range(5000)]
    sessions = Sessions.from_routes([[*book, "/goal"], *other_routes, book[::-1]])
    table = absorption.compute_conversion_probabilities(sessions, match_steps(sessions, parse_steps("/goal")))
    probabilities = table.sort("page")["chance"][:3000]
    assert probabilities.to_numpy() == pytest.approx(np.arange(1, 3001) / 3001, abs=1e-6)  # the gambler's ruin


def test_full_conversion_is_exactly_one():
    sessions, steps = Sessions.from_routes([["/a", "/b"]] * 49), parse_steps("/a > /b")
    progress = match_steps(sessions, steps)
    assert compute_overall_rate(sessions, progress)["rate", "high"].row(0) == (1, 1)
    assert build_funnel_table(steps, progress)["of_first"].to_list() == [1, 1]
    assert build_conversion_path_table(sessions, progress)["share"].to_list() == [1]


def test_goal_matches_ungrouped_page_names():
    ungrouped = Sessions.from_routes([["/p/1"], ["/p/2"]])
    grouped = ungrouped.rename_pages(pl.Series(["/p/*", "/p/*"]))
    assert Segment(reached="/p/2").compute_mask(grouped, ungrouped).tolist() == [False, True]


@pytest.mark.parametrize("text", ["", "/a >  > /b", "(post)", "/a\0", "/" * 2001, " > ".join(["/a"] * 21)])
def test_invalid_steps_raise_user_error(text):
    with pytest.raises(UserError):
        parse_steps(text)
