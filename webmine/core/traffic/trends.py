"""Sessions over time, and the alignment of a period with the one before it."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.sessions.dataset import Sessions
from webmine.core.traffic.periods import MIN_COMPARED_SHARE

MAX_HOURLY_DAYS = 6
MAX_DAILY_DAYS = 400

Interval = Literal["hour", "day", "month"]
POLARS_INTERVALS: dict[Interval, str] = {"hour": "1h", "day": "1d", "month": "1mo"}


@dataclass(frozen=True)
class PeriodAlignment:
    """The times of a period that have logs, and that also had logs `day_count` days earlier.

    Comparing only those times keeps a gap in the logs from looking like a change in traffic.
    """

    day_count: int  # the length of each period
    days: tuple[date, ...]
    start_time: datetime | None = None  # if the logs start during the first of `days` in the previous period
    end_time: datetime | None = None  # if the logs end during the last of `days`

    @property
    def is_complete(self) -> bool:
        """Whether all sessions of the current period are compared."""
        return len(self.days) == self.day_count and self.start_time is None

    @property
    def is_representative(self) -> bool:
        skipped_days = self.start_time.hour / 24 if self.start_time else 0
        return len(self.days) - skipped_days >= MIN_COMPARED_SHARE * self.day_count

    def compute_mask(self, sessions: Sessions, is_previous: bool) -> NDArray[np.bool_]:
        """Return which of `sessions`, those of the current or of the previous period, start in the aligned times."""
        start = pl.col("start") + timedelta(days=self.day_count * is_previous)
        is_aligned = start.dt.date().is_in(self.days)
        if self.start_time:
            is_aligned &= start >= self.start_time
        if self.end_time:
            is_aligned &= start <= self.end_time
        return sessions.attributes.select(is_aligned.fill_null(False)).to_series().to_numpy()


def list_days(first_day: date, last_day: date) -> list[date]:
    return [first_day + timedelta(days=offset) for offset in range((last_day - first_day).days + 1)]


def choose_interval(first_day: date, last_day: date) -> Interval:
    day_count = (last_day - first_day).days + 1
    return "hour" if day_count <= MAX_HOURLY_DAYS else "day" if day_count <= MAX_DAILY_DAYS else "month"


def count_sessions_by_interval(sessions: Sessions, interval: Interval) -> pl.DataFrame:
    """Return `start` (UTC, without a time zone) and `sessions` for each interval in which a session starts."""
    starts = sessions.attributes["start"].drop_nulls().dt.replace_time_zone(None)
    return starts.dt.truncate(POLARS_INTERVALS[interval]).value_counts(name="sessions").sort("start")


def find_gaps(logged_days: Collection[date], first_day: date, last_day: date) -> list[tuple[date, date]]:
    """Return the first and last day of each run of days, in an inclusive range, that are not in `logged_days`."""
    gaps: list[tuple[date, date]] = []
    for day in list_days(first_day, last_day):
        if day in logged_days:
            continue
        if gaps and gaps[-1][1] == day - timedelta(days=1):
            gaps[-1] = gaps[-1][0], day
        else:
            gaps.append((day, day))
    return gaps
