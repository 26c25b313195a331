"""Sites of storage format 1 get the current classifier's sessions from their stored requests.

`fixtures/format-1/navigation.zip` is a backup that commit 1a3f1c8 made of one site, after importing `create_hits()`.
"""

import csv
import io
import signal
import subprocess
import sys

import pytest
from django.contrib.auth.models import User

from apps.analysis.sessions import load_sessions
from apps.ingestion.importing import import_paths
from apps.jobs.execution import execute_job
from apps.maintenance.backups import restore_backup
from apps.maintenance.tasks import enqueue_upgrades
from apps.sites.models import Site
from tests.maintenance.make_fixture import FIXTURE_DIRECTORY
from tests.sessions.synthetic_traffic import (
    GOOGLEBOT,
    SITE,
    Hit,
    make_address,
    sessionize_hits,
    simulate_visit,
    simulate_visitors,
    write_log,
)
from webmine.core.classification import CLASSIFIER_VERSION

BACK_NAVIGATION_ROUTE = "/list > /one > /list > /two"


def create_hits():
    hits = [
        *simulate_visitors(40, days=2),
        *simulate_visit("10.9.0.1", 0, ["/list", "/one"]),
        Hit("10.9.0.1", 90, "/two", f"{SITE}/list"),
    ]
    return [
        *hits,
        Hit("10.9.0.2", 5, "/", agent=GOOGLEBOT),
        *(Hit(make_address(500 + n), n * 60, "/") for n in range(20)),
    ]


@pytest.fixture
def old_site(transactional_db):
    restore_backup(FIXTURE_DIRECTORY / "format-1/navigation.zip", replace=True)
    site = Site.objects.get()
    assert "/list > /one > /two" in load_sessions(site).format_routes()
    return site


def test_the_first_command_rebuilds_the_site(old_site, webmine):
    rows = csv.DictReader(io.StringIO(webmine("sessions", old_site.name).stdout))
    routes = [row["pages"] for row in rows]
    assert BACK_NAVIGATION_ROUTE in routes
    assert routes == sessionize_hits(create_hits()).sessions.format_routes().to_list()


@pytest.mark.parametrize("function_name", ["copy_to_table", "update_pages"])
def test_an_upgrade_that_is_killed_midway_is_redone(old_site, webmine, function_name):
    script = f"""
import os, signal
from webmine.infra.startup import set_up_django
set_up_django()
from apps.maintenance.tasks import upgrade_site
from apps.storage import rows
write_rows = rows.{function_name}
rows.{function_name} = lambda *arguments: (write_rows(*arguments), os.kill(os.getpid(), signal.SIGKILL))
upgrade_site({old_site.name!r})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert not old_site.sessions.exists()
    routes = [row["pages"] for row in csv.DictReader(io.StringIO(webmine("sessions", old_site.name).stdout))]
    assert routes == sessionize_hits(create_hits()).sessions.format_routes().to_list()
    assert old_site.sessions.count() == len(routes)


def test_pages_work_until_a_job_has_rebuilt_the_site_once(old_site, client):
    client.force_login(User.objects.create_superuser("owner"))
    for tab in ("", "sessions/", "rules/", "rules/programs/", "imports/"):
        assert client.get(old_site.get_absolute_url() + tab).status_code == 200
    enqueue_upgrades()
    execute_job(old_site.jobs.get(state="queued", task__endswith="upgrade_sessions").pk)
    old_site.refresh_from_db()
    assert BACK_NAVIGATION_ROUTE in load_sessions(old_site).format_routes()
    assert old_site.imports.get().reasons == dict(
        sessionize_hits(create_hits()).requests["reason"].value_counts().rows()
    )
    enqueue_upgrades()
    assert old_site.jobs.filter(task__endswith="upgrade_sessions").count() == 1


def test_reimported_log_has_only_duplicates(old_site, tmp_path):
    log_import = import_paths(old_site, [write_log(tmp_path / "access.log", create_hits())])
    assert log_import.get_summary()["duplicates"] == log_import.line_count


def test_import_before_the_upgrade_uses_the_current_classifier_and_leaves_the_upgrade_due(old_site, tmp_path):
    import_paths(old_site, [write_log(tmp_path / "access.log", simulate_visit("10.9.0.3", 60, ["/new", "/list"]))])
    routes = load_sessions(old_site).format_routes().to_list()
    assert {BACK_NAVIGATION_ROUTE, "/new > /list"} <= set(routes)
    enqueue_upgrades()
    execute_job(old_site.jobs.get(state="queued", task__endswith="upgrade_sessions").pk)
    old_site.refresh_from_db()
    assert old_site.classifier_version == CLASSIFIER_VERSION
    assert load_sessions(old_site).format_routes().to_list() == routes
