"""Conversion rates of a goal: overall, by group of sessions and by funnel step.

In every rate table, the column `reached` is the number of conversions.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from webmine.core.base.frames import compute_share
from webmine.core.segments.steps import Step, StepProgress, format_steps
from webmine.core.sessions.dataset import Sessions
from webmine.core.traffic.sources import (
    DIMENSIONS,
    add_country_names,
    decode_page_columns,
    select_dimension_rows,
    sort_by_count,
)

Z_95 = 1.959964  # the normal quantile of a two-sided 95% interval


def compute_overall_rate(sessions: Sessions, progress: StepProgress) -> pl.DataFrame:
    """Return one row, in which `visitors` counts the visitors who converted."""
    converted_mask = progress.converted_mask
    visitor_count = sessions.attributes["visitor"].filter(converted_mask).n_unique()
    counts = {"sessions": len(sessions), "reached": int(converted_mask.sum()), "visitors": visitor_count}
    return _add_rate_columns(pl.DataFrame(counts))


def compute_rates_by_group(group_keys: pl.DataFrame, progress: StepProgress) -> pl.DataFrame:
    """Return a row for each distinct row of `group_keys`, which has one row per session."""
    return _compute_rates(group_keys.with_columns(reached=progress.converted_mask), group_keys.columns)


def compute_rates_by_dimension(sessions: Sessions, progress: StepProgress, dimension: str) -> pl.DataFrame:
    rows = select_dimension_rows(sessions, dimension, reached=progress.converted_mask)
    return add_country_names(decode_page_columns(_compute_rates(rows, DIMENSIONS[dimension]), sessions, "landing"))


def _compute_rates(rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    counts = rows.group_by(keys).agg(sessions=pl.len(), reached=pl.sum("reached"))
    return sort_by_count(_add_rate_columns(counts), "sessions")


def compute_daily_rates(sessions: Sessions, progress: StepProgress) -> pl.DataFrame:
    days = sessions.attributes.select(day=pl.col("start").dt.date())
    return compute_rates_by_group(days, progress).drop_nulls("day").sort("day")


def _add_rate_columns(counts: pl.DataFrame) -> pl.DataFrame:
    """Add `rate` and the bounds `low` and `high` of its Wilson score interval, which is valid for small counts."""
    sessions, conversions = pl.when(pl.col("sessions") > 0).then("sessions"), pl.col("reached")
    rate = compute_share(conversions, sessions)
    center = (conversions + Z_95**2 / 2) / (sessions + Z_95**2)
    margin = Z_95 * (conversions * (1 - rate) + Z_95**2 / 4).sqrt() / (sessions + Z_95**2)
    low = pl.when(rate == 0).then(0).otherwise(center - margin)
    return counts.with_columns(rate=rate, low=low, high=pl.when(rate == 1).then(1).otherwise(center + margin))


def build_funnel_table(steps: Sequence[Step], progress: StepProgress) -> pl.DataFrame:
    """Return, for each step, the `sessions` that completed it in order and the drop-off (`lost`) before it."""
    drop_off_counts = np.bincount(progress.completed_steps, minlength=len(steps) + 1)
    completion_counts = np.cumsum(drop_off_counts[::-1])[::-1]
    rows = pl.DataFrame(
        {
            "step": range(1, len(steps) + 1),
            "target": [format_steps([step]) for step in steps],
            "sessions": completion_counts[1:],
            "lost": drop_off_counts[:-1],
        }
    )
    sessions = pl.col("sessions")
    return rows.with_columns(
        of_previous=compute_share(sessions, sessions + pl.col("lost")),
        of_first=compute_share(sessions, sessions.first()),
    )
