"""The overview's numbers, each with its change since the previous period, and its chart."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from apps.analysis.cache import cached_on_disk
from apps.analysis.periods import load_last_compared_day
from apps.analysis.sessions import load_sessions, load_ungrouped_sessions
from apps.findings.templatetags.finding_filters import format_change
from apps.sites.models import Site
from apps.traffic.summary import Trend, list_logged_days, load_summary
from apps.ui.templatetags.formatting import format_count, format_duration, format_percent
from webmine.charts.traffic import build_session_chart
from webmine.core.segments.segment import Segment
from webmine.core.segments.steps import match_steps, parse_steps
from webmine.core.sessions.totals import SessionTotals
from webmine.core.traffic.trends import Interval, choose_interval, count_sessions_by_interval, find_gaps

MIN_RATE_SESSIONS = 20  # below it, a rate is shown as "2 of 7"
MIN_CHANGE_COUNT = 50  # below it, a change is mostly sampling noise, and the previous value is shown instead


class Measurement(NamedTuple):
    totals: SessionTotals
    seconds: float | None  # the mean duration of a session, in which a bounce is 0; None without timestamps
    conversions: int  # sessions that completed any goal


class Change(NamedTuple):
    text: str
    description: str = ""
    direction: str = ""  # "up" or "down"
    is_improvement: bool = False


class Metric(NamedTuple):
    text: str
    change: Change | None


class SessionChart(NamedTuple):
    figure: dict[str, Any]
    interval: Interval
    missing_day_count: int


def load_metrics(site: Site, segment: Segment) -> dict[str, Metric]:
    """Return the metrics by name. One is omitted if the logs lack its field, or if the site has no goal."""
    goal_steps = tuple(site.goals.values_list("steps", flat=True))
    whole, *compared = _load_measurements(site, segment, goal_steps)

    def build_metric(text: str, get_value: Callable[[Measurement], Any], compare: Callable[..., Change]) -> Metric:
        return Metric(text, compare(*map(get_value, compared)) if compared else None)

    def build_count_metric(get_count: Callable[[Measurement], Any]) -> Metric:
        return build_metric(format_count(get_count(whole)), get_count, compare_counts)

    metrics = {
        "sessions": build_count_metric(lambda item: item.totals.sessions),
        "views": build_count_metric(lambda item: item.totals.views),
        "bounce_rate": build_metric(format_bounce_rate(whole.totals), lambda item: item.totals, compare_bounce_rates),
    }
    if whole.totals.visitors is not None:
        metrics["visitors"] = build_count_metric(lambda item: item.totals.visitors)
    if whole.seconds is not None:
        metrics["duration"] = build_metric(format_duration(whole.seconds), lambda item: item, compare_durations)
    if goal_steps:
        metrics["conversions"] = build_count_metric(lambda item: item.conversions)
    return metrics


def compare_counts(current: int, previous: int) -> Change:
    if previous < MIN_CHANGE_COUNT:
        return Change(f"was {format_count(previous)}")
    description = f"{format_count(current)} against {format_count(previous)}"
    return _build_change(format_change(current, previous), description, current > previous)


def format_bounce_rate(totals: SessionTotals) -> str:
    if totals.sessions < MIN_RATE_SESSIONS:
        return f"{totals.single_page} of {totals.sessions}"
    return format_percent(totals.single_page / totals.sessions)


def compare_bounce_rates(current: SessionTotals, previous: SessionTotals) -> Change:
    """The change is in percentage points."""
    if min(current.sessions, previous.sessions) < MIN_CHANGE_COUNT:
        return Change(f"was {format_bounce_rate(previous)}")
    points = round(100 * (current.single_page / current.sessions - previous.single_page / previous.sessions), 1)
    text = f"{'+' if points > 0 else '−' if points else '±'}{abs(points):g} points"
    return _build_change(text, f"{format_bounce_rate(current)} against {format_bounce_rate(previous)}", points < 0)


def compare_durations(current: Measurement, previous: Measurement) -> Change:
    """Only sessions of several pages have a duration, so their count decides whether a percentage is shown."""
    sample_size = min(item.totals.sessions - item.totals.single_page for item in (current, previous))
    if sample_size < MIN_CHANGE_COUNT or not (current.seconds and previous.seconds):
        return Change(f"was {format_duration(previous.seconds)}")
    description = f"{format_duration(current.seconds)} against {format_duration(previous.seconds)}"
    text = format_change(current.seconds, previous.seconds)
    return _build_change(text, description, current.seconds > previous.seconds)


def _build_change(text: str, description: str, is_improvement: bool) -> Change:
    return Change(text, description, {"−": "down", "±": ""}.get(text[0], "up"), is_improvement)


@cached_on_disk
def _load_measurements(site: Site, segment: Segment, goal_steps: tuple[str, ...]) -> list[Measurement]:
    """Return the measurement of `segment` and, if it has a trend, those of its aligned current and previous periods."""
    summary = load_summary(site, segment)
    measurements = [_measure_sessions(site, segment, goal_steps, summary.totals)]
    if trend := summary.trend:
        measurements += [
            measurements[0]
            if trend.covers_period
            else _measure_sessions(site, segment, goal_steps, trend.current, trend),
            _measure_sessions(site, trend.previous_segment, goal_steps, trend.previous, trend),
        ]
    return measurements


def _measure_sessions(
    site: Site, segment: Segment, goal_steps: tuple[str, ...], totals: SessionTotals, trend: Trend | None = None
) -> Measurement:
    """With `trend`, only the sessions that it compares are measured."""
    sessions = load_sessions(site, segment)
    mask = np.ones(len(sessions), np.bool_)
    if trend:
        mask = trend.alignment.compute_mask(sessions, is_previous=segment == trend.previous_segment)
    converted_mask = np.zeros(len(sessions), np.bool_)
    for steps in goal_steps:
        converted_mask |= match_steps(load_ungrouped_sessions(site, segment), parse_steps(steps)).converted_mask
    timed_count = int(np.count_nonzero(mask & sessions.attributes["start"].is_not_null().to_numpy()))
    timed_view_mask = np.repeat(mask, sessions.lengths) & (sessions.dwell_seconds > 0)
    total_seconds = int(sessions.dwell_seconds.sum(where=timed_view_mask, dtype=np.int64))
    seconds = total_seconds / timed_count if timed_count else None
    return Measurement(totals, seconds, int(np.count_nonzero(converted_mask & mask)))


def load_session_chart(site: Site, segment: Segment) -> SessionChart | None:
    """Return None if no log of the period has timestamps. The chart omits days outside the span of the logs."""
    if not (site.first_day and (last_logged_day := load_last_compared_day(site))):
        return None
    first_day = max(segment.since or site.first_day, site.first_day)
    last_day = min(segment.until or last_logged_day, last_logged_day)
    if first_day > last_day:
        return None
    interval = choose_interval(first_day, last_day)
    gaps = find_gaps(list_logged_days(site, first_day, last_day), first_day, last_day)
    marked_dates = list(site.marked_dates.values_list("day", "name"))
    counts = _load_session_counts(site, segment, interval)
    figure = build_session_chart(counts, interval, (first_day, last_day), gaps, marked_dates)
    return SessionChart(figure, interval, sum((last - first).days + 1 for first, last in gaps))


@cached_on_disk
def _load_session_counts(site: Site, segment: Segment, interval: Interval) -> pl.DataFrame:
    return count_sessions_by_interval(load_sessions(site, segment), interval)
