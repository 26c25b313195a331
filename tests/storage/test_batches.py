"""Tables of sessions that are read a few days at a time."""

import io
from argparse import Namespace
from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from apps.analysis import batches
from apps.analysis.cache import clear_cache
from apps.analysis.tables import get_tables
from apps.dashboard.tables import SESSION_TABLE
from apps.storage.loading import Snapshot
from tests.storage.visit_lines import FIRST_DAY, format_visit, generate_lines
from webmine.cli import table as table_command
from webmine.core.segments.segment import Segment


@pytest.fixture
def loaded_counts(monkeypatch):
    """The session count of each period that is loaded."""
    counts, read_sessions = [], Snapshot.read_sessions

    def record_count(*arguments):
        counts.append(len(sessions := read_sessions(*arguments)))
        return sessions

    monkeypatch.setattr(Snapshot, "read_sessions", record_count)
    return counts


@pytest.mark.parametrize("query", ["", "&sessions.sort=start", "&sessions.q=day3&visitors=new"])
def test_an_export_in_batches_equals_one_made_at_once(site, import_lines, admin_client, monkeypatch, query):
    def export_csv():
        page = admin_client.get(f"/sites/{site.pk}/sessions/?csv=sessions{query}").getvalue()
        return page, "".join(SESSION_TABLE.iter_csv(site, {}))

    import_lines(generate_lines(1, range(10)))
    expected = export_csv()
    monkeypatch.setattr(batches, "BATCH_SESSIONS", 25)
    assert export_csv() == expected
    assert expected[0].count(b"\n") > 1


@pytest.mark.parametrize("name", ["sessions", "assignments"])
@pytest.mark.parametrize("values", [{}, {"through": "/a", "since": "2026-01-27"}])
def test_a_slice_loads_only_batches_and_equals_that_of_the_whole(
    site, import_lines, monkeypatch, loaded_counts, name, values
):
    import_lines(generate_lines(1, range(10)))
    definition = get_tables()[name]
    expected = definition.load_data(site, values).get_slice(0, None)
    clear_cache()
    loaded_counts.clear()
    monkeypatch.setattr(batches, "BATCH_SESSIONS", 25)
    for offset, length in (0, 1000), (0, 0), (7, 30), (len(expected) - 1, 5), (1000, 5):
        rows, total_count, _ = definition.read_slice(site, values, offset, length)
        assert_frame_equal(rows, expected.slice(offset, length))
        assert total_count == len(expected)
    assert max(loaded_counts) <= 25


def test_parquet_is_written_in_batches(site, import_lines, monkeypatch, loaded_counts):
    import_lines(generate_lines(1, range(10)))
    monkeypatch.setattr(batches, "BATCH_SESSIONS", 25)
    monkeypatch.setattr("sys.stdout", output := io.TextIOWrapper(io.BytesIO()))
    table_command.run(Namespace(site=site.name, table="sessions", settings=[], parquet=True))
    assert max(loaded_counts) <= 25
    assert_frame_equal(pl.read_parquet(output.buffer.getvalue()), SESSION_TABLE.load_data(site, {}).get_slice(0, None))


@pytest.mark.parametrize("values", [{"site_search": "tea"}, {"excluding": "site_search=tea"}])
def test_a_search_term_counts_its_visitors_over_all_batches(site, import_lines, monkeypatch, values):
    visits = (format_visit(100 + day, FIRST_DAY + timedelta(day), ["/", "/search?q=tea"]) for day in range(6))
    import_lines([*generate_lines(1, range(6)), *(line for visit in visits for line in visit)])
    expected = "".join(SESSION_TABLE.iter_csv(site, values))
    monkeypatch.setattr(batches, "BATCH_SESSIONS", 25)
    assert len(batches.split_segment(site, Segment())) > 1
    assert "".join(SESSION_TABLE.iter_csv(site, values)) == expected
    assert expected.count("/search") == (6 if "site_search" in values else 0)
