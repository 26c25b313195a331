"""A frame as an HTML table with sorting, search, pagination and CSV export, whose state is in the URL."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl
import polars.selectors as cs
from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import render
from django.utils.text import slugify

from apps.analysis.tables import Column, Row
from apps.ui.links import build_current_url
from webmine.core.base.csv_export import RowTransform, add_byte_order_mark, convert_to_text, iter_csv_chunks

ID_PREFIX = "table-"


class Heading(NamedTuple):
    column: Column
    sort_url: str
    sort_direction: str


class Cell(NamedTuple):
    column: Column
    value: Any
    url: str
    row: Row


@dataclass
class Table:
    """Its query parameters are `NAME.q`, `NAME.sort` and `NAME.page`; `csv=NAME` exports all rows that match.

    `add_columns` computes expensive columns, only for the rows that are rendered or exported. Those columns are not
    sortable, and are searched only by `match_rows`, which maps the search text to a row mask. The CSV has every column
    of `frame` after `add_columns`, whether or not it is in `columns`.
    """

    request: HttpRequest
    name: str
    frame: pl.DataFrame
    columns: Sequence[Column]
    _: KW_ONLY
    default_sort: str = ""
    page_size: int = 25
    empty_message: str = "Nothing to show."
    add_columns: RowTransform | None = None
    match_rows: Callable[[str], pl.Series] | None = None

    def render_partial(self) -> HttpResponseBase | None:
        """Return the CSV or the table's HTML if the request asks for only that, otherwise None."""
        if self.request.GET.get("csv") == self.name:
            return build_csv_response(self.iter_csv(), self.name)
        if self.request.headers.get("HX-Target") == f"div#{self.id}":
            return render(self.request, "ui/table.html", {"table": self})
        return None

    def iter_csv(self) -> Iterator[str]:
        return iter_csv_chunks(self.row_indices.to_frame(), lambda chunk: self._take_rows(chunk.to_series()))

    @property
    def id(self) -> str:
        return ID_PREFIX + self.name

    @property
    def search_text(self) -> str:
        return self._get_parameter("q").strip()

    @cached_property
    def sort_key(self) -> str:
        """A column name, prefixed by `-` for descending order."""
        key = self._get_parameter("sort")
        is_valid = any(self._is_sortable(column) and column.name == key.removeprefix("-") for column in self.columns)
        return key if is_valid else self.default_sort

    @cached_property
    def row_indices(self) -> pl.Series:
        """The sorted indices of the rows that match the search. Sorting the rows themselves is much slower."""
        indices = pl.int_range(len(self.frame), eager=True)
        if self.search_text:
            indices = indices.filter(self._compute_search_mask())
        if not self.sort_key:
            return indices
        keys = pl.DataFrame({"index": indices, "key": self.frame[self.sort_key.removeprefix("-")].gather(indices)})
        return keys.sort("key", descending=self.sort_key.startswith("-"), nulls_last=True, maintain_order=True)["index"]

    @cached_property
    def page(self) -> Page[int]:
        return Paginator(range(len(self.row_indices)), self.page_size).get_page(self._get_parameter("page"))

    @property
    def headings(self) -> list[Heading]:
        return [self._build_heading(column) for column in self.columns]

    @property
    def rows(self) -> list[list[Cell]]:
        """The cells of the current page."""
        indices = self.row_indices.slice((self.page.number - 1) * self.page_size, self.page_size)
        rows = self._take_rows(indices).iter_rows(named=True)
        return [[_build_cell(column, row) for column in self.columns] for row in rows]

    @property
    def csv_url(self) -> str:
        return build_current_url(self.request, {"csv": self.name, f"{self.name}.page": None})

    @property
    def previous_url(self) -> str:
        return self._build_url(page=self.page.number - 1) if self.page.has_previous() else ""

    @property
    def next_url(self) -> str:
        return self._build_url(page=self.page.number + 1) if self.page.has_next() else ""

    @cached_property
    def bar_maxima(self) -> dict[str, Any]:
        """The value of a full bar, by the name of each `bar` column."""
        names = [column.name for column in self.columns if column.kind == "bar" and self._is_sortable(column)]
        return {name: self.frame[name].max() for name in names}

    def _take_rows(self, indices: pl.Series) -> pl.DataFrame:
        rows = self.frame[indices]
        return self.add_columns(rows) if self.add_columns else rows

    def _compute_search_mask(self) -> pl.Series:
        if self.match_rows:
            return self.match_rows(self.search_text)
        names = [column.name for column in self.columns if self._is_sortable(column)]
        texts = convert_to_text(self.frame.select(names)).cast(pl.String)
        contains_text = cs.all().str.to_lowercase().str.contains(self.search_text.lower(), literal=True)
        return texts.select(pl.any_horizontal(contains_text)).to_series()

    def _build_heading(self, column: Column) -> Heading:
        if not self._is_sortable(column):
            return Heading(column, "", "")
        ascending, descending = column.name, f"-{column.name}"
        initial_key = descending if column.is_numeric else ascending
        next_key = {ascending: descending, descending: ascending}.get(self.sort_key, initial_key)
        direction = {ascending: "ascending", descending: "descending"}.get(self.sort_key, "")
        return Heading(column, self._build_url(sort=next_key, page=None), direction)

    def _is_sortable(self, column: Column) -> bool:
        return column.name in self.frame.columns

    def _get_parameter(self, key: str) -> str:
        return self.request.GET.get(f"{self.name}.{key}", "")

    def _build_url(self, **parameters: object) -> str:
        return build_current_url(self.request, {f"{self.name}.{key}": value for key, value in parameters.items()})


def get_table_fragment(parameter_names: Iterable[str]) -> str:
    """Return the URL fragment of the first table that one of `parameter_names` applies to, or ""."""
    return next((f"#{ID_PREFIX}{name.partition('.')[0]}" for name in parameter_names if "." in name), "")


def _build_cell(column: Column, row: Row) -> Cell:
    return Cell(column, row[column.name] if column.name else None, column.link(row) if column.link else "", row)


def build_csv_response(chunks: Iterator[str], name: str, with_bom: bool = True) -> StreamingHttpResponse:
    """Stream `chunks` as the attachment `NAME.csv`. Spreadsheets need `with_bom`, and programs do not expect it."""
    disposition = f'attachment; filename="{slugify(name) or "table"}.csv"'
    return StreamingHttpResponse(
        add_byte_order_mark(chunks) if with_bom else chunks,
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": disposition},
    )
