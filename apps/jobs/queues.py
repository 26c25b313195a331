"""The RQ queues. They carry only primary keys, and `recover_jobs` pushes again any job that Redis loses."""

from collections.abc import Callable
from contextlib import suppress
from secrets import token_hex

import django_rq
from redis import RedisError
from rq import Worker

from apps.jobs.execution import execute_job
from apps.jobs.models import Job

NO_TIMEOUT = -1


def push_job(job: Job) -> None:
    """Each push gets a unique RQ id, because RQ fails if two of its jobs with the same id finish at once."""
    push_call(job.queue, execute_job, job.pk, rq_id=f"{job.pk}_{token_hex(8)}")


def push_call(queue: str, function: Callable[[int], None], pk: int, rq_id: str | None = None) -> None:
    """Ask a worker of `queue` to call `function(pk)`. Does nothing if Redis is unavailable."""
    with suppress(RedisError):
        django_rq.get_queue(queue).enqueue(
            function, pk, job_id=rq_id, job_timeout=NO_TIMEOUT, result_ttl=0, failure_ttl=3600
        )


def push_missing_jobs(queue: str) -> None:
    """Push the queued jobs of `queue` that Redis does not have. A job that is pushed twice still runs once."""
    if queued_jobs := list(Job.objects.filter(state=Job.State.QUEUED, queue=queue)):
        pushed_ids = {rq_id.partition("_")[0] for rq_id in django_rq.get_queue(queue).job_ids}
        for job in queued_jobs:
            if str(job.pk) not in pushed_ids:
                push_job(job)


def count_workers(queue: str) -> int:
    """Count the registered workers of `queue`. A killed worker stays registered for some minutes."""
    try:
        return Worker.count(queue=django_rq.get_queue(queue))
    except RedisError:
        return 0


def get_redis_error() -> str:
    """Ping Redis and return the error message, or "" if it responds."""
    try:
        django_rq.get_connection("quick").ping()
    except (RedisError, ValueError) as error:
        return str(error)
    return ""
