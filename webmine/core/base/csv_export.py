"""Writing frames as CSV, for downloads and commands alike."""

from collections.abc import Callable, Iterator

import polars as pl
import polars.selectors as cs

from webmine.core.base.routes import ROUTE_SEPARATOR

TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
CHUNK_ROWS = 50_000
MAX_LOOKAHEAD_CHARACTERS = 4_000_000

FORMULA_PATTERN = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"
SIGNED_NUMBER_PATTERN = r"^[+\-][0-9]+(\.[0-9]+)?$"

RowTransform = Callable[[pl.DataFrame], pl.DataFrame]


def iter_csv_chunks(frame: pl.DataFrame, transform: RowTransform | None = None) -> Iterator[str]:
    """Yield `frame` as CSV in chunks of CHUNK_ROWS, header first. `transform` adds expensive columns to each chunk."""
    for start in range(0, max(len(frame), 1), CHUNK_ROWS):
        rows = frame.slice(start, CHUNK_ROWS)
        rows = _format_cells(transform(rows) if transform else rows)
        yield rows.write_csv(include_header=start == 0, datetime_format=TIME_FORMAT)


def add_byte_order_mark(chunks: Iterator[str]) -> Iterator[str]:
    """Start with a BOM, without which Excel decodes CSV in a legacy code page, unless `chunks` are all ASCII.

    Text of over MAX_LOOKAHEAD_CHARACTERS always gets one, so that it can be streamed.
    """
    buffer: list[str] = []
    for chunk in chunks:
        buffer.append(chunk)
        if not chunk.isascii() or sum(map(len, buffer)) > MAX_LOOKAHEAD_CHARACTERS:
            yield "\N{BYTE ORDER MARK}"
            break
    yield from buffer
    yield from chunks


def convert_to_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Join list columns into routes, and cast categorical columns to strings."""
    return frame.with_columns(
        cs.by_dtype(pl.List(pl.String)).list.join(ROUTE_SEPARATOR), (cs.categorical() | cs.enum()).cast(pl.String)
    )


def _format_cells(frame: pl.DataFrame) -> pl.DataFrame:
    frame = convert_to_text(frame).with_columns(cs.datetime(time_zone="*").dt.convert_time_zone("UTC"))
    return frame.with_columns(_escape_formulas(name) for name, dtype in frame.schema.items() if dtype == pl.String)


def _escape_formulas(name: str) -> pl.Expr:
    """Prefix an apostrophe to each value of column `name` that a spreadsheet would evaluate as a formula."""
    text = pl.col(name)
    is_formula = text.str.contains(FORMULA_PATTERN) & ~text.str.contains(SIGNED_NUMBER_PATTERN)
    return pl.when(is_formula).then("'" + text).otherwise(text).alias(name)
