"""The tasks that change a site's requests and sessions, and the functions that enqueue them.

Every process that discovers tasks imports this module, so modules that need Polars are imported inside the tasks.
The names of the tasks' parameters are stored in `Job.arguments`: renaming one needs a migration.
"""

from dataclasses import replace
from itertools import accumulate, groupby
from typing import Any

from django.conf import settings
from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Q
from django.utils import timezone

from apps.ingestion import staging, subtasks  # noqa: F401 (importing `subtasks` registers them)
from apps.ingestion.models import Import, Retention, WatchedDirectory
from apps.ingestion.retention import delete_expired_data, has_expired_data
from apps.ingestion.uploads import suspend_upload
from apps.ingestion.watching import POLL_INTERVAL, import_changed_files, needs_import
from apps.jobs.dispatch import enqueue
from apps.jobs.models import Job
from apps.jobs.registry import task
from apps.sites.models import Site
from apps.storage.locks import lock_site
from webmine.core.base import limits
from webmine.core.base.errors import UserError

SUBTASKS_PER_WORKER = 4  # several each, so that the workers finish at about the same time
# Rules that are applied when sessions are loaded, so that changing them needs no rebuild.
LOAD_TIME_RULES = ("groups", "own_hosts", "host_in_name")


@task(queue="home")
def import_staged_files(job: Job, pk: int, folder: str, files: list[tuple[str, int]], shared: bool) -> None:
    """Run the `Import` with id `pk`, and delete its staging directory, which is named `folder`.

    `files` holds the name and size of each file. With `shared`, the directory is in shared storage.
    """
    from apps.ingestion.pipeline import run_import
    from apps.jobs.subtasks import count_other_workers
    from webmine.core.logs.times import AmbiguousDateError

    directory = folder if shared else settings.UPLOAD_DIR / folder
    locations = [(name, f"{directory}/{index}") for index, (name, _) in enumerate(files)]
    max_groups = SUBTASKS_PER_WORKER * count_other_workers(job) if shared else 0
    file_groups = _split_by_size(locations, [size for _, size in files], max_groups)
    try:
        if log_import := Import.objects.filter(pk=pk).first():
            with lock_site(log_import.site):
                run_import(log_import, job, file_groups, is_shared=shared)
    except OperationalError, InterfaceError:
        raise  # the job runs again once the database is available, and needs its files
    except Exception as error:
        if isinstance(error, AmbiguousDateError) and not shared:
            suspend_upload(settings.UPLOAD_DIR / folder)
        staging.delete_staged_files(folder)
        raise
    staging.delete_staged_files(folder)


def _split_by_size[Item](items: list[Item], sizes: list[int], max_groups: int) -> list[list[Item]]:
    """Split `items` into consecutive groups of about equal total size. A `max_groups` of 0 gives one group."""
    total_size = sum(sizes) + 1
    offsets = zip(items, accumulate(sizes, initial=0), strict=False)
    groups = groupby(offsets, key=lambda pair: pair[1] * max_groups // total_size)
    return [[item for item, _ in group] for _, group in groups]


@task(queue="slow")
def undo_import(job: Job, pk: int) -> None:
    """Delete the `Import` with id `pk`, if it still exists."""
    from apps.ingestion.undo import delete_import

    with lock_site(job.site):
        if log_import := job.site.imports.filter(pk=pk).first():
            log_import.checkpoints.update(is_undone=True)
            delete_import(log_import, job)


def enqueue_undo(log_import: Import) -> Job:
    return enqueue(undo_import, log_import.site, pk=log_import.pk)


@task(queue="slow")
def apply_rules(job: Job, rules: dict[str, Any], change: str) -> None:
    """Save `rules` and rebuild the sessions, unless a later job supersedes this one. `change` is a unique id."""
    from apps.ingestion.exclusions import clear_obsolete_flags
    from apps.ingestion.rebuild import rebuild_all_days
    from apps.storage.writing import increment_data_version
    from webmine.core.classification.rules import Rules

    site, new_rules = job.site, Rules.from_mapping(rules)
    with lock_site(site):
        if site.jobs.filter(task=job.task, pk__gt=job.pk).exclude(state=Job.State.FAILED).exists():
            return
        old_rules, site.rules = Rules.from_mapping(site.rules), new_rules.to_dict()
        if new_rules == replace(old_rules, **{name: getattr(new_rules, name) for name in LOAD_TIME_RULES}):
            increment_data_version(site)
        else:
            clear_obsolete_flags(site, old_rules.excluded_ranges, new_rules.excluded_ranges)
            rebuild_all_days(site, job)


@task(queue="home")
def import_watched_directory(job: Job) -> None:
    if directory := WatchedDirectory.objects.filter(site=job.site).first():
        import_changed_files(directory, job)


def poll_watched_directories() -> None:
    """Enqueue a job for each directory that is due for a check and has changed files or an error."""
    is_due = Q(checked=None) | Q(checked__lt=timezone.now() - POLL_INTERVAL)
    for directory in WatchedDirectory.objects.filter(is_due).select_related("site"):
        WatchedDirectory.objects.filter(pk=directory.pk).update(checked=timezone.now())
        if needs_import(directory):
            enqueue(import_watched_directory, directory.site)


@task(queue="slow")
def apply_retention(job: Job) -> None:
    with lock_site(job.site):
        delete_expired_data(job.site, job)


def parse_retention_days(text: str) -> int | None:
    """Return None for an empty `text`, which retains all data."""
    if not (text := text.strip()):
        return None
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= limits.MAX_SITE_DAYS):
        raise UserError(f"Enter a number of days from 1 to {limits.MAX_SITE_DAYS:,}, or nothing to keep all data.")
    return int(text)


@transaction.atomic
def set_retention_period(site: Site, days: str) -> None:
    """Set the retention period from the user input `days`."""
    if day_count := parse_retention_days(days):
        Retention.objects.update_or_create(site=site, defaults={"days": day_count})
        enqueue(apply_retention, site)
    else:
        Retention.objects.filter(site=site).delete()


def enqueue_due_retention() -> None:
    for retention in Retention.objects.select_related("site"):
        if has_expired_data(retention.site):
            enqueue(apply_retention, retention.site)
