"""The steps of ingestion that any worker can run, as they write nothing.

Every process that discovers tasks imports this module, so each function imports its implementation when it is called.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from apps.jobs.registry import subtask

if TYPE_CHECKING:
    from webmine.core.base.payloads import TaskPayload


@subtask
def parse_files(payload: TaskPayload) -> Iterator[TaskPayload]:
    from apps.ingestion.parsing import FileParser

    return FileParser(payload.metadata).run()


@subtask
def summarize_days(payload: TaskPayload) -> Iterator[TaskPayload]:
    from apps.ingestion import classification

    return classification.summarize_days(payload)


@subtask
def classify_requests(payload: TaskPayload) -> Iterator[TaskPayload]:
    from apps.ingestion import classification

    return classification.classify_requests(payload)
