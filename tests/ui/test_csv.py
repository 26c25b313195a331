"""CSV export: formula escaping, value formats and chunking."""

import csv
import io
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from webmine.core.base import csv_export
from webmine.core.base.csv_export import iter_csv_chunks


def round_trip_csv(frame, add_columns=None):
    return list(csv.reader(io.StringIO("".join(iter_csv_chunks(frame, add_columns)), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\tx", "\rx", " =1", "＝1", "-1\n=2"])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_formula_is_escaped(text, dtype):
    assert round_trip_csv(pl.DataFrame({"page": pl.Series([text], dtype=dtype)})) == [["page"], ["'" + text]]


def test_numbers_and_plain_text_are_unchanged():
    frame = pl.DataFrame({"change": [-1.5], "count": [-3], "typed": ["-12.5"], "page": ["/a=b"]})
    assert round_trip_csv(frame)[1] == ["-1.5", "-3", "-12.5", "/a=b"]


def test_times_are_utc_and_page_lists_are_joined():
    start = pl.Series([datetime(2026, 10, 24, 23, 30, 17, 500_000, UTC), None]).dt.convert_time_zone("Asia/Tokyo")
    frame = pl.DataFrame({"start": start, "pages": [["/a", "/b"], ["=x"]]})
    assert round_trip_csv(frame)[1:] == [["2026-10-24T23:30:17Z", "/a > /b"], ["", "'=x"]]


def test_empty_frame_has_a_header():
    assert round_trip_csv(pl.DataFrame(schema={"a": pl.Int64, "b": pl.String})) == [["a", "b"]]


def test_chunks_get_added_columns_and_share_one_header(monkeypatch):
    monkeypatch.setattr(csv_export, "CHUNK_ROWS", 2)
    rows = round_trip_csv(pl.DataFrame({"n": range(5)}), lambda rows: rows.with_columns(twice=pl.col("n") * 2))
    assert rows == [["n", "twice"], *([str(n), str(2 * n)] for n in range(5))]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text(st.sampled_from('a/,"\n\r é=+-@1')), min_size=1, max_size=5))
def test_any_text_round_trips_except_for_a_leading_apostrophe(texts):
    rows = round_trip_csv(pl.DataFrame({"n": 0, "text": texts}))[1:]
    assert [text.removeprefix("'") for _, text in rows] == texts
    assert not any(text.startswith(("=", "@")) for _, text in rows)
