"""Filtering, folding, pruning and comparison, against list-based implementations."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.trails.cases import PAPER_SESSIONS, ROUTES_STRATEGY, deterministic_settings, mine_routes
from tests.trails.oracle import count_occurrences
from webmine.charts.trails import build_sankey_chart
from webmine.core.trails.filtering import compare_trails, filter_trails, find_top_trail
from webmine.core.trails.parameters import TrailFilter
from webmine.core.trails.pruning import PruningLimits, TrailTree, prune_tree

PAGE_STRATEGY = st.none() | st.sampled_from("ABCD")
FILTER_STRATEGY = st.builds(
    TrailFilter,
    **dict.fromkeys(("starts", "holds", "ends"), st.none() | PAGE_STRATEGY),
    find=st.sampled_from([None, None, "b"]),
    focus=st.sampled_from([None, None, None, "A", "A > B"]),
    shortest=st.sampled_from([None, 2, 3]),
    longest=st.sampled_from([None, 2, 4]),
    walkers=st.sampled_from([0, 1, 5]),
    fold=st.booleans(),
)


def get_trail_strings(trails):
    return {trail.replace(" > ", "") for trail in trails.build_table()["trail"]}


def prune_trails(trails, limits):
    return prune_tree(TrailTree(trails, "probability").find_node(()), limits)


def list_leaves(node, route=()):
    return [leaf for child in node.children for leaf in list_leaves(child, (*route, child.attributes["page"]))] or [
        route
    ]


@deterministic_settings
@given(ROUTES_STRATEGY, st.lists(FILTER_STRATEGY, min_size=5, max_size=5))
def test_filter_trails_matches_list_filtering(routes, trail_filters):
    trails = mine_routes(routes, support="0.02", confidence="1")
    prefixes = {trail[:length] for trail in get_trail_strings(trails) for length in range(1, len(trail) + 1)}
    for trail_filter in trail_filters:
        frequent_trails = {
            trail
            for trail in prefixes
            if sum(count_occurrences(route, tuple(trail)) > 0 for route in routes) >= trail_filter.walkers
        }
        matches = {trail for trail in frequent_trails if not any(other[:-1] == trail for other in frequent_trails)}
        matches = {
            trail
            for trail in matches
            if trail.startswith(trail_filter.starts or "") and trail.endswith(trail_filter.ends or "")
        }
        matches = {
            trail
            for trail in matches
            if (trail_filter.holds or "") in trail and (trail_filter.find or "").upper() in trail
        }
        matches = {trail for trail in matches if trail.startswith((trail_filter.focus or "").replace(" > ", ""))}
        matches = {
            trail for trail in matches if (trail_filter.shortest or 0) <= len(trail) <= (trail_filter.longest or 100)
        }
        expected = {
            trail for trail in matches if not (trail_filter.fold and any(trail in other for other in matches - {trail}))
        }
        result = filter_trails(trails, trail_filter)
        assert (get_trail_strings(result.trails), result.folded_count) == (expected, len(matches - expected))


def test_filter_supports_wildcards_but_no_regex():
    trails = mine_routes([["/docs/a", "/"], ["/docs.a", "/"], ["/(x", "/"]], support="0.01", confidence="1")
    assert get_trail_strings(filter_trails(trails, TrailFilter(starts="/docs/*", walkers=0)).trails) == {"/docs/a/"}
    assert get_trail_strings(filter_trails(trails, TrailFilter(starts="/(x", find="(", walkers=0)).trails) == {"/(x/"}


@deterministic_settings
@given(ROUTES_STRATEGY, st.sampled_from(["probability", "observed", "length", "lift"]), st.booleans())
def test_expanding_every_node_reaches_each_trail_once(routes, rank, exits):
    trails = mine_routes(routes, support="0.03", confidence="1", exits=exits)
    tree = TrailTree(trails, rank)

    def expand_node(route, skip=0):
        node = prune_tree(tree.find_node(route), PruningLimits(max_rows=2, max_depth=1), skip)
        descendants = [trail for child in node.children for trail in expand_node((*route, child.attributes["page"]))]
        if node.other_count:
            descendants += expand_node(route, skip + len(node.children))
        if route and not skip:
            assert node.attributes["trails"] == max(len(descendants), 1)
            assert node.attributes["elsewhere"] >= 0
        return descendants or [" > ".join(route)]

    assert sorted(expand_node(())) == sorted(trails.build_table()["trail"])
    scores = list(tree.find_node(()).scores)
    assert scores == sorted(scores, reverse=True)
    assert scores[0] == (trails.nodes.filter(trails.lengths > 1)[rank].max() or 0)


def test_pruning_preserves_small_tree_and_bounds_large_tree():
    small_tree = prune_trails(mine_routes(PAPER_SESSIONS, support="0.11", confidence="1"), PruningLimits(12, 6))
    assert sorted(list_leaves(small_tree)) == [("A", "B"), ("B", "C"), ("C", "B")]
    trails = mine_routes(PAPER_SESSIONS, support="1e-7", confidence="1")
    large_tree = prune_trails(trails, PruningLimits(12, 6))
    assert len(trails) > 20_000
    assert len(list_leaves(large_tree)) <= 24


def test_sankey_merges_pages_per_step_and_escapes_names():
    trails = mine_routes([["<b>", "x"], ["a", "x"]], support="0.1", confidence="1")
    trace = build_sankey_chart(prune_trails(trails, PruningLimits(9, 3)), "trails")["data"][0]
    assert sorted(trace["node"]["label"]) == ["", "&lt;b&gt;", "a", "x"]  # the first is the invisible label column
    assert trace["link"]["value"][:-1] == [0.25, 0.25]


def test_sankey_without_links_is_omitted():
    trails = mine_routes(["A", "B"], support="0.1", confidence="1")
    root = prune_tree(TrailTree(trails, "probability").find_node(()), PruningLimits(9, 9))
    assert build_sankey_chart(root, "trails") is None


def test_top_trails_rank_single_page_loops_last():
    trails = mine_routes(["AAA"] * 9 + ["BC"] * 3 + ["D"] * 20, support="0.05", confidence="1")
    assert find_top_trail(trails, is_maximal=True)["trail"] == "B > C"


def test_top_trail_is_not_displaced_by_its_rare_extension():
    trails = mine_routes(["AB"] * 20 + ["ABC"] * 5, support="0.01", confidence="1")
    assert find_top_trail(trails, is_maximal=False) == {"trail": "A > B", "observed": 25, "visitors": 25}


def test_tree_has_multi_page_trails_first_with_shares_and_exits():
    trails = mine_routes(["D"] * 30 + ["A"] * 2 + ["AB"] * 8, support="0.1", confidence="1")
    first_node = prune_tree(TrailTree(trails, "probability").find_node(()), PruningLimits(9, 9)).children[0]
    values = [
        [node.attributes[name] for name in ("page", "observed", "share", "exits")]
        for node in (first_node, *first_node.children)
    ]
    assert values == [["A", 10, 0.25, 2], ["B", 8, 0.8, 8]]


def test_compare_trails_reports_presence_and_change():
    first = mine_routes(["AB"] * 6 + ["CD"] * 2, support="0.1", confidence="1")
    second = mine_routes(["ABE"] * 2 + ["F"] * 2, support="0.1", confidence="1")
    rows = {row["trail"]: row for row in compare_trails(first, second, TrailFilter(walkers=0, fold=False)).to_dicts()}
    assert (rows["A > B"]["found_in"], rows["A > B"]["change"]) == ("both", pytest.approx(50 - 75))
    assert (rows["C > D"]["found_in"], rows["A > B > E"]["found_in"]) == ("A", "B")
    assert set(compare_trails(first, second, TrailFilter())["trail"]) == {"A > B"}
