"""A periodic task that fails or blocks stops neither `webmine up`, nor restarts, nor the other periodic tasks."""

import signal

import psycopg
import pytest
from django.db import connection

from apps.ingestion.models import WatchedDirectory
from apps.jobs.models import Job
from tests.runtime.helpers import wait_until

BLOCKED_POLL_SQL = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%watcheddirectory%'"


@pytest.fixture
def watched_directory(transactional_db, site, tmp_path):
    (tmp_path / "logs").mkdir()
    return WatchedDirectory.objects.create(site=site, path=str(tmp_path / "logs"))


def assert_job_is_recovered(site):
    job = Job.objects.create(site=site, task="jobs.abandoned", state=Job.State.RUNNING)
    assert wait_until(Job.objects.filter(pk=job.pk, state=Job.State.FAILED).exists)


def assert_process_is_restarted(home, command_text):
    [process] = wait_until(lambda: home.find_processes(command_text))
    process.kill()
    assert wait_until(lambda: set(home.find_processes(command_text)) - {process})


def test_exception_in_a_task_is_logged_and_the_task_runs_again(home, external_servers, site, watched_directory):
    directories = WatchedDirectory.objects.all()
    directories.update(fingerprints=5)  # not a list, so polling raises TypeError
    dashboard = home.start_dashboard(**external_servers)
    assert any("poll_watched_directories failed" in line for line in dashboard.stderr)
    assert_job_is_recovered(site)

    directories.update(fingerprints=[], checked=None)
    assert wait_until(directories.exclude(checked=None).exists)
    dashboard.send_signal(signal.SIGINT)
    assert dashboard.wait() == 0


def test_blocked_task_delays_nothing_else(home, external_servers, site, watched_directory):
    with psycopg.connect(external_servers["DATABASE_URL"]) as blocker, connection.cursor() as cursor:
        # The row lock blocks the poll indefinitely, as a hung mount would.
        blocker.execute(f"SELECT 1 FROM {WatchedDirectory._meta.db_table} FOR UPDATE")
        dashboard = home.start_dashboard(**external_servers)
        assert wait_until(lambda: cursor.execute(BLOCKED_POLL_SQL).fetchone())
        assert_job_is_recovered(site)
        assert_process_is_restarted(home, "webmine.runtime.worker home,slow")
        assert_process_is_restarted(home, "webmine.runtime.scheduler")
        assert_job_is_recovered(site)
        dashboard.send_signal(signal.SIGINT)
        assert dashboard.wait() == 0
