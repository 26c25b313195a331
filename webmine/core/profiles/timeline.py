"""Session counts per profile and time step."""

from datetime import timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.base import limits
from webmine.core.base.errors import UserError

STEP_DURATIONS = {"hour": timedelta(hours=1), "day": timedelta(days=1), "week": timedelta(weeks=1)}
MAX_DEFAULT_STEP_COUNTS = {"hour": 96, "day": 200}  # above these, the next longer step is the default


def list_timeline_steps(start_times: pl.Series) -> list[str]:
    """Return the steps that the span of `start_times` allows, the default first. Without times there are none."""
    span = start_times.to_frame().select(pl.all().max() - pl.all().min()).item()
    if span is None:
        return []
    step_counts = {step: span / duration for step, duration in STEP_DURATIONS.items()}
    steps = [step for step, count in step_counts.items() if count <= limits.MAX_TIMELINE_STEPS or step == "week"]
    default_step = next(step for step in steps if step_counts[step] <= MAX_DEFAULT_STEP_COUNTS.get(step, np.inf))
    return [default_step, *(step for step in steps if step != default_step)]


def build_timeline(start_times: pl.Series, labels: NDArray[np.integer], step: str) -> pl.DataFrame:
    """Return `time`, `profile`, `sessions` and `share` for every label at every time step that has any sessions."""
    if step not in STEP_DURATIONS:
        raise UserError(f"The step must be one of {', '.join(STEP_DURATIONS)}, not “{step}”.")
    interval = "1w" if step == "week" else STEP_DURATIONS[step]  # only "1w" starts on Mondays
    rows = pl.DataFrame({"time": start_times.dt.truncate(interval), "profile": labels}).drop_nulls()
    counts = rows.group_by("time", "profile").agg(sessions=pl.len().cast(pl.Int64))
    grid = counts.select("time").unique().join(counts.select("profile").unique(), how="cross")
    timeline = grid.join(counts, on=["time", "profile"], how="left").fill_null(0).sort("time", "profile")
    return timeline.with_columns(share=pl.col("sessions") / pl.sum("sessions").over("time"))
