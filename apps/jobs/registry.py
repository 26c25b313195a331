"""The registry of tasks and subtask functions.

Both are stored in the database as "<app>.<function>", a name that survives moving the function within its app.
Workers import each app's `tasks.py`, so a function must be declared there or in a module that it imports.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from django.utils.module_loading import autodiscover_modules

from apps.jobs.models import Job
from webmine.core.base.errors import UserError

if TYPE_CHECKING:
    from webmine.core.base.payloads import TaskPayload

type QueueName = Literal["home", "slow", "quick"]
type SubtaskFunction = Callable[[TaskPayload], Iterator[TaskPayload]]

_tasks: dict[str, Task] = {}
_subtask_functions: dict[str, SubtaskFunction] = {}


@dataclass(frozen=True)
class Task:
    function: Callable[..., object]
    queue: QueueName

    @property
    def name(self) -> str:
        return get_stored_name(self.function)

    def __call__(self, job: Job, /, **arguments: Any) -> object:
        return self.function(job, **arguments)


def task(queue: QueueName = "quick") -> Callable[[Callable[..., object]], Task]:
    """Register `function(job, **arguments)` as a task. It must be idempotent, and `arguments` must be JSON.

    Each queue has its own workers, so a job on `slow` never delays one on `quick`. `home` is for slow work on
    files that only the dashboard's host has.
    """

    def register_task(function: Callable[..., object]) -> Task:
        name = get_stored_name(function)
        if name in _tasks and _tasks[name].function.__module__ != function.__module__:
            raise ValueError(f"The task {name!r} is already declared in {_tasks[name].function.__module__}.")
        _tasks[name] = Task(function, queue)
        return _tasks[name]

    return register_task


def subtask(function: SubtaskFunction) -> SubtaskFunction:
    """Register `function(payload)` for `distribute_subtasks`. It yields payloads, and must have no side effects."""
    _subtask_functions[get_stored_name(function)] = function
    return function


def discover_tasks() -> None:
    """Fill the registry by importing the `tasks` module of every installed app."""
    autodiscover_modules("tasks")


def get_task(name: str) -> Task:
    if name not in _tasks:
        raise UserError(f"This version of webmine has no task “{name}”. Run the same version on every host.")
    return _tasks[name]


def get_subtask_function(name: str) -> SubtaskFunction:
    return _subtask_functions[name]


def get_stored_name(function: Callable[..., object]) -> str:
    """Return "<app>.<function>" for a `function` defined anywhere in the package `apps.<app>`."""
    return f"{function.__module__.split('.')[1]}.{function.__name__}"
