"""A database and a backup of storage format 1 open with all of their data, and their queued jobs run.

Commit 1a3f1c8 wrote `fixtures/format-1/complete.zip`. Its site "example" has saved runs, settings and access rights,
and its site "busy" a queued job of every task. `complete.json` holds URLs and CSV exports of that commit.
"""

import csv
import json

import pytest
from django.conf import settings
from django.contrib.auth.models import User
from django.db.migrations.recorder import MigrationRecorder

from apps.analysis.sessions import load_sessions
from apps.analysis.tasks import refresh_stale_results
from apps.ingestion.models import WatchedDirectory
from apps.ingestion.rules import get_latest_rules
from apps.jobs.execution import execute_job
from apps.jobs.models import Job
from apps.maintenance import backups
from apps.maintenance.checks import PROBLEM, run_checks
from apps.maintenance.tasks import enqueue_upgrades
from apps.reports.models import MailServer
from apps.sites.models import Role, Site
from tests.maintenance.make_fixture import FIXTURE_DIRECTORY
from tests.reports.smtp import run_mail_server
from tests.sessions.synthetic_traffic import simulate_visit, write_log
from webmine.infra.schema import migrate_database

BACKUP = FIXTURE_DIRECTORY / "format-1/complete.zip"
EXPECTED = json.loads(BACKUP.with_suffix(".json").read_text())


@pytest.fixture(params=["backup", "database"])
def old_data(request, transactional_db, monkeypatch):
    """Restores BACKUP, or recreates the database that it was made of and migrates that as a command does."""
    if request.param == "backup":
        backups.restore_backup(BACKUP, replace=True)
        return
    with monkeypatch.context() as patch:
        patch.setattr(backups, "_apply_later_migrations", lambda: None)
        manifest = backups.restore_backup(BACKUP, replace=True)
    for row in MigrationRecorder.Migration.objects.all():
        if [row.app, row.name] not in manifest.migrations:
            row.delete()
    migrate_database()


def run_queued_jobs(site):
    while job := site.jobs.filter(state=Job.State.QUEUED).first():
        execute_job(job.pk)
    assert list(site.jobs.exclude(state=Job.State.DONE).values_list("task", "error")) == []


def check_download(client, url):
    """The CSV may have more columns than it had, and its rows in another order."""
    expected = list(csv.DictReader(EXPECTED["downloads"][url].splitlines()))
    rows = csv.DictReader(client.get(url).getvalue().decode("utf-8-sig").splitlines())
    assert sorted([row[name] for name in expected[0]] for row in rows) == sorted([*row.values()] for row in expected)


def check_saved_data(client, site):
    client.force_login(User.objects.get(username="owner"))
    assert "Saved trails" in client.get(EXPECTED["urls"]["trail_run"]).text
    assert site.profiles.get(number=1).name == "Renamed profile"
    assert client.get(EXPECTED["urls"]["profile_run"]).status_code == 200
    check_download(client, EXPECTED["urls"]["trail_run"] + "?csv=trails")
    assert "Cart" in client.get(f"/sites/{site.pk}/goals/").text
    rules = get_latest_rules(site)
    assert (rules.not_pages, rules.idle_minutes) == (("/contact",), 45)
    assert (site.retention.days, site.marked_dates.get().name, site.dismissed_advice.count()) == (15000, "New menu", 1)
    assert site.memberships.values_list("user__username", "role").get() == ("viewer", Role.VIEWER)

    client.logout()
    response = client.get("/api/v1/sites", headers={"Authorization": "Bearer webmine_token-secret"})
    assert [row["name"] for row in response.json()] == ["example"]
    assert client.get("/invitation/invitation-secret/").status_code == 200
    assert client.get(site.get_absolute_url()).status_code == 302
    assert client.get("/shared/share-link-secret/").url == site.get_absolute_url()
    assert client.get(site.get_absolute_url()).status_code == 200


def test_saved_data_survives_the_migrations_and_the_upgrade(old_data, client):
    site = Site.objects.get(name="example")
    client.force_login(User.objects.get(username="owner"))
    for url in EXPECTED["downloads"]:
        check_download(client, url)
    check_saved_data(client, site)
    enqueue_upgrades()
    run_queued_jobs(site)
    refresh_stale_results()
    run_queued_jobs(site)
    check_saved_data(client, site)
    assert [message for level, message in run_checks() if level == PROBLEM and "free" not in message] == []


def test_queued_jobs_of_every_task_run(old_data, client, tmp_path):
    site = Site.objects.get(name="busy")
    assert site.jobs.filter(state=Job.State.QUEUED).count() == 12
    # A backup contains neither staged uploads nor the files of a watched directory.
    staging_directory = settings.UPLOAD_DIR / site.imports.get(stored=None).job.arguments["folder"]
    staging_directory.mkdir()
    write_log(staging_directory / "0", simulate_visit("10.0.90.2", 600, ["/uploaded", "/"]))
    write_log(tmp_path / "access.log", simulate_visit("10.0.90.3", 700, ["/watched", "/"]))
    WatchedDirectory.objects.update(path=str(tmp_path))
    assert "/undone" in load_sessions(site).page_names

    enqueue_upgrades()  # as `webmine up` does; the older jobs come first
    with run_mail_server() as server:
        MailServer.objects.create(host="127.0.0.1", port=server.port, security="none", sender="webmine@example.com")
        run_queued_jobs(site)
    assert len(server.letters) == 1
    site.refresh_from_db()
    assert {"/uploaded", "/watched", "/undone", "/about"} & set(load_sessions(site).page_names) == {
        "/uploaded",
        "/watched",
    }
    assert not staging_directory.exists()
    assert [result.is_computed for result in site.results.filter(is_pinned=True)] == [True, True]
    client.force_login(User.objects.get(username="owner"))
    assert "Waiting trails" in client.get(EXPECTED["urls"]["waiting_trail_run"]).text
    assert client.get(EXPECTED["urls"]["waiting_profile_run"]).status_code == 200
