"""The same sixteen sessions result from many formats and encodings. Real logs are almost entirely readable."""

import csv
from datetime import UTC, datetime
from pathlib import Path

import pytest

from apps.analysis.sessions import load_sessions
from apps.ingestion.importing import import_paths
from apps.ingestion.models import ImportFile
from tests.logs.helpers import CASES, join_lines, read_path
from tests.logs.log_writers import IIS_FIELDS, Hit, format_iis
from webmine.core.base.outcomes import Outcome

EXPECTED = Path(__file__).with_name("expected.csv").read_text(encoding="utf-8").splitlines()
EXPORTS = Path(__file__).with_name("exports")
DATA = Path(__file__).parents[3] / "shared" / "data"


def import_sessions(site, path):
    """Import `path` and return the start and the pages of each session."""
    import_paths(site, [path])
    sessions = load_sessions(site)
    starts = sessions.attributes["start"].dt.to_string("%Y-%m-%dT%H:%M:%SZ")
    return [*map(list, zip(starts, sessions.format_routes(), strict=True))]


@pytest.mark.parametrize("case", sorted(CASES.iterdir()), ids=lambda case: case.name)
def test_case_gives_expected_sessions(site, case):
    assert import_sessions(site, case) == list(csv.reader(EXPECTED[1:]))


@pytest.mark.parametrize("path", sorted([*EXPORTS.glob("*.gz"), *EXPORTS.glob("*.xlsx")]), ids=lambda path: path.name)
def test_vendor_export_gives_expected_sessions(site, path):
    expected = (EXPORTS / "expected.csv").read_text(encoding="utf-8").splitlines()
    assert import_sessions(site, path) == list(csv.reader(expected[1:]))


def test_hash_routes_are_distinct_pages(site, tmp_path):
    urls = ["/#/", "/?utm_source=x#/docs?tab=1", "/#!/pricing#faq", "/about#team"]
    referrers = ["", *(f"https://example.org{url}" for url in ["/#/", "/#/docs", "/#!/pricing"])]
    rows = [f"u1,2026-10-24T10:0{n}:00Z,https://example.org{url},{referrers[n]}" for n, url in enumerate(urls)]
    (path := tmp_path / "views.csv").write_text(join_lines(["user_id,timestamp,url,referrer", *rows]))
    assert import_sessions(site, path) == [["2026-10-24T10:00:00Z", "/#/ > /#/docs > /#!/pricing > /about"]]


def test_azure_log_id_does_not_turn_reloads_into_steps(site, tmp_path):
    urls = ["/?X-ARR-LOG-ID={}", "/docs?X-ARR-LOG-ID={}", "/docs?X-ARR-CACHE-HIT=0&X-ARR-LOG-ID={}&SERVER-STATUS=200"]
    start = datetime(2026, 10, 24, 10, tzinfo=UTC)
    lines = [format_iis(Hit(start.replace(minute=n), "192.0.2.7", url.format(n))) for n, url in enumerate(urls)]
    (path := tmp_path / "azure.log").write_text(join_lines([IIS_FIELDS, *lines]))
    assert import_sessions(site, path) == [["2026-10-24T10:00:00Z", "/ > /docs"]]


def test_import_names_the_encoding_of_a_windows_csv(site, tmp_path):
    rows = ["user_id,timestamp,url", "u1,2026-10-24T10:00:00Z,/", "u1,2026-10-24T10:01:00Z,/café"]
    (path := tmp_path / "views.csv").write_text(join_lines(rows), encoding="cp1252")
    assert import_sessions(site, path) == [["2026-10-24T10:00:00Z", "/"]]
    assert "encoding is not UTF-8, so 1 of its rows" in ImportFile.objects.get().note
    path.write_text(join_lines(rows), encoding="utf-8-sig")
    assert import_sessions(site, path) == [["2026-10-24T10:00:00Z", "/ > /café"]]


@pytest.mark.parametrize("log", [*DATA.glob("*.log.gz"), *DATA.glob("*.tsv.gz")], ids=lambda log: log.name)
def test_real_log_is_readable(log):
    result = read_path(log)
    assert result.line_counts.count_outcome(Outcome.UNREADABLE) <= len(result.requests) / 1_000
