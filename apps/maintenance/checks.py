"""The checks of `webmine doctor`, which need a reachable database. Each problem is reported with its fix."""

import os
import shutil
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import NamedTuple

import polars as pl
from django.db import connection
from django.template.defaultfilters import filesizeformat
from django.utils import timezone

from apps.ingestion import staging
from apps.ingestion.models import WatchedDirectory
from apps.ingestion.retention import has_expired_data
from apps.jobs.models import Job
from apps.jobs.queues import count_workers, get_redis_error
from apps.sites.models import Site
from apps.storage.loading import SnapshotChangedError, read_blocks, read_current_snapshot
from webmine.core.base.blocks import unpack_blocks
from webmine.core.base.errors import UserError
from webmine.core.logs.requests import REQUEST_SCHEMA
from webmine.infra import paths, schema

MIN_FREE_BYTES = 2 * 1024**3  # the embedded PostgreSQL's write-ahead log can grow to this size
FAILED_JOB_WINDOW = timedelta(days=7)
OK, NOTE, PROBLEM = "ok", "note", "problem"


class CheckResult(NamedTuple):
    level: str
    message: str


def run_checks() -> Iterator[CheckResult]:
    checks: list[Callable[[], Iterator[CheckResult]]] = [
        _check_home,
        _check_database,
        _check_queues,
        _check_uploads,
        _check_jobs,
        _check_sites,
    ]
    for check in checks:
        try:
            yield from check()
        except UserError as error:
            yield CheckResult(PROBLEM, str(error))


def _check_home() -> Iterator[CheckResult]:
    home = paths.get_home_directory()
    free_bytes = shutil.disk_usage(home).free
    if free_bytes < MIN_FREE_BYTES:
        yield CheckResult(
            PROBLEM, f"{home} has only {filesizeformat(free_bytes)} free. Free some space, or imports may fail."
        )
    else:
        yield CheckResult(OK, f"{home} has {filesizeformat(free_bytes)} free.")
    for path in (home / name for name in ("secret-key", "services", "uploads", "logs")):
        if path.exists() and path.stat().st_mode & 0o077:
            yield CheckResult(PROBLEM, f"{path} is open to other users. Close it with “chmod go= {path}”.")


def _check_database() -> Iterator[CheckResult]:
    with connection.cursor() as cursor:
        cursor.execute("SELECT current_setting('server_version'), pg_database_size(current_database())")
        version, size = cursor.fetchone()
        cursor.execute("SELECT name FROM pg_settings WHERE name IN ('fsync', 'autovacuum') AND setting = 'off'")
        disabled_settings = [name for (name,) in cursor.fetchall()]
    qualifier = "Your" if os.environ.get("DATABASE_URL") else "The embedded"
    yield CheckResult(
        OK, f"{qualifier} PostgreSQL {version} holds {filesizeformat(size)}, in stored format {schema.STORAGE_FORMAT}."
    )
    for name in disabled_settings:
        yield CheckResult(PROBLEM, f"PostgreSQL has {name} off. Turn it on: webmine relies on it.")


def _check_queues() -> Iterator[CheckResult]:
    if error := get_redis_error():
        raise UserError(f"Redis does not answer: {error} Check REDIS_URL.")
    yield CheckResult(OK, "Redis answers.")
    if not all(map(count_workers, ("home", "quick"))):
        queued_count = Job.objects.filter(state=Job.State.QUEUED).count()
        yield CheckResult(NOTE, f"No worker is up, and {queued_count:,} jobs wait. “webmine up” starts them.")


def _check_uploads() -> Iterator[CheckResult]:
    if staging.is_shared():
        staging.check_shared_storage()
        yield CheckResult(OK, "The storage at WEBMINE_UPLOADS_URL answers.")
    if any(path.is_file() for path in paths.get_private_directory("uploads").rglob("*")):
        yield CheckResult(NOTE, "Uploads wait, with their addresses. “webmine up” imports or deletes them.")


def _check_jobs() -> Iterator[CheckResult]:
    failed_jobs = Job.objects.filter(state=Job.State.FAILED, finished__gt=timezone.now() - FAILED_JOB_WINDOW)
    for job in failed_jobs.select_related("site").order_by("site_id", "-pk").distinct("site_id"):
        yield CheckResult(NOTE, f"{job.site}: a job failed on {job.finished:%Y-%m-%d}. {job.error}")
    for directory in WatchedDirectory.objects.exclude(error="").select_related("site"):
        yield CheckResult(PROBLEM, f"{directory.site}: its watched directory fails. {directory.error}")


def _check_sites() -> Iterator[CheckResult]:
    for site in Site.objects.all():
        if _is_intact(site):
            yield CheckResult(OK, f"{site}: its {site.session_count:,} sessions and their requests can be read.")
        else:
            yield CheckResult(
                PROBLEM, f"{site}: its stored data is damaged. Restore a backup, or import its logs anew."
            )
        if has_expired_data(site):
            yield CheckResult(NOTE, f"{site}: some data is past its retention period. “webmine up” removes it.")


def _is_intact(site: Site) -> bool:
    """Return whether every block of `site` decodes, and the row counts match the stored counts."""
    try:
        for pk, request_count in site.request_blocks.values_list("pk", "request_count"):
            blocks = read_blocks(site.request_blocks.filter(pk=pk), "data")  # empty if an import has replaced it
            if blocks and len(unpack_blocks(blocks, REQUEST_SCHEMA)) != request_count:
                return False
        snapshot = read_current_snapshot(site)
        session_count = sum(len(snapshot.build_partition(blocks)) for blocks in snapshot.partitions.values())
        return session_count == site.session_count
    except SnapshotChangedError:
        return _is_intact(site)
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
        return False
