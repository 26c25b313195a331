"""Worker registration in Redis, and django-rq's management commands."""

import json
import subprocess
import sys

import django_rq
from django.conf import settings

from apps.ingestion.tasks import import_watched_directory
from apps.jobs.dispatch import enqueue
from apps.jobs.models import Job
from apps.jobs.queues import count_workers
from tests.jobs.tasks import wait_for_file
from tests.runtime.helpers import wait_until


def run_management_command(*arguments):
    command = [sys.executable, settings.BASE_DIR / "manage.py", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=120).stdout


def test_idle_and_busy_workers_register_again_after_redis_loses_its_data(workers, site, tmp_path):
    job = enqueue(wait_for_file, site, path=str(tmp_path / "signal"))
    assert wait_until(Job.objects.filter(pk=job.pk, state=Job.State.RUNNING).exists)
    django_rq.get_connection("quick").flushdb()
    assert wait_until(lambda: [count_workers(queue) for queue in settings.RQ_QUEUES] == [1, 1, 1])
    (tmp_path / "signal").touch()
    workers.wait_until_idle()


def test_rqstats_counts_a_job_and_rqworker_runs_it(transactional_db, site):
    django_rq.get_connection("home").flushdb()
    job = enqueue(import_watched_directory, site)
    queues = json.loads(run_management_command("rqstats", "--json"))["queues"]
    assert {queue["name"]: queue["jobs"] for queue in queues} == {"home": 1, "slow": 0, "quick": 0}
    run_management_command("rqworker", "--burst", "home")
    job.refresh_from_db()
    assert job.state == Job.State.DONE
