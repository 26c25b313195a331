"""Computing and storing results."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.db import connection, transaction
from django.db.models import F, Q
from django.utils import timezone

from apps.analysis.base import Analysis, ProgressCallback, get_analyses
from apps.analysis.cache import get_input_version
from apps.analysis.models import RefreshState, Result
from apps.jobs.dispatch import enqueue
from apps.jobs.models import Job
from apps.jobs.registry import task
from apps.sites.models import Site
from webmine.core.base import limits
from webmine.core.base.blocks import pack_block
from webmine.core.base.parameters import Parameters
from webmine.core.base.version import get_algorithm_version
from webmine.core.segments.segment import Segment

REFRESH_DELAY = timedelta(seconds=2)
RESULT_LOCK_SPACE = 3  # the first key of a two-key advisory lock


@task()
def compute_result(job: Job, analysis: str, segment: dict[str, Any], parameters: dict[str, Any]) -> None:
    declaration = get_analyses()[analysis]
    inputs = Segment.from_mapping(segment), declaration.parameter_type.from_mapping(parameters)
    ensure_result(declaration, job.site, *inputs, job.report_progress)


@task()
def compute_pinned_result(job: Job, result_id: int) -> None:
    pending = job.site.results.filter(pk=result_id, data_version=None)
    if result := pending.first():
        analysis = get_analyses()[result.analysis]
        inputs = Segment.from_mapping(result.segment), analysis.parameter_type.from_mapping(result.parameters)
        with transaction.atomic():
            pending.update(**_compute_fields(analysis, job.site, *inputs, job.report_progress))


def build_job_arguments(analysis: Analysis[Any], segment: Segment, parameters: Parameters) -> dict[str, Any]:
    return {"analysis": analysis.name, "segment": segment.get_overrides(), "parameters": parameters.get_overrides()}


def ensure_result[P: Parameters](
    analysis: Analysis[P], site: Site, segment: Segment, parameters: P, report: ProgressCallback
) -> Result:
    """Return the current result. It is computed in this process unless another has stored it meanwhile."""
    with _lock_inputs(analysis.compute_key(site, segment, parameters)):
        if result := site.results.filter(key=analysis.compute_key(site, segment, parameters)).first():
            return result
        result = site.results.create(
            analysis=analysis.name,
            segment=segment.to_dict(),
            parameters=parameters.to_dict(),
            **_compute_fields(analysis, site, segment, parameters, report),
        )
    _delete_obsolete_results(result)
    return result


def refresh_stale_results(debounce: bool = False) -> list[Site]:
    """Enqueue the default results of each site whose sessions, or whose algorithms, changed since the last call.

    The stale, unpinned results of the analyses that have no default result are deleted.
    With `debounce`, a site waits until its imports have paused for REFRESH_DELAY, so a series of them is mined once.
    Returns the sites that were refreshed.
    """
    algorithm_version = get_algorithm_version()
    current = RefreshState.objects.filter(data_version=F("site__data_version"), algorithm_version=algorithm_version)
    sites = Site.objects.filter(data_version__gt=0).exclude(pk__in=current.values("site"))
    if debounce:
        recent_jobs = Job.objects.filter(Q(finished=None) | Q(finished__gt=timezone.now() - REFRESH_DELAY))
        sites = sites.exclude(pk__in=recent_jobs.filter(task__startswith="ingestion.").values("site"))
    for site in sites:
        with transaction.atomic():
            versions = {"data_version": site.data_version, "algorithm_version": algorithm_version}
            RefreshState.objects.update_or_create(site=site, defaults=versions)
            for analysis in reversed(get_analyses().values()):  # profiles register first and take longest
                if analysis.refreshes_after_import:
                    enqueue_default_result(analysis, site)
                else:  # no newer result may ever replace these, and they can name pages of undone or expired data
                    unpinned = site.results.filter(analysis=analysis.name, is_pinned=False)
                    unpinned.filter(data_version__lt=site.data_version).delete()
    return list(sites)


def enqueue_default_result(analysis: Analysis[Any], site: Site) -> Job:
    arguments = build_job_arguments(analysis, analysis.get_default_segment(site), analysis.get_default_parameters(site))
    return enqueue(compute_result, site, **arguments)


@contextmanager
def _lock_inputs(key: str) -> Iterator[None]:
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s, hashtext(%s))", [RESULT_LOCK_SPACE, key])
        yield


def _compute_fields[P: Parameters](
    analysis: Analysis[P], site: Site, segment: Segment, parameters: P, report: ProgressCallback
) -> dict[str, Any]:
    """Loading sessions refreshes `site` if an import has ended. The output may then mix versions, so it is redone."""
    while True:
        key, data_version = analysis.compute_key(site, segment, parameters), site.data_version
        assignments_version = get_input_version(site, (segment, parameters)) or ""
        frames, metadata = analysis.compute(site, segment, parameters, report)
        if site.data_version == data_version:
            blocks = [pack_block(frame) for frame in frames]
            versions = {"data_version": data_version, "assignments_version": assignments_version}
            return {"key": key, **versions, "metadata": metadata, "blocks": blocks}


def _delete_obsolete_results(latest: Result) -> None:
    unpinned = Result.objects.filter(site=latest.site_id, analysis=latest.analysis, is_pinned=False)
    unpinned.filter(data_version__lt=latest.data_version).delete()
    unpinned.filter(segment=latest.segment, parameters=latest.parameters, pk__lt=latest.pk).delete()
    unpinned.filter(pk__in=unpinned.values("pk")[limits.MAX_STORED_RESULTS :]).delete()
