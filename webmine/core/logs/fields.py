"""Converting the text fields of any format to typed columns, with the same defaults for all formats.

`cast_fields` runs per section and does only what is needed to distinguish requests from other lines. `resolve_fields`
does the rest for many files at once, and once per distinct value.
"""

from functools import lru_cache

import polars as pl

from webmine.core.base.frames import map_distinct
from webmine.core.base.outcomes import Reason
from webmine.core.logs import addresses, extra_fields
from webmine.core.logs.constants import EMPTY_VALUES
from webmine.core.logs.extra_fields import RAW_CATEGORICAL
from webmine.core.logs.times import parse_times

NO_RESPONSE_STATUS = 499  # nginx's status for a client that disconnected; other servers log 0, -1 or a dash

# A format may also return `time`, `status`, `size`, `cookie` (the whole header), `extras` (unnamed fields) and the
# flags `utc` and `caseless`. `client_prefix` is the text before the time in a common log line. A row with a
# `skip_reason`, the name of a Reason, is recognized but is not a request.
_CATEGORICAL_FIELDS = (
    *(
        "client_prefix",
        "client",
        "forwarded",
        "visitor",
        "user",
        "request",
        "method",
        "host",
        "url",
        "referrer",
        "agent",
        "country",
    ),
    *extra_fields.HINT_FIELDS,
)
# The fields that hold a response time, and the milliseconds in their unit.
DURATION_FIELDS = {"duration_s": 1e3, "duration_ms": 1.0, "duration_us": 1e-3, "duration_ns": 1e-6}
_METHOD = r"^[A-Za-z][A-Za-z_-]* +"


def cast_fields(fields: pl.DataFrame) -> pl.DataFrame:
    """Return a typed row for each row of `fields`, with `is_valid` false if it is not a request."""
    requests = fields.select(_build_cast_expressions(tuple(fields.columns))).hstack(parse_times(fields["time"]))
    return requests.with_columns(local=False) if "utc" in fields else requests


@lru_cache(maxsize=256)
def _build_cast_expressions(fields: tuple[str, ...]) -> list[pl.Expr]:
    columns = [pl.col(name).cast(RAW_CATEGORICAL) for name in _CATEGORICAL_FIELDS if name in fields]
    columns += [pl.col(name) for name in ("extras", "caseless", "part_count") if name in fields]
    if "size" in fields:
        columns.append(pl.col("size").cast(pl.Int64, strict=False))
    if durations := [name for name in DURATION_FIELDS if name in fields]:
        columns.append(
            pl.coalesce(extra_fields.parse_duration(pl.col(name), DURATION_FIELDS[name]) for name in durations)
        )
    if "cookie" in fields:
        columns.append(extra_fields.extract_visitor_cookie(pl.col("cookie")).cast(RAW_CATEGORICAL))
    status = pl.lit(200, pl.Int16)
    if "status" in fields:
        code = pl.col("status").str.slice(0, 3).cast(pl.Int16, strict=False)
        has_no_response = (code < 100) | (pl.col("status") == "-")
        status = pl.when(has_no_response).then(pl.lit(NO_RESPONSE_STATUS, pl.Int16)).otherwise(code).fill_null(status)
    # Servers log a connection that sent no request with an error status, and it counts as an error.
    is_valid = status >= 400
    if "request" in fields:
        is_valid |= has_request_target(pl.col("request"))
    if "url" in fields:
        is_valid |= ~pl.col("url").is_in(EMPTY_VALUES)
    return [*columns, status.alias("status"), is_valid.fill_null(False).alias("is_valid")]


def build_skip_reason(condition: pl.Expr, reason: Reason) -> pl.Expr:
    """Return the column `skip_reason`, set to `reason` in the rows that meet `condition`."""
    return pl.when(condition).then(pl.lit(reason.name)).alias("skip_reason")


def has_request_target(request: pl.Expr) -> pl.Expr:
    is_get = request.str.starts_with("GET /")
    return is_get | pl.when(~is_get).then(request).str.contains(rf"{_METHOD}[^ ]|^/|^https?://")


def resolve_fields(requests: pl.DataFrame) -> pl.DataFrame:
    """Add the effective `client`, `method`, `url`, `host` and `hint` to `requests` from `cast_fields`."""
    if "client" in requests:
        requests = requests.with_columns(map_distinct(requests["client"], _resolve_client_lists))
    for source, parse in (
        ("request", _split_request),
        ("client_prefix", extra_fields.parse_client_prefix),
        ("extras", extra_fields.parse_extra_fields),
    ):
        if source in requests:
            requests = _merge_columns(
                requests.drop(source), map_distinct(requests[source], parse), overwrite=source == "request"
            )
    missing_names = [name for name in ("client", "method", "url") if name not in requests]
    requests = requests.with_columns(pl.lit(None, RAW_CATEGORICAL).alias(name) for name in missing_names)
    if "bare_address" in requests:
        is_proxy = _match_values(requests["client"], addresses.PROXY_ADDRESS)
        requests = _merge_columns(requests, requests.select(forwarded=pl.when(is_proxy).then("bare_address")))
    if "forwarded" in requests:
        requests = _merge_columns(requests, _get_forwarded_clients(requests), overwrite=True)
    return requests.with_columns(*map_distinct(requests["method"], _normalize_methods), *_infer_hints(requests))


def _merge_columns(requests: pl.DataFrame, new_columns: pl.DataFrame, overwrite: bool = False) -> pl.DataFrame:
    """Add `new_columns` to `requests`. They fill the nulls of existing columns, or take precedence if `overwrite`."""
    columns = []
    for column in new_columns:
        if column.name in requests:
            old_column = requests[column.name]
            columns.append(column.fill_null(old_column) if overwrite else old_column.fill_null(column))
        elif column.count():
            columns.append(column)
    return requests.with_columns(columns)


def _split_request(requests: pl.Series) -> pl.DataFrame:
    request = pl.first().str.replace(r"(?: +HTTP/[0-9.]+| -)? *$", "")
    method = request.str.extract(_METHOD, 0)
    url = pl.when(method.is_not_null() | request.str.contains("^/|^https?://")).then(request.str.replace(_METHOD, ""))
    target = url.str.replace("#.*", "")  # no browser sends a fragment, so here it is never a client-side route
    return requests.to_frame().select(method=method.str.strip_chars_end(), url=target).cast(RAW_CATEGORICAL)


def _match_values(column: pl.Series, pattern: str) -> pl.Series:
    return map_distinct(column, lambda values: values.str.contains(pattern).to_frame()).to_series()


def _resolve_client_lists(clients: pl.Series) -> pl.DataFrame:
    return addresses.resolve_client_lists(clients).cast(RAW_CATEGORICAL).to_frame("client")


def _get_forwarded_clients(requests: pl.DataFrame) -> pl.DataFrame:
    """Return `client` from `forwarded`. A private address behind a public one is on the visitor's LAN: null."""
    clients = map_distinct(
        requests["forwarded"], lambda lists: addresses.select_clients(lists).cast(RAW_CATEGORICAL).to_frame()
    )
    is_ignored = _match_values(clients.to_series(), addresses.PRIVATE_ADDRESS)
    if is_ignored.any():
        is_ignored &= _match_values(requests["client"], f"^{addresses.ADDRESS_WITH_PORT}$")
        is_ignored &= ~_match_values(requests["client"], addresses.PROXY_ADDRESS)
    return clients.select(client=pl.when(~is_ignored.fill_null(False)).then(pl.first()))


def _normalize_methods(methods: pl.Series) -> pl.DataFrame:
    method = pl.first().replace(EMPTY_VALUES, None).fill_null("GET").str.to_uppercase()
    valid_method = pl.when(method.str.contains("^[A-Z_-]{1,20}$")).then(method).otherwise(pl.lit("OTHER"))
    return methods.to_frame().select(method=valid_method.cast(pl.Categorical))


def _infer_hints(requests: pl.DataFrame) -> list[pl.Series]:
    logged_fields = [name for name in extra_fields.HINT_FIELDS if name in requests]
    if not logged_fields:
        return []
    headers = [
        pl.col(name).cast(pl.String) if name in logged_fields else pl.lit(None, pl.String)
        for name in extra_fields.HINT_FIELDS
    ]
    combinations = requests.select(logged_fields).unique().with_columns(hint=extra_fields.infer_hint(*headers))
    return [
        requests.select(logged_fields).join(combinations, on=logged_fields, nulls_equal=True, maintain_order="left")[
            "hint"
        ]
    ]
