"""The one way to get a result. Workers and commands compute a missing one; a web request enqueues a job for it."""

import time
from contextvars import ContextVar
from datetime import timedelta
from enum import Enum, auto

import polars as pl
from django.db import transaction
from django.utils import timezone

from apps.analysis.base import Analysis
from apps.analysis.cache import cached
from apps.analysis.models import Result
from apps.analysis.tasks import build_job_arguments, compute_pinned_result, compute_result, ensure_result
from apps.jobs.dispatch import enqueue, run_inline
from apps.jobs.models import Job
from apps.sites.models import Site
from apps.storage.loading import refresh_site
from webmine.core.base import limits
from webmine.core.base.blocks import unpack_blocks
from webmine.core.base.errors import UserError
from webmine.core.base.parameters import Parameters
from webmine.core.segments.segment import Segment

RETRY_DELAY = timedelta(minutes=1)
POLL_SECONDS = 0.05


class Caller(Enum):
    """Decides what happens when a result is missing."""

    PROCESS = auto()  # a worker or a command: it computes the result itself
    PAGE = auto()  # it shows the progress of a job
    DOWNLOAD = auto()  # an export, an API call or a script's fetch: it blocks until a worker is done


current_caller = ContextVar("current_caller", default=Caller.PROCESS)


class ResultPendingError(Exception):
    """Ends a page's view. `apps.ui.middleware` responds with the progress of `job`."""

    def __init__(self, job: Job) -> None:
        super().__init__(f"{job} has not stored its result.")
        self.job = job


def find_result[P: Parameters](analysis: Analysis[P], site: Site, segment: Segment, parameters: P) -> Result | None:
    """Return the current result if one is stored. It starts no work."""
    return site.results.filter(key=analysis.compute_key(site, segment, parameters)).first()


def get_result[P: Parameters](analysis: Analysis[P], site: Site, segment: Segment, parameters: P) -> Result | Job:
    """Return the current result or, only in a web request, the job that computes it or has just failed to."""
    if result := find_result(analysis, site, segment, parameters):
        return result
    if analysis.is_cheap(site, segment, parameters):
        return ensure_result(analysis, site, segment, parameters, lambda fraction, message: None)
    arguments = build_job_arguments(analysis, segment, parameters)
    if current_caller.get() is Caller.PROCESS:
        run_inline(compute_result, site, **arguments)
        return get_result(analysis, site, segment, parameters)
    job = site.jobs.filter(task=compute_result.name, arguments=arguments).last()
    if job and (job.active or (job.failed and job.finished and timezone.now() - job.finished < RETRY_DELAY)):
        return job
    return enqueue(compute_result, site, **arguments)


def require_result[P: Parameters](analysis: Analysis[P], site: Site, segment: Segment, parameters: P) -> Result:
    """`get_result` for code that cannot continue without the result."""
    while isinstance(outcome := get_result(analysis, site, segment, parameters), Job):
        if current_caller.get() is Caller.PAGE:
            raise ResultPendingError(outcome)
        wait_for_job(outcome)
        refresh_site(site)
    return outcome


def wait_for_job(job: Job) -> None:
    deadline = time.monotonic() + 60 * limits.RESULT_WAIT_MINUTES
    while job.active:
        if time.monotonic() > deadline:
            raise UserError(f"No worker finished this within {limits.RESULT_WAIT_MINUTES} minutes. Try again later.")
        time.sleep(POLL_SECONDS)
        try:
            job.refresh_from_db(fields=["state", "error"])
        except Job.DoesNotExist:
            raise UserError("The site was deleted.") from None
    if job.failed:
        raise UserError(job.error)


@transaction.atomic
def save_run[P: Parameters](
    analysis: Analysis[P], site: Site, segment: Segment, parameters: P, name: str = ""
) -> Result:
    """Create a pinned result, which a worker computes."""
    inputs = {"analysis": analysis.name, "segment": segment.to_dict(), "parameters": parameters.to_dict()}
    result = site.results.create(**inputs, name=name, is_pinned=True)
    result.job = enqueue(compute_pinned_result, site, result_id=result.pk)
    result.save(update_fields=["job"])
    return result


def read_frame(result: Result, schema: pl.Schema, index: int = 0) -> pl.DataFrame:
    """Return `AnalysisOutput.frames[index]` of a computed result."""
    return _read_frame(result.site, result.pk, index, result=result, schema=schema)


@cached
def _read_frame(site: Site, result_id: int, index: int, *, result: Result, schema: pl.Schema) -> pl.DataFrame:
    try:
        return unpack_blocks([result.blocks[index]], schema)
    except Result.DoesNotExist:
        raise UserError("A newer result has just replaced this one. Load the page again.") from None
