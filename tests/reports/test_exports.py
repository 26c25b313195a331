"""The report's opening, the Excel workbook, CSV for spreadsheets, and `webmine.read_table`."""

import codecs
import io
import re
import subprocess
import sys
import zipfile
from datetime import date

import openpyxl
import pandas as pd
import pytest

import webmine
from apps.analysis.sessions import load_sessions
from apps.analysis.tables import get_tables
from apps.ingestion.importing import import_paths
from apps.reports.document import Report
from apps.reports.workbook import build_workbook
from apps.sites.permissions import Scope
from tests.sessions.synthetic_traffic import DAY, GOOGLEBOT, Hit, make_address, simulate_visit, write_log
from webmine.core.base import limits
from webmine.core.segments.segment import Segment

PAGES = ["/", "/caf%C3%A9"]
AMBIGUOUS_TEXTS = ["=1+1", "{=1+1}", "007", "<r>x</r>", "mailto:a"]


@pytest.fixture
def small_site(site, tmp_path):
    """Three sessions on 1 March 2026 and five on 2 March."""
    hits = [hit for number in range(3) for hit in simulate_visit(make_address(number), number, PAGES)]
    hits += [hit for number in range(10, 15) for hit in simulate_visit(make_address(number), DAY + number, PAGES)]
    import_paths(site, [write_log(tmp_path / "a.log", [*hits, Hit("10.9.9.9", DAY, "/", agent=GOOGLEBOT)])])
    site.refresh_from_db()
    site.goals.create(name="Café", steps="/café")
    return site


def test_report_opens_with_the_note_and_a_comparison(small_site, admin_client):
    url = f"/sites/{small_site.pk}/reports/"
    admin_client.post(f"{url}note/", {"note": "<b>New</b> menu"})
    report = admin_client.get(f"{url}report.html?since=2026-03-02&until=2026-03-02").text
    assert "&lt;b&gt;New&lt;/b&gt; menu" in report
    assert re.search(r"There were 5 sessions by 5 visitors\. Sessions [^.]*from 3 to 5", report)
    assert "reached the goal “Café”, against 3 in the period before. Bots made 4.8%" in report
    assert "Googlebot" in report
    assert admin_client.post(f"{url}note/", {"note": "x" * 5001}).status_code == 400
    admin_client.post(f"{url}note/", {"note": " "})
    assert "menu</p>" not in admin_client.get(f"{url}report.html").text


def test_all_time_report_ends_on_the_last_logged_day(small_site, tmp_path):
    import_paths(small_site, [write_log(tmp_path / "b.log", [Hit("10.9.9.9", 3 * DAY, "/", agent=GOOGLEBOT)])])
    small_site.refresh_from_db()
    assert Report(small_site, Segment()).build_file_name("html").endswith("_2026-03-01_2026-03-04.html")


def test_excluding_filter_shows_the_profile_name():
    descriptions = Segment(excluding="device=phone&profile=7").describe_filters({"7": "Buyers"})
    assert list(descriptions.values()) == [("Excluding", "device=phone, profile=Buyers")]


def test_workbook_keeps_text_and_ids_and_reports_omitted_rows(small_site, admin_client, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WORKBOOK_SHEET_ROWS", 7)
    for index, text in enumerate(AMBIGUOUS_TEXTS):
        small_site.goals.create(name=text, steps=f"/{index}")
    workbook = openpyxl.load_workbook(
        io.BytesIO(admin_client.get(f"/sites/{small_site.pk}/reports/tables.xlsx").content)
    )
    contents = {row[0]: row for row in workbook["Contents"].values}
    assert {name.replace("goal-", f"goal-{small_site.goals.first().pk}-") for name in get_tables()} <= contents.keys()
    assert {value for row in workbook["goals"].values for value in row} >= set(AMBIGUOUS_TEXTS)
    assert not any(cell.data_type == "f" or cell.hyperlink for sheet in workbook for row in sheet for cell in row)
    header, *rows = workbook["sessions"].values
    expected_ids = load_sessions(small_site).attributes["id"].to_list()
    assert [int(row[header.index("id")]) for row in rows[:7]] == expected_ids[:7]
    assert rows[-1][0] == contents["sessions"][3] == "Only the first 7 of 8 rows are here. The zip has all of them."
    assert workbook["sessions"].auto_filter.ref.endswith("8")
    device_cells = {header.value: cell for header, cell in workbook["devices"].columns}
    assert (device_cells["share"].value, device_cells["share"].number_format) == (1, "0.0%")
    guest_workbook = openpyxl.load_workbook(io.BytesIO(build_workbook(small_site, Segment(), Scope.AGGREGATES)))
    assert {"pages", "sessions"} & set(guest_workbook.sheetnames) == {"pages"}


def test_only_downloads_have_a_byte_order_mark(small_site, admin_client, api_client):
    url = f"/sites/{small_site.pk}"
    text = api_client().get(f"/api/v1{url}/tables/pages?format=csv").getvalue()
    assert text.startswith(b"page,")
    assert "/café".encode() in text
    assert admin_client.get(f"{url}/reports/tables/pages.csv").getvalue() == codecs.BOM_UTF8 + text
    archive = zipfile.ZipFile(io.BytesIO(admin_client.get(f"{url}/reports/tables.zip").getvalue()))
    assert archive.read("pages.csv") == codecs.BOM_UTF8 + text


def test_read_table_returns_a_typed_dataframe(transactional_db, small_site):
    sessions = webmine.read_table("example", "sessions", since=date(2026, 3, 2), through=["/", "/café"], device=None)
    expected_ids = load_sessions(small_site).attributes["id"].to_list()[3:]
    assert sessions["id"].tolist() == expected_ids
    assert sessions["start"][0] == pd.Timestamp("2026-03-02 00:00:10", tz="UTC")
    assert (sessions["views"].sum(), sessions["pages"][0]) == (10, "/ > /café")
    with pytest.raises(webmine.UserError, match=r"^There is no setting “devise”"):
        webmine.read_table("example", "pages", devise="phone")


def test_commands_and_pages_do_not_import_pandas():
    script = (
        "import sys; from webmine.cli.main import build_parser; from webmine.infra.startup import set_up_django;"
        "build_parser([]); set_up_django(); import webmine.urls; sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
