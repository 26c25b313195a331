"""The most taken paths against a brute-force oracle, page types, and indexes that are loaded read-only."""

import pickle
from dataclasses import replace
from itertools import pairwise

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.trails.cases import PAPER_SESSIONS, ROUTES_STRATEGY, build_miner, deterministic_settings
from webmine.core.sessions.dataset import Sessions
from webmine.core.sessions.page_types import get_type_names
from webmine.core.trails import search, suffix_array
from webmine.core.trails.parameters import TrailParameters
from webmine.core.trails.paths import find_paths, summarize_exits
from webmine.core.trails.suffix_array import SuffixArray


def compute_expected_paths(routes, visitors, min_visitors):
    """Return the rows of `find_paths` by substring search. Each character is a page, and `*` is a pattern."""
    pages = sorted(set("".join(routes)))

    def count_sessions(path):
        return sum(path in route for route in routes)

    def count_visitors(path):
        return len({visitor for route, visitor in zip(routes, visitors, strict=True) if path in route})

    def is_frequent(path):
        return count_visitors(path) >= max(min_visitors, 1)

    steps = [first + second for first in pages for second in pages if first != second or first == "*"]
    unused_steps, rows = sorted(filter(is_frequent, steps), key=count_sessions, reverse=True), []
    while unused_steps:
        path = first_step = unused_steps.pop(0)
        while True:
            candidates = [(path + page, path[-1] + page) for page in pages]
            candidates += [(page + path, page + path[0]) for page in pages]
            candidates = [
                (longer, step)
                for longer, step in candidates
                if step in unused_steps
                and is_frequent(longer)
                and 4 * count_sessions(longer) >= 3 * count_sessions(first_step)
            ]
            if not candidates:
                break
            path, step = max(candidates, key=lambda candidate: count_sessions(candidate[0]))
            unused_steps.remove(step)
        exit_count = sum(route.endswith(path) for route in routes)
        rows.append((" > ".join(path), count_sessions(path), count_visitors(path), exit_count))
    return sorted(rows, key=lambda row: (-row[1], row[0]))


@deterministic_settings
@given(ROUTES_STRATEGY, st.sampled_from([0, 2, 5]), st.integers(1, 40))
def test_paths_match_oracle_and_share_no_step(routes, min_visitors, visitor_count):
    routes = [route.replace("D", "*") for route in routes]
    visitors = [(index % visitor_count) << 58 for index in range(len(routes))]
    sessions = Sessions.from_routes(routes)
    attributes = sessions.attributes.with_columns(visitor=pl.Series(visitors, dtype=pl.UInt64))
    paths = find_paths(SuffixArray.from_sessions(replace(sessions, attributes=attributes)), min_visitors)
    expected_rows = compute_expected_paths(routes, visitors, min_visitors)
    assert paths.select("path", "sessions", "visitors", "exits").rows() == expected_rows
    steps = [step for path in paths["path"] for step in pairwise(path.split(" > "))]
    assert len(steps) == len(set(steps))


def test_path_absorbs_common_extensions_but_not_rare_ones():
    routes = ["AB"] * 60 + ["ABC"] * 16 + ["WXYZ"] * 30 + ["XY"] * 5
    paths = find_paths(build_miner(routes).suffix_array)
    assert paths.select("path", "sessions").rows() == [("A > B", 76), ("W > X > Y > Z", 30), ("B > C", 16)]


def test_no_sessions_give_no_paths():
    assert find_paths(build_miner([]).suffix_array).is_empty()


def test_exit_summary_counts_bounces_and_last_pages():
    summary = summarize_exits(build_miner(["A"] * 5 + ["AB"] * 7 + ["C"]).suffix_array, 3)
    assert summary == (13, 6, [("B", 7), ("A", 5)])


@pytest.mark.parametrize(
    ("template", "expected_type"),
    [
        ("/2015/03/1{}/a-post/", "/20*/*/*"),
        ("/blog/201{}/11/post.html", "/blog/20*/*/*"),
        ("/201{}/07/", "/20*/*/"),
        ("/laws/{}/show", "/laws/*/show"),
        ("/news/story{}", "/news/*"),
        ("shop.example/tag/t{}/page/2/", "shop.example/tag/*/page/*/"),
        ("/how-to-cook{}/", "/*/"),
        ("/index.php?id={}", "/index.php?id=*"),
        ("/about{}", None),
        ("/en/about{}", None),
        ("{}", None),
    ],
)
def test_pages_with_the_same_structure_have_one_type(template, expected_type):
    names, other_names = [template.format(number) for number in range(10)], ["/", "/news/", "/laws/search", "/poll/1"]
    expected_names = [expected_type] * len(names) if expected_type else names
    assert get_type_names(pl.Series([*names, *other_names])).to_list() == [*expected_names, *other_names]


def test_page_groups_take_precedence_over_types():
    names = pl.Series(["/item/1", "/item/12", "/item/2", "/item/3"])
    assert get_type_names(names, ["/item/1*"]).to_list()[1:] == ["/item/1*", "/item/*", "/item/*"]


def test_index_is_searched_from_read_only_buffers_without_recompilation():
    index, parameters = build_miner(PAPER_SESSIONS).get_index("1"), TrailParameters()
    buffers = []
    body = pickle.dumps(index, protocol=5, buffer_callback=buffers.append)
    loaded_index = pickle.loads(body, buffers=[bytes(buffer) for buffer in buffers])
    assert b"Sessions" not in body
    assert loaded_index.mine_trails(parameters).nodes.equals(index.mine_trails(parameters).nodes)
    assert len(suffix_array._count_nodes.signatures) == len(search._search_depth_first.signatures) == 1
