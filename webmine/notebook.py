"""`webmine.read_table`, for notebooks and scripts.

It runs `webmine table` in a subprocess. Django would change the caller's time zone, logging and settings, and refuses
queries in a thread with an event loop, as a notebook's is.
"""

import subprocess
import sys
import warnings
from collections.abc import Iterator
from datetime import datetime

import pandas as pd
import polars as pl

from webmine.core.base.dataframes import convert_to_pandas
from webmine.core.base.errors import UserError


def read_table(site: str, name: str, **filters: object) -> pd.DataFrame:
    """Return the table `name` of the site called `site`. `filters` are the settings of `webmine table`.

    A list repeats its filter, and None omits it. Raise `UserError` for an unknown site, table or setting.
    """
    command = [sys.executable, "-m", "webmine", "table", "--parquet", "--", site, name, *_format_filters(filters)]
    process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    messages = process.stderr.decode(errors="replace").strip()
    if process.returncode:
        raise UserError(messages.removeprefix("webmine: ") or f"webmine table exited with status {process.returncode}.")
    for line in messages.splitlines():
        if line.startswith("Warning: "):
            warnings.warn(line.removeprefix("Warning: "), stacklevel=2)
    return convert_to_pandas(pl.read_parquet(process.stdout))


def _format_filters(filters: dict[str, object]) -> Iterator[str]:
    for name, values in filters.items():
        for value in values if isinstance(values, list | tuple) else [values]:
            if value is not None:
                yield f"{name}={value.date() if isinstance(value, datetime) else value}"
