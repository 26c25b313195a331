"""The views and jobs of the trails app, through the Django test client."""

import csv

import pytest
from django.urls import reverse

from apps.analysis.results import save_run
from apps.analysis.tasks import compute_pinned_result, compute_result
from apps.jobs.dispatch import run_inline
from apps.trails.analyses import TRAILS, get_trail_runs, load_trails
from tests.trails.cases import PAPER_SESSIONS
from webmine.core.segments.segment import Segment
from webmine.core.trails.parameters import TrailParameters

VIEW_NAMES = ["trails", "top", "paths", "trail", "flow", "pages", "memory", "prefetch", "runs"]
SCRIPT_TAG = "<script>alert(1)</script>"
EDGE_CASE_QUERIES = [
    *("", "support=1&confidence=1", "support=1e-30", "support=0", "support=x", "confidence=1e-100&separate=1"),
    *("order=auto&exits=1&entry_weight=1", "order=cloned&picture=sankey&walkers=0", "order=9", "rank=x", "find=(["),
    *(
        "focus=nowhere",
        "focus=A > B&walkers=0&picture=sankey",
        "part=branch&at=Z",
        "part=branch&skip=99",
        "part=curves",
    ),
    *(
        "through=nowhere",
        "landing=B&trail=A&origin=A&route=A",
        "by=type",
        "between=A",
        "by=section",
        "since=2001-01-01",
        "part=picture&goal=B",
    ),
    *("trail=A > A > A", "trail=(entry) > A > (exit)&step=1", "trail=(exit)", "trail=A&step=7", "trail= > ", "trail= "),
    *("origin=B&goal=(exit)&picture=sankey", "goal=(exit)&steps=100", "origin=(entry)&goal=A", "origin=A > A&goal=A"),
    *("route=(entry)", "route=(exit)", "route=Z", "guesses=0", "chance=1&download=script", "download=rules"),
    *(
        "csv=trails",
        "csv=routes",
        "csv=steps&trail=A",
        "csv=course&trail=A",
        "csv=sessions&trail=A > A",
        "csv=memories",
    ),
    *("csv=prefetches", "csv=runs", "runs.q=x&trails.q=x&routes.q=x&sessions.q=x&trail=A", f"trail={SCRIPT_TAG}"),
    "trail=" + " > ".join(["C"] * 120),
]


def build_url(site, name, *arguments):
    return reverse(f"trails:{name}", args=[site.pk, *arguments])


def parse_csv(response):
    return list(csv.DictReader(b"".join(response.streaming_content).decode("utf-8-sig").splitlines()))


@pytest.mark.parametrize("routes", [[], ["A"], [*PAPER_SESSIONS, ["A", SCRIPT_TAG]] * 6])
def test_edge_case_queries_give_no_server_error_and_escape_page_names(admin_client, site, add_sessions, routes):
    if routes:
        add_sessions(site, routes)
    for name in VIEW_NAMES:
        for query in (
            EDGE_CASE_QUERIES if name in ("trails", "trail", "flow", "prefetch") and routes else EDGE_CASE_QUERIES[:1]
        ):
            response = admin_client.get(f"{build_url(site, name)}?{query}")
            assert response.status_code in ((200, 400) if query or name == "trail" else (200,)), (name, query)
            assert "text/html" not in response["Content-Type"] or SCRIPT_TAG.encode() not in response.getvalue()


def test_explorer_reports_hidden_trails_and_exports_visible_ones(admin_client, site, add_sessions):
    add_sessions(site, PAPER_SESSIONS)
    url = f"{build_url(site, 'trails')}?support=0.11&confidence=1"
    assert "as far as 5 visitors went, they make 0" in admin_client.get(url).text
    rows = parse_csv(admin_client.get(f"{url}&walkers=0&csv=trails"))
    assert [row["trail"] for row in rows] == ["B > C", "C > B", "A > B"]


def test_too_many_trails_returns_message_and_thresholds(admin_client, site, add_sessions):
    add_sessions(site, PAPER_SESSIONS)
    state = admin_client.get(f"{build_url(site, 'trails')}?support=1e-9&confidence=1&part=picture").json()
    assert "more than 100,000 trails" in state["summary"]
    assert state["thresholds"] == {"support": 1e-9, "confidence": 1}


def test_explorer_reflects_new_sessions_and_segments(admin_client, site, add_sessions):
    def fetch_session_counts(query=""):
        url = f"{build_url(site, 'trails')}?support=0.1&confidence=1&csv=trails{query}"
        return {row["trail"]: row["observed"] for row in parse_csv(admin_client.get(url))}

    add_sessions(site, [["/a/1", "/b"]] * 5)
    assert fetch_session_counts() == {"/a/1 > /b": "5"}
    add_sessions(site, [["/a/2", "/b"]] * 6)
    assert fetch_session_counts() == {"/a/1 > /b": "5", "/a/2 > /b": "6"}
    assert fetch_session_counts("&landing=/a/2") == {"/a/2 > /b": "6"}
    assert fetch_session_counts("&by=section") == {"/a/* > /b": "11"}


def test_workers_replace_automatic_run_unless_named(workers, admin_client, site, add_sessions):
    add_sessions(site, ["AB"] * 5)
    workers.wait_until_idle()
    add_sessions(site, ["CD"] * 7)
    workers.wait_until_idle()
    run = get_trail_runs(site).get()
    assert (run.is_pinned, run.is_stale, run.metadata["search"]["sessions"]) == (False, False, 12)
    assert "7 sessions" in admin_client.get(build_url(site, "top")).text

    admin_client.post(build_url(site, "rename", run.pk), {"name": "Before"})
    add_sessions(site, ["EF"])
    workers.wait_until_idle()
    assert [(str(run), run.is_stale) for run in get_trail_runs(site)] == [
        ("Suggested settings", False),
        ("Before", True),
    ]


def test_repeated_jobs_are_idempotent(site, add_sessions):
    add_sessions(site, PAPER_SESSIONS)
    run = save_run(TRAILS, site, Segment(), TrailParameters.from_mapping({"support": "0.11", "confidence": "1"}))
    run_inline(compute_pinned_result, site, result_id=run.pk)
    add_sessions(site, ["XY"] * 50)
    run_inline(compute_pinned_result, site, result_id=run.pk)
    for _ in range(2):
        run_inline(compute_result, site, analysis=TRAILS.name, segment={}, parameters={})
    assert get_trail_runs(site).count() == 2
    trails = load_trails(get_trail_runs(site).get(pk=run.pk))
    assert trails.build_table()["trail"].to_list() == ["B > C", "C > B", "A > B"]


def test_failed_and_empty_runs_show_their_status(workers, admin_client, site, add_sessions):
    add_sessions(site, PAPER_SESSIONS)
    large_url = admin_client.post(f"{build_url(site, 'keep')}?support=1e-20").url
    empty_url = admin_client.post(f"{build_url(site, 'keep')}?through=nowhere").url
    assert admin_client.post(build_url(site, "keep"), {"name": "x" * 101}).status_code == 400
    workers.wait_until_idle()
    assert "Raise the support" in admin_client.get(large_url).text
    assert "No trail" in admin_client.get(empty_url).text
    failed_id, finished_id = (url.split("/")[-2] for url in (large_url, empty_url))
    assert admin_client.get(build_url(site, "compare"), {"first": failed_id, "second": finished_id}).status_code == 400
    assert (
        admin_client.get(build_url(site, "compare"), {"first": finished_id, "second": finished_id}).status_code == 200
    )
    assert {row["state"] for row in parse_csv(admin_client.get(build_url(site, "runs"), {"csv": "runs"}))} == {
        "failed",
        "up to date",
    }


def test_run_is_accessible_only_under_its_site(admin_client, site):
    other_site = type(site).objects.create(name="other")
    run = other_site.results.create(analysis=TRAILS.name, is_pinned=True)
    assert admin_client.post(build_url(site, "delete", run.pk)).status_code == 404
    assert admin_client.get(build_url(other_site, "delete", run.pk)).status_code == 405
