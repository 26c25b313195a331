"""The fast path for large common and combined logs, which parses each distinct value of a field only once.

It accepts only lines for which `CombinedFormat` would return the same request, and leaves the others to it.
"""

import re
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from webmine.core.base import limits
from webmine.core.base.frames import gather_rows
from webmine.core.logs.addresses import ADDRESS_WITH_PORT, DOMAIN
from webmine.core.logs.extra_fields import PRODUCT_TOKEN, RAW_CATEGORICAL
from webmine.core.logs.fields import has_request_target
from webmine.core.logs.formats.combined import is_plain_tail
from webmine.core.logs.times import SECOND, TIME_DTYPE, parse_times

if TYPE_CHECKING:
    from webmine.core.logs.tokenizer import TokenizedLines

MIN_IMPORT_BYTES = 24 * 1024**2  # below this, the kernel saves less time than Numba takes to load

_SIGNATURE = re.compile(rb'^[^"\n]* \[[^"\n]{26}\] "[^"\n]*" [0-9]{3} [-0-9]+( "|$)', re.MULTILINE)
_VALUE = pl.first()
_IS_SUPPORTED = {
    "client_prefix": _VALUE.str.contains(
        rf"^(?:(?:{DOMAIN}(?::[0-9]+)? )?{ADDRESS_WITH_PORT} - [\w.@-]+|{DOMAIN} - -)$"
    ),
    "referrer": ~_VALUE.str.contains(f"^{PRODUCT_TOKEN}"),
    "tail": is_plain_tail(_VALUE),
}


class FastPathResult(NamedTuple):
    requests: pl.DataFrame  # the `number` of each supported line, and the columns of `fields.cast_fields`
    remaining_lines: pl.Series  # every line, with null for those in `requests`


def parse_if_combined(blocks: list[bytes]) -> FastPathResult | None:
    """Parse the `blocks` of a `TextChunk` if most of their lines are common or combined; else return None."""
    signature = _SIGNATURE.search(blocks[len(blocks) // 2][:2_000]) if blocks else None
    if not signature:
        return None
    from webmine.core.logs.tokenizer import tokenize_lines

    tokens = tokenize_lines(blocks, with_headers=bool(signature[1]), max_line_length=limits.MAX_LINE_LENGTH)
    if tokens is None:
        return None
    requests = _build_requests(tokens)
    return FastPathResult(requests, tokens.get_remaining_lines(requests["number"]))


def _build_requests(tokens: TokenizedLines) -> pl.DataFrame:
    rows = tokens.get_numeric_columns()
    for field, codes in tokens.codes.items():
        rows = rows.hstack(
            gather_rows(_parse_distinct_values(field, tokens.get_distinct_values(field)), pl.Series(codes))
        )
    return rows.filter(pl.all_horizontal("^is_supported_.*$"), pl.col("has_target") | (pl.col("status") >= 400)).select(
        pl.col("^(client_prefix|request|referrer|agent|extras)$"),
        pl.col("number").cast(pl.UInt32),
        pl.col("status").cast(pl.Int16),
        size=pl.when(pl.col("size") >= 0).then("size"),
        part_count="part_count" if "part_count" in rows else pl.lit(0, pl.UInt8),
        time=(pl.col("hour") + pl.col("seconds") * SECOND).cast(TIME_DTYPE),
        local=False,
    )


def _parse_distinct_values(field: str, values: pl.Series) -> pl.DataFrame:
    """Return the request columns for each of the distinct `values` of `field`, and whether the value is supported."""
    if field == "hour":
        hours = parse_times(values.str.extract(r"^ \[(\d\d/[A-Za-z]{3}/\d{4}:\d\d)$") + ":00:00 +0000")["time"]
        return pl.DataFrame({"hour": hours.cast(pl.Int64), "is_supported_hour": hours.is_not_null()})
    columns = {f"is_supported_{field}": _IS_SUPPORTED[field]} if field in _IS_SUPPORTED else {}
    if field == "request":
        columns["has_target"] = has_request_target(_VALUE)
    if field != "tail":
        return values.to_frame().select(_VALUE.cast(RAW_CATEGORICAL).alias(field), **columns)
    if (values != "").any():
        columns["extras"] = _VALUE + " "
    return values.to_frame().select(part_count=(_VALUE != "").cast(pl.UInt8) + 1, **columns)
