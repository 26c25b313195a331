"""Score a finding's current harm from its daily counts, and detect that it has stopped.

An `activity` frame has the columns of ACTIVITY_SCHEMA and a row for each logged day of the period, in order.
"""

import numpy as np
import polars as pl

# `count` is the affected part of the site's `total` on that day. Both are sessions, requests or bytes.
ACTIVITY_SCHEMA = pl.Schema({"day": pl.Date(), "count": pl.Float64(), "total": pl.Float64()})
HALF_LIFE_DAYS = 7
MIN_QUIET_DAYS = 2
MAX_QUIET_PROBABILITY = 0.01  # of the quiet days, if the finding had not stopped


def sum_by_day(rows: pl.DataFrame, value: pl.Expr, name: str = "count") -> pl.DataFrame:
    return rows.group_by("day").agg(value.sum().alias(name))


def build_activity(counts: pl.DataFrame, totals: pl.DataFrame) -> pl.DataFrame:
    """Join `counts` (day, count; a day may repeat) to `totals` (day, total; one row for each logged day)."""
    daily_counts = counts.group_by("day").agg(pl.sum("count"))
    days = totals.join(daily_counts, on="day", how="full", coalesce=True, nulls_equal=True)
    return days.select(ACTIVITY_SCHEMA.names()).cast(ACTIVITY_SCHEMA).fill_null(0).sort("day")


def compute_recent_share(activity: pl.DataFrame) -> float:
    """Return `count` over `total`, at most 1. A day's weight halves with every HALF_LIFE_DAYS later logged days."""
    weights = 0.5 ** (np.arange(len(activity))[::-1] / HALF_LIFE_DAYS)
    count, total = (float(weights @ activity[name].to_numpy()) for name in ("count", "total"))
    return count / max(count, total) if count else 0.0


def has_stopped(activity: pl.DataFrame) -> bool:
    """Test whether the days since the last occurrence are too many for the earlier frequency of active days.

    Active days are counted, not occurrences, since those come in bursts. A quiet day with less traffic than the
    active span, such as a partial last day, counts in proportion.
    """
    active_indices, totals = np.flatnonzero(activity["count"].to_numpy()), activity["total"].to_numpy()
    if not len(active_indices):
        return False
    span, quiet = totals[active_indices[0] : active_indices[-1] + 1], totals[active_indices[-1] + 1 :]
    quiet_days = min(len(quiet), quiet.sum() / max(span.mean(), 1))
    quiet_probability = 1 - len(active_indices) / (len(span) + 1)
    return bool(len(quiet) >= MIN_QUIET_DAYS and quiet_probability**quiet_days <= MAX_QUIET_PROBABILITY)


def has_flood_stopped(activity: pl.DataFrame) -> bool:
    """A flood inflates the totals of its days, so that the days after it would pass for partial ones."""
    return has_stopped(activity.with_columns(pl.col("total") - pl.col("count")))
