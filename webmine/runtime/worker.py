"""The worker process, and the RQ worker class that it and `manage.py rqworker` use.

Modules that need Django or that import Polars are imported inside functions, after `set_up_django`.
"""

import os
import sys
import threading
from contextlib import suppress
from typing import Any

import django_rq
from redis import RedisError
from rq import Queue, SimpleWorker, worker_registration
from rq.job import Job

from webmine.infra.startup import set_up_django
from webmine.runtime.processes import exit_with_parent

NICENESS = 5  # gives the web server priority
CACHE_IDLE_SECONDS = 60
REGISTRATION_INTERVAL_SECONDS = 2


class Worker(SimpleWorker):
    """Runs jobs without forking, because thread pools do not survive a fork and kernels should stay loaded."""

    max_connection_wait_time = 5.0  # caps the back-off between attempts to reconnect to Redis

    def __init__(self, *arguments: Any, **options: Any) -> None:
        from apps.jobs.registry import discover_tasks

        options["serializer"] = "json"  # `rqworker` defaults to pickle
        super().__init__(*arguments, **options)
        discover_tasks()
        self._idle_timer: threading.Timer | None = None
        self._stop_event = threading.Event()
        self._registration_thread = threading.Thread(target=self._renew_registration, daemon=True)

    def execute_job(self, job: Job, queue: Queue) -> None:
        """Clear the cache after `CACHE_IDLE_SECONDS` without a job, which frees memory and deleted sites' data."""
        from apps.analysis.cache import clear_cache

        if self._idle_timer:
            self._idle_timer.cancel()
        super().execute_job(job, queue)
        self._idle_timer = threading.Timer(CACHE_IDLE_SECONDS, clear_cache)
        self._idle_timer.daemon = True
        self._idle_timer.start()

    def register_birth(self) -> None:
        super().register_birth()
        self._registration_thread.start()

    def register_death(self) -> None:
        self._stop_event.set()
        self._registration_thread.join()
        super().register_death()

    def unsubscribe(self) -> None:
        """Stop the pub/sub thread first. RQ wakes it before stopping it, so it can block the exit for a minute."""
        if self.pubsub_thread:
            self.pubsub_thread.stop(timeout=0)
        super().unsubscribe()

    def _renew_registration(self) -> None:
        """RQ registers a worker only once, so `count_workers` would miss it after Redis restarts.

        A thread does this, because the main thread blocks for minutes while it waits for a job or runs one.
        """
        while not self._stop_event.wait(REGISTRATION_INTERVAL_SECONDS):
            with suppress(RedisError), self.connection.pipeline() as pipeline:
                pipeline.hset(self.key, mapping=self.serialize())
                worker_registration.register(self, pipeline)
                self.heartbeat(pipeline=pipeline)
                pipeline.execute()


def run_worker(queues: list[str], warm_up: bool = True) -> None:
    """Run jobs from `queues` until the parent exits. With `warm_up`, first load the code that they will need."""
    exit_with_parent()
    os.nice(NICENESS)
    set_up_django()
    if warm_up and "slow" in queues:  # the kernels can wait: compiling them must not delay a first import
        import apps.ingestion.pipeline  # noqa: F401
    elif warm_up:
        from webmine.runtime.warmup import warm_up_kernels

        warm_up_kernels()
    django_rq.get_worker(*queues).work(logging_level="WARNING")


if __name__ == "__main__":
    run_worker(sys.argv[1].split(","))
