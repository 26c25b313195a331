"""Parsing JSON formats, which have one object per line."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from webmine.core.logs import field_names
from webmine.core.logs.fields import DURATION_FIELDS

KeyPath = tuple[str, ...]
SAMPLE_LINES = 40
GOOGLE_CLOUD_SIGNATURE, VERCEL_SIGNATURE = '"requestUrl"', '"deploymentId": ?"dpl_'
# Nested objects that do not describe the visitor's request, although their keys may be aliases of fields.
_UNRELATED_OBJECT = re.compile(
    r"upstream|backend|origin$|server|destination|proxy|geo|kubernetes|container|cloud|resource|labels|agent|host"
    r"|log$|file|tls|err|exception|query|params|body$|cookie"
)


@dataclass(frozen=True)
class JsonFormat:
    """A JSON format. `keys` maps each field to its space-separated keys in order of preference, with dots for nesting.

    A key that starts with `$` is a JSONPath expression. A name that is not a field is an input to `postprocess`.
    """

    name: str
    signature: str  # a regular expression that matches only this format's lines
    keys: Mapping[str, str]
    sample: str
    omits_empty: tuple[str, ...] = ()  # fields whose keys are omitted when the header is absent
    postprocess: Callable[[pl.DataFrame], pl.DataFrame] = field(default=lambda fields: fields)

    def parse(self, lines: pl.Series) -> pl.DataFrame:
        paths = {name: [_parse_key(key) for key in keys.split()] for name, keys in self.keys.items()}
        fields = _extract_fields(select_object_lines(lines, pl.col("line").str.contains(self.signature)), paths)
        return self.postprocess(fields.with_columns(pl.col(self.omits_empty).fill_null(""))) if len(fields) else fields


@dataclass(frozen=True)
class GenericJsonFormat:
    """The format of any object whose keys, flat or nested, are aliases in `field_names`."""

    name: str
    exclude_pattern: str  # a regular expression for lines that this format must not parse
    sample: str
    signature = r"^\s*\{"

    def parse(self, lines: pl.Series) -> pl.DataFrame:
        rows = select_object_lines(lines, ~pl.col("line").str.contains(self.exclude_pattern))
        paths = field_names.group_by_field(
            {path: _find_path_field(path) for line in _sample_lines(rows["line"]) for path in _list_key_paths(line)}
        )
        return rows.clear() if set(field_names.list_missing_fields(paths)) - {"time"} else _extract_fields(rows, paths)


def _parse_key(key: str) -> KeyPath:
    return (key,) if _is_json_path((key,)) else tuple(key.split("."))


def _is_json_path(path: KeyPath) -> bool:
    return path[0].startswith("$.")


def select_object_lines(lines: pl.Series, predicate: pl.Expr) -> pl.DataFrame:
    """Return `row` and `line` for the `lines` that are enclosed in braces and satisfy `predicate`."""
    line = pl.col("line")
    rows = lines.str.strip_chars(" \t,").to_frame("line").with_row_index("row")
    if rows["line"].str.ends_with(",}").any():  # a hand-written log_format may leave a trailing comma
        rows = rows.with_columns(line.str.replace(r",\}$", "}"))
    return rows.filter(line.str.starts_with("{"), line.str.ends_with("}")).filter(predicate)


def extract_values(rows: pl.DataFrame, paths: Iterable[KeyPath]) -> pl.DataFrame:
    """Return `row` and a text column for each of `paths`, for those `rows` that are valid JSON."""
    if rows["line"].str.contains("\\x", literal=True).any():  # nginx's escapes, unless escape=json is set
        rows = rows.with_columns(pl.col("line").str.replace_many(["\\\\", "\\x"], ["\\\\", "\\\\x"]))
    paths = sorted(set(paths))
    queries = {
        _format_column_name(path): pl.col("line").str.json_path_match(path[0]) for path in paths if _is_json_path(path)
    }
    paths = [path for path in paths if not _is_json_path(path)]
    schema = _build_schema(paths)
    try:
        values = _decode_lines(rows["line"], schema)
    except pl.exceptions.ComputeError:
        # This slower parser returns null for invalid lines, and rewrites the others so that `read_ndjson` accepts them.
        rows = rows.with_columns(pl.col("line").str.json_path_match("$")).drop_nulls("line")
        values = _decode_lines(rows["line"], schema)
    return values.select(
        *rows.select("row", **queries),
        *(_select_value(path, schema).alias(_format_column_name(path)) for path in paths),
    )


def _decode_lines(lines: pl.Series, schema: pl.Struct) -> pl.DataFrame:
    if lines.is_empty():
        return pl.DataFrame(schema=schema.to_schema())
    text = lines.str.join("\n").cast(pl.Binary).item()
    return pl.read_ndjson(text, schema=schema.to_schema(), ignore_errors=True)


def _build_schema(paths: list[KeyPath]) -> pl.Struct:
    children = {path[0]: [other[1:] for other in paths if other[0] == path[0] and other[1:]] for path in paths}
    return pl.Struct(
        {key: _build_schema(child_paths) if child_paths else pl.String for key, child_paths in children.items()}
    )


def _select_value(path: KeyPath, schema: pl.Struct) -> pl.Expr:
    value, dtype = pl.col(path[0]), schema.to_schema()[path[0]]
    for key in path[1:]:
        assert isinstance(dtype, pl.Struct)
        value, dtype = value.struct.field(key), dtype.to_schema()[key]
    return value if dtype == pl.String else pl.lit(None, pl.String)


def _format_column_name(path: KeyPath) -> str:
    return "/" + "/".join(key.replace("/", "//") for key in path)


def _extract_fields(rows: pl.DataFrame, paths: Mapping[str, list[KeyPath]]) -> pl.DataFrame:
    if rows.is_empty():
        return rows
    values = extract_values(rows, (path for candidates in paths.values() for path in candidates))
    non_empty_columns = [column.name for column in values.drop("row") if column.count()]
    sources = {
        name: [_format_column_name(path) for path in candidates if _format_column_name(path) in non_empty_columns]
        for name, candidates in paths.items()
    }
    sources = {name: columns or [_format_column_name(paths[name][0])] for name, columns in sources.items()}
    # Go servers log each header as a list of its values.
    values = values.with_columns(pl.col(non_empty_columns).str.strip_prefix('["').str.strip_suffix('"]'))
    fields = field_names.gather_fields(values, sources, nullable_fields=("visitor", "account", "user"))
    requirements = (("client", "forwarded", "visitor"), (*field_names.PAGE_FIELDS, "skip_reason"))
    fields = fields.filter(
        pl.coalesce(None, *(name for name in candidates if name in fields)).is_not_null() for candidates in requirements
    )
    return fields.filter(~_is_log_message(fields)) if "level" in fields else fields


def _is_log_message(fields: pl.DataFrame) -> pl.Expr:
    """Whether a row is an application's message about a request: it has a log level but no status."""
    is_missing = {
        name: pl.col(name).is_null() if name in fields else pl.lit(True) for name in ("status", "method", "request")
    }
    is_info = pl.col("level").str.contains("(?i)^(?:info|notice|http|30)")
    return (
        pl.col("level").is_not_null()
        & is_missing["status"]
        & (~is_info | (is_missing["method"] & is_missing["request"]))
    )


def _sample_lines(lines: pl.Series) -> list[str]:
    """Return `lines` to discover keys from: evenly spaced ones, and the first and last with each number of keys."""
    key_counts = lines.str.count_matches('":', literal=True)
    varied_lines = lines.filter(key_counts.is_first_distinct() | key_counts.is_last_distinct()).head(4 * SAMPLE_LINES)
    return varied_lines.to_list() + lines.gather_every(len(lines) // SAMPLE_LINES + 1).to_list()


def _list_key_paths(line: str) -> list[KeyPath]:
    try:
        return list(_iter_leaf_paths(json.loads(line.replace("\\x", "x")), ()))
    except ValueError, RecursionError:
        return []


def _iter_leaf_paths(value: Any, path: KeyPath) -> Iterator[KeyPath]:
    if not isinstance(value, dict):
        yield path
    elif len(path) < 4:
        for key, child in value.items():
            if re.fullmatch(r"[\w@:.() -]+", key):
                yield from _iter_leaf_paths(child, (*path, key))


def _find_path_field(path: KeyPath) -> tuple[str, int] | None:
    """Return the field and rank of the longest suffix of `path` that is an alias. Shallower suffixes are preferred."""
    keys = ".".join(path).split(".")
    for start, key in enumerate(keys):
        match = field_names.find_field("".join(keys[start:]))
        if match and (match[0] not in DURATION_FIELDS or start == len(keys) - 1):  # `request.time` is a timestamp
            return match[0], match[1] + 100 * start
        if _UNRELATED_OBJECT.match(field_names.normalize_name(key)):
            break
    return None
