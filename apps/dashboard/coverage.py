"""The calendar of days that a site's logs cover."""

import calendar
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

from apps.sites.models import Site
from apps.storage.requests import count_requests_by_day

MAX_MONTHS = 24


class CalendarDay(NamedTuple):
    date: date
    request_count: int
    is_missing: bool  # it has no request, but an earlier and a later day do


class CalendarMonth(NamedTuple):
    first_day: date
    days: list[CalendarDay]


@dataclass(frozen=True)
class Coverage:
    request_counts: dict[date, int]

    @classmethod
    def load(cls, site: Site) -> Coverage:
        return cls(count_requests_by_day(site))

    @property
    def max_request_count(self) -> int:
        return max(self.request_counts.values(), default=0)

    @property
    def months(self) -> list[CalendarMonth]:
        """The latest MAX_MONTHS months that have a request."""
        first_days = sorted({day.replace(day=1) for day in self.request_counts})
        return [self._build_month(first_day) for first_day in first_days[-MAX_MONTHS:]]

    def _build_month(self, first_day: date) -> CalendarMonth:
        counts = self.request_counts
        earliest, latest = min(counts), max(counts)
        _, day_count = calendar.monthrange(first_day.year, first_day.month)
        days = (first_day + timedelta(days=offset) for offset in range(day_count))
        return CalendarMonth(
            first_day,
            [CalendarDay(day, counts.get(day, 0), earliest < day < latest and day not in counts) for day in days],
        )
