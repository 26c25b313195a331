"""The table registry. One definition serves a table's page, CSV, API operation, report section and command."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import polars as pl
from django.utils.module_loading import autodiscover_modules

from apps.analysis.batches import count_sessions, iter_csv_in_batches, process_batch, split_segment
from apps.sites.models import Site
from apps.sites.permissions import Scope, check_scope
from apps.storage.loading import refresh_site
from webmine.core.base.csv_export import RowTransform, iter_csv_chunks
from webmine.core.base.errors import UserError
from webmine.core.base.parameters import Parameters, Setting, validate_setting_names
from webmine.core.segments.segment import Segment

_registry: dict[str, TableDefinition] = {}

ColumnKind = Literal["text", "page", "route", "count", "number", "percent", "bar", "time", "day", "duration", "button"]
NUMERIC_KINDS = ("count", "number", "percent", "bar", "duration")
Row = dict[str, Any]


@dataclass(frozen=True)
class Column:
    """`link` maps a row to the cell's URL. `template` overrides `kind`, and receives `row` and `value`.

    A column of buttons has a `template` and an empty `name`.
    """

    name: str
    label: str
    kind: ColumnKind = "text"
    _: KW_ONLY
    help: str = ""
    link: Callable[[Row], str] | None = None
    template: str = ""

    @property
    def is_numeric(self) -> bool:
        return self.kind in NUMERIC_KINDS


class TableData(NamedTuple):
    """`add_columns` adds the columns that are too expensive to compute for all rows at once."""

    frame: pl.DataFrame
    add_columns: RowTransform | None = None
    warnings: Sequence[str] = ()

    def get_slice(self, offset: int, length: int | None) -> pl.DataFrame:
        rows = self.frame.slice(offset, length)
        return self.add_columns(rows) if self.add_columns else rows

    def iter_csv(self) -> Iterator[str]:
        return iter_csv_chunks(self.frame, self.add_columns)


class TableSlice(NamedTuple):
    rows: pl.DataFrame
    total_count: int  # of the table's rows
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class TableDefinition:
    name: str
    description: str
    loader: Callable[..., pl.DataFrame | TableData]  # takes the site and an instance of each of `parameter_types`
    columns: Sequence[Column] = ()  # those that pages and reports display; exports have all of the frame's
    _: KW_ONLY
    position: int  # in lists of tables
    default_sort: str = ""
    parameter_types: tuple[type[Parameters], ...] = (Segment,)
    scope: Scope = Scope.AGGREGATES
    has_session_rows: bool = False  # a row for each session, by start, so that it can be exported in batches

    @property
    def settings(self) -> list[Setting]:
        return [setting for parameters in self.parameter_types for setting in parameters.get_settings()]

    def load_data(self, site: Site, values: Mapping[str, Any]) -> TableData:
        data = self.loader(site, *(parameters.from_mapping(values) for parameters in self.parameter_types))
        return data if isinstance(data, TableData) else TableData(data)

    def iter_csv(
        self, site: Site, values: Mapping[str, Any], warn: Callable[[str], object] = lambda warning: None
    ) -> Iterator[str]:
        """`warn` receives each of the table's warnings before this method returns."""
        if not self.has_session_rows:
            data = self.load_data(site, values)
            for warning in data.warnings:
                warn(warning)
            return data.iter_csv()
        return iter_csv_in_batches(
            site, Segment.from_mapping(values), lambda batch: self.load_data(site, batch.to_dict()).iter_csv()
        )

    def iter_frames(
        self, site: Site, values: Mapping[str, Any], warn: Callable[[str], object]
    ) -> Iterator[pl.DataFrame]:
        """Yield all rows with all columns, in at least one frame."""
        if self.has_session_rows:
            for batch in split_segment(site, Segment.from_mapping(values)):
                yield process_batch(partial(self._read_rows, site, 0, None), batch.segment)
        else:
            data = self.load_data(site, values)
            for warning in data.warnings:
                warn(warning)
            yield data.get_slice(0, None)

    def read_slice(self, site: Site, values: Mapping[str, Any], offset: int, length: int) -> TableSlice:
        """A table of sessions loads only the batches that the slice overlaps, and the first if it overlaps none."""
        batches = split_segment(site, Segment.from_mapping(values)) if self.has_session_rows else []
        if len(batches) < 2:
            data = self.load_data(site, values)
            return TableSlice(data.get_slice(offset, length), len(data.frame), data.warnings)
        data_version, frames, total_count = site.data_version, [], 0
        for batch in batches:
            row_count = count_sessions(site, batch)
            start, stop = max(offset - total_count, 0), min(offset + length - total_count, row_count)
            if start < stop:
                frames.append(process_batch(partial(self._read_rows, site, start, stop - start), batch.segment))
            total_count += row_count
        frames = frames or [process_batch(partial(self._read_rows, site, 0, 0), batches[0].segment)]
        if refresh_site(site) or site.data_version != data_version:  # the batches may be of different versions
            return self.read_slice(site, values, offset, length)
        return TableSlice(pl.concat(frames), total_count)

    def _read_rows(self, site: Site, offset: int, length: int | None, segment: Segment) -> pl.DataFrame:
        return self.load_data(site, segment.to_dict()).get_slice(offset, length)

    def select_columns(self, *names: str) -> list[Column]:
        by_name = {column.name: column for column in self.columns}
        return [by_name[name] for name in names]

    def link_columns(self, **links: Callable[[Row], str]) -> list[Column]:
        """Return `columns`, with `links[column.name]` as the function that builds a cell's URL."""
        return [replace(column, link=links.get(column.name)) for column in self.columns]


def register_table(definition: TableDefinition) -> TableDefinition:
    """Call it from an app's `tables.py`."""
    _registry[definition.name] = definition
    return definition


def get_tables(scope: Scope = Scope.SETUP) -> dict[str, TableDefinition]:
    """Return the tables that `scope` may read, by name."""
    autodiscover_modules("tables")
    definitions = sorted(_registry.values(), key=lambda definition: definition.position)
    return {definition.name: definition for definition in definitions if definition.scope <= scope}


def resolve_table(name: str, values: Mapping[str, Any], scope: Scope) -> TableDefinition:
    """Return the table `name`, or raise an error if `scope` may not read it or `values` has an unknown setting."""
    tables = get_tables()
    if name not in tables:
        raise UserError(f"There is no table “{name}”. There are: {', '.join(tables)}.")
    check_scope(scope, tables[name].scope)
    validate_setting_names(values, tables[name].settings)
    return tables[name]
