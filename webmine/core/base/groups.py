"""Sorting rows into groups, and operating on the runs of consecutive rows that result.

Polars would hash each row again for every such operation, which takes several times as long.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.base.scans import run_scan

NONE = -1  # as a code or a row index

type Ints = NDArray[np.int64]
type Indices = NDArray[np.int32]


def starts_run(column: str) -> pl.Expr:
    """Whether a row has another value in `column` than the row before it."""
    return pl.col(column).ne_missing(pl.col(column).shift())


def arg_sort_groups(rows: pl.DataFrame, group: str, *keys: str | pl.Expr) -> pl.Series:
    """Return the indices that make each `group` of `rows` consecutive, and sort it stably by `keys`.

    Groups keep the order of their first rows. A log is nearly in time order, so gathering then stays in the CPU cache.
    `group` is a UInt64 hash without nulls. `keys` are integers or times, in which null sorts first.
    """
    first_rows, order = find_first_equal(rows[group]), np.empty(len(rows), np.int32)
    cursors = np.bincount(first_rows)  # by each group's first row: its size, and then its next position in `order`
    groups = np.flatnonzero(cursors)
    offsets = np.concatenate([[0], cursors[groups].cumsum()])
    cursors[groups] = offsets[:-1]
    key_matrix = np.empty((len(keys), len(rows)), np.int64)
    for index, key in enumerate(keys):
        key_matrix[index] = rows.select(key).to_series().to_physical().cast(pl.Int64).fill_null(-(2**63)).to_numpy()
    run_scan(_sort_groups, first_rows, cursors, offsets, key_matrix, order)
    return pl.Series("index", order.view(np.uint32))


def find_first_equal(hashes: pl.Series) -> Indices:
    """Return, for each of the UInt64 `hashes`, the index of the first that equals it. There must be no null."""
    slots, first_rows = np.zeros(2 ** (len(hashes) * 5 // 4).bit_length(), np.int32), np.empty(len(hashes), np.int32)
    run_scan(_probe_hash_table, _to_read_only_array(hashes).view(np.int64), slots, first_rows)
    return first_rows


def _probe_hash_table(hashes: Ints, slots: Indices, first_rows: Indices) -> None:
    """Fill `first_rows`. `slots` is a hash table with linear probing, which holds each first row plus 1."""
    for index in range(len(hashes)):
        slot = hashes[index] & len(slots) - 1
        while slots[slot] and hashes[slots[slot] - 1] != hashes[index]:
            slot = slot + 1 & len(slots) - 1
        if not slots[slot]:
            slots[slot] = index + 1
        first_rows[index] = slots[slot] - 1


def _sort_groups(first_rows: Indices, cursors: Ints, offsets: Ints, keys: Ints, order: Indices) -> None:
    """Fill `order` by a counting sort, and then Shellsort each group, which is fast if it is nearly in order."""
    for index in range(len(first_rows)):
        order[cursors[first_rows[index]]] = index
        cursors[first_rows[index]] += 1
    for group in range(len(offsets) - 1):
        start, end, gap = offsets[group], offsets[group + 1], 1
        while gap * 12 < end - start:
            gap = 3 * gap + 1
        while gap:
            for position in range(start + gap, end):
                row, target = order[position], position
                while target - gap >= start and _is_row_before(keys, row, order[target - gap]):
                    order[target] = order[target - gap]
                    target -= gap
                order[target] = row
            gap //= 3


def _is_row_before(keys: Ints, row: int, other_row: int) -> bool:
    for key in range(len(keys)):
        if keys[key, row] != keys[key, other_row]:
            return bool(keys[key, row] < keys[key, other_row])
    return row < other_row


def find_in_run(
    rows: pl.DataFrame, group: str, column: str, query: str | None = None, where: pl.Expr | None = None
) -> pl.Series:
    """For each row, return the index of the first row of its run of `group` whose `column` equals its `query`, or NONE.

    Only the rows that meet `where` are found. `query` defaults to `column` in those rows. Both are categorical or are
    small integers, and null and NONE equal nothing.
    """
    values = _get_codes(rows, column, where)
    queries = values if query is None else _get_codes(rows, query)
    first_rows = np.full(max(values.max(initial=0), queries.max(initial=0)) + 2, NONE, np.int32)
    matches = np.empty(len(rows), np.int32)
    run_scan(_match_codes, values, queries, _get_run_offsets(rows, group), first_rows, matches)
    return pl.Series(matches)


def is_first_in_run(rows: pl.DataFrame, group: str, column: str, where: pl.Expr | None = None) -> pl.Expr:
    """Whether a row is the first of its run of `group` to meet `where` with its value of `column`."""
    return pl.lit(find_in_run(rows, group, column, where=where) == pl.int_range(len(rows), dtype=pl.Int32, eager=True))


def _get_codes(rows: pl.DataFrame, column: str, where: pl.Expr | None = None) -> Indices:
    test = pl.col(column).is_not_null() if where is None else pl.col(column).is_not_null() & where
    codes = pl.when(test).then(pl.col(column).to_physical().cast(pl.Int32, wrap_numerical=True)).otherwise(NONE)
    return _to_read_only_array(rows.select(codes).to_series())


def _match_codes(values: Indices, queries: Indices, offsets: Ints, first_rows: Indices, matches: Indices) -> None:
    """Fill `matches`. `first_rows[code + 1]` is the first row of `code` in the latest run that has it."""
    for run in range(len(offsets) - 1):
        start, end = offsets[run], offsets[run + 1]
        for index in range(end - 1, start - 1, -1):
            first_rows[np.uint32(values[index] + 1)] = index
        first_rows[0] = NONE
        for index in range(start, end):
            match = first_rows[np.uint32(queries[index] + 1)]
            matches[index] = match if match >= start else NONE


def aggregate_runs(
    rows: pl.DataFrame, group: str, firsts: Sequence[str] = (), minima: Sequence[str] = (), maxima: Sequence[str] = ()
) -> pl.DataFrame:
    """Return a row for each run of `group`, with the sum of each column that is not in `firsts`, `minima` or `maxima`.

    Nulls are ignored. The sum of a Boolean column is its count of true values.
    """
    bounds = _get_run_offsets(rows, group)
    offsets = bounds[:-1]

    def count_true(mask: pl.Series) -> pl.Series:
        if not mask.any():
            return pl.zeros(len(offsets), pl.UInt32, eager=True).alias(mask.name)
        ones = pl.when(mask).then(pl.lit(1, pl.UInt32)).otherwise(pl.lit(0, pl.UInt32))  # faster than a cast
        totals = pl.select(ones).to_series().to_numpy().cumsum(dtype=np.uint32)
        return pl.Series(mask.name, np.diff(totals[bounds[1:] - 1], prepend=np.uint32(0)))

    def aggregate_column(column: pl.Series) -> pl.Series:
        if column.name in (group, *firsts):
            return column.gather(offsets)
        if column.dtype == pl.Boolean:
            counts = count_true(~column if column.name in minima else column)
            return counts == 0 if column.name in minima else counts > 0 if column.name in maxima else counts
        if column.name not in (*minima, *maxima):
            return pl.Series(column.name, np.add.reduceat(column.fill_null(0).to_numpy(), offsets))
        function, neutral = (np.minimum, column.max()) if column.name in minima else (np.maximum, column.min())
        if neutral is None:
            return column.gather(offsets)
        values = function.reduceat(column.fill_null(neutral).to_physical().to_numpy(), offsets)
        extrema = pl.Series(column.name, values).cast(column.dtype)
        return extrema.set(count_true(column.is_not_null()) == 0, None) if column.has_nulls() else extrema

    return pl.DataFrame(list(map(aggregate_column, rows)))


def _get_run_offsets(rows: pl.DataFrame, group: str) -> Ints:
    """Return the index of the first row of each run, followed by the row count."""
    groups = rows[group].to_numpy()
    return np.flatnonzero(np.concatenate([[True], groups[1:] != groups[:-1], [len(rows) > 0]]))


def _to_read_only_array(column: pl.Series) -> NDArray[Any]:
    """Polars returns a writable array only if it has to copy, and Numba would compile a scan again for that type."""
    array = column.to_numpy()
    array.flags.writeable = False
    return array
