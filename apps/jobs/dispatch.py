"""Creating a job for a task, to run either on a worker or in the current process."""

from functools import partial
from typing import Any

from django.conf import settings
from django.db import transaction

from apps.jobs.execution import attempt_job, try_advisory_lock
from apps.jobs.models import Job
from apps.jobs.registry import Task
from apps.sites.models import Site


def enqueue(task: Task, site: Site, /, **arguments: Any) -> Job:
    """Create a job that workers get when the transaction commits, or return an equal job that is still queued."""
    fields = {"site": site, "task": task.name, "arguments": arguments, "queue": task.queue}
    with transaction.atomic():
        # The row lock keeps workers from starting an existing job before this transaction's writes are visible.
        job = Job.objects.select_for_update(no_key=True).filter(state=Job.State.QUEUED, **fields).first()
        if job is None:
            job = Job.objects.create(**fields)
            if settings.PUSH_JOBS:
                from apps.jobs.queues import push_job  # imports RQ, which most commands never need

                transaction.on_commit(partial(push_job, job))
    return job


def run_inline(task: Task, site: Site, /, **arguments: Any) -> Job:
    """Run `task` in this process and return the finished job. An exception is recorded on the job and re-raised."""
    job = Job.objects.create(site=site, task=task.name, arguments=arguments)
    with try_advisory_lock(job.pk):
        attempt_job(job, task)
    return job
