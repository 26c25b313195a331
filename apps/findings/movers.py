"""Why traffic moved: the movers between two periods, and the dates of shifts within one."""

from datetime import date, datetime

import polars as pl

from apps.analysis.assignments import ProfileAssignments, load_assignments
from apps.analysis.cache import cached_on_disk
from apps.analysis.loading import load_period
from apps.analysis.periods import find_compared_periods, load_log_end
from apps.analysis.sessions import load_sessions
from apps.sites.models import Site
from apps.traffic.summary import align_with_previous_period, filter_days
from webmine.core.findings.movers import (
    MOVER_SCHEMA,
    build_dimension_frame,
    compute_day_coverage,
    describe_movers,
    find_movers,
)
from webmine.core.segments.segment import Segment


@cached_on_disk
def describe_traffic_change(site: Site, segment: Segment) -> str:
    """Return a few sentences on the period of `segment` against the one before, or "" if the logs have none.

    They count the sessions that the totals compare: those in the times that have logs in both periods.
    """
    if not (periods := find_compared_periods(site, segment)):
        return ""
    if not (alignment := align_with_previous_period(site, periods[1])):
        return ""
    frames = []
    for period, is_previous in zip(periods, (True, False), strict=True):
        sessions = load_sessions(site, period)
        frames.append(build_dimension_frame(sessions).filter(alignment.compute_mask(sessions, is_previous)))
    if not (description := describe_movers(find_movers(frames[0], frames[1]))):
        return ""
    conditions = []
    if segment.since is None:
        days = "day" if alignment.day_count == 1 else f"{alignment.day_count} days"
        conditions.append(f"in the last {days}, against the {days} before")
    if not alignment.is_complete:
        conditions.append("at the times that have logs in both periods")
    text = ", ".join([*conditions, description[0].lower() + description[1:]])
    return text[0].upper() + text[1:]


def load_movers(site: Site, before: Segment, after: Segment, with_profiles: bool = False) -> pl.DataFrame:
    """Return a MOVER_SCHEMA frame, which is empty if a period has no logs."""
    if not with_profiles:
        return _compute_movers(site, before, after, None, assignments=None)
    assignments = load_assignments(site)
    names = tuple((str(number), profile.name) for number, profile in assignments.visible_profiles.items())
    return _compute_movers(site, before, after, (assignments.cache_key, names), assignments=assignments)


@cached_on_disk
def load_shifts(site: Site, segment: Segment) -> pl.DataFrame:
    """Return a SHIFT_SCHEMA frame."""
    from webmine.core.findings.shifts import find_shifts

    return find_shifts(build_dimension_frame(load_sessions(site, segment)), _load_day_coverage(site, segment))


@cached_on_disk
def _compute_movers(
    site: Site, before: Segment, after: Segment, profile_key: object, *, assignments: ProfileAssignments | None
) -> pl.DataFrame:
    profiles = assignments.visible_profiles if assignments else {}
    names = {str(number): profile.name for number, profile in profiles.items()}
    frames = []
    for segment in (before, after):
        sessions = load_sessions(site, segment)
        frame = build_dimension_frame(sessions)
        if assignments and names:
            labels = pl.lit(pl.Series(assignments.get_labels(sessions)))
            frame = frame.with_columns(profile=pl.when(labels.is_in(list(profiles))).then(labels).cast(pl.String))
        frames.append(frame)
    scale = 1.0
    if (before.since, before.until) != (after.since, after.until):
        coverage = _load_day_coverage(site, before, after)
        before_days, after_days = (_count_logged_days(coverage, segment) for segment in (before, after))
        if not (before_days and after_days):
            return MOVER_SCHEMA.to_frame()
        scale = after_days / before_days
    return find_movers(frames[0], frames[1], scale, {"profile": names})


def _load_day_coverage(site: Site, *segments: Segment) -> pl.DataFrame:
    periods = [(segment.since, segment.until) for segment in segments]
    days = {day for period in periods for day in filter_days(site, *period).values_list("day", flat=True)}
    start_times = pl.concat(load_period(site, *period, "page").attributes["start"] for period in periods)
    return compute_day_coverage(start_times, list(days), site.first_day or date.min, load_log_end(site) or datetime.max)


def _count_logged_days(coverage: pl.DataFrame, segment: Segment) -> float:
    days = coverage.filter(pl.col("day").is_between(segment.since or date.min, segment.until or date.max))
    return float(days["coverage"].sum())
