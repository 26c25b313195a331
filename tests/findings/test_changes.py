"""Change detection reports one row per cause, and few false positives."""

import random
from collections import Counter

import numpy as np
import polars as pl
import pytest
from scipy import sparse, stats

from tests.findings.synthetic_site import (
    DEAD_END,
    NEW_ROUTE,
    add_visits,
    build_sessions,
    generate_visits,
    generate_visits_with_route,
)
from webmine.core.findings import significance
from webmine.core.findings.changes import find_changes
from webmine.core.findings.ngrams import NgramIndex, decode_trail
from webmine.core.sessions.dataset import Sessions


def compare_visits(before, after):
    sessions = build_sessions(before + after)
    return find_changes(sessions, np.arange(len(sessions)) >= len(before))


@pytest.mark.parametrize("seed", range(5))
def test_ngram_index_matches_naive_counting(seed):
    rng = random.Random(seed)
    routes = [rng.choices("ABC", k=rng.randint(1, 7)) for _ in range(60)]
    padded_routes = [("(entry)", *route, "(exit)") for route in routes]
    session_ngrams = [
        [route[start:end] for end in range(len(route) + 1) for start in range(end)] for route in padded_routes
    ]
    expected = {
        trail for trail, count in Counter(trail for ngrams in session_ngrams for trail in ngrams).items() if count >= 4
    }
    sessions = Sessions.from_routes(routes)
    index = NgramIndex.from_sessions(sessions, 4)
    trails = [tuple(decode_trail(trail, sessions.page_names)) for trail in index.trails]
    assert sorted(trails) == sorted(expected)
    assert index.incidence.toarray().tolist() == [[trail in ngrams for trail in trails] for ngrams in session_ngrams]


@pytest.mark.parametrize("table", [(200, 300, 2000, 2000), (0, 14, 500, 700), (30, 9, 100, 90), (5, 40, 900, 2000)])
def test_p_value_matches_scipy_g_test(table):
    first, second, before, after = table
    z_scores = significance.compute_z_scores(
        np.array([[first], [second]], float), np.array([before, after], float), np.ones(1)
    )
    oracle = stats.chi2_contingency([[first, before - first], [second, after - second]], lambda_="log-likelihood")
    assert significance.compute_p_values(z_scores)[0] == pytest.approx(oracle.pvalue)
    assert (z_scores[0] > 0) == (second / after > first / before)


def test_design_effect_discounts_duplicate_sessions():
    rng = np.random.default_rng(0)
    incidence, after_mask = np.repeat(rng.random((200, 3)) < 0.3, 4, axis=0), np.repeat(np.arange(200) >= 80, 4)
    effects = significance.compute_design_effects(
        sparse.csr_array(incidence.astype(float)), after_mask, pl.Series(np.arange(800) // 4)
    )
    assert effects == pytest.approx(4)


@pytest.mark.parametrize("regular_count", [0, 4])
def test_stationary_traffic_has_few_false_positives(regular_count):
    sides = [generate_visits_with_route(500, seed, 0.1, regular_count=regular_count) for seed in range(1, 61)]
    assert (
        sum(len(compare_visits(before, after)) > 0 for before, after in zip(sides[::2], sides[1::2], strict=True)) <= 3
    )


@pytest.mark.parametrize(("session_count", "share"), [(2000, 0.1), (1000, 0.2), (20_000, 0.3)])
def test_route_that_rises_by_half_is_one_row(session_count, share):
    before, after = (
        generate_visits_with_route(session_count, 1, share),
        generate_visits_with_route(session_count, 2, share * 1.5),
    )
    (row,) = compare_visits(before, after).to_dicts()
    route_counts = [sum(visit.pages == NEW_ROUTE for visit in side) for side in (before, after)]
    assert (row["trail"], [row["before"], row["after"]]) == (NEW_ROUTE, route_counts)
    assert row["change"] == pytest.approx((route_counts[1] - route_counts[0]) / session_count)
    assert row["q_value"] <= 0.05


def test_higher_volume_alone_is_no_change():
    assert compare_visits(generate_visits_with_route(800, 1, 0.1), generate_visits_with_route(5000, 2, 0.1)).is_empty()


def test_two_causes_that_share_a_page_are_two_rows():
    before, after = (generate_visits_with_route(3000, 1, 0), generate_visits_with_route(3000, 2, 0))
    routes = [["/", "/sale", "/sale/maps"], ["/", "/jobs", "/jobs/apply"]]
    for route, session_count in zip(routes, (400, 150), strict=True):
        add_visits(random.Random(0), after, session_count, range(28), route.copy)
    assert compare_visits(before, after)["trail"].to_list() == routes


def test_new_dead_end_is_reported_as_an_exit_change():
    table = compare_visits(generate_visits(4000, seed=1), generate_visits(4000, seed=2, plant=["dead_end"]))
    assert table.filter(pl.col("change") > 0).select("trail", "kind").rows() == [
        (["/maps/", DEAD_END, "(exit)"], "exit")
    ]
    assert all(DEAD_END in trail for trail in table["trail"])


@pytest.mark.parametrize("routes", [(["A"], ["B"]), (["A"] * 30, ["A"] * 30), (["A"] * 30, ["B"] * 30)])
def test_minimal_inputs(routes):
    sessions = Sessions.from_routes([*routes[0], *routes[1]])
    table = find_changes(sessions, np.arange(len(sessions)) >= len(routes[0]))
    assert table["trail"].to_list() == ([["B"]] if routes[1] == ["B"] * 30 else [])
