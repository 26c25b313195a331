"""CSV and TSV exports of spreadsheets and analytics tools: header detection, column mapping and multiline rows."""

import csv
import re
from collections.abc import Mapping, Sequence
from functools import partial

import polars as pl

from webmine.core.base import limits
from webmine.core.base.outcomes import Reason
from webmine.core.logs import field_names
from webmine.core.logs.addresses import ADDRESS_WITH_PORT
from webmine.core.logs.constants import EMPTY_VALUES
from webmine.core.logs.fields import build_skip_reason
from webmine.core.logs.formats.delimited import DelimitedFormat
from webmine.core.logs.times import parse_times

TABLE_FORMAT_NAME = "Table"
SEPARATORS = "\t;,|"
_NULLABLE_FIELDS = ("visitor", "user", "client", "forwarded", "referrer", "agent")
# Matomo's visit log has a set of columns per action: `url (actionDetails 0)`, or `actionDetails_0_url` from its API.
_ACTION_COLUMN = re.compile(r"(\w+) \(actionDetails (\d+)\)|actionDetails_(\d+)_(\w+)")
_ACTION_FIELDS = {"url": "url", "timestamp": "time", "type": "event"}
MIN_INFERENCE_ROWS = 3
# An address, or an id: a long number, or a word with both letters and digits.
_VISITOR_VALUE = (
    rf"^(?:{ADDRESS_WITH_PORT}|[0-9]{{6,}}(?:\.[0-9]{{6,}})?|[\w.-]*(?:[A-Za-z][_.-]?[0-9]|[0-9][a-f])[\w.-]*)$"
)
_LEADING_HOST = r"^((?:[A-Za-z0-9-]+\.)+(?:com|org|net|edu|gov|info|app|dev|shop|[a-z]{2})/)"


def split_header(line: str) -> tuple[str, list[str]]:
    """Return the separator that splits `line` into the most cells, and those cells."""
    splits = {
        candidate: next(csv.reader([line], delimiter=candidate, skipinitialspace=True), []) for candidate in SEPARATORS
    }
    separator = max(splits, key=lambda candidate: len(splits[candidate]))
    return separator, [cell.strip() for cell in splits[separator]]


def build_table_format(header: str, overrides: Mapping[str, str]) -> DelimitedFormat | None:
    """Return the format of a table with the header line `header`, or None if it lacks a required field.

    `overrides` maps fields to the column names or numbers that the site configures.
    """
    separator, column_names = split_header(header.removeprefix("#"))
    if len(column_names) > limits.MAX_TABLE_COLUMNS:
        return None
    create_format = partial(DelimitedFormat, TABLE_FORMAT_NAME, separator, nullable_fields=_NULLABLE_FIELDS)
    if actions := _find_actions(column_names):
        return create_format(column_names, actions[0], partial(_postprocess_table, False), action_indices=actions)
    field_indices = find_field_indices(column_names, overrides)
    if not _are_overrides_applicable(column_names, overrides, field_indices):
        field_indices = find_field_indices(column_names, {})
    if field_names.list_missing_fields(field_indices):
        return None
    is_utc = any(re.search("utc|gmt", column_names[index], re.IGNORECASE) for index in field_indices.get("time", []))
    return create_format(column_names, field_indices, partial(_postprocess_table, is_utc))


def _are_overrides_applicable(
    column_names: list[str], overrides: Mapping[str, str], field_indices: Mapping[str, list[int]]
) -> bool:
    """Whether `overrides`, which are saved per site, apply to this table.

    They do not if a column is absent, or if the name of a numbered column is an alias of another field.
    """
    if not set(overrides) <= set(field_indices):
        return False
    compatible_fields = {
        "visitor": field_names.VISITOR_FIELDS | {"cookie", "agent"},
        "time": field_names.TIME_FIELDS,
        "url": field_names.PAGE_FIELDS | {"event"},
    }
    numbered_fields = [field for field, column in overrides.items() if column.isdecimal()]
    matches = {field: field_names.find_field(column_names[field_indices[field][0]]) for field in numbered_fields}
    has_conflict = any(match and match[0] not in compatible_fields[field] for field, match in matches.items())
    return not has_conflict or bool(field_names.list_missing_fields(find_field_indices(column_names, {})))


def _find_actions(column_names: list[str]) -> list[dict[str, list[int]]]:
    """Return the column indices by field for each action of a table with one row per visit; empty for other tables."""
    actions: dict[int, dict[str, list[int]]] = {}
    for index, column_name in enumerate(column_names):
        if (match := _ACTION_COLUMN.fullmatch(column_name)) and (field := _ACTION_FIELDS.get(match[1] or match[4])):
            actions.setdefault(int(match[2] or match[3]), {})[field] = [index]
    if not actions:
        return []
    visit_indices = find_field_indices(
        ["" if "actionDetails" in column_name else column_name for column_name in column_names], {}
    )
    visitor_indices = {
        field: indices for field, indices in visit_indices.items() if field in field_names.VISITOR_FIELDS
    }
    landing_indices = {"referrer": visit_indices["referrer"]} if "referrer" in visit_indices else {}
    layouts = [
        visitor_indices | action | (landing_indices if number == 0 else {})
        for number, action in sorted(actions.items())
    ]
    return [layout for layout in layouts if not field_names.list_missing_fields(layout)]


def build_headerless_format(row: str, overrides: Mapping[str, str]) -> DelimitedFormat | None:
    """Return the format of a table with the data line `row`, if `overrides` give all required columns by number."""
    separator, cells = split_header(row)
    return build_table_format(separator.join(str(number) for number in range(1, len(cells) + 1)), overrides)


def infer_overrides(header: str, rows: Sequence[str]) -> dict[str, str]:
    """Return column numbers for the fields that `header` lacks; empty unless exactly one column of `rows` fits each."""
    separator, column_names = split_header(header)
    if not 3 <= len(column_names) <= limits.MAX_TABLE_COLUMNS or re.search(r"[0-9][./:-][0-9]|[0-9]{5}", header):
        return {}
    splits = (split_header(row) for row in rows)
    records = [
        cells for row_separator, cells in splits if row_separator == separator and len(cells) == len(column_names)
    ]
    if len(records) < MIN_INFERENCE_ROWS:
        return {}
    candidates: dict[str, list[int]] = {}
    for index, values in enumerate(zip(*records, strict=True)):
        if field_names.find_field(column_names[index]) is None:
            candidates.setdefault(_classify_column(pl.Series(values)), []).append(index)
    missing_fields = field_names.list_missing_fields(set(find_field_indices(column_names, {})) - {"host"})
    if any(len(candidates.get(kind, [])) != 1 for kind in missing_fields):
        return {}
    return {"url" if kind == "page" else kind: str(candidates[kind][0] + 1) for kind in missing_fields}


def _classify_column(values: pl.Series) -> str:
    """Return "page", "time" or "visitor" if all `values` are of that kind, else an empty string."""
    if values.str.contains("^(?:/|https?://)").all():
        return "page"
    if not parse_times(values)["time"].has_nulls():
        return "time"
    # A visitor has several views and a table has several visitors, unlike a row id and a constant.
    return "visitor" if values.str.contains(_VISITOR_VALUE).all() and 1 < values.n_unique() < len(values) else ""


def find_field_indices(column_names: list[str], overrides: Mapping[str, str]) -> dict[str, list[int]]:
    """Return each field's column indices in order of preference. `overrides` take precedence over aliases."""
    override_indices = {
        field: index
        for field, column in overrides.items()
        if (index := _find_column_index(column, column_names)) is not None
    }
    matches = {
        index: field_names.find_field(column_name)
        for index, column_name in enumerate(column_names)
        if index not in override_indices.values()
    }
    field_indices = {
        field: indices for field, indices in field_names.group_by_field(matches).items() if field not in overrides
    }
    if "account" in field_indices:  # in a table, a user id identifies the visitor
        field_indices["visitor"] = field_indices.get("visitor", []) + field_indices.pop("account")
    if "url" in overrides:
        field_indices.pop("request", None)
    return field_indices | {field: [index] for field, index in override_indices.items()}


def _find_column_index(column: str, column_names: list[str]) -> int | None:
    normalized_names = [field_names.normalize_name(column_name) for column_name in column_names]
    if field_names.normalize_name(column) in normalized_names:
        return normalized_names.index(field_names.normalize_name(column))
    return int(column) - 1 if column.isdecimal() and 0 < int(column) <= len(column_names) else None


def _postprocess_table(is_utc: bool, fields: pl.DataFrame) -> pl.DataFrame:
    has_visitor = [~pl.col(name).is_in(EMPTY_VALUES) for name in ("visitor", "client", "forwarded") if name in fields]
    columns = [pl.lit(True).alias("utc")] if is_utc else []
    if "url" in fields:
        columns.append(pl.col("url").str.replace(_LEADING_HOST, "http://${1}"))
    if "status" in fields:
        columns.append(pl.col("status").replace("-", None))
    # An export may have a column for the agent and leave it empty throughout.
    columns += [pl.col("agent").replace("", None)] if "agent" in fields else []
    if "status" not in fields:  # in a server's log, invalid bytes come from clients and not from the file's encoding
        has_bad_encoding = pl.any_horizontal(pl.col("^(url|visitor|referrer)$").str.contains("\ufffd", literal=True))
        reason = build_skip_reason(has_bad_encoding, Reason.BAD_ENCODING)
        columns.append(pl.coalesce(pl.col("^skip_reason$"), reason).alias("skip_reason"))
    return fields.filter(pl.any_horizontal(has_visitor)).with_columns(columns)


def join_multiline_rows(lines: pl.Series, table: DelimitedFormat) -> pl.Series:
    """Return `lines` with the lines of each row joined, where a quoted cell contains line breaks."""
    if lines.is_empty() or not has_unbalanced_quotes(lines).any():
        return lines
    rows = (lines.str.join("\n") + "\n").str.extract_all(f"(?:{table.row_pattern}|.*)\n").explode()
    return rows.str.strip_suffix("\n").alias(lines.name)


def has_unbalanced_quotes(lines: pl.Series) -> pl.Series:
    return lines.str.count_matches('"', literal=True) % 2 == 1
