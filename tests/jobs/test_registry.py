"""The task registry, and the migration of stored task names."""

import subprocess
import sys
from importlib import import_module

import pytest
from django.apps import apps

from apps.jobs.execution import execute_job
from apps.jobs.models import Job
from apps.jobs.registry import get_task, task
from tests.jobs import tasks

task_name_migration = import_module("apps.jobs.migrations.0003_task_names")

# Prints the functions that the source declares with a decorator, but that `discover_tasks` does not register.
PRINT_UNDISCOVERED_SCRIPT = r"""
import re
from webmine.infra.startup import set_up_django

set_up_django()
from django.conf import settings
from apps.jobs import registry

registry.discover_tasks()
for decorator, functions in [("task", registry._tasks), ("subtask", registry._subtask_functions)]:
    declared_names = {
        f"{path.relative_to(settings.BASE_DIR).parts[1]}.{name}"
        for path in settings.BASE_DIR.glob("apps/**/*.py")
        for name in re.findall(rf"^@{decorator}\b.*\ndef (\w+)", path.read_text(), re.MULTILINE)
    }
    assert declared_names, decorator
    print(sorted(declared_names - set(functions)))
"""


def test_discovery_finds_every_task_and_subtask_function():
    result = subprocess.run([sys.executable, "-c", PRINT_UNDISCOVERED_SCRIPT], capture_output=True, text=True)
    assert result.stdout == "[]\n[]\n", result.stderr


def test_task_name_is_the_app_and_the_function():
    assert tasks.append_pid.name == "jobs.append_pid"
    assert get_task("jobs.append_pid") is tasks.append_pid


def test_duplicate_task_name_is_rejected():
    def append_pid(job):
        pass

    with pytest.raises(ValueError, match="already declared"):
        task()(append_pid)


def test_job_with_an_unregistered_task_fails_without_importing_it(transactional_db, site):
    job = Job.objects.create(site=site, task="builtins.print", queue="quick")
    execute_job(job.pk)
    job.refresh_from_db()
    assert job.failed
    assert "has no task “builtins.print”" in job.error


def test_migration_renames_stored_paths_to_registered_names(site):
    paths = [path for path in task_name_migration.TASK_NAMES if not path.endswith("read_paths")]  # only runs inline
    Job.objects.bulk_create(Job(site=site, task=path) for path in paths)
    task_name_migration.rename_tasks(apps, None)
    assert len({get_task(job.task) for job in Job.objects.all()}) == len(paths)
