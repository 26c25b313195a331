"""The trail search, against known values and the reference implementation."""

from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.trails.cases import (
    ORDER_STRATEGY,
    PAPER_SESSIONS,
    ROUTES_STRATEGY,
    build_miner,
    deterministic_settings,
    mine_routes,
)
from tests.trails.oracle import ReferenceModel, count_occurrences
from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.sessions.dataset import Sessions
from webmine.core.trails.chain import Chain
from webmine.core.trails.miner import TrailMiner
from webmine.core.trails.parameters import TrailParameters
from webmine.core.trails.search import SearchCriteria, TooManyTrailsError, search_trails
from webmine.core.trails.thresholds import MAX_SUGGESTED_TRAILS, compute_count_curve

THRESHOLD_STRATEGY = st.sampled_from(["1", "0.5", "0.4", "0.25", "0.2", "0.125", "0.1", "0.05"])
WEIGHT_STRATEGY = st.sampled_from(["0", "1", "0.5", "0.3"])
MODE_STRATEGY = st.fixed_dictionaries(
    {"order": ORDER_STRATEGY, "entry_weight": WEIGHT_STRATEGY, "exits": st.booleans()}
)


def get_probabilities(trails):
    return dict(trails.build_table().select("trail", "probability").iter_rows())


def approximate_probabilities(expected):
    return pytest.approx({" > ".join(trail): float(value) for trail, value in expected.items()}, rel=1e-10)


@pytest.mark.parametrize(("weight", "expected"), [(0, [1 / 5, 2 / 5, 2 / 5]), (1, [1 / 2, 1 / 4, 1 / 4])])
def test_initial_probabilities_match_paper_example(weight, expected):
    chain = build_miner(PAPER_SESSIONS).get_chain("1")
    assert chain.compute_initial_probabilities(weight) == pytest.approx(expected)


def test_trail_probabilities_match_paper_example():
    trails = mine_routes(PAPER_SESSIONS, support="0.01", confidence="1", exits=True)
    probabilities = dict(
        zip(trails.format_trails(np.arange(len(trails.nodes))), trails.nodes["probability"], strict=True)
    )
    assert probabilities["A > B > C"] == pytest.approx(1 / 15)
    assert probabilities["A > B > C > (exit)"] == pytest.approx(1 / 90)


@pytest.mark.parametrize(
    ("support", "confidence", "exits", "extra_trails", "operation_count"),
    [
        ("0.11", "1", False, {}, 14),
        ("1", "0.11", True, {("B", "(exit)"): Fraction(1, 5)}, 19),
        ("0.1", "1", False, {}, 14),
        ("0.5", "0.2", False, {}, 14),
    ],
)
def test_maximal_trails_match_paper_example(support, confidence, exits, extra_trails, operation_count):
    trails = mine_routes(PAPER_SESSIONS, support=support, confidence=confidence, exits=exits)
    assert get_probabilities(trails) == approximate_probabilities(
        {"AB": Fraction(2, 15), "BC": Fraction(1, 5), "CB": Fraction(1, 5), **extra_trails}
    )
    assert trails.metadata.operations == operation_count


def test_threshold_is_parsed_as_exact_decimal():
    assert "B > C > B" in get_probabilities(mine_routes(PAPER_SESSIONS, support="0.0" + "9" * 40, confidence="1"))


@pytest.mark.parametrize(("confidence", "operation_count"), [("0.2499999999999999999", 75), ("0.25", 35)])
def test_operation_count_on_five_states_with_two_links_each(confidence, operation_count):
    states, ones = np.arange(5), np.ones(5, np.int64)
    targets = (np.repeat(states, 2) + np.tile([1, 2], 5)) % 5
    chain = Chain(states, ones, 2 * ones, ones, -ones, np.arange(0, 11, 2), targets, targets, np.repeat(ones, 2))
    assert search_trails(chain, SearchCriteria(Fraction(1, 5), Fraction(confidence))).operation_count == operation_count


def test_second_order_excludes_unobserved_trail():
    first, second = (mine_routes(["AXB", "CXD"], support="0.01", confidence="1", order=order) for order in (1, 2))
    assert first.build_table().filter(trail="A > X > D").row(0)[1:3] == (pytest.approx(1 / 12), 0)
    assert get_probabilities(second)["A > X > B"] == pytest.approx(1 / 6)
    assert "A > X > D" not in get_probabilities(second)


@deterministic_settings
@given(ROUTES_STRATEGY, THRESHOLD_STRATEGY, THRESHOLD_STRATEGY, st.booleans(), MODE_STRATEGY)
def test_search_matches_oracle_in_every_mode(routes, support, confidence, separate, mode):
    expected, operation_count = ReferenceModel(routes, **mode).search_trails(support, confidence, separate)
    trails = mine_routes(routes, support=support, confidence=confidence, separate=separate, **mode)
    assert get_probabilities(trails) == approximate_probabilities(expected)
    assert trails.metadata.operations == operation_count
    exact_probabilities = [expected[tuple(trail.split(" > "))] for trail in trails.build_table()["trail"]]
    assert exact_probabilities == sorted(exact_probabilities, reverse=True)


@deterministic_settings
@given(ROUTES_STRATEGY, st.booleans(), MODE_STRATEGY, st.sampled_from([-1, 0, 1]), st.data())
def test_ties_and_near_ties_are_compared_exactly(routes, separate, mode, sign, data):
    model = ReferenceModel(routes, **mode)
    trail, probability = data.draw(st.sampled_from(sorted(model.search_trails("0.02", 1)[0].items())))
    factor, initial_probability = 1 + Fraction(sign, 10**30), model.compute_initial_probability(trail[0])
    support = initial_probability * data.draw(st.sampled_from([factor, Fraction(1, 2)]))
    confidence = probability / initial_probability * factor
    expected, operation_count = model.search_trails(support, confidence, separate)
    criteria = SearchCriteria(support, confidence, model.entry_weight, mode["exits"], separate)
    result = search_trails(build_miner(routes).get_chain(mode["order"]), criteria)
    assert (result.trail_count, result.operation_count) == (len(expected), operation_count)
    assert result.nodes["length"].max(initial=0) == max(map(len, expected), default=0)


@deterministic_settings
@given(ROUTES_STRATEGY, MODE_STRATEGY, st.data())
def test_counts_match_linear_scan(routes, mode, data):
    visitors = [data.draw(st.sampled_from([None, 7, 8, 2**64 - 1])) for _ in routes]
    sessions = Sessions.from_routes(routes)
    sessions = replace(
        sessions, attributes=sessions.attributes.with_columns(visitor=pl.Series(visitors, dtype=pl.UInt64))
    )
    trails = TrailMiner(sessions).mine_trails(
        TrailParameters.from_mapping({"support": "0.01", "confidence": "1", **mode})
    )
    for text, node in zip(trails.format_trails(np.arange(len(trails.nodes))), trails.nodes.to_dicts(), strict=True):
        occurrence_counts = [count_occurrences(route, tuple(text.split(" > "))) for route in routes]
        session_visitors = [
            visitors[session] or f"unknown {session}" for session, count in enumerate(occurrence_counts) if count
        ]
        assert (node["walks"], node["observed"], node["visitors"]) == (
            sum(occurrence_counts),
            len(session_visitors),
            len(set(session_visitors)),
        )
        assert node["exits"] == sum(count_occurrences(route, (*text.split(" > "), "(exit)")) for route in routes)


def test_pages_outside_segment_have_no_states():
    segment = Sessions.from_routes(["AZ", *PAPER_SESSIONS, "0"]).take(np.arange(1, 5))
    trails = TrailMiner(segment).mine_trails(TrailParameters(Decimal("0.11"), Decimal(1)))
    assert (len(trails), trails.metadata.operations) == (3, 14)


def test_equal_probabilities_sort_by_sessions_then_name():
    table = mine_routes(["AAAA", "C", "C", "C", "C", "B", "B", "B", "B"], support="0.3", confidence="1").build_table()
    assert table["trail"].to_list() == ["B", "C", "A"]


def test_long_loop_is_truncated_and_flagged():
    table = mine_routes(["A" * 5000, "BC"], support="0.0001", confidence="1").build_table()
    assert table.select("length", "cut", "observed").rows()[:2] == [(limits.MAX_TRAIL_LENGTH, True, 1), (2, False, 1)]


def test_trail_of_maximum_length_is_not_flagged():
    route = [f"/{page}" for page in range(limits.MAX_TRAIL_LENGTH + 1)]
    table = mine_routes([route], support="0.001", confidence="1").build_table()
    assert table.filter(length=limits.MAX_TRAIL_LENGTH)["cut"].to_list() == [True, False]


def test_limit_applies_to_trail_count_not_to_thresholds():
    with pytest.raises(TooManyTrailsError, match="Raise the support"):
        mine_routes(PAPER_SESSIONS, support="1e-30", confidence="1e-30")
    assert len(mine_routes(["ABC"], support="1e-30", confidence="1e-30")) == 3


@pytest.mark.parametrize("support", ["0", "-0.1", "1.5", "nan", "sNaN", "inf", "many", "1e-999999999"])
def test_invalid_threshold_is_rejected(support):
    with pytest.raises(UserError, match="Support"):
        TrailParameters.from_mapping({"support": support})


def test_thresholds_of_one():
    assert mine_routes(PAPER_SESSIONS, support="1", confidence="1").build_table().is_empty()
    assert set(get_probabilities(mine_routes(PAPER_SESSIONS, support="0.2", confidence="1", separate=True))) == {
        "B",
        "C",
    }


def test_default_threshold_is_independent_of_the_other():
    assert mine_routes(PAPER_SESSIONS, confidence="0.3").metadata.support == 1 / 3
    assert (
        mine_routes(PAPER_SESSIONS, support="0.01").metadata.confidence
        == mine_routes(PAPER_SESSIONS).metadata.confidence
    )


def test_empty_sessions_give_no_trails():
    assert mine_routes([]).build_table().is_empty()


@pytest.mark.parametrize("separate", [False, True])
@pytest.mark.parametrize(("page_count", "session_count"), [(2, 1), (5, 10), (30, 300), (5000, 20_000)])
def test_suggested_thresholds_bound_trail_count_at_any_size(page_count, session_count, separate):
    rng = np.random.default_rng(1)
    routes = (rng.zipf(1.3, (session_count, 4)) % page_count).astype(str).tolist()
    table = mine_routes(routes, separate=separate).build_table()
    assert len(table) <= MAX_SUGGESTED_TRAILS
    assert (table["length"] > 1).sum() >= min(session_count // 3 + 1, 30)


@pytest.mark.parametrize("separate", [False, True])
@pytest.mark.parametrize("page_count", [4, 400])
def test_suggested_thresholds_find_trails_among_equally_likely_pages(page_count, separate):
    routes = [[f"/{page}", f"/{page + 1}"] for page in range(0, page_count, 2)]
    assert (mine_routes(routes, separate=separate).build_table()["length"] == 2).sum() == page_count // 2


def test_result_larger_than_initial_capacity_is_complete():
    route = [f"/{page:02}" for page in range(40)]
    assert len(mine_routes([route], support="0.02", confidence="1").nodes) == 40 * 41 // 2


def test_overrated_flag_requires_significant_shortfall():
    table = mine_routes(["AXB", "CXD"] * 40 + ["AXD"] * 2, support="0.01", confidence="1").build_table()
    assert set(table.filter("overrated")["trail"]) == {"A > X > D", "C > X > B"}
    assert table.filter(trail="A > X > D").select("walks", "expected").row(0) == (2, pytest.approx(42 * 42 / 82))


def test_lift_is_geometric_mean_per_step():
    lifts = dict(
        mine_routes(["ABC"] * 3, support="0.01", confidence="1").build_table().select("trail", "lift").iter_rows()
    )
    baseline_probability = (2 / 3) * (1 / 3)  # P(no exit) times the share of views
    assert lifts == pytest.approx({"A > B > C": 1 / baseline_probability, "B > C": 1 / baseline_probability, "C": 1})


@deterministic_settings
@given(ROUTES_STRATEGY, MODE_STRATEGY)
def test_evaluate_trail_matches_search(routes, mode):
    miner = build_miner(routes)
    parameters = TrailParameters.from_mapping({"support": "0.05", "confidence": "1", **mode})
    for row in miner.mine_trails(parameters).build_table().drop("cut").head(4).to_dicts():
        evaluation = miner.get_index(parameters.order).evaluate_trail(row.pop("trail").split(" > "), parameters)
        assert {name: evaluation[name] for name in row} == pytest.approx(row)


@pytest.mark.parametrize("separate", [False, True])
@pytest.mark.parametrize("threshold", ["support", "confidence"])
def test_count_curve_matches_oracle(threshold, separate):
    criteria, model = (
        SearchCriteria(Fraction("0.2"), Fraction("0.1"), separate=separate),
        ReferenceModel(PAPER_SESSIONS),
    )
    chain = build_miner(PAPER_SESSIONS).get_chain("1")
    for value, trail_count in compute_count_curve(chain, criteria, threshold, 20):
        thresholds = {"support": "0.2", "confidence": "0.1", threshold: str(value)}
        expected = len(model.search_trails(**thresholds, separate=separate)[0])
        assert trail_count == (expected if expected <= 20 else None)
