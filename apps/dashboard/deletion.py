"""Deleting a site, with its staged uploads and cached data."""

from django.db import transaction

from apps.analysis import cache
from apps.ingestion import staging
from apps.jobs.models import Job
from apps.sites.models import Site
from apps.storage import disk_cache
from apps.storage.locks import try_lock_site
from webmine.core.base.errors import UserError


def delete_site(site: Site) -> None:
    """Raise `UserError`, without waiting, if an import is queued or a job is writing to `site`."""
    with transaction.atomic():
        # The row lock keeps other transactions from committing rows that refer to the site.
        has_locks = try_lock_site(site) and Site.objects.select_for_update(skip_locked=True).filter(pk=site.pk).exists()
        if not has_locks or site.imports.filter(job__state=Job.State.QUEUED).exists():
            raise UserError(f"“{site.name}” has a job in progress. Delete it once that has finished.")
        directory_names = staging.get_job_directories(site.jobs.exclude(state=Job.State.DONE))
        site.delete()
    for directory_name in directory_names:
        staging.delete_staged_files(directory_name, include_suspended=True)
    cache.clear_cache()
    disk_cache.delete_orphaned_directories()
