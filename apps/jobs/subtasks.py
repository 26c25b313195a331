"""Distributing part of a job to the other workers of the `slow` queue, on any host.

A subtask function is pure, and its input and results pass through PostgreSQL. So only the job writes to the site, in
one transaction. The job itself runs each subtask that no other worker has locked, which includes those whose worker
failed or died.
"""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from itertools import chain, islice
from typing import Any

from django.db import connection

from apps.jobs.execution import try_advisory_lock
from apps.jobs.models import Job, Subtask, SubtaskResult
from apps.jobs.registry import SubtaskFunction as SubtaskFunction
from apps.jobs.registry import get_stored_name, get_subtask_function
from webmine.core.base.errors import UserError
from webmine.core.base.payloads import TaskPayload
from webmine.core.base.threads import map_in_threads
from webmine.infra.database import fetch_binary_rows

POLL_INTERVAL_SECONDS = 0.05

logger = logging.getLogger(__name__)


def count_other_workers(job: Job) -> int:
    """Count the workers that can take subtasks of `job`. An inline job has none."""
    if not job.queue:
        return 0
    from apps.jobs.queues import count_workers  # imports RQ, which inline jobs never need

    return max(0, count_workers("slow") - 1)


def distribute_subtasks(
    job: Job, function: SubtaskFunction, payloads: Iterable[TaskPayload], payload_count: int, thread_count: int = 1
) -> Iterator[TaskPayload]:
    """Yield the results of the `@subtask` `function` for each of `payloads`.

    The results of one payload are consecutive, but payloads finish in any order. Without other workers,
    `thread_count` threads run them; use more than 1 only if `function` needs no database and has small results.
    """
    worker_count = count_other_workers(job) if payload_count > 1 else 0
    if worker_count:
        with ThreadPoolExecutor(1) as executor:
            yield from SubtaskDistributor(job, function, executor).iter_results(iter(payloads), worker_count)
    elif thread_count > 1:
        yield from chain.from_iterable(map_in_threads(lambda payload: list(function(payload)), payloads, thread_count))
    else:
        yield from chain.from_iterable(map(function, payloads))


def execute_subtask(subtask_id: int) -> None:
    """The function that RQ calls for a subtask. If it fails, the subtask's job runs the subtask itself."""
    connection.close_if_unusable_or_obsolete()
    try:
        with _try_subtask_lock(subtask_id) as is_acquired, suppress(UserError):
            pending_subtask = Subtask.objects.filter(pk=subtask_id, done=False)
            if is_acquired and (subtask := pending_subtask.only("function_name").first()):
                for result in get_subtask_function(subtask.function_name)(_load_payload(subtask_id)):
                    SubtaskResult.objects.create(subtask=subtask, payload=result.to_bytes())
                pending_subtask.update(done=True)
    except Exception as error:
        logger.warning("Subtask %d failed with %s; its job will run it", subtask_id, type(error).__name__)


class SubtaskDistributor:
    def __init__(self, job: Job, function: SubtaskFunction, executor: ThreadPoolExecutor) -> None:
        self.job, self.function, self.executor = job, function, executor
        self.pending_ids: list[int] = []

    def iter_results(self, payloads: Iterator[TaskPayload], worker_count: int) -> Iterator[TaskPayload]:
        # Each other worker has one subtask running and one queued, and this process runs one more.
        max_pending_count = 2 * worker_count + 1
        try:
            while True:
                for payload in islice(payloads, max_pending_count - len(self.pending_ids)):
                    self.pending_ids.append(self._call_outside_transaction(self._create_subtask, payload))
                if not self.pending_ids:
                    return
                yield from self._collect_subtask()
        finally:
            self._call_outside_transaction(_delete_subtasks, self.job)

    def _call_outside_transaction[Value](self, function: Callable[..., Value], *arguments: Any) -> Value:
        """The executor's thread has its own connection, so other workers see its writes immediately."""
        return self.executor.submit(function, *arguments).result()

    def _create_subtask(self, payload: TaskPayload) -> int:
        from apps.jobs.queues import push_call

        function_name = get_stored_name(self.function)
        subtask = Subtask.objects.create(job=self.job, function_name=function_name, payload=payload.to_bytes())
        push_call("slow", execute_subtask, subtask.pk)
        return subtask.pk

    def _collect_subtask(self) -> Iterator[TaskPayload]:
        """Yield the results of one finished subtask, or else run one that is not locked, or else sleep."""
        done_ids = set(Subtask.objects.filter(pk__in=self.pending_ids, done=True).values_list("pk", flat=True))
        for subtask_id in done_ids or reversed(self.pending_ids):  # other workers start with the oldest
            with _try_subtask_lock(subtask_id) as is_acquired:
                if is_acquired:
                    if subtask_id in done_ids:
                        yield from _load_results(subtask_id)
                    else:
                        yield from self.function(_load_payload(subtask_id))
                    self.pending_ids.remove(subtask_id)
                    self._call_outside_transaction(Subtask.objects.filter(pk=subtask_id).only("pk").delete)
                    return
        time.sleep(POLL_INTERVAL_SECONDS)


def _try_subtask_lock(subtask_id: int) -> AbstractContextManager[bool]:
    return try_advisory_lock(-subtask_id)  # jobs use the positive keys


def _delete_subtasks(job: Job) -> None:
    try:
        job.subtasks.only("pk").delete()
    finally:
        connection.close()


def _load_payload(subtask_id: int) -> TaskPayload:
    [(payload,)] = fetch_binary_rows(Subtask.objects.filter(pk=subtask_id).values_list("payload"))
    return TaskPayload.from_bytes(payload)


def _load_results(subtask_id: int) -> Iterator[TaskPayload]:
    """Fetch one result at a time, to bound memory."""
    for result_id in list(SubtaskResult.objects.filter(subtask=subtask_id).order_by("pk").values_list("pk", flat=True)):
        [(payload,)] = fetch_binary_rows(SubtaskResult.objects.filter(pk=result_id).values_list("payload"))
        yield TaskPayload.from_bytes(payload)
