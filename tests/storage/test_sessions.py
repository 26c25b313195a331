"""Session and page rows, their ids, and the partitions that serve a period."""

import random
import re
import shutil
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from django.db import connection
from polars.testing import assert_frame_equal

from apps.analysis.cache import clear_cache
from apps.analysis.sessions import get_session_or_404, load_sessions
from apps.dashboard.deletion import delete_site
from apps.dashboard.tasks import precompute_pages
from apps.ingestion.undo import delete_import
from apps.jobs.dispatch import run_inline
from apps.jobs.models import Job
from apps.storage import disk_cache, loading
from apps.storage.locks import lock_site
from apps.storage.models import Page, Session
from apps.storage.rows import filter_visitor_sessions
from apps.traffic.tables import PAGE_TABLE
from tests.storage.visit_lines import FIRST_DAY, format_visit, generate_lines
from webmine.core.segments.segment import Segment
from webmine.core.sessions.ids import compute_session_ids
from webmine.core.sessions.queries import select_failures
from webmine.core.traffic.pages import build_page_table


def assert_rows_match_partitions(site):
    sessions, names = load_sessions(site), dict(site.pages.values_list("id", "name"))
    expected = zip(sessions.attributes["id"], sessions.attributes["start"], sessions.format_routes(), strict=True)
    rows = [(row.id, row.start, " > ".join(names[page] for page in row.page_ids)) for row in site.sessions.all()]
    assert sorted(rows) == sorted(expected)
    assert sorted(names.values()) == sessions.page_names.to_list()


@pytest.mark.parametrize("seed", range(2))
def test_rows_follow_imports_and_undos(site, import_lines, monkeypatch, seed):
    monkeypatch.setattr("apps.storage.rows.ROW_BATCH_SIZE", 7)
    imports = [import_lines(generate_lines(seed + index, days)) for index, days in enumerate([[3, 4], [0, 2], [4, 9]])]
    imports.append(import_lines(["/a /x\n", "/x\n"], "seq"))
    for log_import in random.Random(seed).sample(imports, len(imports)):
        assert_rows_match_partitions(site)
        with lock_site(site):
            log_import.site = site
            delete_import(log_import, Job(site=site))
    assert not Session.objects.exists() and not Page.objects.exists()


def test_sessions_of_a_visitor_are_found_on_all_days(site, import_lines):
    import_lines(generate_lines(1, range(6)))
    import_lines(["/a /x\n"], "seq")
    visitors = set(site.sessions.exclude(visitor=None).values_list("visitor", flat=True))
    assert min(visitors) < 0 < max(visitors)
    for visitor in visitors:
        assert set(filter_visitor_sessions(site, visitor % 2**64)) == set(site.sessions.filter(visitor=visitor))
    assert not filter_visitor_sessions(site, 1).exists()


def test_a_row_has_the_columns_of_its_session(site, import_lines):
    import_lines(format_visit(1, FIRST_DAY, ["/", "/a", "/c"]))
    row, names = site.sessions.get(), dict(site.pages.values_list("id", "name"))
    assert (names[row.landing_page_id], names[row.exit_page_id], row.view_count) == ("/", "/c", 3)
    assert (row.duration_seconds, row.dwell_seconds) == (120, [60, 60, None])
    assert (row.channel, row.source, row.device) == ("search", "Google", "desktop")


@pytest.mark.parametrize("max_partition_sessions", [30, 1000])
def test_a_period_equals_the_filtered_whole(site, import_lines, monkeypatch, max_partition_sessions):
    monkeypatch.setattr(loading, "MAX_PARTITION_SESSIONS", max_partition_sessions)
    import_lines(generate_lines(1, range(14)))
    import_lines(["/a /x\n"], "seq")
    whole, generator = load_sessions(site), random.Random(2)
    for _ in range(15):
        days = sorted(FIRST_DAY.date() + timedelta(generator.randint(-1, 15)) for _ in range(2))
        since, until = (generator.choice([day, day, day, None]) for day in days)
        segment = Segment(since=since, until=until)
        actual, expected = load_sessions(site, segment), segment.select_sessions(whole)
        assert_frame_equal(actual.attributes, expected.attributes)
        assert np.array_equal(actual.page_ids, expected.page_ids) and np.array_equal(actual.offsets, expected.offsets)
        assert_frame_equal(select_failures(actual, (since, until)), select_failures(expected, (since, until)))
    timed = whole.attributes.filter(pl.col("start").is_not_null())
    assert timed["new"].equals(timed["visitor"].is_first_distinct())
    assert len(whole.failures) and not whole.attributes["new"].all()


def test_only_the_partitions_of_the_period_and_of_the_import_are_built(site, import_lines, monkeypatch):
    built_months, build_partition = [], loading.Snapshot.build_partition

    def record_build(snapshot, blocks):
        built_months.append(blocks[0].day.month)
        return build_partition(snapshot, blocks)

    monkeypatch.setattr(loading.Snapshot, "build_partition", record_build)
    import_lines(generate_lines(1, [0, 1, 12, 13]))
    load_sessions(site, Segment(since=date(2026, 2, 1)))
    assert built_months == [2]
    load_sessions(site)
    import_lines(generate_lines(2, [20]))
    load_sessions(site)
    assert built_months == [2, 1, 2]


@pytest.mark.parametrize("damage", [shutil.rmtree, lambda root: [path.write_bytes(b"x") for path in root.glob("*/*")]])
def test_deleted_or_damaged_files_are_built_again(site, import_lines, damage):
    import_lines(generate_lines(1, range(3)))
    expected = load_sessions(site).format_routes().to_list()
    damage(disk_cache.get_cache_root())
    clear_cache()
    assert load_sessions(site).format_routes().to_list() == expected


def test_a_deleted_site_leaves_no_rows_or_files(site, import_lines):
    import_lines(generate_lines(1, range(2)))
    load_sessions(site)
    delete_site(site)
    assert not Session.objects.exists() and not Page.objects.exists()
    assert list(disk_cache.get_cache_root().iterdir()) == []


def test_a_link_opens_the_same_session_after_older_and_newer_imports(site, import_lines, admin_client):
    lines = list(format_visit(200, FIRST_DAY + timedelta(days=5, minutes=-1), ["/before", "/after", "/last"]))
    import_lines(lines[2:])
    (session_id,), page_id = load_sessions(site).attributes["id"], site.pages.get(name="/last").id
    import_lines(generate_lines(1, [0, 9]))
    assert site.sessions.filter(id=session_id).exists()
    import_lines(lines[:2])  # the session now starts on the previous day
    for section in ("sessions", "profiles/sessions"):
        load_sessions(site, Segment(profile="none"))
        text = admin_client.get(f"/sites/{site.pk}/{section}/{session_id}/").text
        assert "/before" in text and "/last" in text
    assert site.pages.get(name="/last").id == page_id


def test_simultaneous_sessions_of_one_visitor_get_distinct_ids():
    ids = compute_session_ids(np.array([7, 5, 5, 5]), np.array([1, 9, 9, 2], np.uint64))
    assert len(set(ids)) == 4 and ids.argmax() == 0


def test_sessions_are_not_new_once_an_older_log_has_their_visitor(site, import_lines):
    february = Segment(since=date(2026, 2, 1))
    import_lines(
        line for visitor in (1, 2) for line in format_visit(visitor, FIRST_DAY + timedelta(10, visitor), ["/"])
    )
    assert load_sessions(site, february).attributes["new"].to_list() == [True, True]
    import_lines(format_visit(2, FIRST_DAY, ["/"]))
    assert load_sessions(site, february).attributes["new"].to_list() == [True, False]


def test_a_session_number_opens_that_session(site, import_lines):
    import_lines(generate_lines(1, [0, 1, 9]))
    import_lines(["/a /x\n"], "seq")
    ids = load_sessions(site).attributes["id"]
    assert [get_session_or_404(site, str(number), "page").attributes["id"][0] for number in range(len(ids))] == list(
        ids
    )


def test_precomputed_tables_are_served_without_loading_sessions(site, import_lines, monkeypatch):
    import_lines(generate_lines(1, range(3)))
    expected = build_page_table(load_sessions(site))
    run_inline(precompute_pages, site)
    clear_cache()
    monkeypatch.setattr(loading.Snapshot, "read_sessions", lambda *arguments: pytest.fail("Sessions were loaded."))
    assert_frame_equal(PAGE_TABLE.load_data(site, {}).frame, expected)


def test_the_documented_sql_examples_run(site, import_lines, settings):
    import_lines(generate_lines(1, range(3)))
    statements = re.findall(
        r"```sql\n(SELECT.*?|WITH.*?)```", (settings.BASE_DIR / "docs/database.md").read_text(), re.S
    )
    assert len(statements) == 3
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement.replace("site_id = 1", f"site_id = {site.pk}"))
            assert cursor.fetchall()
