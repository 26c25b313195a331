"""What waits for an import that is in progress, and what does not."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from django.db import connection

from apps.analysis.results import save_run
from apps.ingestion import importing, resuming
from apps.ingestion.pipeline import run_import
from apps.jobs.execution import execute_job
from apps.sites.models import Site
from apps.storage.locks import lock_site
from apps.trails.analyses import TRAILS
from tests.runtime.helpers import wait_until
from tests.sessions.synthetic_traffic import simulate_visitors, write_log
from webmine.core.base.errors import UserError
from webmine.core.segments.segment import Segment

TIMEOUT_SECONDS = 120


@pytest.fixture
def open_import(transactional_db, site, tmp_path, monkeypatch):
    """An import that adds 10 sessions to the 20 of `site`, paused after all of its work but before its commit."""
    importing.import_paths(site, [write_log(tmp_path / "first.log", simulate_visitors(20))])
    paused_event, resume_event = threading.Event(), threading.Event()

    def run_import_and_pause(*arguments, **options):
        run_import(*arguments, **options)
        paused_event.set()
        assert resume_event.wait(TIMEOUT_SECONDS)

    def import_log(path):
        try:
            return importing.import_paths(Site.objects.get(pk=site.pk), [path])
        finally:
            connection.close()

    def commit_import():
        resume_event.set()
        future.result(TIMEOUT_SECONDS)

    monkeypatch.setattr(resuming, "run_import", run_import_and_pause)
    path = write_log(tmp_path / "second.log", simulate_visitors(10, first_address=100))
    with ThreadPoolExecutor(2) as executor:
        future = executor.submit(import_log, path)
        assert paused_event.wait(TIMEOUT_SECONDS)
        with connection.cursor() as cursor:
            cursor.execute("SET lock_timeout = '2s'")  # a statement that waits for the import fails
        yield SimpleNamespace(commit=commit_import, start_duplicate=lambda: executor.submit(import_log, path))
        resume_event.set()
        connection.close()


def count_waiting_advisory_locks():
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")
        return cursor.fetchone()[0]


def test_site_settings_are_saved_during_an_import(site, admin_client, open_import):
    assert admin_client.post(f"/sites/{site.pk}/settings/", {"name": "renamed"}).status_code == 302
    assert admin_client.post(f"/sites/{site.pk}/imports/format/", {"dates": "day-first"}).status_code == 302
    assert Site.objects.values_list("name", "session_count").get() == ("renamed", 20)
    open_import.commit()
    site.refresh_from_db()
    assert (site.name, site.parser_options["dates"], site.session_count) == ("renamed", "day-first", 30)


def test_run_is_saved_and_computed_during_an_import(site, open_import):
    result = save_run(TRAILS, site, Segment(), TRAILS.parameter_type(), "Saved")
    execute_job(result.job_id)
    assert site.results.get(pk=result.pk).is_computed
    open_import.commit()
    site.refresh_from_db()
    assert site.results.get(pk=result.pk).is_stale


def test_site_is_not_deleted_during_an_import(site, admin_client, open_import):
    response = admin_client.post(f"/sites/{site.pk}/delete/")
    assert response.status_code == 400
    assert "has a job in progress" in response.text
    open_import.commit()
    assert Site.objects.get().session_count == 30
    assert admin_client.post(f"/sites/{site.pk}/delete/").status_code == 302
    assert not Site.objects.exists()


def test_second_import_waits_for_the_first(site, open_import):
    future = open_import.start_duplicate()
    assert wait_until(count_waiting_advisory_locks)
    open_import.commit()
    assert set(future.result(TIMEOUT_SECONDS).reasons) == {"DUPLICATE"}
    assert Site.objects.get().session_count == 30


def test_locking_a_deleted_site_raises_a_user_error(site):
    Site.objects.filter(pk=site.pk).delete()
    with pytest.raises(UserError, match="deleted"), lock_site(site):
        pass
