"""Cloning, prediction and prefetching against the reference implementation."""

import gzip
from math import log2
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.sessions.synthetic_traffic import SITE, Hit, make_address, sessionize_hits, simulate_visit
from tests.trails.cases import ORDER_STRATEGY, ROUTES_STRATEGY, build_miner, deterministic_settings, mine_routes
from tests.trails.oracle import EXIT, ReferenceModel
from webmine.core.base import limits
from webmine.core.sessions.dataset import Sessions
from webmine.core.trails.miner import TrailMiner
from webmine.core.trails.parameters import PrefetchParameters
from webmine.core.trails.prefetching import Prefetcher, build_speculation_rules, find_prefetch_pages, predict_next_pages

FIFA_PATH = Path(__file__).parents[3] / "shared/data/fifa-1998.seq.gz"


def split_routes(routes):
    return [route for index, route in enumerate(routes) if index % 5 != 4], routes[4::5]


def list_views(routes):
    """Return each view as the route up to it and the next page."""
    return [(route[: step + 1], page) for route in routes for step, page in enumerate([*route[1:], EXIT])]


def test_cloning_adds_states_only_where_history_matters():
    routes = ["AXB", "CXD", "AYB", "AYD", "CYB", "CYD"] * 20
    trails = set(mine_routes(routes, support="0.001", confidence="1", order="cloned").build_table()["trail"])
    assert {"A > X > B", "A > Y > D"} <= trails
    assert "A > X > D" not in trails
    assert (build_miner(routes).get_chain("cloned").lengths > 1).sum() == 2


@pytest.mark.parametrize("seed", range(3))
def test_first_order_sessions_get_no_clones_and_order_one(seed):
    rng = np.random.default_rng(seed)
    routes = [rng.integers(0, 12, length).astype(str).tolist() for length in rng.geometric(0.2, 2000)]
    miner = build_miner(routes)
    assert miner.get_chain("cloned").lengths.max() == 1
    assert miner.resolve_order("auto") == "1"


def test_auto_selects_and_mines_with_higher_order():
    routes = ["AXYB", "CXYD"] * 50
    trails = mine_routes(routes, support="0.01", confidence="1", order="auto")
    assert trails.metadata.order in ("3", "4", "5", "cloned")
    assert trails.build_table()["observed"].min() > 0


def test_auto_is_first_order_with_too_few_sessions():
    assert mine_routes(["AB"], order="auto").metadata.order == "1"
    assert mine_routes([], order="auto").build_table().is_empty()


def test_latest_sessions_are_held_out_when_times_exist():
    evaluation = TrailMiner(Sessions.from_routes(["AB"] * 8 + ["AC"] * 2, start_times=range(10))).evaluation
    assert (evaluation.session_count, evaluation.scores["guessed"].max()) == (2, 0)


def test_evaluation_is_limited_to_latest_views(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EVALUATION_VIEWS", 20)
    evaluation = build_miner(["AB"] * 40 + ["AC"] * 10).evaluation
    assert (evaluation.chain.session_count, evaluation.session_count, evaluation.scores["guessed"].min()) == (8, 2, 1)


@deterministic_settings
@given(ROUTES_STRATEGY, ORDER_STRATEGY)
def test_scores_match_oracle(routes, order):
    training_routes, test_routes = split_routes(routes)
    assume(any(len(route) > 1 for route in test_routes))
    model, pages = ReferenceModel(training_routes, order), sorted(set("".join(routes)))
    predictions = [(model.predict_next_page(route, pages), page) for route, page in list_views(test_routes)]
    clicks = [
        (probabilities[page], [probabilities[other] for other in pages])
        for probabilities, page in predictions
        if page != EXIT
    ]
    tie_sizes = [candidates.count(actual) for actual, candidates in clicks if actual == max(candidates)]

    score = build_miner(routes).evaluation.scores.filter(memory=order).row(0, named=True)
    assert score["states"] == len(model.states)
    assert score["log_loss"] == pytest.approx(
        np.mean([-log2(probabilities[page]) for probabilities, page in predictions])
    )
    # A tie for the likeliest page may count as correct or as incorrect.
    assert tie_sizes.count(1) <= round(score["guessed"] * len(clicks)) <= len(tie_sizes)


@deterministic_settings
@given(ROUTES_STRATEGY, ORDER_STRATEGY, st.data())
def test_next_page_probabilities_match_oracle(routes, order, data):
    pages = sorted(set("".join(routes)))
    route = data.draw(st.lists(st.sampled_from(pages), min_size=1, max_size=7))
    predictions = predict_next_pages(build_miner(routes).get_index(order), route)
    assert dict(predictions.iter_rows()) == pytest.approx(ReferenceModel(routes, order).predict_next_page(route, pages))


@deterministic_settings
@given(ROUTES_STRATEGY, ORDER_STRATEGY, st.integers(1, 3), st.sampled_from([0.0, 0.21, 0.53]))
def test_replay_matches_exported_rules(routes, order, max_pages, min_probability):
    training_routes, test_routes = split_routes(routes)
    assume(set("".join(training_routes)) == set("".join(routes)))
    parameters = PrefetchParameters(max_pages, min_probability, order)
    rules = Prefetcher(build_miner(training_routes), parameters).rules
    prefetches = [(find_prefetch_pages(rules, route), page) for route, page in list_views(test_routes)]
    replay = Prefetcher(build_miner(routes), parameters).replay_holdout()
    assert replay.click_count == sum(page != EXIT for _, page in prefetches)
    assert replay.fetch_count == sum(len(pages) for pages, _ in prefetches)
    assert replay.hit_count == sum(page in pages for pages, page in prefetches)


def test_longer_route_overrides_suffix_even_with_empty_rule():
    routes = ["AXB", "CXD", "EX", "B", "D"] * 30
    prefetcher = Prefetcher(build_miner(routes), PrefetchParameters(order="2"))
    expected = {"X": ["B", "D"], "AX": ["B"], "CX": ["D"], "EX": [], "BX": ["B", "D"]}
    assert {route: find_prefetch_pages(prefetcher.rules, route) for route in expected} == expected
    assert "A > X > B" not in prefetcher.rules


@pytest.mark.parametrize(
    "page",
    [
        "/logout",
        "/account/sign-out",
        "/cart/add",
        "/buy-now/mug",
        "/purchase/pro",
        "/order/confirm",
        "/reset/…",
        "/x?action=pay",
        "//evil.test/",
        "/\\evil.test",
        "https://e.test/",
        "/own/1",
        "/",
    ],
)
def test_unsafe_external_excluded_and_current_pages_are_never_fetched(page):
    miner = TrailMiner(Sessions.from_routes([["/", page], ["/", "/fine"], [page], ["/fine"]] * 10))
    rules = Prefetcher(miner, PrefetchParameters(order="1", never=("/own/*",))).rules
    assert find_prefetch_pages(rules, ["/"]) == ["/fine"]


def test_only_read_only_pages_are_fetched():
    hits, pages = [], ["/article", "/clicked-only", "/mailed", "/form", "/result", "/menu", "/get/mug"]
    for index in range(70):
        page, second = pages[index % len(pages)], 300 * index
        hits += simulate_visit(
            make_address(index + 1), second, ["/", page, *{"/menu": ["/about"], "/get/mug": ["/cart"]}.get(page, [])]
        )
        if page in ("/form", "/result"):
            target = "/form" if page == "/form" else "/handler"
            hits.append(Hit(make_address(index + 1), second + 9, target, SITE + "/", status=302, method="POST"))
        if page not in ("/clicked-only", "/menu", "/get/mug"):
            hits += simulate_visit(
                make_address(index + 100), second, [page + "?utm_medium=email" * (page == "/mailed")]
            )
    prefetcher = Prefetcher(
        TrailMiner(sessionize_hits(hits).sessions), PrefetchParameters(guesses=5, chance=0.01, order="1")
    )
    assert sorted(find_prefetch_pages(prefetcher.rules, ["/"])) == ["/article", "/menu"]


def test_rules_omit_pages_with_few_visitors():
    routes = [["/", "/invoice/7f3a", "/a"] * 9, *[["/", "/a", "/"], ["/a"]] * 5]
    prefetcher = Prefetcher(build_miner(routes), PrefetchParameters(order="3"))
    assert find_prefetch_pages(prefetcher.rules, ["/"]) == ["/a"]
    assert "7f3a" not in str(prefetcher.rules)


def test_host_prefixed_page_becomes_protocol_relative_url():
    rules = build_speculation_rules(["/a", "blog.example.com/b"])
    assert rules["prefetch"][0]["urls"] == ["/a", "//blog.example.com/b"]


@pytest.mark.skipif(not FIFA_PATH.exists(), reason="needs the FIFA sequences")
def test_auto_outperforms_first_order_on_real_sessions():
    with gzip.open(FIFA_PATH, "rt") as lines:
        evaluation = TrailMiner(Sessions.from_routes([line.split() for line in lines][::3])).evaluation
    accuracies = dict(evaluation.scores.select("memory", "guessed").iter_rows())
    assert accuracies[evaluation.best_order] > accuracies["1"]
