"""Backups, the storage format, and `webmine doctor`."""

import json
import zipfile
from dataclasses import replace
from io import BytesIO
from urllib.parse import quote

import pytest
from django.contrib.auth.models import User
from django.db import connection

from apps.analysis import cache
from apps.analysis.sessions import ALL_SESSIONS, load_sessions
from apps.ingestion.importing import import_paths
from apps.ingestion.tasks import apply_rules, undo_import
from apps.jobs.dispatch import run_inline
from apps.maintenance.backups import MANIFEST, create_backup, restore_backup
from apps.maintenance.checks import PROBLEM, run_checks
from apps.reports.archive import stream_zip
from apps.sites.models import Site
from apps.sites.permissions import Scope
from tests.maintenance.make_fixture import FIXTURE_DIRECTORY, populate_database
from tests.runtime.helpers import Home
from tests.sessions.synthetic_traffic import DAY, shift_hits, simulate_visitors, write_log
from webmine.core.base.errors import UserError
from webmine.core.classification.rules import Rules
from webmine.infra import schema


@pytest.fixture
def backup(transactional_db, site, tmp_path):
    import_paths(site, [write_log(tmp_path / "access.log", simulate_visitors(20))])
    create_backup(tmp_path / "backup.zip", replace=False)
    return tmp_path / "backup.zip"


def read_members(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite_backup(backup, **transforms):
    """Return a copy of `backup` whose members have been passed through `transforms`, by name."""
    with zipfile.ZipFile(backup.with_name("changed.zip"), "w") as archive:
        for name, data in read_members(backup).items():
            archive.writestr(name, transforms.get(name.removesuffix(".json"), bytes)(data))
    return backup.with_name("changed.zip")


def rewrite_manifest(backup, **changes):
    return rewrite_backup(backup, manifest=lambda data: json.dumps(json.loads(data) | changes))


def export_tables():
    cache.clear_cache()
    return read_members(BytesIO(b"".join(stream_zip(Site.objects.get(), ALL_SESSIONS, Scope.SETUP))))


def test_backup_round_trips_through_an_empty_home_and_an_external_database(webmine, tmp_path):
    populate_database(tmp_path)
    expected_tables, first, second = export_tables(), tmp_path / "first.zip", tmp_path / "second.zip"
    assert webmine("backup", first).returncode == 0
    assert first.stat().st_mode & 0o777 == 0o600

    def run_in_other_home(*arguments, **variables):
        command = Home(tmp_path / "home").start_python("-m", "webmine", *arguments, **variables)
        assert (stderr := command.communicate()[1]) and command.returncode == 0, stderr

    run_in_other_home("restore", first)
    run_in_other_home("backup", second)
    Site.objects.all().delete()
    connection.close()
    host = quote(connection.settings_dict["HOST"], safe="")
    run_in_other_home("restore", second, "--replace", DATABASE_URL=f"postgresql://webmine@{host}/postgres")
    assert export_tables() == expected_tables
    assert len(expected_tables) > 10


def test_nothing_is_overwritten_without_replace(backup, site, webmine):
    original_bytes = backup.read_bytes()
    with pytest.raises(UserError, match="--replace"):
        create_backup(backup, replace=False)
    with pytest.raises(UserError, match="--replace"):
        restore_backup(backup, replace=False)
    with pytest.raises(UserError, match="Cannot write"):
        create_backup(backup.parent / "absent/backup.zip", replace=False)
    assert "in use" in webmine("restore", backup, "--replace").stderr
    assert backup.read_bytes() == original_bytes
    assert not list(backup.parent.glob("*.partial"))


def test_id_of_a_deleted_site_is_not_reused(backup):
    deleted_id = Site.objects.create(name="deleted").pk
    Site.objects.filter(pk=deleted_id).delete()
    create_backup(backup, replace=True)
    restore_backup(backup, replace=True)
    assert Site.objects.create(name="new").pk == deleted_id + 1


def test_invalid_backup_changes_nothing(backup, site):
    Site.objects.create(name="later")
    truncated_backup = backup.with_name("truncated.zip")
    truncated_backup.write_bytes(backup.read_bytes()[:-100])
    for get_path, message in [
        (lambda: truncated_backup, "damaged"),
        (lambda: backup.with_name("absent"), "Cannot read"),
        (lambda: rewrite_backup(backup, storage_sessionblock=lambda data: data[:-30]), "damaged"),
        (lambda: rewrite_manifest(backup, columns={"sites_site": ["id"]}), "other columns"),
        (lambda: rewrite_manifest(backup, format=schema.STORAGE_FORMAT + 1, added="later"), "newer webmine"),
        (lambda: rewrite_manifest(backup, migrations=[["sites", "9999_later"]]), "newer webmine"),
    ]:
        with pytest.raises(UserError, match=message):
            restore_backup(get_path(), replace=True)
        assert dict(Site.objects.values_list("name", "session_count")) == {"example": 20, "later": 0}


def test_restore_applies_later_migrations(backup):
    manifest = json.loads(read_members(backup)[MANIFEST])
    for table in [table for table in manifest["columns"] if table.startswith("goals_")]:
        del manifest["columns"][table], manifest["next_ids"][table]
    manifest["migrations"] = [[app_label, name] for app_label, name in manifest["migrations"] if app_label != "goals"]
    restore_backup(rewrite_manifest(backup, **manifest), replace=True)
    assert Site.objects.get(goals=None).session_count == 20


def test_older_version_rejects_the_database(db, monkeypatch):
    monkeypatch.setattr(schema, "STORAGE_FORMAT", schema.STORAGE_FORMAT - 1)
    with pytest.raises(UserError, match="newer webmine"):
        schema.migrate_database()


@pytest.mark.parametrize("fixture", sorted(FIXTURE_DIRECTORY.glob("*.zip")), ids=lambda path: path.stem)
def test_backup_of_every_release_is_restored(transactional_db, client, fixture, tmp_path):
    restore_backup(fixture, replace=True)
    site, routes = Site.objects.get(), fixture.with_suffix(".txt").read_text().splitlines()
    assert load_sessions(site).format_routes().to_list() == routes
    client.force_login(User.objects.get())
    for log_import in site.imports.all():
        assert client.get(log_import.get_absolute_url()).status_code == 200
    saved_run = site.results.get(is_pinned=True)
    for tab in ("", f"trails/runs/{saved_run.pk}/", "profiles/", "findings/", "goals/", "rules/", "rules/programs/"):
        assert client.get(site.get_absolute_url() + tab).status_code == 200

    log_import = import_paths(
        site, [write_log(tmp_path / "new.log", shift_hits(simulate_visitors(9, first_address=900), DAY))]
    )
    assert len(load_sessions(site)) == len(routes) + 9
    run_inline(undo_import, site, pk=log_import.pk)
    rules = replace(Rules.from_mapping(site.rules), not_pages=("/never-requested",))
    run_inline(apply_rules, site, rules=rules.to_dict(), change="")  # rebuilds all days from stored requests
    assert load_sessions(site).format_routes().to_list() == routes


def test_doctor_reports_corrupt_blocks(backup, site, webmine):
    def list_problems():
        return [message for level, message in run_checks() if level == PROBLEM and "free" not in message]

    assert list_problems() == []
    site.request_blocks.update(data=b"PAR1 and no more")
    process = webmine("doctor")
    assert process.returncode == 1
    assert "problem example: its stored data is damaged" in process.stdout
    assert "ok      Redis answers" in process.stdout
