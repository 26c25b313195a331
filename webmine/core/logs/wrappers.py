"""Removing the wrappers that syslog, journald, Docker, Compose, Kubernetes and LiteSpeed add to log lines."""

import polars as pl

from webmine.core.logs.formats.json_lines import (
    GOOGLE_CLOUD_SIGNATURE,
    VERCEL_SIGNATURE,
    extract_values,
    select_object_lines,
)
from webmine.core.logs.text import ANSI_COLOUR

MAX_LAYERS = 4
MAX_FRAGMENTS = 5  # container runtimes split at 16 KiB, so more fragments would exceed MAX_LINE_LENGTH
ISO_TIME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+(?:Z|[+-][0-9:]+)?"
_SYSLOG_TAG = r'(?:[^ "]+ ){0,2}?[A-Za-z][^ "]*[^ :"]: '  # after the host and, on some systems, the facility
_CADDY_CONSOLE = r"\t[A-Za-z]+\thttp\.log\.access[^\t]*\t[^\t]*\t"

PREFIXES = {
    "syslog": r"(?:<[0-9]+>)?[A-Z][a-z]{2} [ 0-9]?[0-9] [0-9]{2}:[0-9:.]+ " + f"(?:{_SYSLOG_TAG})?",
    "syslog with ISO times": rf"(?:<[0-9]+>)?{ISO_TIME} {_SYSLOG_TAG}",
    "syslog, RFC 5424": r"<[0-9]+>1 (?:[^ ]+ ){5}(?:-|(?:\[[^\]]*\])+) \x{feff}?",
    "Heroku's drain": r"(?:[0-9]+ )?<[0-9]+>1 [^ ]+ [^ ]+ (?:heroku|app) [^ ]+ - ",
    "journald, short-full": rf"[A-Z][a-z]{{2}} [0-9-]{{10}} [0-9:.]+ [A-Z0-9+-]+ {_SYSLOG_TAG}",
    "journald, short-unix and short-monotonic": rf"(?:[0-9]{{10}}\.[0-9]{{6}}|\[ *[0-9]+\.[0-9]{{6}}\]) {_SYSLOG_TAG}",
    "journald, export, verbose, json-sse and json-seq": r" *MESSAGE=|data: |\x1e",
    "syslog's tag alone": r"[A-Za-z][A-Za-z0-9_.-]*\[[0-9]+\]: ",
    "Kubernetes, or any time": rf"{ISO_TIME} (?:std(?:out|err) [FP] )?",
    "kubectl --prefix": r"\[pod/[^\]]+\] ",
    "Compose and Swarm": r"[A-Za-z0-9][A-Za-z0-9_.@-]* +\| ",
    "Caddy's console": rf"[0-9][^\t ]*(?: [0-9:.]+)?{_CADDY_CONSOLE}",
    "grep": r'[^ "]*[._]log(?:[.-][0-9]+)?(?:\.gz)?:',
}
_PREFIX = "^(?:" + "|".join(PREFIXES.values()) + ")"
_QUOTED_LINE = r'^"([^"\[]+ \[[^"\]]+\] "[^"].*)"$'  # LiteSpeed, when its log format is configured with quotes
_PREFIX_TIME = rf"^(?:(?:[0-9]+ )?<[0-9]+>1 )?({ISO_TIME}|[0-9/]{{10}} [0-9:.]+|[0-9]\.[0-9]+e\+09|[0-9]{{10}}\.[0-9]+)"

# The keys under which Docker, journald, Google Cloud and log shippers embed a line.
_LINE_KEYS = ("log", "MESSAGE", "textPayload", "message")
_HAS_EMBEDDED_LINE = r'"(?:log|MESSAGE|textPayload)" ?: ?"|"message": ?"(?:[^"]*\\"[A-Z]+ /|\{\\")'


def unwrap_line(line: str) -> str:
    """Return `line` without its wrappers."""
    lines = pl.DataFrame({"line": [line]})
    for _ in range(MAX_LAYERS):
        inner_lines = unwrap_layer(lines)
        lines = lines if inner_lines is None else inner_lines
    return str(lines["line"][0])


def unwrap_layer(lines: pl.DataFrame) -> pl.DataFrame | None:
    """Return `lines` with one wrapper removed from each `line` that has one, or None if none has.

    A timestamp in a prefix becomes `prefix_time`, for formats without a time field. If a container runtime split lines,
    the result has the columns `stream` and `is_partial`, for `join_fragments`.
    """
    line = pl.col("line")
    masks = lines.select(
        has_prefix=line.str.contains(_PREFIX), is_json=line.str.starts_with("{"), is_quoted=line.str.starts_with('"')
    )
    inner_lines = None
    if masks["is_quoted"].any() and lines["line"].str.contains(_QUOTED_LINE).any():
        lines = inner_lines = lines.with_columns(line.str.replace(_QUOTED_LINE, "${1}"))
    if masks["has_prefix"].any():
        is_partial = lines["line"].str.contains(rf"^{ISO_TIME} std(?:out|err) P ")
        if is_partial.any():
            lines = lines.with_columns(stream=line.str.extract("^[^ ]+ (stdout|stderr) [FP] "), is_partial=is_partial)
        prefix_time: pl.Expr = pl.when(masks["has_prefix"]).then(line.str.extract(_PREFIX_TIME))
        prefix_time = pl.coalesce(prefix_time, "prefix_time") if "prefix_time" in lines else prefix_time
        lines = inner_lines = lines.with_columns(line.str.replace(_PREFIX, ""), prefix_time=prefix_time)
    embedded_lines = _unwrap_json(lines) if masks["is_json"].any() else None
    return inner_lines if embedded_lines is None else embedded_lines


def join_fragments(lines: pl.DataFrame) -> pl.DataFrame:
    """Append to each partial line the following lines of its `stream`, up to a final one, and drop those."""
    line, is_partial, group = pl.col("line"), pl.col("is_partial"), ("stream", "line_index")
    lines = lines.with_columns(line_index=(~is_partial).shift(fill_value=True).cum_sum().over("stream"))
    is_complete = pl.len().is_between(2, MAX_FRAGMENTS) & ~is_partial.last()
    lines = lines.with_columns(is_joined=is_complete.over(group).fill_null(False) & pl.col("stream").is_not_null())
    lines = lines.with_columns(pl.when("is_joined").then(line.str.join().over(group)).otherwise(line))
    is_retained = ~pl.col("is_joined") | pl.struct(group).is_first_distinct()
    return lines.filter(is_retained).drop(*group, "is_partial", "is_joined")


def _unwrap_json(lines: pl.DataFrame) -> pl.DataFrame | None:
    rows = select_object_lines(lines["line"], pl.col("line").str.contains(_HAS_EMBEDDED_LINE))
    # These objects are requests themselves, whatever message they carry.
    rows = rows.filter(~pl.col("line").str.contains(f"{GOOGLE_CLOUD_SIGNATURE}|{VERCEL_SIGNATURE}"))
    if rows.is_empty():
        return None
    values = extract_values(rows, [(key,) for key in (*_LINE_KEYS, "stream")])
    is_partial = ~values["/log"].str.ends_with("\n")
    if is_partial.any() and not is_partial.all():  # Docker keeps each line feed; shippers strip them all
        columns = {"stream": values["/stream"], "is_partial": is_partial}
        lines = lines.with_columns(
            pl.Series(name, dtype=column.dtype).extend_constant(None, len(lines)).scatter(values["row"], column)
            for name, column in columns.items()
        )
    line = pl.coalesce(f"/{key}" for key in _LINE_KEYS).str.strip_chars_end("\r\n").str.replace_all(ANSI_COLOUR, "")
    inner_lines = values.select("row", line=line).drop_nulls()
    return (
        lines.with_columns(lines["line"].clone().scatter(inner_lines["row"], inner_lines["line"]))
        if len(inner_lines)
        else None
    )
