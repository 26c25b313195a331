"""Parsing common and combined log lines, including the fields that servers add to them.

Most logs have this format, and a capturing regular expression is slow. So lines are split at their quotes, and only
those that do not split as expected are normalized and split again.
"""

from dataclasses import dataclass

import polars as pl

from webmine.core.logs.addresses import ADDRESS_WITH_PORT, DOMAIN
from webmine.core.logs.extra_fields import PRODUCT_TOKEN, identify_quoted_fields
from webmine.core.logs.formats.base import normalize_escaped_quotes

_PARTS = ("head", "request", "response", "referrer", "gap", "agent", "tail")
_HEAD, _REQUEST, _RESPONSE, _REFERRER, _GAP, _AGENT, _TAIL = map(pl.col, _PARTS)
_CLIENT_PREFIX, _AFTER_BRACKET = pl.col("client_prefix"), pl.col("after_bracket")

# The client is an address anywhere in the prefix, or a name before the ident and user fields.
_CLIENT_NAME = r"(?:[0-9.]*[A-Za-z*][A-Za-z0-9*_.=+/-]*|[0-9]+)"  # or an anonymized address: 192.0.2.x, a hash
_HAS_CLIENT = (
    rf"(?:^|[ (,]){ADDRESS_WITH_PORT}(?:$|[ ),])|(?:^| ){_CLIENT_NAME} -(?: |$)|^{DOMAIN} [^ ]+ |(?:^| )- - -$"
)
_STATUS_AND_SIZE = r"^ [0-9]{3} (?:(?:-|[0-9]+(?:\.[0-9]+)?)(?: [^\[]*(?:\[[^\]/]*\][^\[]*)*)?)?$"
_BALANCED_QUOTES = r'^(?: (?:[^"]|"[^"]*")*)?$'
_NEXT_LINE_START = r'\[[0-9]{2}/[^ ]+ [+-][0-9]{4}\] (?:"[A-Z]+ |$)'  # the next line, appended after a crash
# Traefik logs a dash for headers that it drops, and HAProxy has no headers in these positions.
_TRAEFIK_TAIL = r'^ [0-9]+ "[^"]*" "[^"]*" [0-9]+ms'
_HAPROXY_TAIL = r'^ [0-9]+ [0-9]{3} "'
# The parts that may contain extra fields, and their lengths when they contain none.
_EXTRA_PARTS = {"tail": 0, "after_time": 1, "after_size": 0, "gap": 1}
_NOT_AN_AGENT = rf"^(?:-?$|{ADDRESS_WITH_PORT}(?:,|$)|{DOMAIN}$|[a-z]+://|[0-9.]+$)"
_MAY_BE_REORDERED = _AGENT.str.contains(_NOT_AN_AGENT).fill_null(True) & (
    _REFERRER.str.contains(f"^{PRODUCT_TOKEN}") | _TAIL.str.contains(f'"{PRODUCT_TOKEN}')
)

_ISO_TIME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9:.]+(?:Z| ?[+-][0-9:]+)?"
_REQUEST_AND_STATUS = r'"[A-Z]+ [^"]*" [0-9]{3} '


@dataclass(frozen=True)
class CombinedFormat:
    name: str
    sample: str
    signature = r'" [0-9]{3} '

    def parse(self, lines: pl.Series) -> pl.DataFrame:
        rows = normalize_escaped_quotes(lines).to_frame("line").with_row_index("row")
        parts = _split_lines(rows)
        if len(parts) < len(rows):
            remaining_rows = rows.filter(
                ~pl.col("row").is_in(parts["row"].implode()), pl.col("line").str.contains(_REQUEST_AND_STATUS)
            )
            if len(remaining_rows):
                parts = pl.concat([parts, _split_lines(_normalize_heads(remaining_rows))]).sort("row")
        return _select_fields(parts) if len(parts) else parts


def is_plain_tail(tail: pl.Expr) -> pl.Expr:
    """Whether `tail`, the text after the user agent, is complete and does not affect the preceding fields."""
    return tail.str.contains(_BALANCED_QUOTES) & ~tail.str.contains(
        f'{_NEXT_LINE_START}|{_TRAEFIK_TAIL}|{_HAPROXY_TAIL}|"{PRODUCT_TOKEN}'
    )


def _split_lines(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the parts of those `rows` that are complete common or combined lines."""
    parts = rows.select("row", _split_into_columns(pl.col("line"), '"', _PARTS))
    parts = parts.with_columns(
        _split_into_columns(_HEAD, " [", ("client_prefix", "after_bracket")),
        _split_into_columns(_RESPONSE, " ", ("_", "status", "size", "after_size")),
    )
    parts = parts.with_columns(_split_into_columns(_AFTER_BRACKET, "]", ("time", "after_time")))
    is_common = _REFERRER.is_null() & (pl.col("size") != "")
    has_agent_alone = _AGENT.is_null() & _GAP.str.contains(r"^(?: |$)") & _REFERRER.str.contains(f"^{PRODUCT_TOKEN}")
    is_combined = (
        _GAP.str.contains(r"^ [^\[]*$") & _TAIL.str.contains(_BALANCED_QUOTES) & ~_TAIL.str.contains(_NEXT_LINE_START)
    )
    return parts.filter(
        _CLIENT_PREFIX.str.contains(_HAS_CLIENT),
        pl.col("after_time").str.contains(r"^ (?:[^:]|:[^ ])*$")
        & ~pl.col("after_time").str.contains(f" HTTP/|{_NEXT_LINE_START}"),
        _RESPONSE.str.contains(_STATUS_AND_SIZE),
        is_common | is_combined | has_agent_alone,
    )


def _split_into_columns(text: pl.Expr, separator: str, names: tuple[str, ...]) -> pl.Expr:
    return text.str.splitn(separator, len(names)).struct.rename_fields(names).struct.unnest()


def _normalize_heads(rows: pl.DataFrame) -> pl.DataFrame:
    """Rewrite the text before each request to have no quotes, and only the time in brackets, after the client."""
    head = pl.col("line").str.extract(rf'^(?:[^"]*"[^"]*")*?[^"]*{_REQUEST_AND_STATUS}', 0)
    rows = rows.with_columns(head=head.str.replace(_REQUEST_AND_STATUS + "$", "")).drop_nulls("head")
    head = _HEAD.str.replace_all('""', "-", literal=True).str.replace_all('"', "", literal=True)
    head = head.str.replace_all(r" \[([0-9a-fA-F.:, ]*|-)\](?::[0-9]+)?", " ${1}")
    head = head.str.replace(rf"^([^\[]* )?({_ISO_TIME}) ", "${1}[${2}] ").str.replace(
        r"^(\[[^\]]*\] )(.+)$", "${2}${1}"
    )
    return rows.select("row", line=head + pl.col("line").str.slice(_HEAD.str.len_chars()))


def _select_fields(parts: pl.DataFrame) -> pl.DataFrame:
    """Return the fields in `parts`, and `part_count`: the number of parts after the size, to detect truncated lines."""
    is_filled = {
        name: pl.col(name).str.len_bytes().fill_null(0) > empty_length for name, empty_length in _EXTRA_PARTS.items()
    }
    parts = parts.with_columns(part_count=_AGENT.is_not_null().cast(pl.UInt8) + is_filled["tail"])
    presence = parts.select(
        _MAY_BE_REORDERED.any().alias("is_reordered"), **{name: mask.any() for name, mask in is_filled.items()}
    )
    extras = [name for name in _EXTRA_PARTS if presence[name][0]]
    if "tail" in extras:
        lacks_headers = _AGENT.is_in(["", "-"]) & _TAIL.str.contains(f"{_TRAEFIK_TAIL}|{_HAPROXY_TAIL}")
        parts = parts.with_columns(pl.when(~lacks_headers).then(header) for header in (_AGENT, _REFERRER))
    if presence["is_reordered"][0]:
        parts, extras = _reorder_quoted_fields(parts), list(_EXTRA_PARTS)
    columns = [pl.col("row", "client_prefix", "time", "request", "status", "size", "referrer", "agent", "part_count")]
    if extras:
        extra_texts = (pl.lit(" ") + pl.col(name) if name == "after_size" else pl.col(name) for name in extras)
        columns.append(pl.concat_str(extra_texts, ignore_nulls=True).alias("extras"))
    return parts.select(columns)


def _reorder_quoted_fields(parts: pl.DataFrame) -> pl.DataFrame:
    """Identify the quoted fields by their shape in lines whose user agent is not the second quoted field."""
    quoted = pl.concat_str(pl.lit(" "), _REFERRER, _GAP, _AGENT, _TAIL, separator='"', ignore_nulls=True)
    fields = parts.select(**identify_quoted_fields(pl.when(_MAY_BE_REORDERED).then(quoted)))
    referrer = pl.when(_AGENT.is_not_null()).then(fields["referrer"].fill_null(""))
    replacements: dict[str, pl.Series | pl.Expr] = {
        "agent": fields["agent"],
        "referrer": referrer,
        "tail": fields["extras"],
    }
    is_reordered = fields["agent"].is_not_null()
    return parts.with_columns(
        pl.when(is_reordered).then(value).otherwise(name).alias(name) for name, value in replacements.items()
    )
