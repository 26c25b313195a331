"""The overview and the site frame, against counts made directly from the generated visits."""

import html
import json
import re
from dataclasses import replace
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from django.urls import reverse

from apps.dashboard.metrics import compare_counts
from apps.ingestion.importing import import_paths
from apps.ui.templatetags.formatting import format_day as format_display_day
from apps.ui.templatetags.site_frame import TABS
from tests.findings.synthetic_site import DAY, build_hits, generate_visits
from tests.sessions.synthetic_traffic import GOOGLEBOT, START, Hit, simulate_visit, write_log

GOAL_PAGE = "/help/"


def format_day(index):
    return str((START + timedelta(days=index)).date())


def select_visits(visits, days):
    return [visit for visit in visits if visit.second // DAY in days]


def count_visits(visits):
    return {
        "visitors": len({visit.visitor for visit in visits}),
        "sessions": len(visits),
        "views": sum(len(visit.pages) for visit in visits),
        "conversions": sum(GOAL_PAGE in visit.pages for visit in visits),
    }


def find_link(response, text):
    return html.unescape(re.search(rf'href="([^"]*)"[^>]*>{text}</a>', response.text)[1])


def read_figure(response):
    return json.loads(html.unescape(re.search(r'data-chart="([^"]*)"', response.text)[1]))


@pytest.fixture
def import_visits(site, tmp_path):
    def import_into_site(visits):
        import_paths(site, [write_log(tmp_path / "access.log", build_hits(visits))])
        site.refresh_from_db()
        return site.get_absolute_url()

    return import_into_site


def test_last_30_days_are_compared_with_the_30_before(import_visits, site, admin_client):
    # A repeated page could be a reload, and a page that follows within seconds a prefetch. Neither is a view.
    visits = [visit for visit in generate_visits(900, days=range(62)) if len(set(visit.pages)) == len(visit.pages)]
    visits = [replace(visit, dwell_seconds=[seconds + 10 for seconds in visit.dwell_seconds]) for visit in visits]
    url = import_visits(visits)
    site.goals.create(name="Help", steps=GOAL_PAGE)
    current = select_visits(visits, range(32, 62))
    previous = [visit for visit in select_visits(visits, range(2, 32)) if visit.second + 30 * DAY <= visits[-1].second]

    response = admin_client.get(url)
    metrics = response.context["metrics"]
    for name, count in count_visits(current).items():
        assert metrics[name] == (f"{count:,}", compare_counts(count, count_visits(previous)[name])), name
    assert metrics["sessions"].change.description == f"{len(current)} against {len(previous)}"
    bounce_rate = sum(len(visit.pages) == 1 for visit in current) / len(current)
    assert float(metrics["bounce_rate"].text.rstrip("%")) == pytest.approx(100 * bounce_rate, abs=0.5)
    seconds = round(sum(sum(visit.dwell_seconds[: len(visit.pages) - 1]) for visit in current) / len(current))
    assert metrics["duration"].text == f"{seconds // 60}m {seconds % 60:02}s"

    trails_url = find_link(response, "Trails")
    assert parse_qs(urlsplit(trails_url).query) == {"since": [format_day(32)], "until": [format_day(61)]}
    all_time = admin_client.get(find_link(response, "All time"))
    assert all_time.context["metrics"]["sessions"] == (str(len(visits)), None)
    traffic = admin_client.get(find_link(all_time, "Traffic"))
    assert admin_client.get(find_link(traffic, "Overview")).context["metrics"]["sessions"].text == str(len(visits))


def test_each_row_filters_the_overview_to_its_count(import_visits, site, admin_client):
    url = import_visits(generate_visits(150, days=range(40)))
    site.goals.create(name="Help", steps=GOAL_PAGE)
    response = admin_client.get(url, {"period": "all", "through": "/"})
    rankings = response.context["rankings"]
    assert {"Top pages", "Entry pages", "Exit pages", "Sources", "Goals"} <= {ranking.title for ranking in rankings}
    for ranking in rankings:
        row = ranking.rows[-1]
        filtered = admin_client.get(row.filter_url)
        assert filtered.context["metrics"]["sessions"].text == str(row.session_count), ranking.title
    unfiltered = admin_client.get(find_link(filtered, "Clear filters"))
    assert unfiltered.context["metrics"]["sessions"].text == "150"


def test_sessions_without_a_country_have_a_row_that_filters_them(site, admin_client, tmp_path):
    def import_visitors(*addresses):
        hits = [hit for address in addresses for hit in simulate_visit(address, 0, ["/", "/about"])]
        import_paths(site, [write_log(tmp_path / f"{addresses[0]}.log", hits)])
        return {
            ranking.title: ranking.rows for ranking in admin_client.get(site.get_absolute_url()).context["rankings"]
        }

    assert "Countries" not in import_visitors("192.0.2.1", "198.51.100.1")
    unknown, known = import_visitors("8.8.8.8")["Countries"]
    assert (unknown[:2], known[:2]) == (("(none)", 2), ("United States", 1))
    assert admin_client.get(unknown.filter_url).context["metrics"]["sessions"].text == "2"


def test_days_without_logs_are_marked_and_not_compared(import_visits, admin_client):
    visits = select_visits(generate_visits(400, days=range(22)), set(range(22)) - {15})
    url = import_visits(visits)
    response = admin_client.get(url, {"since": format_day(11), "until": format_day(20)})
    current, previous = select_visits(visits, range(11, 21)), select_visits(visits, set(range(1, 11)) - {5})
    assert response.context["metrics"]["sessions"].change.description == f"{len(current)} against {len(previous)}"
    (gap,) = read_figure(response)["layout"]["shapes"]
    assert (gap["x0"], gap["x1"]) == (f"{format_day(14)} 12:00:00", f"{format_day(15)} 12:00:00")
    assert "1 day with no logs" in response.text

    mostly_missing = admin_client.get(url, {"since": format_day(15), "until": format_day(16)})
    assert mostly_missing.context["metrics"]["sessions"].change is None


def test_logged_days_after_the_last_session_count_as_a_loss(import_visits, site, admin_client, tmp_path):
    visits = generate_visits(800, days=range(10))
    url = import_visits(visits)
    crawl_seconds = [*range(0, 14 * DAY, 600), 300 * DAY]  # the last is a stray line
    crawl = [Hit("192.0.2.1", second, "/", agent=GOOGLEBOT) for second in crawl_seconds]
    import_paths(site, [write_log(tmp_path / "crawl.log", crawl)])
    period = {"since": format_day(7), "until": format_day(13)}
    current_count, previous_count = (len(select_visits(visits, days)) for days in (range(7, 14), range(7)))
    response = admin_client.get(url, period)
    assert response.context["metrics"]["sessions"].change.description == f"{current_count} against {previous_count}"
    assert "Compared with the 7 days before." in response.text
    report_url = f"/sites/{site.pk}/reports/report.html"
    assert f"from {previous_count} to {current_count}." in admin_client.get(report_url, period).text
    assert admin_client.get(reverse("findings:movers", args=[site.pk]), {**period, "source": "x"}).status_code == 200
    empty_report = admin_client.get(report_url, {"since": format_day(12), "until": format_day(13)}).text
    assert "There was no session" in empty_report
    assert "Googlebot" in empty_report
    for query in (period, {}):
        changes = admin_client.get(reverse("findings:changes", args=[site.pk]), query)
        assert re.search(rf"Sessions fell by \d+%, from {previous_count} to {current_count}\.", changes.text)


def test_the_sentence_and_the_totals_compare_a_partial_day_alike(import_visits, site, admin_client):
    visits = [visit for visit in generate_visits(60, days=range(3)) if visit.second < 2.5 * DAY]
    period = {"since": format_day(2), "until": format_day(2)}
    trend = admin_client.get(import_visits(visits), period).context["summary"].trend
    assert trend.previous.sessions < len(select_visits(visits, [1]))
    sentence = admin_client.get(reverse("findings:movers", args=[site.pk]), period).text
    assert f"from {trend.previous.sessions} to {trend.current.sessions}" in sentence


def test_short_log_is_plotted_by_hour_and_its_partial_first_day_is_not_compared(import_visits, admin_client):
    visits = [visit for visit in generate_visits(300, days=range(2)) if visit.second > DAY / 2]
    url = import_visits(visits)
    (trace,) = read_figure(admin_client.get(url))["data"]
    hours = [f"{START + timedelta(seconds=visit.second):%Y-%m-%d %H:00}" for visit in visits]
    assert dict(zip(trace["x"], trace["y"], strict=True)) == {hour: hours.count(hour) for hour in hours}
    assert admin_client.get(url, {"since": format_day(1)}).context["metrics"]["sessions"].change is None


@pytest.mark.parametrize(
    ("current", "previous", "text", "direction"),
    [(7, 9, "was 9", ""), (500, 0, "was 0", ""), (78, 100, "−22%", "down"), (300, 100, "×3.0", "up")],
)
def test_change_is_a_percentage_only_for_large_counts(current, previous, text, direction):
    change = compare_counts(current, previous)
    assert (change.text, change.direction) == (text, direction)


def test_each_section_is_reachable_and_marked_as_current(site, admin_client):
    overview = admin_client.get(site.get_absolute_url())
    for tab, sections in TABS.items():
        tab_page = admin_client.get(find_link(overview, tab))
        assert re.search(rf'aria-current="\w+">{tab}</a>', tab_page.text)
        for section in list(sections)[1:]:
            assert f'aria-current="page">{section}</a>' in admin_client.get(find_link(tab_page, section)).text


@pytest.mark.parametrize(("bot_day", "default_since"), [(42, format_day(13)), (80, None)])
def test_recent_periods_include_days_with_only_bot_requests(site, admin_client, tmp_path, bot_day, default_since):
    bot_hit = Hit("203.0.113.9", bot_day * DAY + 60, "/", agent="Mozilla/5.0 (compatible; GPTBot/1.2)")
    hits = [*build_hits(generate_visits(100, days=range(40))), bot_hit]
    import_paths(site, [write_log(tmp_path / "access.log", hits)])

    response = admin_client.get(reverse("bots:bots", args=[site.pk]))
    assert response.context["period"].endswith(format_display_day((START + timedelta(days=bot_day)).date()))
    query = urlsplit(find_link(response, "Last 7 days")).query
    assert parse_qs(query) == {"since": [format_day(bot_day - 6)], "until": [format_day(bot_day)]}
    assert "GPTBot" in admin_client.get(f"{response.request['PATH_INFO']}?{query}").text

    overview = admin_client.get(site.get_absolute_url())
    assert overview.wsgi_request.GET.get("since") == default_since
    assert overview.context["summary"].totals.sessions
