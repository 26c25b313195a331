"""Aggregating over the days around a visit. The window is bounded, so a new day's cost is independent of site age."""

from collections.abc import Sequence
from datetime import timedelta
from functools import reduce

import polars as pl

WINDOW_BEFORE, WINDOW_AFTER = timedelta(days=30), timedelta(days=1)


def exists_in_window(visits: pl.DataFrame, key: str, test: pl.Expr, queried: pl.Expr) -> pl.Series:
    """For each `queried` visit, whether one in its window has its `key` and passes `test`. Visits are in day order."""
    queries = (
        visits.select(key, until=pl.col("day") + WINDOW_AFTER).with_row_index().filter(visits.select(queried)[:, 0])
    )
    matches = visits.select(key, "day").filter(visits.select(test)[:, 0]).join(queries, on=key, how="semi")
    joined_rows = queries.join_asof(
        matches, left_on="until", right_on="day", by=key, tolerance=WINDOW_BEFORE + WINDOW_AFTER, check_sortedness=False
    )
    return pl.int_range(len(visits), dtype=pl.UInt32, eager=True).is_in(
        joined_rows.drop_nulls("day")["index"].implode()
    )


def count_in_window(
    visits: pl.DataFrame, keys: Sequence[str], queried: pl.Expr | None = None, **tests: pl.Expr
) -> pl.DataFrame:
    """For each visit and test, count the visits in its window that have the same `keys` and pass.

    With `queried`, counts may be null for the visits that it does not select.
    """
    if queried is not None and not visits.select(queried.any()).item():
        return pl.DataFrame(schema=dict.fromkeys(tests, pl.UInt32)).clear(len(visits))
    rows = visits.select("day", group=_hash_columns(keys), is_queried=True if queried is None else queried, **tests)
    relevant_rows = rows.filter(pl.col("group").is_in(pl.col("group").filter("is_queried").implode()))
    daily = relevant_rows.group_by("group", "day").agg(pl.sum(*tests)).sort("day")
    lookback = WINDOW_BEFORE + timedelta(days=1)  # the window is open at that end
    counts = daily.rolling("day", period=lookback + WINDOW_AFTER, offset=-lookback, group_by="group").agg(
        pl.sum(*tests)
    )
    return rows.select("group", "day").join(counts, on=["group", "day"], how="left", maintain_order="left")[*tests]


def _hash_columns(names: Sequence[str]) -> pl.Expr:
    """Return a hash of the columns `names`. It is valid in this process only, so do not store it."""
    return reduce(pl.Expr.xor, (pl.col(name).to_physical().hash(seed) for seed, name in enumerate(names)))


def add_adjacent_days(visits: pl.DataFrame, key: str, daily: pl.DataFrame) -> pl.DataFrame:
    """Add the columns that `daily` has for the same `key` on the adjacent days, as `*_before` and `*_after`."""
    for suffix, days in (("_before", 1), ("_after", -1)):
        adjacent_rows = daily.select(key, pl.col("day") + timedelta(days), pl.exclude(key, "day").name.suffix(suffix))
        visits = visits.join(adjacent_rows, on=[key, "day"], how="left", nulls_equal=True, maintain_order="left")
    return visits
