"""Inserting frames with COPY in its binary format, which takes PostgreSQL about a third less time than text.

psycopg encodes that format only row by row. It is specified under "Binary Format" in PostgreSQL's page on COPY.
"""

import struct
from datetime import UTC, datetime
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from django.db import connection
from numpy.typing import NDArray

from webmine.core.base.scans import run_scan

HEADER, TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), struct.pack(">h", -1)
POSTGRES_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
ELEMENT_OIDS: dict[pl.DataType, int] = {pl.Int64(): 20, pl.Int32(): 23}
LENGTH_BYTES, NULL_LENGTH = 4, -1  # of the integer that precedes each value
ARRAY_HEADER_BYTES = 20

type Bytes = NDArray[np.uint8]
type Ints = NDArray[np.int64]


class CopyData(NamedTuple):
    """Encoded rows. Another thread can encode them while the server inserts earlier ones."""

    columns: list[str]
    tuples: Bytes

    @classmethod
    def from_frame(cls, rows: pl.DataFrame) -> Self:
        """Each integer column of `rows` must have the width of its table column. Lists must not be null or empty."""
        field_counts = _pack_records(np.full(len(rows), rows.width, np.int16))
        return cls(rows.columns, _concat_by_row(field_counts, *map(_encode_column, rows)).data)


def copy_to_table(table: str, data: CopyData) -> None:
    statement = f"COPY {table} ({', '.join(map(connection.ops.quote_name, data.columns))}) FROM STDIN (FORMAT binary)"
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.cursor.copy(statement) as copy:
        for buffer in (HEADER, data.tuples.data, TRAILER):
            copy.write(buffer)


class _Slices(NamedTuple):
    """One slice of `data` for each row."""

    data: Bytes
    starts: Ints
    sizes: Ints


def _encode_column(column: pl.Series) -> _Slices:
    """Return each value of `column`, preceded by its length."""
    if column.dtype == pl.List:
        return _encode_lists(column)
    if column.dtype == pl.String:
        return _encode_texts(column)
    if column.dtype == pl.Datetime:
        column = (column - POSTGRES_EPOCH).dt.total_microseconds()
    values, is_null = column.fill_null(strategy="zero").to_numpy(), column.is_null().to_numpy()
    slices = _pack_records(np.where(is_null, np.int32(NULL_LENGTH), np.int32(values.itemsize)), values)
    slices.sizes[is_null] = LENGTH_BYTES
    return slices


def _encode_texts(column: pl.Series) -> _Slices:
    if "\0" in (contents := column.str.join().item()):  # the type `text` cannot hold it
        return _encode_texts(column.str.replace_all("\0", "\N{REPLACEMENT CHARACTER}"))
    lengths = column.str.len_bytes().cast(pl.Int32).fill_null(NULL_LENGTH).to_numpy()
    sizes = lengths.clip(0).astype(np.int64)
    data = np.frombuffer(bytearray(contents, "utf-8"), np.uint8)
    return _concat_by_row(_pack_records(lengths), _Slices(data, sizes.cumsum() - sizes, sizes))


def _encode_lists(column: pl.Series) -> _Slices:
    values, counts = column.explode(), column.list.len().to_numpy().astype(np.int64)
    elements, first_indices = _concat_by_row(_encode_column(values)), counts.cumsum() - counts
    sizes = np.add.reduceat(elements.sizes, first_indices)
    # The length is followed by the dimension count, a flag for nulls, the element type, the size and the lower bound.
    fields = np.broadcast_arrays(
        sizes + ARRAY_HEADER_BYTES, 1, values.has_nulls(), ELEMENT_OIDS[values.dtype], counts, 1
    )
    headers = _pack_records(*(field.astype(np.int32) for field in fields))
    return _concat_by_row(headers, _Slices(elements.data, elements.starts[first_indices], sizes))


def _pack_records(*fields: NDArray[Any]) -> _Slices:
    """Return each row's values of `fields` in network byte order."""
    records = np.rec.fromarrays(fields, [("", field.dtype.newbyteorder(">")) for field in fields])
    size = records.itemsize
    return _Slices(records.view(np.uint8, np.ndarray), np.arange(len(records)) * size, np.full(len(records), size))


def _concat_by_row(*parts: _Slices) -> _Slices:
    """Return each row's slices of all `parts` as one. The rows are consecutive in the result's `data`."""
    sizes = reduce(np.add, (part.sizes for part in parts))
    starts, data = sizes.cumsum() - sizes, np.empty(sizes.sum(), np.uint8)
    cursors = starts.copy()
    for part in parts:
        run_scan(_append_slices, cursors, part.data, part.starts, part.sizes, data)
    return _Slices(data, starts, sizes)


def _append_slices(cursors: Ints, source: Bytes, starts: Ints, sizes: Ints, target: Bytes) -> None:
    """Copy each row's slice of `source` to its cursor in `target`, and advance that cursor."""
    for row in range(len(cursors)):
        start, cursor, size = starts[row], cursors[row], sizes[row]
        target[cursor : cursor + size] = source[start : start + size]
        cursors[row] += size
