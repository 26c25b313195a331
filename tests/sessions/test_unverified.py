"""Unverified sessions are counted separately, and can be selected on every page, table and command."""

import csv
import html
import io
import re

import polars as pl
import pytest

from apps.analysis.sessions import load_sessions
from apps.ingestion.importing import import_paths
from apps.reports.document import Report
from tests.sessions.synthetic_traffic import DAY, simulate_visit, simulate_visitors, write_log
from webmine.core.base.blocks import pack_block, unpack_blocks
from webmine.core.segments.segment import Segment
from webmine.core.sessions.events import SESSION_EVENTS

UNVERIFIED_ROUTES = ["/doubt/a", "/doubt/a > /doubt/b"]


@pytest.fixture
def mixed_site(site, tmp_path):
    """33 sessions. The stored flag is set on the views under /doubt/, and is null or false on the others."""
    hits = (
        simulate_visitors(30)
        + simulate_visit("10.1.0.1", 0, ["/doubt/a"])
        + simulate_visit("10.1.0.2", DAY, ["/doubt/a", "/doubt/b"])
    )
    hits += simulate_visit("10.1.0.3", DAY, ["/doubt/a", "/about"])
    import_paths(site, [write_log(tmp_path / "access.log", hits)])
    page = pl.col("page").cast(pl.String)
    flag = pl.when(page != "/about").then(page.str.starts_with("/doubt/"))
    for block in site.session_blocks.all():
        block.events = pack_block(unpack_blocks([block.events], SESSION_EVENTS).with_columns(is_unverified=flag))
        block.save()
    site.refresh_from_db()
    site.data_version += 1
    site.save()
    return site


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def find_link(page, text):
    return html.unescape(re.search(rf'<a href="([^"]+)"[^>]*>{text}</a>', page)[1])


def test_a_session_is_unverified_if_all_its_views_are(mixed_site):
    assert load_sessions(mixed_site, Segment(verification="unverified")).format_routes().to_list() == UNVERIFIED_ROUTES
    assert len(load_sessions(mixed_site, Segment(verification="verified"))) == 31
    assert len(load_sessions(mixed_site)) == 33


def test_sequences_are_verified(site, tmp_path):
    import_paths(site, [write_log(tmp_path / "clicks.seq", ["a b c\n", "a\n"])])
    site.refresh_from_db()
    assert load_sessions(site).attributes["unverified"].to_list() == [False, False]


def test_the_overview_count_opens_exactly_its_sessions(mixed_site, admin_client):
    overview = admin_client.get(f"/sites/{mixed_site.pk}/?since=2026-03-02").text
    listing_url = find_link(overview, "1 unverified")
    [row] = parse_csv(admin_client.get(f"{listing_url}&csv=sessions").getvalue().decode())
    assert (row["pages"], row["unverified"]) == (UNVERIFIED_ROUTES[1], "true")

    listing = admin_client.get(listing_url).text
    session_url = re.search(r'href="(/sites/\d+/sessions/\d+/?)"', listing)[1]
    assert ">Unverified</span>" in listing
    assert ">Unverified</span>" in admin_client.get(session_url).text
    assert " unverified</a>" not in admin_client.get(f"/sites/{mixed_site.pk}/?verification=verified").text


def test_the_report_counts_them_only_if_there_are_any(mixed_site):
    assert Report(mixed_site, Segment()).metrics[:2] == [("Sessions", "33", ""), ("Of which unverified", "2", "")]
    assert "Of which unverified" not in Report(mixed_site, Segment(verification="verified")).render_html()


def test_commands_count_and_filter_them(webmine, mixed_site):
    [totals] = parse_csv(webmine("table", mixed_site.name, "totals").stdout)
    assert (totals["sessions"], totals["unverified_sessions"]) == ("33", "2")
    for command in (["sessions"], ["profiles", "--assignments"]):
        output = webmine(*command, mixed_site.name, "--segment", "verification=unverified").stdout
        assert [row["pages"] for row in parse_csv(output)] == UNVERIFIED_ROUTES


def test_pages_say_why_unverified_sessions_give_no_result(mixed_site, admin_client):
    findings = admin_client.get(f"/sites/{mixed_site.pk}/findings/top/?verification=unverified").text
    assert "No finding is based on unverified sessions alone" in findings
    changes = admin_client.get(f"/sites/{mixed_site.pk}/changes/?after.verification=unverified").text
    assert "The second side has only unverified sessions" in changes
