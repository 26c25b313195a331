"""Workers that share no file system, only PostgreSQL, Redis and S3-compatible storage."""

import os
import time

import psycopg
import pytest
import redis
from django.conf import settings
from django.db import connection

from apps.analysis.sessions import load_sessions
from apps.ingestion.importing import import_paths
from apps.ingestion.staging import delete_orphaned_files
from apps.jobs.models import Job, Subtask
from apps.sites.models import Site
from tests.runtime.helpers import Home, wait_until
from tests.runtime.s3 import BUCKET, run_s3_server
from tests.sessions.synthetic_traffic import DAY, shift_hits, simulate_visitors, write_log

UPLOAD_SCRIPT = """
import shutil, sys, time
from webmine.infra.startup import set_up_django
set_up_django()
from django.conf import settings
from apps.ingestion.importing import enqueue_import
from apps.jobs.queues import count_workers
from apps.jobs.recovery import recover_jobs
from apps.sites.models import Site
while count_workers("slow") < 3:
    time.sleep(0.1)
directory = shutil.copytree(sys.argv[1], settings.UPLOAD_DIR / "upload")
enqueue_import(Site.objects.get(name="distributed"), directory, [f"access.log.{n}" for n in range(8)])
while True:
    recover_jobs()
    time.sleep(0.2)
"""
BLOCKED_ROLE_SQL = "SELECT usename FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE %s"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with run_s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def hosts(tmp_path, external_servers):
    redis.from_url(external_servers["REDIS_URL"]).flushdb()
    homes = [Home(tmp_path / f"host {number}") for number in range(4)]
    yield homes
    for home in homes:
        for command in home.commands:
            with command:
                command.kill()
    assert wait_until(lambda: not any(home.find_processes() for home in homes))


@pytest.mark.parametrize(
    "blocked_query", ["INSERT%subtaskresult%", "DELETE%subtaskresult%"], ids=["subtask worker", "job worker"]
)
def test_distributed_import_equals_inline_import_when_a_worker_is_killed(
    s3, hosts, external_servers, tmp_path, blocked_query
):
    (variables, client), log_directory = s3, tmp_path / "logs"
    log_directory.mkdir()
    for number in range(8):  # pairs of overlapping files, months apart
        hits = simulate_visitors(40 + 10 * (number % 2), days=2)
        write_log(log_directory / str(number), shift_hits(hits, number // 2 * 40 * DAY))
    inline_site, distributed_site = (Site.objects.create(name=name, key=b"key") for name in ("inline", "distributed"))
    expected_summary = import_paths(inline_site, [log_directory]).get_summary()

    with psycopg.connect(external_servers["DATABASE_URL"]) as blocker, connection.cursor() as cursor:
        blocker.execute("LOCK TABLE jobs_subtaskresult")  # blocks every worker in the middle of a subtask
        for number, host in enumerate(hosts[:3]):
            cursor.execute(f"DROP ROLE IF EXISTS host{number}")
            cursor.execute(f"CREATE ROLE host{number} SUPERUSER LOGIN")  # identifies the host of item query
            role_variables = {"DATABASE_URL": external_servers["DATABASE_URL"].replace("webmine@", f"host{number}@")}
            host.start_python("-m", "webmine", "worker", **external_servers | role_variables, **variables)
        hosts[3].start_python("-c", UPLOAD_SCRIPT, log_directory, **external_servers, **variables)
        (role,) = wait_until(lambda: cursor.execute(BLOCKED_ROLE_SQL, [blocked_query]).fetchone(), timeout=120)
        for process in hosts[int(role.removeprefix("host"))].find_processes():
            process.kill()

    job = distributed_site.imports.get().job
    assert wait_until(lambda: not Job.objects.get(pk=job.pk).active, timeout=120)
    assert Job.objects.get(pk=job.pk).state == Job.State.DONE
    distributed_site.refresh_from_db()
    assert distributed_site.imports.get().get_summary() == expected_summary
    sessions, expected_sessions = load_sessions(distributed_site), load_sessions(inline_site)
    assert sessions.format_routes().to_list() == expected_sessions.format_routes().to_list()
    assert sessions.attributes.rows() == expected_sessions.attributes.rows()
    assert not Subtask.objects.exists()
    assert [item["Key"] for item in client.list_objects_v2(Bucket=BUCKET)["Contents"]] == ["someone-elses/file"]
    assert not [path for host in hosts for path in host.path.glob("uploads/*")]


def test_worker_command_names_missing_variables(home, external_servers):
    assert (
        "Set WEBMINE_UPLOADS_URL as for"
        in home.start_python("-m", "webmine", "worker", **external_servers).communicate()[1]
    )


def test_orphaned_uploads_are_deleted(site):
    for name in ("orphan", "waiting", "fresh"):
        (settings.UPLOAD_DIR / name).mkdir()
        os.utime(settings.UPLOAD_DIR / name, (0, time.time() if name == "fresh" else 0))
    Job.objects.create(site=site, task="any", arguments={"folder": "waiting"})
    delete_orphaned_files(include_shared=True)
    assert [(settings.UPLOAD_DIR / name).exists() for name in ("orphan", "waiting", "fresh")] == [False, True, True]
