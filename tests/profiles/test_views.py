"""The profile pages on edge-case sites and invalid requests."""

import re
from html import unescape

import pytest
from django.utils.timezone import now

from apps.analysis.assignments import load_assignments
from apps.analysis.sessions import load_sessions
from apps.analysis.tasks import compute_result
from apps.ingestion.importing import import_paths
from apps.jobs.models import Job
from tests.profiles.synthetic_site import generate_visits
from webmine.core.segments.segment import Segment

PATHS = ["", "?chart=hits", "top/", "none/", "network/", "runs/", "sessions/0/", "timeline.csv", "assignments.csv"]


def fetch_page(client, site, path, expected_status=200):
    response = client.get(f"/sites/{site.pk}/profiles/{path}")
    assert response.status_code == expected_status, path
    return response.getvalue().decode()


@pytest.fixture
def profile_result(site, visit_importer):
    visit_importer(generate_visits(500))
    return load_assignments(site).result


def test_empty_site_enqueues_no_job(admin_client, site):
    for path in PATHS:
        fetch_page(admin_client, site, path)
    assert not Job.objects.exists()


@pytest.mark.parametrize(("text", "profile_count"), [("a\n", 0), ("a\n" * 20, 1), ("a b\n", 0), ("a b c\n" * 20, 1)])
def test_pages_render_for_sequence_files(admin_client, site, tmp_path, text, profile_count):
    (tmp_path / "small.seq").write_text(text)
    import_paths(site, [tmp_path / "small.seq"])
    site.refresh_from_db()
    assert len(load_assignments(site).profiles) == profile_count
    for path in PATHS + ["1/"] * profile_count:
        fetch_page(admin_client, site, path)
    assert "no timeline" in fetch_page(admin_client, site, "")


@pytest.mark.parametrize("query", ["since=2030-01-01", "until=2026-01-01&step=week", "profile=1", "by=section"])
def test_pages_apply_the_segment(admin_client, site, profile_result, query):
    for path in [*PATHS, "1/"]:
        fetch_page(admin_client, site, f"{path}{'&' if '?' in path else '?'}{query}")
    row_count = fetch_page(admin_client, site, f"assignments.csv?{query}").count("\n") - 1
    assert (row_count == profile_result.metadata["session_count"]) == (query == "by=section")


def test_invalid_requests_are_rejected(admin_client, site, profile_result):
    for path in "?step=year", "?chart=pie", "77/", "x/", "network/?moment=x", "?profile=x":
        fetch_page(admin_client, site, path, 400)
    for path in "?run=x", "?run=0", f"?run={10**30}", "sessions/500000/":
        fetch_page(admin_client, site, path, 404)
    for path, form in [
        ("1/edit/", {"action": "rename", "name": " "}),
        ("1/edit/", {"action": "rename", "name": "x" * 121}),
        ("1/edit/", {"action": "merge", "into": "x"}),
        ("1/edit/", {}),
        ("runs/", {"cells": "1"}),
        ("runs/", {"activation": "nan"}),
    ]:
        assert admin_client.post(f"/sites/{site.pk}/profiles/{path}", form).status_code == 400
    assert not site.results.filter(is_pinned=True).exists()


def test_stale_profiles_are_shown_only_as_a_saved_run(admin_client, site, profile_result, visit_importer):
    site.results.update(is_pinned=True)
    visit_importer(generate_visits(50, days=[10]))
    pending_page = fetch_page(admin_client, site, "")
    assert "Waiting for a worker" in pending_page and "Docs" not in pending_page
    saved_run_page = fetch_page(admin_client, site, f"?run={profile_result.pk}")
    assert "have changed since" in saved_run_page and "Docs" in saved_run_page
    site.jobs.filter(task=compute_result.name).update(state=Job.State.FAILED, error="No memory.", finished=now())
    failure_page = fetch_page(admin_client, site, "")
    assert "No memory." in failure_page and "Try again" in failure_page


def test_timeline_shows_the_largest_six_and_pools_the_rest(admin_client, site, visit_importer):
    visit_importer(generate_visits(600, kinds=("docs", "blog", "shop", "help", "jobs", "news", "team", "labs")))
    expected_names = load_assignments(site).build_profile_table(Segment())["name"].to_list()
    for query, names in ("", [*expected_names[:6], "Other"]), ("?show=all", [*expected_names, "Fits no profile"]):
        traces = admin_client.get(f"/sites/{site.pk}/profiles/{query}").context["timeline"]["figure"]["data"][:-1]
        assert [trace["name"] for trace in traces] == names
        assert sum(sum(trace["y"]) for trace in traces) == site.session_count


def test_count_links_add_to_the_current_filters(admin_client, site, profile_result):
    for path in "", "top/", "1/":
        page = fetch_page(admin_client, site, f"{path}?through=/docs/start")
        page += fetch_page(admin_client, site, f"{path}?until=2026-01-05")
        links = re.findall(r'href="[^"?]*/sessions/\?([^"]*profile=[^"]*)">(?:<span[^>]*>)?(\d+)', page)
        assert links
        for query, count in links:
            assert len(load_sessions(site, Segment.from_query(unescape(query)))) == int(count)
