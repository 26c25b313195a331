"""Parsing delimited rows whose columns are named by a header: tables, and the W3C logs of IIS and CloudFront."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import unquote

import polars as pl

from webmine.core.base import limits
from webmine.core.base.frames import map_distinct
from webmine.core.logs import field_names

FIELDS_DIRECTIVE = "#Fields:"
_QUOTED_CELL = r'"(?:[^"]|"")*"'


@dataclass(frozen=True)
class DelimitedFormat:
    """A format of rows with `column_names`. `field_indices` lists each field's columns in order of preference."""

    name: str
    separator: str
    column_names: Sequence[str]
    field_indices: Mapping[str, Sequence[int]]
    postprocess: Callable[[pl.DataFrame], pl.DataFrame] = field(default=lambda fields: fields)
    signature: str = ""  # a regular expression that identifies its rows without a header
    sample: str = ""
    nullable_fields: Sequence[str] = ()  # fields in which a placeholder such as `NULL` is an empty value
    # If a row is a whole visit: the `field_indices` of each of its actions.
    action_indices: Sequence[Mapping[str, Sequence[int]]] = ()

    @cached_property
    def min_column_count(self) -> int:
        """The number of columns that every row must have. Spreadsheets add or drop trailing empty ones."""
        named_indices = [index for index, column_name in enumerate(self.column_names) if column_name]
        return 1 + max([*named_indices, *(index for indices in self.field_indices.values() for index in indices)])

    @cached_property
    def _padding_pattern(self) -> str:
        return "" if self.separator == " " else " *"

    @cached_property
    def _cell_pattern(self) -> str:
        separator = re.escape(self.separator).replace("\\\t", "\\t").replace("\\ ", " ")
        padding = self._padding_pattern
        return rf'(?:{padding}{_QUOTED_CELL}{padding}|{padding}(?:[^" \n{separator}][^\n{separator}]*)?)'

    @cached_property
    def row_pattern(self) -> str:
        separator = f"[{self.separator}]"
        cell, min_count, max_count = self._cell_pattern, self.min_column_count, len(self.column_names)
        cells = f"{cell}(?:{separator}{cell}){{{min_count - 1},{max_count - 1}}}"
        return f"{cells}[{self.separator} ]*"

    def parse(self, lines: pl.Series) -> pl.DataFrame:
        rows = lines.to_frame("line").with_row_index("row")
        if self.signature:
            rows = rows.filter(pl.col("line").str.contains(self.signature))
        if rows.is_empty():
            return rows
        layouts = self.action_indices or [self.field_indices]
        used_indices = sorted({index for layout in layouts for indices in layout.values() for index in indices})
        has_quotes = rows["line"].str.contains('"', literal=True).any()
        values = self._split_quoted_cells(rows, used_indices) if has_quotes else self._split_cells(rows, used_indices)
        frames = [self._gather_fields(values, layout) for layout in layouts]
        fields = _concat_actions(frames) if self.action_indices else frames[0]
        return self.postprocess(fields) if len(fields) else fields

    def _gather_fields(self, values: pl.DataFrame, layout: Mapping[str, Sequence[int]]) -> pl.DataFrame:
        sources = {name: [str(index) for index in indices] for name, indices in layout.items()}
        return field_names.gather_fields(values, sources, self.nullable_fields)

    def _split_cells(self, rows: pl.DataFrame, indices: list[int]) -> pl.DataFrame:
        cells = pl.col("line").list
        rows = rows.with_columns(pl.col("line").str.split(self.separator)).filter(cells.len() >= self.min_column_count)
        if (rows["line"].list.len() > len(self.column_names)).any():
            rows = rows.filter(cells.slice(len(self.column_names)).list.join("").str.strip_chars() == "")
        return rows.select("row", *(self._trim_cell(cells.get(index)).alias(str(index)) for index in indices))

    def _split_quoted_cells(self, rows: pl.DataFrame, indices: list[int]) -> pl.DataFrame:
        line = pl.col("line")
        rows = rows.filter(line.str.contains(f"^{self.row_pattern}$"))
        rows = rows.with_columns((line + self.separator).str.extract_all(f"{self._cell_pattern}[{self.separator}]"))
        cells = (line.list.get(index).str.strip_suffix(self.separator).alias(str(index)) for index in indices)
        rows = rows.select("row", *map(self._trim_cell, cells))
        cell = pl.exclude("row")
        unquoted_cell = cell.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"', literal=True)
        return rows.with_columns(
            pl.when(cell.str.starts_with('"')).then(self._trim_cell(unquoted_cell)).otherwise(cell)
        )

    def _trim_cell(self, cell: pl.Expr) -> pl.Expr:
        return cell if self.separator == " " else cell.str.strip_chars()


def _concat_actions(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Return one row per action. Visits shorter than the longest are padded with empty cells, which are dropped."""
    actions = pl.concat(frames, how="diagonal")
    return actions.filter(pl.any_horizontal(pl.col("^(time|url|event)$") != "")).sort("row", maintain_order=True)


def build_w3c_format(directive: str, signature: str = "", sample: str = "") -> DelimitedFormat | None:
    """Return the format that the `#Fields` line `directive` declares, or None if it lacks a required field."""
    column_names = directive.removeprefix(FIELDS_DIRECTIVE).split()
    field_indices = field_names.group_by_field(
        {index: field_names.find_field(column_name) for index, column_name in enumerate(column_names)}
    )
    if field_names.list_missing_fields(field_indices) or len(column_names) > limits.MAX_TABLE_COLUMNS:
        return None
    if _is_cloudfront(column_names):
        # Its cs(Host) is the distribution's name, not the site's.
        field_indices["host"] = [index for index in field_indices.get("host", []) if column_names[index] != "cs(Host)"]
        field_indices = {field: indices for field, indices in field_indices.items() if indices}
        return DelimitedFormat(
            "CloudFront", "\t", column_names, field_indices, postprocess_cloudfront, signature, sample
        )
    if "duration_s" in field_indices:  # IIS logs time-taken in milliseconds
        field_indices["duration_ms"] = field_indices.pop("duration_s")
    return DelimitedFormat(
        "IIS (W3C)",
        "\t" if "\t" in directive else " ",
        column_names,
        field_indices,
        _postprocess_iis,
        signature,
        sample,
    )


def _is_cloudfront(column_names: list[str]) -> bool:
    """Whether `column_names` are CloudFront's. IIS writes `cs(Host)` as `cs-host`, and logs `s-` fields by default."""
    if "x-host-header" in column_names or any(column_name.startswith("x-edge-") for column_name in column_names):
        return True
    return "cs(Host)" in column_names and not any(column_name.startswith("s-") for column_name in column_names)


def postprocess_cloudfront(fields: pl.DataFrame) -> pl.DataFrame:
    """Undo CloudFront's additional percent-encoding. Its older logs encode the user agent twice."""
    urls = [pl.col(name).str.replace_all("%25", "%", literal=True) for name in ("url", "referrer") if name in fields]
    agents = map_distinct(fields["agent"], _unescape_agents).get_columns() if "agent" in fields else []
    return fields.with_columns(*urls, *agents, utc=True)


def _unescape_agents(agents: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({"agent": [agent and unquote(unquote(agent)) for agent in agents]}, {"agent": pl.String})


def _postprocess_iis(fields: pl.DataFrame) -> pl.DataFrame:
    """Restore spaces, which IIS writes as `+`, also in paths, which it logs percent-decoded."""
    columns = [pl.col(name).str.replace_all("+", " ", literal=True) for name in ("agent", "user") if name in fields]
    if "url" in fields and fields["url"].str.contains(r"^[^?]*\+").any():
        path = pl.col("url").str.extract(r"^[^?]*", 0).str.replace_all("+", "%20", literal=True)
        columns.append(path + pl.col("url").str.replace(r"^[^?]*", ""))
    return fields.with_columns(*columns, utc=True, caseless=True)
