"""Findings, changes and the overview of an imported site, through pages and commands."""

import csv
import hashlib
import html
import io
import re
from dataclasses import replace
from datetime import date

import polars as pl
import pytest

from apps.analysis.tables import get_tables
from apps.findings import analyses
from apps.findings.comparison import Comparison
from apps.findings.models import MarkedDate
from apps.findings.movers import describe_traffic_change
from apps.findings.results import load_all_findings, load_findings
from apps.ingestion.importing import import_paths
from apps.jobs.models import Job
from apps.sites.models import Site
from tests.findings.synthetic_site import NEW_ROUTE, build_hits, generate_visits, generate_visits_with_route
from tests.sessions.synthetic_traffic import SITE, Hit, make_address, write_log
from webmine.core.findings.keys import compute_key
from webmine.core.segments.segment import Segment

SESSION_KINDS = ["shortcut", "loop", "broken_link", "missing_asset", "dead_end", "profile_change"]
PERIODS = {"before": ("2026-03-01", "2026-03-14"), "after": ("2026-03-15", "2026-03-28")}
SIDE_QUERY = {
    f"{side}.{end}": day for side, days in PERIODS.items() for end, day in zip(("since", "until"), days, strict=True)
}


@pytest.fixture
def owner_client(client, django_user_model):
    client.force_login(django_user_model.objects.create_superuser("owner"))
    return client


@pytest.fixture
def import_hits(db, tmp_path):
    def import_into_site(hits):
        site, _ = Site.objects.get_or_create(name="shop")
        import_paths(site, [write_log(tmp_path / "access.log", hits)])
        site.refresh_from_db()
        return site

    return import_into_site


@pytest.fixture
def site_with_findings(import_hits):
    return import_hits(build_hits(generate_visits(1500, seed=3, plant=SESSION_KINDS)))


def make_period(first_day, last_day):
    return Segment(since=date(2026, 3, first_day), until=date(2026, 3, last_day))


def read_csv_response(response):
    return b"".join(response.streaming_content).decode("utf-8-sig")


def test_commands_and_csv_exports_agree(webmine, site_with_findings, owner_client):
    result = webmine("findings", "shop")
    assert result.returncode == 0, result.stderr
    output = result.stdout
    rows = list(csv.DictReader(io.StringIO(output)))
    assert list(rows[0])[:3] == ["kind", "pages", "sessions"]
    assert sorted(row["kind"] for row in rows) == sorted(SESSION_KINDS)
    assert {row["kind"]: row["pages"] for row in rows}["profile_change"] == " > ".join(NEW_ROUTE)
    assert (
        read_csv_response(owner_client.get(f"/sites/{site_with_findings.pk}/findings/", {"csv": "findings"})) == output
    )

    output = webmine("changes", "shop", *(f"--{side}={'..'.join(days)}" for side, days in PERIODS.items())).stdout
    (row,) = csv.DictReader(io.StringIO(output))
    assert list(row.items())[:3] == [("trail", " > ".join(NEW_ROUTE)), ("before", "0"), ("after", "120")]
    assert (
        read_csv_response(owner_client.get(f"/sites/{site_with_findings.pk}/changes/", SIDE_QUERY | {"csv": "changes"}))
        == output
    )

    failed_command = webmine("changes", "shop", "--before=2025-01-01..2025-01-31", "--after=2026-03-01..2026-03-28")
    assert (failed_command.returncode, failed_command.stdout) == (1, "")
    assert "The first side has no sessions. The logs run from 2026-03-01" in failed_command.stderr
    assert "Invalid period" in webmine("changes", "shop", "--before=", "--after=2026-03-15..2026-03-28").stderr


def test_dismissal_persists_across_imports(import_hits, owner_client):
    site = import_hits(build_hits(generate_visits(600, days=range(14), plant=["shortcut"])))
    finding = load_findings(site).row(0, named=True)
    owner_client.post(f"/sites/{site.pk}/findings/dismiss/", {"key": finding["key"]})
    site = import_hits(build_hits(generate_visits(600, seed=1, days=range(14, 28), plant=["shortcut"])))
    assert load_findings(site).is_empty()
    owner_client.post(f"/sites/{site.pk}/findings/dismiss/", {"key": finding["key"], "restore": ""})
    assert load_findings(site)["sessions"].to_list() == [2 * finding["sessions"]]
    assert load_findings(site, make_period(15, 28))["segment"][0].startswith(
        "since=2026-03-15&until=2026-03-28&through=/"
    )


def test_large_comparison_is_computed_once_in_a_job(workers, import_hits, owner_client, monkeypatch):
    monkeypatch.setattr(analyses, "MAX_CHEAP_VIEWS", 0)
    site = import_hits(build_hits(generate_visits_with_route(600, 1, 0.1)))
    url = f"/sites/{site.pk}/changes/"
    job = owner_client.get(url, SIDE_QUERY).context["job"]
    assert job.active
    workers.wait_until_idle()
    assert Job.objects.get(pk=job.pk).state == Job.State.DONE
    assert "differs by more than chance" in owner_client.get(url, SIDE_QUERY).text
    assert [site.results.filter(analysis=name).count() for name in ("changes", "findings")] == [1, 1]


def test_comparison_warns_of_log_changes(import_hits):
    first_week, second_week = (
        generate_visits_with_route(400, 1, 0, range(7)),
        generate_visits_with_route(400, 2, 0, range(7, 13)),
    )
    site = import_hits(build_hits(first_week) + build_hits(second_week, with_assets=False))
    warnings = " ".join(Comparison(site, make_period(1, 7), make_period(8, 14)).warnings)
    assert "load styles, scripts or images" in warnings
    assert "The second period has no logs for 2026-03-14." in warnings
    assert Comparison(site, make_period(1, 3), make_period(4, 6)).warnings == []


def test_subset_is_compared_with_the_remaining_sessions(site_with_findings):
    comparison = Comparison(site_with_findings, Segment(), Segment(landing="/"))
    assert comparison.before_session_count + comparison.after_session_count == site_with_findings.session_count
    assert "count only on the narrower" in comparison.warnings[0]


def test_pages_of_a_small_site_and_invalid_input(import_hits, owner_client):
    site = import_hits(build_hits(generate_visits(100)))
    site_url = f"/sites/{site.pk}"
    assert "Nothing to fix stands out in 100 sessions" in owner_client.get(f"{site_url}/findings/").text
    assert "differs by more than chance" in owner_client.get(f"{site_url}/changes/").text
    for query in ({"before.since": "soon"}, {"before.device": "phone"}, {"before.since": "", "after.since": ""}):
        assert owner_client.get(f"{site_url}/changes/", query).status_code == 400
    assert (
        owner_client.get(
            f"{site_url}/changes/", {"before.since": "0001-01-01", "after.since": "2026-03-20"}
        ).status_code
        == 200
    )
    assert owner_client.get(f"{site_url}/", {"since": "0001-01-01", "until": "9999-12-31"}).status_code == 200
    assert owner_client.get(f"{site_url}/findings/", {"show": "unknown"}).status_code == 400
    assert owner_client.post(f"{site_url}/findings/dismiss/", {"key": "x"}).status_code == 400


@pytest.mark.parametrize("path", ["", "findings/", "findings/top/", "findings/errors/", "changes/", "changes/movers/"])
def test_pages_of_an_empty_site(site, owner_client, path):
    assert owner_client.get(f"/sites/{site.pk}/{path}").status_code == 200


def build_link_hits(days, pages, url="/careers", site_url=SITE):
    """Return ordinary visits on `days`, of which some follow a link from one of `pages` to the missing `url`."""
    visits = generate_visits(150, seed=days.start, days=days)
    for visit in visits:
        visit.visitor += 1000 * days.start
        visit.errors = [(SITE + page, url) for page in pages if page in visit.pages]
    return [replace(hit, referrer=hit.referrer.replace(SITE, site_url)) for hit in build_hits(visits)]


def list_count_links(response):
    """Return the count and the URL of each link to the session list."""
    links = re.findall(r'<a href="([^"]*/sessions/[^"]*)"[^>]*>\s*([\d,]+)', response.text)
    return [(int(count.replace(",", "")), html.unescape(url)) for url, count in links]


def count_listed_sessions(client, url):
    return len(read_csv_response(client.get(f"{url}{'&' if '?' in url else '?'}csv=sessions")).splitlines()) - 1


def test_dismissal_lasts_across_referrers_spellings_hosts_and_periods(import_hits, owner_client):
    site = import_hits(build_link_hits(range(7), ["/"]))
    (key,) = load_findings(site)["key"]
    owner_client.post(f"/sites/{site.pk}/findings/dismiss/", {"key": key})
    import_hits(build_link_hits(range(7, 14), ["/books/", "/maps/"], "/careers/"))
    site = import_hits(build_link_hits(range(14, 21), ["/games/"]))
    for segment in (Segment(), make_period(8, 14), make_period(15, 21)):
        assert load_all_findings(site, segment, with_profiles=False)["dismissed"].unique().to_list() == [True]
    assert compute_key("dead_end", ["shop.example/Maps/index.html"]) == compute_key("dead_end", ["/maps"])


@pytest.mark.parametrize("subject", [["/books/", "/careers"], ["/books", "/careers/"], ["/careers"]])
def test_dismissal_of_the_previous_release_applies(import_hits, owner_client, subject):
    site = import_hits(build_link_hits(range(7), ["/books/", "/maps/"]))
    (key,) = load_findings(site)["key"]
    site.dismissals.create(key=hashlib.sha256("\n".join(["broken_link", *subject]).encode()).hexdigest()[:16])
    assert load_findings(site).is_empty()
    owner_client.post(f"/sites/{site.pk}/findings/dismiss/", {"key": key, "restore": ""})
    assert load_findings(site)["key"].to_list() == [key]


def test_dismissal_of_a_group_lasts_until_most_members_are_new(import_hits, owner_client):
    def import_missing_images(days, image_count):
        hits = build_link_hits(days, ["/"], "/img/0.png")
        copies = [replace(hit, url=f"/img/{n}.png") for hit in hits if hit.status == 404 for n in range(1, image_count)]
        return import_hits(hits + copies)

    site = import_missing_images(range(7), 4)
    (key,) = load_findings(site)["key"]
    owner_client.post(f"/sites/{site.pk}/findings/dismiss/", {"key": key})
    assert load_findings(import_missing_images(range(7, 14), 5)).is_empty()
    assert load_findings(import_missing_images(range(14, 21), 12))["pages"].list.len().to_list() == [12]


def test_resolved_finding_is_listed_but_not_counted(import_hits, owner_client):
    site = import_hits(build_link_hits(range(7), ["/"]) + build_link_hits(range(7, 14), []))
    response = owner_client.get(f"/sites/{site.pk}/findings/")
    assert [tab.label for tab in response.context["tabs"]] == ["All 0", "Resolved 1"]
    assert "/careers" in response.text
    assert "/careers" not in owner_client.get(f"/sites/{site.pk}/findings/top/").text


@pytest.mark.parametrize("session_count", [0, 6])
def test_visits_without_a_session_are_no_link_to_sessions(import_hits, owner_client, session_count):
    failure = Hit("", 0, "/old-post", "https://news.example.org/item", status=404)
    hits = [replace(failure, client=make_address(9000 + n), second=n * 3600) for n in range(40)]
    views = [Hit(hit.client, max(hit.second - 20, 0), "/") for hit in hits[1 : session_count + 1]]
    assets = [Hit(hit.client, hit.second + 1, "/static/site.css", SITE + "/") for hit in views]
    site = import_hits(build_link_hits(range(2), []) + hits + views + assets)
    for path in ("findings/", "findings/top/", "findings/errors/"):
        response = owner_client.get(f"/sites/{site.pk}/{path}")
        links = list_count_links(response)
        assert [(count, count_listed_sessions(owner_client, url)) for count, url in links] == [(6, 6)][:session_count]
        assert "40 sessions" not in response.text
    assert "sent 40 visits to /old-post" in load_findings(site)["sentence"][0]


@pytest.mark.parametrize(
    "query",
    [
        {"before.since": "2026-03-01", "before.until": "2026-03-20", "after.since": "2026-03-15"},
        {"before.device": "desktop", "after.landing": "/"},
        SIDE_QUERY | {"before.through": ["/", "/books/"], "after.through": "/"},
        SIDE_QUERY,
    ],
)
def test_each_count_of_a_comparison_opens_its_sessions(import_hits, owner_client, query):
    site = import_hits(build_hits(generate_visits(500, plant=["profile_change"], share=0.1)))
    links = list_count_links(owner_client.get(f"/sites/{site.pk}/changes/", query))
    assert len(links) > 2
    links = links[:5] + links[-3:]
    assert [count for count, _ in links] == [count_listed_sessions(owner_client, url) for _, url in links]


def test_period_without_a_previous_one_is_not_replaced(import_hits, owner_client):
    site = import_hits(build_hits(generate_visits(100)))
    response = owner_client.get(f"/sites/{site.pk}/changes/", {"since": "2026-03-02", "until": "2026-03-10"})
    assert "comparison" not in response.context
    assert "no period of the same length before" in response.text
    assert 'name="after.since" value="2026-03-02"' in response.text
    assert describe_traffic_change(site, make_period(2, 10)) == ""


def test_invalid_input_has_its_message_beside_the_field(import_hits, owner_client):
    url = f"/sites/{import_hits(build_hits(generate_visits(50))).pk}/changes/"
    responses = [
        (owner_client.get(url, SIDE_QUERY | {"before.since": "2026-03-20"}), "before.until", "2026-03-20"),
        (owner_client.get(url, {"since": "2026-03-20", "until": "2026-03-01"}), "after.until", "2026-03-20"),
        (owner_client.get(url, SIDE_QUERY | {"after.since": "soon"}), "after.since", "2026-03-28"),
    ]
    for response, field_name, kept_value in responses:
        assert response.status_code == 400
        assert re.findall(r'name="([^"]+)"[^>]* aria-invalid="true"', response.text) == [field_name]
        assert f'value="{kept_value}"' in response.text
    for form_data, field_name in (
        ({"day": "2026-03-10"}, "name"),
        ({"day": "2026-03-10", "name": "x" * 81}, "name"),
        ({"name": "New menu"}, "day"),
    ):
        response = owner_client.post(f"{url}dates/", form_data, headers={"HX-Request": "true"})
        assert (response.status_code, response.headers["X-Invalid-Field"]) == (400, field_name)
    assert not MarkedDate.objects.exists()


def test_lost_source_is_explained_and_dated(webmine, import_hits, owner_client):
    hits = build_hits(generate_visits(1120))
    referred_visits = generate_visits(540, seed=1, days=range(18))
    for visit in referred_visits:
        visit.visitor += 10**4
    hits += [
        replace(hit, referrer="https://www.google.com/") if hit.referrer == "-" else hit
        for hit in build_hits(referred_visits)
    ]
    site = import_hits(hits)
    (shift,) = csv.DictReader(io.StringIO(webmine("table", "shop", "shifts").stdout))
    assert (shift["day"], shift["source"]) == ("2026-03-19", "Google")
    response = owner_client.get(f"/sites/{site.pk}/changes/")
    assert re.search(r"Sessions fell by \d+%.* By source, Google lost", response.text)
    assert "after.since=2026-03-19" in response.text
    assert "Google lost" in owner_client.get(f"/sites/{site.pk}/changes/movers/").text
    rows = get_tables()["movers"].load_data(site, {}).frame
    assert rows.group_by("dimension").agg(pl.sum("change"))["change"].n_unique() == 1
