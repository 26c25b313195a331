"""Each pytest process has its own home, PostgreSQL and Redis. The commands that its tests start share them."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress

import pytest

from webmine.infra.startup import run_services, set_up_django


def pytest_addoption(parser):
    parser.addoption("--require-tools", action="store_true", help="fail a browser or proxy test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_if_tool_is_missing(item, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_tool_is_missing(collector, (yield))


def _fail_if_tool_is_missing(node, report):
    needs_tools = node.nodeid.startswith(("tests/browser", "tests/runtime/test_proxy.py"))
    if report.skipped and needs_tools and node.config.getoption("--require-tools"):
        report.outcome, report.longrepr = "failed", f"Skipped in spite of --require-tools: {report.longrepr}"
    return report


def pytest_configure(config):
    home = tempfile.mkdtemp(prefix="webmine-test-")
    config.add_cleanup(lambda: shutil.rmtree(home))
    os.environ["WEBMINE_HOME"] = home
    os.environ["WEBMINE_WEB_PROCESSES"] = "1"  # starts faster; tests/runtime/test_up.py runs several
    os.environ["PYTHONPATH"] = str(config.rootpath)  # workers import tests.jobs.tasks
    os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"  # Playwright keeps an event loop running in the tests' thread
    for variable in ("DATABASE_URL", "REDIS_URL"):
        os.environ.pop(variable, None)
    set_up_django()
    # If an xdist worker inherited this, pytest-django would set it up early, on the controller's home and database.
    del os.environ["DJANGO_SETTINGS_MODULE"]

    from django.conf import settings

    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher", *settings.PASSWORD_HASHERS]


@pytest.fixture(scope="session")
def django_db_setup(django_db_blocker):
    from apps.jobs.registry import discover_tasks
    from webmine.infra.schema import migrate_database

    discover_tasks()  # for the tests that call `execute_job` themselves
    with run_services(with_redis=True):
        with django_db_blocker.unblock():
            migrate_database()
        yield


@pytest.fixture
def site(db):
    from apps.sites.models import Site

    return Site.objects.create(name="example")


@pytest.fixture
def webmine(transactional_db):
    """A function that runs a webmine command in a subprocess, on the test's database."""

    def run_command(*arguments, **options):
        command = [sys.executable, "-m", "webmine", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)

    return run_command


class Workers:
    def __init__(self, processes):
        self.processes = processes

    def wait_until_idle(self, timeout=180):
        """Enqueue the results that are stale, then block until no job is queued or running."""
        from apps.analysis.tasks import refresh_stale_results
        from apps.jobs.models import Job

        refresh_stale_results()
        deadline = time.monotonic() + timeout
        while active_jobs := list(Job.objects.filter(state__in=[Job.State.QUEUED, Job.State.RUNNING])):
            assert time.monotonic() < deadline, f"still active: {active_jobs}"
            time.sleep(0.05)


@pytest.fixture
def workers(transactional_db):
    """Real RQ workers for all queues, with restarts, job recovery and the refresh of stale results."""
    from django.db import IntegrityError, connection

    from apps.analysis.tasks import refresh_stale_results
    from apps.jobs.recovery import recover_jobs
    from webmine.runtime.processes import ChildProcess

    def supervise_workers():
        while not stop_event.wait(0.2):
            recover_jobs()
            with suppress(IntegrityError):  # the test has deleted the site concurrently
                refresh_stale_results()
            for child in children.values():
                child.restart_if_exited()
        connection.close()

    children = {queue: ChildProcess("tests.jobs.worker", queue) for queue in ("home,slow", "quick")}
    stop_event = threading.Event()
    supervisor = threading.Thread(target=supervise_workers)
    supervisor.start()
    yield Workers(children)
    stop_event.set()
    supervisor.join()
    for child in children.values():
        child.stop()


@pytest.fixture(autouse=True)
def inline_result_jobs(request, monkeypatch):
    """In a test without workers, a download that waits for a result runs the job itself."""
    from apps.analysis import results, tasks
    from apps.jobs.execution import attempt_job

    def run_job(job):
        with results.current_caller.set(results.Caller.PROCESS):
            attempt_job(job, tasks.compute_result)

    if not {"workers", "dashboard", "shared_database"} & set(request.fixturenames):
        monkeypatch.setattr(results, "wait_for_job", run_job)
