"""A segment's totals, its trend against the previous period, and the share of bot traffic."""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import NamedTuple

import polars as pl
from django.db.models import QuerySet

from apps.analysis.cache import cached_on_disk
from apps.analysis.periods import load_last_compared_day, load_log_end
from apps.analysis.sessions import load_sessions
from apps.ingestion.models import DailySummary
from apps.sites.models import Site
from webmine.core.base.outcomes import Outcome, Reason
from webmine.core.segments.segment import Segment
from webmine.core.sessions.totals import SessionTotals, compute_totals, count_daily_sessions
from webmine.core.traffic.trends import PeriodAlignment

# Logs start late on their first day if this many sessions start before that time of day one period later.
MIN_LATE_START_SESSIONS = 20


class RequestCounts(NamedTuple):
    total: int
    bots: int


@dataclass(frozen=True)
class Trend:
    """The totals of two consecutive periods of equal length, in the times that have logs in both."""

    current: SessionTotals
    previous: SessionTotals
    previous_segment: Segment
    alignment: PeriodAlignment

    @property
    def day_count(self) -> int:
        return self.alignment.day_count

    @property
    def covers_period(self) -> bool:
        """Whether `current` has all sessions of the summary's period."""
        return self.alignment.is_complete


@dataclass(frozen=True, eq=False)
class TrafficSummary:
    totals: SessionTotals
    trend: Trend | None
    bot_share: float | None  # of all requests in the period, regardless of the other filters
    days: pl.DataFrame  # from `count_daily_sessions`


@cached_on_disk
def load_summary(site: Site, segment: Segment) -> TrafficSummary:
    sessions, requests = load_sessions(site, segment), count_requests(site, segment.since, segment.until)
    bot_share = requests.bots / requests.total if requests.total else None
    totals = compute_totals(sessions)
    return TrafficSummary(totals, _compute_trend(site, segment, totals), bot_share, count_daily_sessions(sessions))


def filter_days(site: Site, first_day: date | None, last_day: date | None) -> QuerySet[DailySummary]:
    """Return the summaries of the days in an inclusive range. None leaves an end open."""
    return site.days.filter(day__range=(first_day or date.min, last_day or date.max))


def list_logged_days(site: Site, first_day: date, last_day: date) -> set[date]:
    return set(filter_days(site, first_day, last_day).values_list("day", flat=True))


def count_requests(site: Site, first_day: date | None, last_day: date | None) -> RequestCounts:
    total_count = bot_count = 0
    for line_counts in filter_days(site, first_day, last_day).values_list("line_counts", flat=True):
        for _, reason, line_count in line_counts:
            total_count += line_count
            if Reason[reason].outcome is Outcome.CRAWLERS:
                bot_count += line_count
    return RequestCounts(total_count, bot_count)


def _compute_trend(site: Site, segment: Segment, totals: SessionTotals) -> Trend | None:
    alignment = align_with_previous_period(site, segment)
    if alignment is None:
        return None
    length = timedelta(days=alignment.day_count)
    previous_segment = replace(segment, since=alignment.days[0] - length, until=alignment.days[-1] - length)

    def compute_aligned_totals(period: Segment) -> SessionTotals:
        sessions = load_sessions(site, period)
        mask = alignment.compute_mask(sessions, is_previous=period is previous_segment)
        return compute_totals(sessions if mask.all() else sessions.take(mask))

    current = totals if alignment.is_complete else compute_aligned_totals(segment)
    return Trend(current, compute_aligned_totals(previous_segment), previous_segment, alignment)


@cached_on_disk
def align_with_previous_period(site: Site, segment: Segment) -> PeriodAlignment | None:
    """Return None if `segment` has no start, or if too little of its period and of the previous one have logs."""
    last_day = load_last_compared_day(site)
    if not (segment.since and site.first_day and last_day):
        return None
    since, until = segment.since, min(segment.until or last_day, last_day)
    if not site.first_day < since <= until:
        return None

    def load_start_times(day: date) -> pl.Series:
        return load_sessions(site, Segment(since=day, until=day)).attributes["start"]

    length = until - since + timedelta(days=1)
    logged_days = list_logged_days(site, site.first_day, until)
    paired_days = {day for day in logged_days if day >= since and (day - site.first_day) >= length}
    days = tuple(sorted(day for day in paired_days if day - length in logged_days))
    start_time: datetime | None = None
    if days and days[0] - length == site.first_day and len(first_starts := load_start_times(site.first_day)):
        first_hour = first_starts[0].replace(minute=0, second=0, microsecond=0) + length
        if (load_start_times(days[0]) < first_hour).sum() >= MIN_LATE_START_SESSIONS:
            start_time = first_hour
    alignment = PeriodAlignment(length.days, days, start_time, load_log_end(site) if until == last_day else None)
    return alignment if alignment.is_representative else None
