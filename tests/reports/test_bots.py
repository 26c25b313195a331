"""The tables of bots, and the pages behind them."""

import csv
import io

import polars as pl
import pytest

from apps.dashboard import bots
from apps.ingestion.importing import import_paths
from apps.maintenance.backups import restore_backup
from apps.rollups.tables import BOT_TABLE
from apps.sites.models import Site
from apps.storage.locks import lock_site
from apps.storage.writing import increment_data_version
from tests.maintenance.make_fixture import FIXTURE_DIRECTORY
from tests.sessions.synthetic_traffic import DAY, GOOGLEBOT, Hit, simulate_visitors, write_log
from webmine.core.base.blocks import pack_block
from webmine.core.classification.visitor_lists import format_visitor_id
from webmine.core.sessions.bots import summarize_visitors, unpack_visitor_labels


@pytest.fixture
def crawled_site(site, tmp_path):
    hits = [
        Hit("192.0.2.1", 10, "/a", agent="GPTBot/1.1", size=100),
        Hit("192.0.2.2", 20, "/b", agent="GPTBot/1.2", size=3_000_000_000),
        Hit("192.0.2.2", DAY, "/c", agent="GPTBot/1.2", size=3_000_000_000),
        Hit("192.0.2.3", DAY, "/d", agent=GOOGLEBOT, size=7),
    ]
    import_paths(site, [write_log(tmp_path / "access.log", simulate_visitors(5) + hits)])
    site.refresh_from_db()
    return site


def test_the_bots_table_sums_the_versions_of_a_bot_in_the_period(crawled_site):
    table = BOT_TABLE.load_data(crawled_site, {}).frame
    assert table.columns[:4] == ["bot", "category", "requests", "bytes"]
    assert table[:, :4].rows() == [("GPTBot", "AI crawler", 3, 6_000_000_100), ("Googlebot", "search engine", 1, 7)]
    first_day = BOT_TABLE.load_data(crawled_site, {"until": "2026-03-01"}).frame
    assert first_day[:, :4].rows() == [("GPTBot", "AI crawler", 2, 3_000_000_100)]
    assert BOT_TABLE.load_data(crawled_site, {"since": "2030-01-01"}).frame.is_empty()


def test_the_requests_page_reads_only_the_newest_days_of_a_large_site(admin_client, crawled_site, monkeypatch):
    monkeypatch.setattr(bots, "MAX_SCANNED_REQUESTS", 1)
    url = f"/sites/{crawled_site.pk}/rules/programs/requests/"
    query = {"agent": format_visitor_id(bots.compute_agent_ids(pl.Series(["GPTBot/1.2"])).item())}
    assert "without 1 earlier day" in admin_client.get(url, query).text
    download = admin_client.get(url, {**query, "csv": "requests"}).getvalue().decode()
    assert [row["url"] for row in csv.DictReader(io.StringIO(download))] == ["/c"]


@pytest.mark.parametrize(
    ("query", "status"), [("", 400), ("visitor=zz", 400), (f"visitor={'f' * 16}", 200), (f"agent={'0' * 16}", 200)]
)
def test_the_requests_page_answers_an_unknown_id(admin_client, crawled_site, query, status):
    assert admin_client.get(f"/sites/{crawled_site.pk}/rules/programs/requests/?{query}").status_code == status


@pytest.mark.parametrize("label_column", ["verdict", "label"])
def test_blocks_with_other_columns_and_reasons_are_read(label_column):
    reasons = ["RETIRED", "NAMED", "DECLARED"]
    legacy_rows = pl.DataFrame({"visitor": [1, None, None], "agent": ["a", "b", "curl/8"], "requests": [3, 2, 1]})
    legacy_rows = legacy_rows.cast({"visitor": pl.UInt64, "agent": pl.Categorical, "requests": pl.UInt32})
    labels = unpack_visitor_labels(
        [pack_block(legacy_rows.with_columns(pl.Series(label_column, reasons, pl.Enum(reasons))))]
    )
    # An earlier release listed a marked visitor by its agent, so that row has no entry to overrule it.
    assert summarize_visitors(labels)["entry"].to_list() == ["0000000000000001", None, 'agent:"curl/8"']
    assert summarize_visitors(labels).select("bot", "category", "bytes").row(-1) == ("curl", "library", None)


def test_a_site_of_the_first_release_shows_its_bots_before_its_upgrade(transactional_db, client, django_user_model):
    restore_backup(FIXTURE_DIRECTORY / "0.1.0.zip", replace=True)
    site = Site.objects.get()
    client.force_login(django_user_model.objects.get())
    url = f"/sites/{site.pk}/rules/programs/"
    assert "No bots were detected" in client.get(url).text

    # The fixture has no bots, so one day gets a block as that release wrote it.
    day = site.days.earliest("day")
    types = {"agent": pl.Categorical, "requests": pl.UInt32, "verdict": pl.Enum(["NAMED", "DECLARED"])}
    row = {"day": day.day, "agent": "GPTBot/1.2", "requests": 4, "verdict": "DECLARED"}
    with lock_site(site):
        site.days.filter(pk=day.pk).update(visitor_labels=pack_block(pl.DataFrame([row], schema_overrides=types)))
        increment_data_version(site)
    site.refresh_from_db()
    assert "AI crawler" in client.get(url).text
    for view in ("bots/", "bots/companies/", "health/"):  # its days have no rollups yet
        assert client.get(f"/sites/{site.pk}/{view}").status_code == 200
