"""The operations on groups of rows, compiled and interpreted, against Polars and plain Python."""

import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from webmine.core.base import scans
from webmine.core.base.groups import NONE, aggregate_runs, arg_sort_groups, find_in_run, is_first_in_run

SCHEMA = {"group": pl.UInt64, "time": pl.Int64, "page": pl.Categorical, "referrer": pl.Categorical, "flag": pl.Boolean}


@pytest.fixture(params=[0, 10**9], ids=["compiled", "interpreted"], autouse=True)
def min_compiled_rows(request, monkeypatch):
    monkeypatch.setattr(scans, "MIN_COMPILED_ROWS", request.param)


@pytest.fixture(params=[0, 1, 7, 900])
def rows(request):
    """Half of the rows are in one group, and many groups share their low bits, which select a hash slot."""
    rng, pages = random.Random(request.param), [None, *"abcdefgh"]
    groups = [rng.getrandbits(64) << rng.choice([0, 40]) & 2**64 - 1 for _ in range(150)] + [0] * 150
    choices = groups, [None, *range(-20, 20)], pages, pages, [None, False, True]
    return pl.DataFrame([list(map(rng.choice, choices)) for _ in range(request.param)], SCHEMA, orient="row")


def test_sort_equals_stable_sort_of_polars(rows):
    first_row = pl.min("index").over("group")
    expected = rows.with_row_index().sort(first_row, "flag", "time", maintain_order=True)["index"]
    assert arg_sort_groups(rows, "group", "flag", "time").equals(expected)


def test_search_returns_first_match_in_run(rows):
    rows = rows.with_columns(run=pl.col("group").rle_id())
    first_indices = {}
    for index, (run, page, flag) in enumerate(rows.select("run", "page", "flag").iter_rows()):
        if flag and page:
            first_indices.setdefault((run, page), index)
    expected = [first_indices.get(key, NONE) for key in rows.select("run", "referrer").iter_rows()]
    assert find_in_run(rows, "group", "page", "referrer", pl.col("flag")).to_list() == expected
    first_rows = rows.with_row_index().filter(is_first_in_run(rows, "group", "page", pl.col("flag")))
    assert first_rows["index"].to_list() == list(first_indices.values())


def test_aggregates_equal_those_of_polars(rows):
    rows = rows.sort("group").select(
        *("group", "page", "time", "flag"),
        min_time="time",
        max_time="time",
        max_null=pl.lit(None, pl.UInt64),
        min_flag=pl.col("flag").fill_null(True),
        max_flag=pl.col("flag").fill_null(False),
    )
    minima, maxima = ["min_time", "min_flag"], ["max_time", "max_null", "max_flag"]
    expected = rows.group_by("group", maintain_order=True).agg(
        pl.first("page"), pl.sum("time", "flag"), pl.min(*minima), pl.max(*maxima)
    )
    assert_frame_equal(aggregate_runs(rows, "group", ["page"], minima, maxima), expected, check_column_order=False)
