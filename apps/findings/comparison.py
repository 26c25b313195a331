"""Compare two periods or segments of a site: the table of changes, and warnings about the data."""

from collections import Counter
from datetime import date
from functools import cached_property
from typing import NamedTuple

import polars as pl

from apps.analysis.cache import cached_on_disk
from apps.analysis.results import get_result, read_frame, require_result
from apps.findings.analyses import CHANGES
from apps.findings.sides import split_sides
from apps.ingestion.models import ImportFile
from apps.ingestion.quality import load_quality_notes
from apps.jobs.models import Job
from apps.sites.models import Site
from apps.traffic.summary import count_requests, filter_days
from webmine.core.classification.sources import NOT_LOGGED
from webmine.core.findings.changes import CHANGE_SCHEMA
from webmine.core.findings.log_changes import LogStatistics, describe_log_changes
from webmine.core.segments.segment import Segment
from webmine.core.sessions.dataset import Sessions
from webmine.core.sessions.quality import DayRange, find_missing_ranges


class SideSummary(NamedTuple):
    session_counts: tuple[int, int]
    overlap_count: int  # as in `SideMasks`
    segments: tuple[Segment, Segment]  # likewise
    warnings: list[str]  # possible causes of a difference, other than visitor behaviour


class Comparison:
    def __init__(self, site: Site, before: Segment, after: Segment) -> None:
        self.site, self.before, self.after = site, before, after
        self.segments = before, after
        self.sides = _summarize_sides(site, before, after)
        self.before_session_count, self.after_session_count = self.sides.session_counts
        self.warnings = self.sides.warnings

    @cached_property
    def table(self) -> pl.DataFrame:
        """A CHANGE_SCHEMA frame."""
        return read_frame(require_result(CHANGES, self.site, self.before, self.after), CHANGE_SCHEMA)

    def get_pending_job(self) -> Job | None:
        outcome = get_result(CHANGES, self.site, self.before, self.after)
        return outcome if isinstance(outcome, Job) else None


@cached_on_disk
def _summarize_sides(site: Site, before: Segment, after: Segment) -> SideSummary:
    sides = split_sides(site, before, after)
    warnings = []
    if sides.overlap_count:
        warnings.append(f"{sides.overlap_count:,} sessions fit both sides, and count only on the narrower one.")
    for ordinal, mask in (("first", sides.before), ("second", sides.after)):
        if not sides.sessions.verified_mask[mask].any():
            warnings.append(f"The {ordinal} side has only unverified sessions, so no change is reported.")
    warnings += _list_log_warnings(site, sides.sessions, _resolve_period(site, before), _resolve_period(site, after))
    session_counts = int(sides.before.sum()), int(sides.after.sum())
    return SideSummary(session_counts, sides.overlap_count, sides.segments, warnings)


def _list_log_warnings(site: Site, sessions: Sessions, before: DayRange | None, after: DayRange | None) -> list[str]:
    if before == after or before is None or after is None:
        return []
    notes = load_quality_notes(site, min(before.first, after.first), max(before.last, after.last))
    statistics = (_load_log_statistics(site, sessions, *period) for period in (before, after))
    return [*describe_log_changes(*statistics), *(f"{note.summary} {note.impact}" for note in notes if note.change_day)]


def _resolve_period(site: Site, segment: Segment) -> DayRange | None:
    first_day, last_day = segment.since or site.first_day, segment.until or site.last_day
    return DayRange(first_day, last_day) if first_day and last_day else None


def _load_log_statistics(site: Site, sessions: Sessions, first_day: date, last_day: date) -> LogStatistics:
    visitor_counts = dict(filter_days(site, first_day, last_day).values_list("day", "audience"))
    files = ImportFile.objects.filter(log_import__site=site, first__date__lte=last_day, last__date__gte=first_day)
    requests = count_requests(site, first_day, last_day)
    counts = sum(map(Counter, visitor_counts.values()), Counter(requests=requests.total, bot_requests=requests.bots))
    channels = sessions.attributes.select("start", "channel").filter(
        pl.col("start").dt.date().is_between(first_day, last_day)
    )
    counts.update(sessions=len(channels), referred=int((~channels["channel"].is_in(["direct", NOT_LOGGED])).sum()))
    missing_ranges = find_missing_ranges(sorted(visitor_counts), DayRange(first_day, last_day))
    formats = frozenset(files.exclude(format="").values_list("format", flat=True))
    return LogStatistics(missing_ranges, formats, counts)
