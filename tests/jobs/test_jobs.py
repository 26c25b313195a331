"""Enqueueing, executing and recovering jobs, on real workers."""

import os
import threading
import time

import django_rq
import pytest
from django.db import connection, transaction

from apps.jobs import execution, recovery
from apps.jobs.dispatch import enqueue, run_inline
from apps.jobs.models import Job
from tests.jobs import tasks
from webmine.core.base import limits
from webmine.core.base.errors import UserError


def wait_for_fields(job, **expected):
    """Return whether `job` gets the field values `expected` within a minute."""
    deadline = time.monotonic() + 60
    while not Job.objects.filter(pk=job.pk, **expected).exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    job.refresh_from_db()
    return all(getattr(job, name) == value for name, value in expected.items())


def test_slow_job_reports_progress_and_delays_no_quick_job(workers, site, tmp_path):
    slow_job = enqueue(tasks.wait_for_file, site, path=str(tmp_path / "signal"))
    assert wait_for_fields(slow_job, state="running", progress=0.5, message="Waiting")
    assert wait_for_fields(enqueue(tasks.append_pid, site, path=str(tmp_path / "pids")), state="done")
    assert int((tmp_path / "pids").read_text()) != os.getpid()
    recovery.recover_jobs()
    assert wait_for_fields(slow_job, state="running", attempts=1)
    (tmp_path / "signal").touch()
    assert wait_for_fields(slow_job, state="done", progress=1, attempts=1)


def test_failed_job_stores_a_message_without_internal_details(workers, site):
    rejected_job, crashed_job = enqueue(tasks.raise_user_error, site), enqueue(tasks.raise_key_error, site)
    assert wait_for_fields(rejected_job, state="failed", error="“a\N{REPLACEMENT CHARACTER}b” is not a log.")
    assert wait_for_fields(crashed_job, state="failed", error=execution.CRASH_MESSAGE)


def test_job_is_retried_after_losing_its_connection_or_its_worker(workers, site):
    assert wait_for_fields(enqueue(tasks.terminate_connection, site), state="done", attempts=2)
    assert wait_for_fields(enqueue(tasks.kill_worker, site, kill_count=1), state="done", attempts=2)


@pytest.mark.parametrize(
    ("queue", "attempts", "state", "error"),
    [
        ("quick", limits.MAX_JOB_ATTEMPTS - 1, "queued", ""),
        ("quick", limits.MAX_JOB_ATTEMPTS, "failed", recovery.REPEATED_CRASH_MESSAGE),
        ("", 1, "failed", execution.INTERRUPTED_MESSAGE),
    ],
)
def test_recovery_requeues_or_fails_abandoned_jobs(site, queue, attempts, state, error):
    job = Job.objects.create(site=site, task=tasks.append_pid.name, queue=queue, state="running", attempts=attempts)
    recovery.recover_jobs()
    assert wait_for_fields(job, state=state, error=error)


def test_job_id_is_pushed_after_the_commit_and_again_if_redis_loses_it(transactional_db, site):
    queue = django_rq.get_queue("quick")
    queue.empty()
    with transaction.atomic():
        job = enqueue(tasks.append_pid, site, path="private")
        assert queue.count == 0
    assert [list(rq_job.args) for rq_job in queue.jobs] == [[job.pk]]
    assert queue.jobs[0].data.startswith(b'["apps.jobs')  # JSON, never a pickle
    queue.connection.flushdb()
    recovery.recover_jobs()
    recovery.recover_jobs()
    assert queue.count == 1


def test_equal_queued_jobs_are_deduplicated(site):
    first_job = enqueue(tasks.append_pid, site, path="a")
    assert enqueue(tasks.append_pid, site, path="a") == first_job
    assert enqueue(tasks.append_pid, site, path="b") != first_job
    Job.objects.update(state="running")
    assert enqueue(tasks.append_pid, site, path="a") != first_job


def test_deduplicated_job_waits_for_the_last_caller_to_commit(transactional_db, site, tmp_path):
    pid_file = tmp_path / "pids"
    job = enqueue(tasks.append_pid, site, path=str(pid_file))
    worker = threading.Thread(target=lambda: (execution.execute_job(job.pk), connection.close()))
    with transaction.atomic():
        enqueue(tasks.append_pid, site, path=str(pid_file))
        worker.start()
        worker.join(0.3)
        assert not pid_file.exists()
    worker.join()
    assert pid_file.exists()


def test_job_delivered_twice_runs_once(transactional_db, site, tmp_path):
    job = enqueue(tasks.append_pid, site, path=str(tmp_path / "pids"))
    execution.execute_job(job.pk)
    execution.execute_job(job.pk)
    assert len((tmp_path / "pids").read_text().split()) == 1


def test_run_inline_records_and_raises_a_failure(site, tmp_path):
    assert run_inline(tasks.wait_for_file, site, path=str(tmp_path)).state == "done"
    with pytest.raises(UserError):
        run_inline(tasks.raise_user_error, site)
    assert site.jobs.last().failed
