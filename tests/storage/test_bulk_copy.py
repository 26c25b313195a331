"""The binary COPY encoder, against what PostgreSQL reads back."""

import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from django.db import DataError, connection, transaction

from webmine.core.base import scans
from webmine.infra.bulk_copy import CopyData, copy_to_table

TEXTS = ["", "\\N", "\\.", 'a\tb\r\n"c",\\t\\', "é日本😀", "x" * 70_000]
TIMES = [datetime(2000, 1, 1, tzinfo=UTC) + timedelta(days=days, milliseconds=1) for days in (-9_000, 0, 9_000)]
# Each column's SQL type, its Polars type, and the values to choose from.
COLUMNS = {
    "small": ("integer", pl.Int32, [None, -(2**31), -1, 0, 2**31 - 1]),
    "large": ("bigint", pl.Int64, [None, -(2**63), -1, 0, 2**63 - 1]),
    "flag": ("boolean", pl.Boolean, [None, False, True]),
    "name": ("text", pl.String, [None, *TEXTS]),
    "start": ("timestamptz", pl.Datetime("ms", "UTC"), [None, *TIMES]),
    "smalls": ("integer[]", pl.List(pl.Int32), [[None], [0], [-1, None, 7], list(range(300))]),
    "larges": ("bigint[]", pl.List(pl.Int64), [[2**63 - 1], [1, -(2**63)]]),
}


@pytest.fixture(params=[0, 10**9], ids=["compiled", "interpreted"])
def table_cursor(request, site, monkeypatch):
    monkeypatch.setattr(scans, "MIN_COMPILED_ROWS", request.param)
    definitions = ", ".join(f"{name} {sql_type}" for name, (sql_type, _, _) in COLUMNS.items())
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(f"CREATE TEMPORARY TABLE copied (position serial, {definitions})")
        yield cursor
        transaction.set_rollback(True)


def copy_and_select(cursor, rows):
    cursor.execute("TRUNCATE copied")
    copy_to_table("copied", CopyData.from_frame(rows))
    cursor.execute(f"SELECT {', '.join(rows.columns)} FROM copied ORDER BY position")
    return cursor.fetchall()


def test_random_rows_are_read_back_unchanged(table_cursor):
    rng, schema = random.Random(1), {name: dtype for name, (_, dtype, _) in COLUMNS.items()}
    for row_count in [1] * 20 + [2, 3, 200]:
        expected = [tuple(rng.choice(values) for _, _, values in COLUMNS.values()) for _ in range(row_count)]
        rows = pl.DataFrame(expected * 2, schema, orient="row").tail(row_count)  # a slice, as batches are
        assert copy_and_select(table_cursor, rows) == expected


def test_nul_is_replaced(table_cursor):
    assert copy_and_select(table_cursor, pl.DataFrame({"name": ["a\0", "b"]})) == [
        ("a\N{REPLACEMENT CHARACTER}",),
        ("b",),
    ]


def test_an_integer_of_another_width_is_rejected(table_cursor):
    with pytest.raises(DataError, match="incorrect binary data format"):
        copy_and_select(table_cursor, pl.DataFrame({"small": [1]}, {"small": pl.Int64}))
