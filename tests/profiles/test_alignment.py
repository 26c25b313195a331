"""Page and route similarity, against the paper's values and against the oracle on random sessions."""

import random

import numpy as np
import pytest

from tests.profiles import oracle
from webmine.core.base import limits
from webmine.core.profiles.alignment import build_matrix, compute_bounds, create_workspace
from webmine.core.profiles.explanation import explain_alignment
from webmine.core.profiles.matching import compute_similarities, match_routes
from webmine.core.profiles.parameters import ProfileParameters
from webmine.core.profiles.similarity import build_similarity_model, extract_routes
from webmine.core.sessions.dataset import Sessions

PAGES = ["/", "/a", "/a/x", "/a/x/1", "/a/x/2", "/a/y/1", "/b", "/b/x", "/c/d/e/f", "/c/d/e/g", "7"]


def compute_similarity(route_a, route_b, token_weight, other_pages=("/elsewhere",)):
    sessions = Sessions.from_routes([route_a, route_b, other_pages])
    matrix = build_matrix(extract_routes(sessions))
    return compute_similarities(matrix, matrix, build_similarity_model(sessions.page_names, token_weight, 1))[0, 1]


def generate_sessions(seed, count=40):
    """Return random `Sessions`, and the same as lists of (page, interest) for the oracle."""
    rng = random.Random(seed)
    routes = [rng.choices(PAGES, k=rng.randint(1, 7)) for _ in range(count)]
    dwell_seconds = [[rng.choice((0, 3, 20, 400)) for _ in route[1:]] for route in routes]
    oracle_routes = [
        list(zip(route, oracle.compute_interests(route, seconds), strict=True))
        for route, seconds in zip(routes, dwell_seconds, strict=True)
    ]
    return Sessions.from_routes(routes, dwell_seconds), oracle_routes


@pytest.mark.parametrize(
    ("page_a", "page_b", "expected"),
    [
        ("/categories/effects", "/categories/effects/Alesis", 5 / 6),
        ("/categories/effects", "/categories/patchable", 2 / 3),
        ("/manufacturers/Roland", "/manufacturers/Roland/Juno/patches", 7 / 10),
        ("/categories/effects", "/categories/effects", 1),
        ("/", "/", 1),
        ("/", "/categories", 0),
    ],
)
def test_token_similarity(page_a, page_b, expected):
    assert compute_similarity([page_a], [page_b], token_weight=1) == pytest.approx(expected)
    assert oracle.compute_token_similarity(page_a, page_b) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("route_a", "route_b", "token_weight", "expected"),
    [("abcd", "abd", 1, 3 / 4), ("ab", "abcdef", 1, 1 / 3), ("abcd", "dcba", 1, 1 / 6), ("abcd", "dcba", 0.8, 4 / 15)],
)
def test_route_similarity(route_a, route_b, token_weight, expected):
    assert compute_similarity(list(route_a), list(route_b), token_weight) == pytest.approx(expected)
    views_a, views_b = ([(page, 1) for page in route] for route in (route_a, route_b))
    assert oracle.compute_similarity(views_a, views_b, token_weight) == pytest.approx(expected)


def test_prefix_common_to_all_pages_is_ignored():
    assert compute_similarity(["/en/a"], ["/en/b"], 1, other_pages=["/", "/en/c"]) == pytest.approx(0)
    assert compute_similarity(["/en/a"], ["/en/b"], 1, other_pages=["/de/c"]) == pytest.approx(2 / 3)


def test_interest_is_harmonic_mean_of_dwell_time_and_frequency():
    # The last view gets the mean of 20 s, so page a has 30 s in two views, and page b 30 s in one.
    assert extract_routes(Sessions.from_routes([list("aba")], [[10, 30]])).interest == pytest.approx([1, 2 / 3, 1])
    assert extract_routes(Sessions.from_routes([list("aba")])).interest == pytest.approx([1, 1 / 2, 1])


def test_long_session_is_truncated_before_alignment():
    prefix = [f"/{number}" for number in range(limits.MAX_ALIGNED_PAGES)]
    assert compute_similarity(prefix + ["/x"] * 5_000, prefix, 1) == pytest.approx(1)


@pytest.mark.parametrize(("seed", "token_weight", "sharpness"), [(1, 0.8, 1), (2, 1, 3), (3, 0.67, 2)])
def test_kernel_equals_oracle_and_never_exceeds_its_bound(seed, token_weight, sharpness):
    sessions, oracle_routes = generate_sessions(seed)
    model = build_similarity_model(sessions.page_names, token_weight, sharpness)
    matrix = build_matrix(extract_routes(sessions))
    actual = compute_similarities(matrix, matrix, model)
    expected = [
        [oracle.compute_similarity(a, b, token_weight, sharpness) for b in oracle_routes] for a in oracle_routes
    ]
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert (actual == actual.T).all()
    workspace = create_workspace(matrix, model)
    for slot, length in enumerate(matrix.lengths):
        compute_bounds(workspace, model, matrix.pages[slot, :length], matrix)
        assert (workspace.bounds >= actual[slot]).all()


@pytest.mark.parametrize("prune", [True, False])
def test_matching_equals_exhaustive_search(prune):
    sessions, _ = generate_sessions(4, 600)
    model, routes = build_similarity_model(sessions.page_names, 0.8, 3), extract_routes(sessions)
    cells = build_matrix(routes.get_range(0, 30))
    similarities = compute_similarities(build_matrix(routes), cells, model)
    slots, _ = match_routes(routes, cells, model, 0.5, prune)
    assert slots.tolist() == np.where(similarities.max(axis=1) >= 0.5, similarities.argmax(axis=1), -1).tolist()
    assert 0 < (slots == -1).sum() < len(slots)


def test_explanation_contains_both_routes_and_sums_to_the_similarity():
    sessions, oracle_routes = generate_sessions(5)
    for index in range(len(oracle_routes) - 1):
        session_views, route_views = oracle_routes[index], oracle_routes[index + 1]
        route = tuple(page for page, _ in route_views)
        interest = extract_routes(sessions.take(np.array([index + 1]))).interest.tolist()
        alignment = explain_alignment(sessions.take(np.array([index])), route, interest, ProfileParameters(), 0)
        session_pages = [pair.session_page for pair in alignment.pairs if pair.session_page]
        assert session_pages == [page for page, _ in session_views]
        assert tuple(pair.route_page for pair in alignment.pairs if pair.route_page) == route
        score = sum(-10 + 30 * (pair.similarity or 0) for pair in alignment.pairs)
        max_length = max(len(session_views), len(route_views))
        expected = pytest.approx(oracle.compute_similarity(session_views, route_views, 0.8, 3), abs=1e-6)
        assert (score + 10 * max_length) / (30 * max_length) == expected
        assert alignment.similarity == expected
