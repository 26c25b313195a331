"""The scheduler process, which runs the periodic tasks.

Each task has its own thread and database connection. So a task that raises an exception, or that blocks on a lock or
a hung mount, delays no other task.
"""

import logging
import threading
import time
from collections.abc import Callable
from typing import NoReturn

from django.db import Error, connection
from redis import RedisError

from webmine.core.base.errors import UserError
from webmine.infra.startup import set_up_django
from webmine.runtime.processes import exit_with_parent

SHORT_INTERVAL_SECONDS = 1
LONG_INTERVAL_SECONDS = 600
SERVICE_ERRORS = (Error, OSError, RedisError, UserError)  # expected during an outage, so logged without a traceback

type PeriodicTask = Callable[[], object]

logger = logging.getLogger("webmine.runtime.scheduler")


def build_schedule() -> dict[PeriodicTask, int]:
    """Return each periodic task with the seconds between its runs. Django must be set up."""
    from apps.accounts.tasks import delete_expired_records
    from apps.analysis.tasks import refresh_stale_results
    from apps.dashboard.tasks import enqueue_precomputation
    from apps.ingestion.staging import delete_orphaned_files
    from apps.ingestion.tasks import enqueue_due_retention, poll_watched_directories
    from apps.ingestion.uploads import delete_abandoned_uploads
    from apps.jobs.recovery import delete_old_jobs, recover_jobs
    from apps.maintenance.tasks import enqueue_upgrades
    from apps.reports.tasks import enqueue_due_summaries
    from apps.storage.loading import delete_obsolete_files

    def refresh_after_imports() -> None:
        for site in refresh_stale_results(debounce=True):
            enqueue_precomputation(site)

    def delete_local_orphans() -> None:
        delete_orphaned_files(include_shared=False)

    def delete_shared_orphans() -> None:
        delete_orphaned_files(include_shared=True)

    return {
        recover_jobs: SHORT_INTERVAL_SECONDS,
        refresh_after_imports: SHORT_INTERVAL_SECONDS,
        poll_watched_directories: SHORT_INTERVAL_SECONDS,
        enqueue_due_summaries: SHORT_INTERVAL_SECONDS,
        delete_abandoned_uploads: SHORT_INTERVAL_SECONDS,  # needs no database, which a full disk may have stopped
        delete_local_orphans: SHORT_INTERVAL_SECONDS,
        delete_shared_orphans: LONG_INTERVAL_SECONDS,
        enqueue_upgrades: LONG_INTERVAL_SECONDS,
        enqueue_due_retention: LONG_INTERVAL_SECONDS,
        delete_obsolete_files: LONG_INTERVAL_SECONDS,
        delete_old_jobs: LONG_INTERVAL_SECONDS,
        delete_expired_records: LONG_INTERVAL_SECONDS,
    }


def run_periodic_tasks(schedule: dict[PeriodicTask, int]) -> None:
    """Run each task of `schedule` now and then at its interval. Never returns."""
    threads = [
        threading.Thread(target=_repeat_task, args=[task, interval], name=task.__name__, daemon=True)
        for task, interval in schedule.items()
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def _repeat_task(task: PeriodicTask, interval_seconds: int) -> NoReturn:
    last_error = ""
    while True:
        try:
            connection.close_if_unusable_or_obsolete()
            task()
            last_error = ""
        except BaseException as error:  # a Polars panic is not an `Exception`
            if repr(error) != last_error:  # an error that repeats on every run is logged once
                is_unexpected = not isinstance(error, SERVICE_ERRORS)
                logger.warning("%s failed and will be retried: %s", task.__name__, error, exc_info=is_unexpected)
            last_error = repr(error)
        if interval_seconds > SHORT_INTERVAL_SECONDS:
            connection.close()
        time.sleep(interval_seconds)


if __name__ == "__main__":
    exit_with_parent()
    set_up_django()
    run_periodic_tasks(build_schedule())
