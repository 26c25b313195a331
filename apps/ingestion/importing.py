"""Starting an import: of local paths in this process, or of uploaded files as a job."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from django.db import transaction
from django.db.models import QuerySet

from apps.ingestion import staging
from apps.ingestion.models import Import
from apps.ingestion.resuming import import_local_paths
from apps.ingestion.tasks import import_staged_files
from apps.jobs.dispatch import enqueue, run_inline
from apps.jobs.models import Job
from apps.jobs.progress import sanitize_text
from apps.jobs.registry import Task
from apps.sites.models import Site
from apps.sites.validators import clean_name
from apps.storage.locks import lock_site
from webmine.core.logs.options import ParserOptions


def import_paths(site: Site, paths: Iterable[Path | str], parser_options: ParserOptions | None = None) -> Import:
    """Import `paths` (files, directories, or `-` for standard input). If that fails, the `Import` is deleted."""
    names = list(map(str, paths))
    log_import = Import.objects.create(site=site)

    def read_paths(job: Job) -> None:
        Import.objects.filter(pk=log_import.pk).update(job=job)
        with lock_site(site):
            options = parser_options or ParserOptions.from_mapping(site.parser_options)
            import_local_paths(log_import, job, names, options)

    try:
        run_inline(Task(read_paths, "home"), site)  # not registered, as no worker can run it
    except BaseException:
        Import.objects.filter(pk=log_import.pk, stored=None).delete()
        raise
    return log_import


def enqueue_import(site: Site, directory: Path, file_names: Sequence[str]) -> Import:
    """Enqueue the import of `directory`, which is in `settings.UPLOAD_DIR` and which the job deletes.

    Its files are named by their index in `file_names`.
    """
    sizes = staging.stage_files(directory, len(file_names))
    files = list(zip(map(sanitize_text, file_names), sizes, strict=True))
    is_shared = staging.is_shared()
    task = replace(import_staged_files, queue="slow") if is_shared else import_staged_files
    with transaction.atomic():
        log_import = Import.objects.create(site=site)
        log_import.job = enqueue(task, site, pk=log_import.pk, folder=directory.name, files=files, shared=is_shared)
        log_import.save(update_fields=["job"])
    return log_import


@contextmanager
def open_site_for_import(name: str) -> Iterator[Site]:
    """Yield the site called `name`, creating it if needed. A new site is deleted again if the block raises."""
    site, is_new = Site.objects.get_or_create(name=clean_name(name))
    try:
        yield site
    except BaseException:
        if is_new:
            Site.objects.filter(pk=site.pk, imports=None).delete()
        raise


def filter_abandoned_sites(sites: QuerySet[Site]) -> QuerySet[Site]:
    """Return those `sites` whose imports have all failed. They are not listed, and their names can be reused."""
    candidates = Site.objects.filter(data_version=0, watch=None, imports__job__state=Job.State.FAILED)
    other_states = Job.State.QUEUED, Job.State.RUNNING, Job.State.DONE
    return sites.filter(pk__in=candidates.exclude(imports__job__state__in=other_states).values("pk"))
