"""Helpers for Polars frames and expressions.

Rows are selected by indexing, as `Series.gather` takes three times as long: it converts and checks its indices again.
"""

from collections.abc import Callable
from datetime import date
from itertools import accumulate
from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

SHARE_DECIMALS = 12


def map_distinct(column: pl.Series, function: Callable[[pl.Series], pl.DataFrame]) -> pl.DataFrame:
    """Return `function(column)` for a text `column`, but evaluate each distinct value only once.

    Logs repeat their URLs, user agents and addresses many times. `function` must return one row for each value of its
    input, in which null is a value too.
    """
    return gather_rows(*evaluate_distinct(column, function))


def evaluate_distinct(
    column: pl.Series, function: Callable[[pl.Series], pl.DataFrame]
) -> tuple[pl.DataFrame, pl.Series]:
    """Return `function` of the distinct values of the text `column`, and the index of each row's value."""
    if not column.count():
        return function(column.head(1).cast(pl.String)), pl.zeros(len(column), pl.UInt32, eager=True)
    if column.dtype == pl.String:
        column = column.cast(pl.Categorical(pl.Categories.random()))
    codes = column.to_physical().cast(pl.UInt32)
    null_code = int(cast(int, codes.max())) + 1
    codes = (codes.fill_null(null_code) if codes.has_nulls() else codes).rechunk()
    is_present = np.zeros(null_code + 1, np.bool_)
    is_present[codes.to_numpy().astype(np.intp)] = True
    distinct_codes = np.flatnonzero(is_present)
    index_by_code = np.zeros(len(is_present), np.uint32)
    index_by_code[distinct_codes] = np.arange(len(distinct_codes))
    physical_codes = pl.Series(column.name, distinct_codes[distinct_codes < null_code]).cast(column.to_physical().dtype)
    values = physical_codes.cat.to(column.dtype).cast(pl.String)
    return function(values.append(values.clear(int(is_present[null_code]))).rechunk()), pl.Series(index_by_code)[codes]


def gather_rows(rows: pl.DataFrame, indices: pl.Series) -> pl.DataFrame:
    """Return `rows[indices]`, but repeat the value of a null or constant Boolean column instead of gathering it.

    Most logs lack most optional fields, and gathering a bitmap takes several times as long as gathering integers.
    """
    constants = {column.name: column.new_from_index(0, len(indices)) for column in rows if _is_constant(column)}
    if not constants:
        return rows.rechunk()[indices]
    gathered = rows.drop(*constants).rechunk()[indices].to_dict() if len(constants) < rows.width else {}
    return pl.DataFrame([(gathered | constants)[name] for name in rows.columns])


def _is_constant(column: pl.Series) -> bool:
    is_uniform_mask = column.dtype == pl.Boolean and not column.has_nulls() and column.sum() in (0, len(column))
    return len(column) > 0 and (is_uniform_mask or not column.count())


def gather_and_release(rows: pl.DataFrame, indices: pl.Series) -> pl.DataFrame:
    """Return `rows[indices]`, and empty `rows`. Each of its columns is freed before the next is copied."""
    return pl.DataFrame([gather_rows(rows.drop_in_place(name).to_frame(), indices)[:, 0] for name in rows.columns])


def partition_by_day(rows: pl.DataFrame, column: str = "day") -> dict[date, pl.DataFrame]:
    """Split `rows` by their date `column`, in ascending order of day. Each day's rows keep their order."""
    if not rows[column].is_sorted():
        rows = gather_rows(rows, rows.select(pl.arg_sort_by(column, maintain_order=True)).to_series())
    lengths, days = rows[column].rle().struct.unnest()
    runs = zip(days, lengths, accumulate(lengths), strict=True)
    return {day: rows.slice(end - length, length) for day, length, end in runs}


def split_at_offsets(values: pl.Series, offsets: NDArray[np.integer]) -> pl.Series:
    """Return the lists `values[offsets[i]:offsets[i + 1]]`, none of which may be empty."""
    list_indices = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    rows = pl.DataFrame({"list": list_indices, "values": values}).set_sorted("list")
    return rows.group_by("list", maintain_order=True).agg("values")["values"]


def compute_share(part: pl.Expr, total: pl.Expr | int) -> pl.Expr:
    """Return `part / total`, or null for 0 / 0.

    Polars multiplies by the reciprocal of a scalar divisor, so without rounding 49 / 49 would be less than 1.
    """
    return (part / total).round(SHARE_DECIMALS).fill_nan(None)
