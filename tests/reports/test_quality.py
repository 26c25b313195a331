"""Data-quality notes from imported logs, as each reader gets them."""

import csv
import json
import re
from dataclasses import replace
from datetime import date

import pytest
from django.test import Client

from apps.ingestion.importing import import_paths
from apps.ingestion.quality import load_quality_notes
from apps.reports.mail import send_summary_email
from apps.reports.models import MailServer
from apps.sites.models import Membership, Role, ShareLink
from tests.reports.smtp import run_mail_server
from tests.sessions.synthetic_traffic import (
    DAY,
    GOOGLEBOT,
    SITE,
    Hit,
    make_address,
    shift_hits,
    simulate_visitors,
    write_log,
)

GAP_SUMMARY = "No request on 2 days: 2 Mar 2026 – 3 Mar 2026."


def import_lines(site, directory, lines):
    import_paths(site, [write_log(directory / "access.log", lines)])
    site.refresh_from_db()


def create_lines_with_gap():
    return simulate_visitors(30) + shift_hits(simulate_visitors(30, first_address=100), 3 * DAY)


def convert_to_common_format(hits):
    return [re.sub(r' "[^"]*" "[^"]*"$', "", str(hit)) for hit in hits]


def route_through_proxy(hits):
    return [replace(hit, client="10.9.9.9", agent=f"{hit.agent} v{hit.client}") for hit in hits]


def route_through_cdn(hits):
    """Three visitors share each edge address, and the CDN serves the assets."""
    edges = {
        client: make_address(9000 + index // 3) for index, client in enumerate(sorted({hit.client for hit in hits}))
    }
    pages = (hit for hit in hits if not hit.url.endswith(".css"))
    return [replace(hit, client=edges[hit.client], agent=f"{hit.agent} v{hit.client}") for hit in pages]


def truncate_referrers_to_origin(hits):
    return [replace(hit, referrer=f"{SITE}/") if hit.referrer.startswith(SITE) else hit for hit in hits]


def add_day_of_bots(hits):
    return hits + [Hit(make_address(5000 + index), DAY + index, "/", agent=GOOGLEBOT) for index in range(30)]


@pytest.fixture
def site_with_gap(site, tmp_path):
    import_lines(site, tmp_path, create_lines_with_gap())
    return site


@pytest.mark.parametrize(
    ("transform", "expected_kinds"),
    [
        (list, []),
        (add_day_of_bots, []),
        (route_through_proxy, ["proxy"]),
        (route_through_cdn, ["proxy"]),
        (convert_to_common_format, ["no_agent", "no_referrer"]),
        (lambda hits: [replace(hit, agent="-", referrer="-") for hit in hits], ["no_agent", "no_referrer"]),
        (truncate_referrers_to_origin, ["origin_only_referrer"]),
    ],
)
def test_each_defect_in_a_log_gets_its_note(site, tmp_path, transform, expected_kinds):
    import_lines(site, tmp_path, transform(simulate_visitors(200)))
    assert [note.kind for note in load_quality_notes(site)] == expected_kinds


def test_a_change_of_format_is_dated(site, tmp_path):
    import_lines(site, tmp_path, convert_to_common_format(simulate_visitors(30, days=2)))
    import_lines(site, tmp_path, shift_hits(simulate_visitors(30, first_address=100), 2 * DAY))
    assert [note.summary for note in load_quality_notes(site)] == [
        "The logs have no user agent on 1 Mar 2026 – 2 Mar 2026.",
        "The logs have no referrer on 1 Mar 2026 – 2 Mar 2026.",
    ]


def test_a_move_of_assets_is_dated(site, tmp_path):
    import_lines(site, tmp_path, simulate_visitors(300, days=6, assets=lambda second: second < 3 * DAY))
    assert [(note.kind, note.change_day) for note in load_quality_notes(site)] == [("assets", date(2026, 3, 4))]


def test_a_dismissal_hides_a_note_only_on_the_owners_overview(
    site_with_gap, admin_client, admin_user, django_user_model
):
    overview = site_with_gap.get_absolute_url()
    viewer, guest = Client(), Client()
    user = django_user_model.objects.create_user("viewer")
    Membership.objects.create(user=user, site=site_with_gap, role=Role.VIEWER)
    viewer.force_login(user)
    guest.get(f"/shared/{ShareLink.create_with_secret(site=site_with_gap, creator=admin_user)}/")
    page = admin_client.get(overview).text
    assert GAP_SUMMARY in page
    admin_client.post(re.search(r'hx-post="([^"]*/dismiss/)"', page)[1])
    assert GAP_SUMMARY not in admin_client.get(overview).text
    for path in ("reports/report.html", "rules/advice/", "imports/"):
        assert GAP_SUMMARY in admin_client.get(overview + path).text, path
    for reader in (viewer, guest):
        for path in ("", "reports/report.html"):
            page = reader.get(overview + path).text
            assert GAP_SUMMARY in page
            assert "Dismiss" not in page


def test_a_new_gap_is_shown_after_an_earlier_one_was_dismissed(site_with_gap, admin_client, tmp_path):
    overview = site_with_gap.get_absolute_url()
    admin_client.post(re.search(r'hx-post="([^"]*/dismiss/)"', admin_client.get(overview).text)[1])
    import_lines(site_with_gap, tmp_path, shift_hits(simulate_visitors(30, first_address=200), 5 * DAY))
    assert "No request on 3 days" in admin_client.get(overview).text


@pytest.mark.parametrize("path", ["", "reports/report.html"])
def test_pages_follow_the_period_even_if_it_has_no_sessions(site_with_gap, admin_client, path):
    url = site_with_gap.get_absolute_url() + path
    assert "No request on" not in admin_client.get(url, {"since": "2026-03-04"}).text
    assert GAP_SUMMARY in admin_client.get(url, {"since": "2026-03-02", "until": "2026-03-03"}).text


def test_only_the_dashboard_links_to_the_script(site_with_gap, admin_client):
    site_with_gap.days.update(audience={"people": 30, "callers": 30})
    overview = site_with_gap.get_absolute_url()
    assert f'href="{overview}rules/script/"' in admin_client.get(overview).text
    report = admin_client.get(f"{overview}reports/report.html").text
    assert "leaves little trace" in report
    assert "rules/script/" not in report


def test_both_parts_of_the_email_have_the_notes(site_with_gap):
    with run_mail_server() as server:
        MailServer.objects.create(host="127.0.0.1", port=server.port, security="none", sender="webmine@example.com")
        send_summary_email(site_with_gap, date(2026, 3, 1), date(2026, 3, 7), ["owner@example.com"])
    (email,) = server.letters
    for subtype in ("plain", "html"):
        body = email.message.get_body([subtype]).get_content()
        assert GAP_SUMMARY in body
        assert "The logs end on 4 Mar 2026" in body
        assert "Import the logs of those days" in body


def test_the_commands_and_the_api_report_the_same_note(webmine, api_client, tmp_path):
    result = webmine("import", "new", write_log(tmp_path / "access.log", create_lines_with_gap()), "--json")
    assert (result.returncode, json.loads(result.stdout)["sessions"]) == (0, 60)
    assert f"Data quality: {GAP_SUMMARY}" in result.stderr
    (row,) = csv.DictReader(webmine("table", "new", "quality").stdout.splitlines())
    assert (row["kind"], row["summary"], row["days"]) == ("missing_days", GAP_SUMMARY, "2026-03-02..2026-03-03")
    api = api_client()
    url = f"/api/v1/sites/{api.get('/api/v1/sites').json()[0]['id']}/tables/quality"
    assert api.get(url).json()["rows"] == [row | {"configuration": None}]
    assert api.get(url, {"since": "2026-03-04"}).json()["rows"] == []
