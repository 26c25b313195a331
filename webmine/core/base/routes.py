"""The text form of a route, which is a sequence of pages: `(entry) > /pricing > /signup > (exit)`."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.base.frames import split_at_offsets

ROUTE_SEPARATOR = " > "
ENTRY, EXIT = "(entry)", "(exit)"  # pseudo-pages before a session's first page and after its last


def format_routes(page_names: pl.Series, page_ids: NDArray[np.integer], offsets: NDArray[np.integer]) -> pl.Series:
    """Return the text of each route. Route i is `page_ids[offsets[i]:offsets[i + 1]]`, and must not be empty."""
    return split_at_offsets(page_names.gather(page_ids), offsets).list.join(ROUTE_SEPARATOR).rename("pages")
