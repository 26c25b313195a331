"""Results: who computes them, when they go stale, and how a request waits for them."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Event
from types import SimpleNamespace

import pytest
from django.utils import timezone

from apps.analysis import base, tasks
from apps.analysis.analyses import PROFILES
from apps.analysis.cache import Cache, cached_on_disk, clear_cache, current_cache
from apps.analysis.loading import load_period
from apps.analysis.results import get_result, save_run
from apps.analysis.sessions import compute_segment_mask, load_sessions
from apps.findings.analyses import FINDINGS
from apps.ingestion.importing import import_paths
from apps.jobs.dispatch import run_inline
from apps.jobs.models import Job
from apps.profiles.services import merge_profiles, unmerge_profile
from apps.sites.models import Site
from apps.traffic.tables import load_page_table
from apps.trails.analyses import TRAILS
from webmine.core.base.parameters import Parameters
from webmine.core.segments.segment import Segment
from webmine.core.trails.parameters import TrailParameters

ROUTES = ["/docs /docs/a /docs/b", "/shop /shop/cart /shop/pay", "/blog /blog/x /blog/y"]


def import_routes(site, path, count):
    path.write_text("\n".join(ROUTES * count) + "\n")
    import_paths(site, [path])
    site.refresh_from_db()


@pytest.fixture
def imported_site(site, tmp_path):
    import_routes(site, tmp_path / "first.seq", 60)
    return site


@pytest.fixture
def forbid_mining(monkeypatch):
    """Only this process is patched, so workers still mine."""
    monkeypatch.setattr(type(PROFILES), "compute", lambda *arguments: pytest.fail("The web process mined profiles."))


def test_a_page_with_a_profile_filter_shows_a_job_and_does_not_mine(admin_client, imported_site, forbid_mining):
    url = f"/sites/{imported_site.pk}/sessions/?profile=1"
    responses = [admin_client.get(url, headers={"Accept": "text/html"}) for _ in range(2)]
    assert [response.status_code for response in responses] == [202, 202]
    assert "Waiting for a worker" in responses[0].text
    assert imported_site.jobs.filter(state=Job.State.QUEUED).count() == 1


@pytest.mark.parametrize("path", ["sessions/?profile=1&csv=sessions", "reports/tables.zip"])
def test_a_download_waits_for_a_worker(workers, admin_client, imported_site, forbid_mining, path):
    response = admin_client.get(f"/sites/{imported_site.pk}/{path}", headers={"Accept": "text/html"})
    assert response.status_code == 200
    assert len(response.getvalue()) > 500
    assert imported_site.results.filter(analysis="profiles").count() == 1


def test_a_new_algorithm_version_replaces_stored_results(imported_site, monkeypatch):
    first = get_result(FINDINGS, imported_site, Segment(), Parameters())
    assert get_result(FINDINGS, imported_site, Segment(), Parameters()) == first
    monkeypatch.setattr(base, "get_algorithm_version", lambda: "next")
    second = get_result(FINDINGS, imported_site, Segment(), Parameters())
    assert second != first
    assert list(imported_site.results.all()) == [second]


def test_an_import_deletes_unpinned_results_and_keeps_pinned_ones(imported_site, tmp_path):
    pinned = save_run(TRAILS, imported_site, Segment(by="section"), TrailParameters(), "Before")
    tasks.compute_pinned_result(pinned.job, result_id=pinned.pk)
    get_result(TRAILS, imported_site, Segment(), TrailParameters())
    import_routes(imported_site, tmp_path / "second.seq", 5)
    latest = get_result(TRAILS, imported_site, Segment(), TrailParameters())
    assert [(result, result.is_stale) for result in imported_site.results.all()] == [(latest, False), (pinned, True)]


def test_default_results_are_enqueued_once_for_each_version(imported_site, tmp_path):
    def take_queued_analyses():
        tasks.refresh_stale_results()
        queued = imported_site.jobs.filter(state=Job.State.QUEUED)
        names = sorted(job.arguments["analysis"] for job in queued)
        queued.delete()
        return names

    assert take_queued_analyses() == ["findings", "profiles", "trails"]
    assert take_queued_analyses() == []
    import_routes(imported_site, tmp_path / "second.seq", 5)
    assert take_queued_analyses() == ["findings", "profiles", "trails"]


def test_a_refresh_deletes_stale_results_of_on_demand_analyses(imported_site):
    version = imported_site.data_version
    imported_site.results.create(analysis="changes", data_version=version - 1)
    pinned = imported_site.results.create(analysis="changes", data_version=version - 1, is_pinned=True)
    current = imported_site.results.create(analysis="changes", data_version=version)
    tasks.refresh_stale_results()
    assert list(imported_site.results.all()) == [current, pinned]


def test_a_cached_mask_is_not_applied_to_the_sessions_of_a_later_import(imported_site, tmp_path):
    segment = Segment.from_mapping({"landing": "/docs"})
    compute_segment_mask(imported_site, segment)
    entries = current_cache.get()._entries
    for key in [key for key in entries if key.name[0] is load_period.__wrapped__]:
        del entries[key]
    import_routes(Site.objects.get(pk=imported_site.pk), tmp_path / "second.seq", 5)
    assert len(load_sessions(imported_site, segment)) == 65


def test_a_waiting_thread_gets_a_value_of_its_own_data_version():
    cache, is_computing, is_waiting = Cache(10**6), Event(), Event()
    first_site, second_site = (SimpleNamespace(pk=1, key=b"", data_version=1) for _ in range(2))

    def refresh_site(site):
        site.data_version = 2
        return "value of version 2"

    def compute_first_value():
        is_computing.set()
        assert is_waiting.wait(10)
        return refresh_site(first_site)

    def iter_clock():
        """The cache reads its clock under the lock with which it looks up the entry."""
        yield 0
        is_waiting.set()
        yield from range(1, 10)

    cache._clock = iter_clock()
    with ThreadPoolExecutor(1) as executor:
        first_value = executor.submit(cache.get_or_compute, first_site, "name", compute_first_value)
        assert is_computing.wait(10)
        second_value = cache.get_or_compute(second_site, "name", lambda: refresh_site(second_site))
    assert (second_value, second_site.data_version) == (first_value.result(), 2)


def test_a_debounced_refresh_waits_for_imports_to_pause(imported_site):
    imported_site.jobs.update(finished=timezone.now() + timedelta(minutes=1))
    tasks.refresh_stale_results(debounce=True)
    assert not imported_site.jobs.filter(state=Job.State.QUEUED).exists()
    imported_site.jobs.update(finished=timezone.now() - tasks.REFRESH_DELAY)
    tasks.refresh_stale_results(debounce=True)
    assert imported_site.jobs.filter(state=Job.State.QUEUED).exists()


def test_a_value_cached_on_disk_outlives_the_process_but_not_an_import(imported_site, tmp_path):
    calls = []

    @cached_on_disk
    def load_lengths(site, segment):
        calls.append(segment)
        return load_sessions(site, segment).lengths

    for _ in range(2):
        assert load_lengths(imported_site, Segment()).sum() == 540
        clear_cache()
    assert len(calls) == 1
    import_routes(imported_site, tmp_path / "second.seq", 5)
    assert load_lengths(imported_site, Segment()).sum() == 585


def test_saved_run_on_a_profile_is_stale_after_a_merge_is_undone(imported_site):
    get_result(PROFILES, imported_site, Segment(), PROFILES.get_default_parameters(imported_site))
    first, second, _ = imported_site.profiles.all()
    merge_profiles(second, first)
    runs = [
        save_run(TRAILS, imported_site, segment, TrailParameters()) for segment in (Segment(profile="1"), Segment())
    ]
    for run in runs:
        run_inline(tasks.compute_pinned_result, imported_site, result_id=run.pk)
        run.refresh_from_db()
    assert [run.is_stale for run in runs] == [False, False]
    unmerge_profile(second)
    assert [run.is_stale for run in runs] == [True, False]


def test_cached_values_follow_a_merge_of_profiles(imported_site):
    segment = Segment(profile="1")

    def count_pages_and_sessions():
        return len(load_page_table(imported_site, segment)), len(load_sessions(imported_site, segment))

    assert count_pages_and_sessions() == (3, 60)
    first, second, _ = imported_site.profiles.all()
    merge_profiles(second, first)
    assert count_pages_and_sessions() == (6, 120)
    unmerge_profile(second)
    assert count_pages_and_sessions() == (3, 60)
