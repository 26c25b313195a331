"""The default period of a site with more than MAX_DEFAULT_SESSIONS sessions."""

import re
from datetime import date, timedelta
from html import unescape
from itertools import chain, product

import pytest

from apps.analysis.periods import get_default_segment
from apps.analysis.tasks import compute_result, refresh_stale_results
from apps.dashboard.tasks import precompute_pages
from apps.jobs.dispatch import run_inline
from apps.jobs.execution import attempt_job
from apps.storage.loading import Snapshot
from apps.trails.links import TrailLinks
from tests.storage.visit_lines import FIRST_DAY, format_visit
from webmine.core.base import limits
from webmine.core.segments.segment import Segment

DAYS = [0, 1, 50, 70, 88, 90]  # after FIRST_DAY, each with 12 visits
LAST_DAY = date(2026, 4, 25)
RECENT_QUERY = "since=2026-03-27&until=2026-04-25"


@pytest.fixture
def large_site(site, import_lines, monkeypatch):
    visits = (
        format_visit(visitor, FIRST_DAY + timedelta(days=day, hours=visitor), ["/", f"/{visitor % 2}"])
        for day, visitor in product(DAYS, range(1, 13))
    )
    import_lines(chain.from_iterable(visits))
    monkeypatch.setattr(limits, "MAX_DEFAULT_SESSIONS", 40)
    monkeypatch.setattr(limits, "MAX_MINED_SESSIONS", 40)
    return site


@pytest.mark.parametrize(
    ("max_sessions", "since"),
    [(100, None), (40, date(2026, 3, 27)), (25, date(2026, 4, 19)), (15, LAST_DAY), (1, LAST_DAY)],
)
def test_the_default_period_is_the_longest_within_the_limit(large_site, monkeypatch, max_sessions, since):
    monkeypatch.setattr(limits, "MAX_DEFAULT_SESSIONS", max_sessions)
    assert get_default_segment(large_site) == Segment(since=since, until=since and LAST_DAY)


def test_a_site_with_a_sequence_file_stays_on_all_time(large_site, import_lines):
    import_lines(["/a /x\n"], "seq")
    assert get_default_segment(large_site) == Segment()


def test_the_work_after_an_import_loads_no_old_sessions(large_site, admin_client, monkeypatch):
    first_days, read_sessions = [], Snapshot.read_sessions

    def record_period(snapshot, since, until):
        first_days.append(since or date.min)
        return read_sessions(snapshot, since, until)

    monkeypatch.setattr(Snapshot, "read_sessions", record_period)
    refresh_stale_results()
    for job in large_site.jobs.filter(task=compute_result.name):
        attempt_job(job, compute_result)
    periods = {result.analysis: result.segment["since"] for result in large_site.results.all()}
    assert periods == {"trails": "2026-03-27", "findings": "2026-03-27", "profiles": None}
    run_inline(precompute_pages, large_site)
    assert min(first_days) >= date(2026, 2, 25)  # the period before the default one, for comparisons
    assert admin_client.get("/").context["cards"][0].findings_since == date(2026, 3, 27)


def test_a_page_redirects_to_the_default_period_and_links_to_all_time(large_site, admin_client):
    path = f"/sites/{large_site.pk}/sessions/"
    response = admin_client.get(f"{path}?device=desktop", follow=True)
    assert response.redirect_chain == [(f"{path}?device=desktop&{RECENT_QUERY}", 302)]
    assert re.search(r'aria-current="true">Last 30 days', response.text)
    assert len(response.context["table"].frame) < large_site.session_count
    response = admin_client.get(unescape(re.search(r'href="([^"]+)">All time', response.text)[1]))
    assert re.search(r'aria-current="true">All time', response.text)
    assert len(response.context["table"].frame) == large_site.session_count


def test_the_links_of_a_run_on_all_time_select_all_time(large_site, admin_client):
    links = TrailLinks(large_site, Segment())
    for url in links.build_sessions_url(), links.build_flow_url():
        assert admin_client.get(url)["Location"].endswith("/?since=2026-01-25")


def test_a_download_without_a_period_covers_all_time(large_site, admin_client):
    for path in "sessions/?csv=sessions", "reports/tables/sessions.csv":
        content = admin_client.get(f"/sites/{large_site.pk}/{path}").getvalue()
        assert content.count(b"\n") == large_site.session_count + 1


def test_the_redirect_reveals_no_dates_without_access(large_site, client):
    assert "2026" not in client.get(f"/sites/{large_site.pk}/sessions/")["Location"]
