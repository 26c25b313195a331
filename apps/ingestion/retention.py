"""Deleting the data that is older than a site's retention period.

The scheduler imports this module, so the modules that need Polars are imported only when data is deleted.
"""

from collections import Counter
from datetime import UTC, date, datetime, time
from typing import NamedTuple

from django.db.models import Q, QuerySet, Sum

from apps.ingestion.models import ImportFile, Retention, get_first_retained_day
from apps.jobs.models import Job
from apps.sites.models import Site
from webmine.core.base.outcomes import Reason


class ExpiredData(NamedTuple):
    """What is stored from before `first_day`."""

    first_day: date
    day_count: int
    request_count: int
    session_count: int


def count_expired_data(site: Site, retention_days: int) -> ExpiredData:
    """Return what a period of `retention_days` would delete today."""
    first_day = Retention(days=retention_days).first_day
    blocks = site.request_blocks.filter(day__lt=first_day)
    return ExpiredData(
        first_day,
        day_count=blocks.values("day").distinct().count(),
        request_count=blocks.aggregate(total=Sum("request_count", default=0))["total"],
        session_count=site.sessions.filter(start__lt=datetime.combine(first_day, time.min, UTC)).count(),
    )


def has_expired_data(site: Site) -> bool:
    first_day = get_first_retained_day(site)
    expired_blocks = site.request_blocks.filter(day__lt=first_day)
    return expired_blocks.exists() or _filter_files_with_expired_samples(site, first_day).exists()


def delete_expired_data(site: Site, job: Job) -> None:
    """Delete expired requests, their sessions and sample lines. Call this inside `lock_site(site)`."""
    from apps.ingestion.line_counts import save_line_counts
    from apps.ingestion.rebuild import rebuild_sessions

    first_day = get_first_retained_day(site)
    save_line_counts(_expire_line_counts(site, first_day))
    if expired_days := set(site.days.filter(day__lt=first_day).values_list("day", flat=True)):
        site.request_blocks.filter(day__lt=first_day).delete()
        rebuild_sessions(site, expired_days, job)


def _filter_files_with_expired_samples(site: Site, first_day: date) -> QuerySet[ImportFile]:
    """Samples quote log lines but have no date, so they expire by the date of their import."""
    files = ImportFile.objects.filter(log_import__site=site, log_import__stored__date__lt=first_day)
    return files.exclude(samples={})


def _expire_line_counts(site: Site, first_day: date) -> list[ImportFile]:
    """Return the files with expired data, unsaved: without samples, and with those lines added as `EXPIRED`.

    The rebuild subtracts the same lines from their former reasons, so each file's total stays the same.
    """
    expired_counts: Counter[int] = Counter()
    for rows in site.days.filter(day__lt=first_day).values_list("line_counts", flat=True):
        for file_id, _, line_count in rows:
            expired_counts[file_id] += line_count
    has_expired_samples = Q(pk__in=_filter_files_with_expired_samples(site, first_day))
    has_expired_samples |= Q(first__date__lt=first_day) & ~Q(samples={})
    files = list(ImportFile.objects.filter(has_expired_samples | Q(pk__in=expired_counts), log_import__site=site))
    for file in files:
        file.reasons = dict(file.line_counts.by_reason + Counter({Reason.EXPIRED.name: expired_counts[file.pk]}))
        file.samples = {}
    return files
