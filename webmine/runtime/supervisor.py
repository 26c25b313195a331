"""The supervisor, which starts the web server, the scheduler and the workers, and restarts any process that exits.

Its loop runs no application code, so a failing or blocked task cannot prevent a restart.
"""

import logging
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import NoReturn

from apps.ingestion import staging
from apps.jobs.queues import get_redis_error
from webmine.core.base.errors import UserError
from webmine.infra.embedded.server import EmbeddedServer
from webmine.infra.environment import get_web_process_count
from webmine.infra.paths import get_cache_directory
from webmine.runtime.listener import announce_url, open_listener, wait_until_healthy
from webmine.runtime.processes import ChildProcess
from webmine.runtime.scheduler import LONG_INTERVAL_SECONDS, PeriodicTask, run_periodic_tasks

WORKER_QUEUES = ["home,slow", "quick", "quick"]  # one entry per worker: an import and two analyses can run at once
POLL_INTERVAL_SECONDS = 1

logger = logging.getLogger(__name__)


def run_dashboard(host: str, port: int, servers: Sequence[EmbeddedServer], open_browser: bool) -> None:
    """Run and supervise all processes of `webmine up` until KeyboardInterrupt."""
    _check_services()
    get_web_process_count()  # reports an invalid value here rather than from the child
    with ExitStack() as stack, suppress(KeyboardInterrupt):

        def start_child(module: str, *arguments: str, descriptors: Sequence[int] = ()) -> ChildProcess:
            child = ChildProcess(module, *arguments, descriptors=descriptors)
            stack.callback(child.stop)
            return child

        listener = stack.enter_context(open_listener(host, port))
        web_server = start_child("webmine.runtime.web", str(listener.fileno()), descriptors=[listener.fileno()])
        wait_until_healthy(web_server, listener)
        announce_url(listener, open_browser)
        workers = [start_child("webmine.runtime.worker", queues) for queues in WORKER_QUEUES]
        scheduler = start_child("webmine.runtime.scheduler")
        _supervise_processes(servers, [web_server, scheduler, *workers])


def run_remote_worker(queue: str) -> None:
    """Run and supervise one worker of `queue`, for a dashboard on another host, until KeyboardInterrupt."""
    from apps.storage.loading import delete_obsolete_files  # loads Polars, which `run_dashboard` does not need

    _check_services()
    worker = ChildProcess("webmine.runtime.worker", queue)
    schedule: dict[PeriodicTask, int] = {delete_obsolete_files: LONG_INTERVAL_SECONDS}  # this host has its own cache
    threading.Thread(target=run_periodic_tasks, args=[schedule], daemon=True).start()
    print(f"Working on the {queue} queue (Ctrl-C stops it)", file=sys.stderr, flush=True)
    try:
        with suppress(KeyboardInterrupt):
            _supervise_processes([], [worker])
    finally:
        worker.stop()


def _check_services() -> None:
    get_cache_directory()  # reports an invalid WEBMINE_CACHE here, as workers would exit and restart forever
    if error := get_redis_error():
        raise UserError(f"Redis is not responding: {error} Check REDIS_URL.")
    if staging.is_shared():
        staging.check_shared_storage()


def _supervise_processes(servers: Sequence[EmbeddedServer], children: Sequence[ChildProcess]) -> NoReturn:
    restart_functions = [server.wait_until_ready for server in servers]
    restart_functions += [child.restart_if_exited for child in children]
    while True:
        time.sleep(POLL_INTERVAL_SECONDS)
        for restart_process in restart_functions:
            try:
                restart_process()
            except (OSError, UserError) as error:
                logger.warning("A restart failed and will be retried: %s", error)
