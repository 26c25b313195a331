"""Counts and their links, page types, saved views, field errors and work left to workers, through the test client."""

import re
from html import unescape
from urllib.parse import urlsplit

import pytest

from apps.analysis.results import Caller, ResultPendingError, current_caller
from apps.analysis.sessions import load_sessions
from apps.analysis.tasks import compute_pinned_result, compute_result
from apps.jobs.dispatch import run_inline
from apps.reports.document import Report
from apps.trails.analyses import LARGE_SEARCH, ORDER_SCORES, PREFETCH_RULES, get_trail_runs
from apps.trails.tables import TRAIL_TABLE
from tests.trails.cases import PAPER_SESSIONS
from tests.trails.test_pages import build_url, parse_csv
from webmine.core.base import limits
from webmine.core.segments.segment import Segment

BLOG_SESSIONS = [[f"/2015/03/{day:02}/post/", f"/2016/01/{day:02}/post/"] for day in range(1, 13)] + [["/"]] * 3
BROWSER_HEADERS = {"Accept": "text/html"}


def list_count_links(site, html):
    """Return the number that starts each link to the sessions, and the number of sessions that the link selects."""
    links = re.findall(r'href="([^"]*/sessions/[^"]*)"[^>]*>(?:\s|<[^>]+>)*(\d+)', html)
    segments = [Segment.from_query(urlsplit(unescape(url)).query) for url, _ in links]
    return [
        (int(count), len(load_sessions(site, segment))) for (_, count), segment in zip(links, segments, strict=True)
    ]


def test_counts_link_to_exactly_their_sessions_under_a_filter(admin_client, site, add_sessions):
    add_sessions(site, ["AB", "AXB", "AXYB", "AXAYB", "AX", "A", "BA", "XB"] * 5)
    queries = {"trails": "", "top": "", "paths": "", "trail": "trail=A > X", "flow": "origin=A&goal=B&steps=1"}
    for name, query in queries.items():
        counts = list_count_links(site, admin_client.get(f"{build_url(site, name)}?through=X&{query}").text)
        assert counts and all(shown == selected for shown, selected in counts), (name, counts)
    assert counts[0] == (15, 15)  # of the 20 sessions with A and X


def test_sparse_pages_are_mined_by_type_unless_the_url_has_settings(admin_client, site, add_sessions):
    add_sessions(site, BLOG_SESSIONS)
    for name in ("trails", "top", "paths"):
        html = admin_client.get(build_url(site, name)).text
        assert "Counted by page type" in html and "stands for 24 pages" in html
        assert list_count_links(site, html)[0] == (12, 12)
    for query in ("by=page", "support=0.1"):
        assert "Counted by page type" not in admin_client.get(f"{build_url(site, 'trails')}?{query}").text
    paths = Report(site, Segment()).paths
    assert (paths.title, paths.frame["path"].to_list()) == ("Top paths, by page type", ["/20*/*/* > /20*/*/*"])
    assert re.search("<h2>(.*?)</h2>", Report(site, Segment()).render_html())[1] == paths.title
    admin_client.post(build_url(site, "keep"))
    assert get_trail_runs(site).get().segment["by"] == "type"


def test_saved_run_retains_its_search_and_loses_its_links_when_stale(admin_client, site, add_sessions):
    add_sessions(site, ["AB", "CD"] * 5)
    run_url = admin_client.post(f"{build_url(site, 'keep')}?support=0.1&confidence=1&find=c").url
    run_inline(compute_pinned_result, site, result_id=get_trail_runs(site).get().pk)
    assert [row["trail"] for row in parse_csv(admin_client.get(f"{run_url}&csv=trails"))] == ["C > D"]
    assert f'href="{run_url}"' in admin_client.get(build_url(site, "runs")).text
    assert list_count_links(site, admin_client.get(run_url).text)[0] == (5, 5)
    add_sessions(site, ["CD"])
    assert list_count_links(site, admin_client.get(run_url).text) == []


def test_unknown_page_is_reported_beside_its_field(admin_client, site, add_sessions):
    add_sessions(site, [["/", "/pricing"]] * 5)
    for name, field in (("flow", "origin"), ("flow", "goal"), ("trail", "trail"), ("prefetch", "route")):
        response = admin_client.get(build_url(site, name), {field: "/pricng"})
        assert response.status_code == 400
        assert re.search(f'<input[^>]* name="{field}" value="/pricng"[^<]* aria-invalid="true"', response.text)
        assert "Did you mean /pricing?" in response.text
        assert admin_client.get(build_url(site, name), {field: "https://example.com/pricing/"}).status_code == 200


@pytest.mark.parametrize(
    ("name", "query", "analysis"),
    [("memory", "", ORDER_SCORES), ("trails", "order=auto", ORDER_SCORES), ("prefetch", "", PREFETCH_RULES)],
)
def test_holdout_evaluation_waits_for_a_worker(admin_client, site, add_sessions, monkeypatch, name, query, analysis):
    monkeypatch.setattr(limits, "MAX_INTERACTIVE_EVALUATION_VIEWS", 10)
    add_sessions(site, PAPER_SESSIONS * 5)
    url = f"{build_url(site, name)}?{query}"
    assert admin_client.get(url, headers=BROWSER_HEADERS).status_code == 202
    assert not site.results.exists()
    arguments = site.jobs.filter(task=compute_result.name).get().arguments
    assert arguments["analysis"] == analysis.name
    run_inline(compute_result, site, **arguments)
    assert admin_client.get(url, headers=BROWSER_HEADERS).status_code == 200


def test_large_trail_table_is_left_to_a_worker(site, add_sessions, monkeypatch):
    monkeypatch.setattr(limits, "MAX_INTERACTIVE_TRAILS", 2)
    add_sessions(site, PAPER_SESSIONS)
    values = {"support": "0.11", "confidence": "1", "walkers": "0"}
    with current_caller.set(Caller.PAGE):
        with pytest.raises(ResultPendingError) as pending:
            TRAIL_TABLE.load_data(site, values)
        assert pending.value.job.arguments["analysis"] == LARGE_SEARCH.name
        run_inline(compute_result, site, **pending.value.job.arguments)
        assert TRAIL_TABLE.load_data(site, values).frame["trail"].to_list() == ["B > C", "C > B", "A > B"]
    assert not get_trail_runs(site).exists()
