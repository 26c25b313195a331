"""Executing a job under an advisory lock on its id, which PostgreSQL releases if the process dies.

The lock replaces a heartbeat: it needs no timeout, and a long-running kernel cannot make a live job look dead.
"""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from django.db import Error, connection
from django.db.models import F
from django.utils import timezone

from apps.jobs.models import Job
from apps.jobs.progress import ProgressWriter, sanitize_text
from apps.jobs.registry import get_task
from webmine.core.base.errors import UserError
from webmine.infra.outages import describe_outage

CRASH_MESSAGE = "webmine had an internal error. The details are in the output of “webmine up”."
INTERRUPTED_MESSAGE = "The job was interrupted. Start it again."

logger = logging.getLogger(__name__)


@contextmanager
def try_advisory_lock(key: int) -> Iterator[bool]:
    """Yield whether this connection acquired the lock on `key`. If not, a live process holds it."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_lock(%s)", [key])
        (is_acquired,) = cursor.fetchone()
    try:
        yield is_acquired
    finally:
        if is_acquired:
            with suppress(Error), connection.cursor() as cursor:  # a lost connection has already released it
                cursor.execute("SELECT pg_advisory_unlock(%s)", [key])


def execute_job(job_id: int) -> None:
    """The function that RQ calls for a job. It may be called more than once with the same `job_id`."""
    connection.close_if_unusable_or_obsolete()
    try:
        with try_advisory_lock(job_id) as is_acquired, suppress(UserError):
            if is_acquired and (job := Job.objects.filter(pk=job_id).first()):
                attempt_job(job, _call_registered_task)
    except Exception:
        logger.exception("Job %d failed", job_id)


def attempt_job(job: Job, function: Callable[..., object]) -> None:
    """If `job` is still queued, claim it, call `function` and record the outcome. The caller holds the job's lock."""
    queued_job = Job.objects.filter(pk=job.pk, state=Job.State.QUEUED)
    if not queued_job.update(state=Job.State.RUNNING, started=timezone.now(), attempts=F("attempts") + 1):
        return
    job.refresh_from_db(fields=["state", "started", "attempts"])
    lock_connection = connection.connection
    try:
        with closing(ProgressWriter(job.pk, on_terminal=not job.queue and sys.stderr.isatty())) as writer:
            job.progress_callback = writer
            function(job, **job.arguments)
    except BaseException as error:
        # A lost connection has released the lock: the job stays RUNNING, and `recover_jobs` requeues it.
        with suppress(Error):
            if not lock_connection.closed:
                finish_job(job, state=Job.State.FAILED, error=_describe_error(error))
        raise
    finish_job(job, state=Job.State.DONE, progress=1.0, message="")


def finish_job(job: Job, **fields: Any) -> None:
    """Store the final `fields` of `job`. Uses `update` instead of `save`, because its site may have been deleted."""
    fields["finished"] = timezone.now()
    Job.objects.filter(pk=job.pk).update(**fields)
    vars(job).update(fields, progress_callback=None)


def _call_registered_task(job: Job, /, **arguments: Any) -> None:
    get_task(job.task)(job, **arguments)


def _describe_error(error: BaseException) -> str:
    """Return the message that the site's owner sees for `error`, which never holds a traceback."""
    if outage_message := describe_outage(error):
        return outage_message
    match error:
        case UserError():
            return sanitize_text(str(error))
        case KeyboardInterrupt():
            return INTERRUPTED_MESSAGE
        case OSError(strerror=str(reason)):
            return f"{reason}."
    return CRASH_MESSAGE
