"""Recovering jobs after a worker, a command or Redis has died, and deleting old jobs."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from apps.jobs.execution import INTERRUPTED_MESSAGE, finish_job, try_advisory_lock
from apps.jobs.models import Job
from apps.jobs.queues import push_missing_jobs
from webmine.core.base import limits

CLAIM_TIMEOUT = timedelta(minutes=1)  # for a command to start the inline job that it has created
REPEATED_CRASH_MESSAGE = "The worker died on every attempt at this job. The machine may have too little memory."


def recover_jobs() -> None:
    """Requeue or fail each job whose process has died, then push the queued jobs that Redis lacks."""
    is_unclaimed = Q(state=Job.State.QUEUED, queue="", created__lt=timezone.now() - CLAIM_TIMEOUT)
    candidates = Job.objects.filter(Q(state=Job.State.RUNNING) | is_unclaimed)
    for job_id in list(candidates.values_list("pk", flat=True)):
        with try_advisory_lock(job_id) as is_abandoned:
            if is_abandoned and (job := candidates.filter(pk=job_id).first()):
                _recover_job(job)
    for queue in settings.RQ_QUEUES:
        push_missing_jobs(queue)


def delete_old_jobs() -> None:
    """Delete successful jobs after `JOB_RETENTION_DAYS`. Failed jobs stay: the import history shows their errors."""
    cutoff = timezone.now() - timedelta(days=limits.JOB_RETENTION_DAYS)
    Job.objects.filter(state=Job.State.DONE, finished__lt=cutoff).delete()


def _recover_job(job: Job) -> None:
    job.subtasks.only("pk").delete()
    if not job.queue:
        finish_job(job, state=Job.State.FAILED, error=INTERRUPTED_MESSAGE)
    elif job.attempts >= limits.MAX_JOB_ATTEMPTS:
        finish_job(job, state=Job.State.FAILED, error=REPEATED_CRASH_MESSAGE)
    else:
        Job.objects.filter(pk=job.pk).update(state=Job.State.QUEUED, progress=0, message="")
