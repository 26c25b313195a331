"""Converting Polars frames to pandas. Polars' own conversion needs PyArrow, which is large."""

import pandas as pd
import polars as pl


def convert_to_pandas(frame: pl.DataFrame) -> pd.DataFrame:
    """Integers and booleans with nulls get pandas' nullable types, so that 64-bit ids stay exact."""
    return pd.DataFrame({column.name: _convert_column(column) for column in frame})


def _convert_column(column: pl.Series) -> pd.Series:
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return pd.Series(column.to_numpy()).dt.tz_localize("UTC")
    if dtype.is_integer() and dtype != pl.UInt64:
        column = column.cast(pl.Int64)  # a difference of unsigned counts would wrap around
    if column.has_nulls() and (dtype.is_integer() or dtype == pl.Boolean):
        return pd.Series(column.to_list(), dtype=str(column.dtype) if dtype.is_integer() else "boolean")
    if dtype.is_decimal():
        column = column.cast(pl.Float64)
    if dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean:
        return pd.Series(column.to_numpy(writable=True))
    return pd.Series(column.to_list(), dtype=object if dtype.is_nested() else "str")
