"""An Excel workbook of all of a site's tables. Importing this module loads pandas."""

import io
from collections.abc import Container, Mapping
from typing import Any

import pandas as pd
import polars as pl
import polars.selectors as cs

from apps.analysis.sessions import load_sessions
from apps.analysis.tables import TableDefinition
from apps.reports.archive import describe_export, iterate_tables
from apps.sites.models import Site
from apps.sites.permissions import Scope
from webmine.core.base import limits
from webmine.core.base.csv_export import convert_to_text
from webmine.core.base.dataframes import convert_to_pandas
from webmine.core.base.errors import UserError
from webmine.core.segments.segment import Segment

CONTENTS_SHEET = "Contents"
MAX_CELL_CHARACTERS = 32_767  # Excel's limit
MAX_EXACT_INTEGER = 10**15  # Excel keeps 15 digits
MIN_COLUMN_WIDTH, MAX_COLUMN_WIDTH = 12, 60
COLUMN_PADDING = 4  # characters, for the filter button
WIDTH_SAMPLE_ROWS = 100


def build_workbook(site: Site, segment: Segment, scope: Scope) -> bytes:
    """Return a sheet for each table that `scope` can read. The first sheet lists them, and what was left out."""
    load_sessions(site, segment)  # raises for an invalid segment, which would otherwise fail table by table
    buffer = io.BytesIO()
    rows: list[tuple[str | None, str, int | None, str | None]] = []
    with pd.ExcelWriter(buffer, "xlsxwriter", datetime_format="yyyy-mm-dd hh:mm:ss") as writer:
        writer.book.add_worksheet(CONTENTS_SHEET)
        for definition, goal in iterate_tables(site, scope):
            name, description, values = definition.name, definition.description, segment.get_overrides()
            if goal:
                name = name.replace("goal-", f"goal-{goal.pk}-")
                description, values = f"{goal.name}: {description}", values | {"steps": goal.steps}
            rows.append((name, description, *_write_table(writer, name, definition, site, values)))
        rows += [(None, line, None, None) for line in ["", *describe_export(site, segment)]]
        schema = {"sheet": pl.String, "description": pl.String, "rows": pl.Int64, "note": pl.String}
        _write_sheet(writer, CONTENTS_SHEET, pl.DataFrame(rows, schema, orient="row"))
    return buffer.getvalue()


def _write_table(
    writer: pd.ExcelWriter, name: str, definition: TableDefinition, site: Site, values: Mapping[str, Any]
) -> tuple[int | None, str]:
    """Return the table's number of rows, and its notes."""
    max_rows = limits.MAX_WORKBOOK_SHEET_ROWS
    try:
        rows, total_count, warnings = definition.read_slice(site, values, 0, max_rows)
    except UserError as error:
        return None, f"Left out: {error}"
    percent_names = {column.name for column in definition.columns if column.kind == "percent"}
    percent_names |= {name for name in rows.columns if name.endswith("share")}
    sheet, notes = _write_sheet(writer, name, rows, percent_names), list(warnings)
    sheet.autofilter(0, 0, len(rows), rows.width - 1)
    if total_count > max_rows:
        notes.append(f"Only the first {max_rows:,} of {total_count:,} rows are here. The zip has all of them.")
        sheet.write_string(max_rows + 2, 0, notes[-1])
    return total_count, " ".join(notes)


def _write_sheet(writer: pd.ExcelWriter, name: str, frame: pl.DataFrame, percent_names: Container[str] = ()) -> Any:
    sheet = writer.book.get_worksheet_by_name(name) or writer.book.add_worksheet(name)
    sheet.add_write_handler(str, _write_text)
    frame = _format_cells(frame)
    days = {column.name: pd.Series(column.to_list(), dtype=object) for column in frame.select(cs.date())}
    convert_to_pandas(frame).assign(**days).to_excel(writer, sheet_name=name, index=False, freeze_panes=(1, 0))
    sheet.set_row(0, None, writer.book.add_format({"bold": True}))
    percent_format = writer.book.add_format({"num_format": "0.0%"})
    for index, column in enumerate(frame.head(WIDTH_SAMPLE_ROWS)):
        width = max(MIN_COLUMN_WIDTH, *(len(str(value)) + COLUMN_PADDING for value in [column.name, *column]))
        cell_format = percent_format if column.name in percent_names else None
        sheet.set_column(index, index, min(width, MAX_COLUMN_WIDTH), cell_format)
    return sheet


def _format_cells(frame: pl.DataFrame) -> pl.DataFrame:
    """Excel has no time zones, and would round ids."""
    frame = convert_to_text(frame)
    id_names = [
        column.name
        for column in frame.select(cs.integer())
        if (column.cast(pl.Float64).abs() >= MAX_EXACT_INTEGER).any()
    ]
    return frame.with_columns(
        cs.by_name(id_names).cast(pl.String),
        cs.string().str.slice(0, MAX_CELL_CHARACTERS),
        cs.datetime(time_zone="*").dt.convert_time_zone("UTC").dt.replace_time_zone(None),
    )


def _write_text(sheet: Any, row: int, column: int, text: str, cell_format: Any = None) -> Any:
    """By default, XlsxWriter turns some text into a formula or a link, and inserts `<r>…</r>` as raw XML."""
    if not text:
        return sheet.write_blank(row, column, None, cell_format)
    if text.startswith("<r>") and text.endswith("</r>"):
        return sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    return sheet.write_string(row, column, text, cell_format)
