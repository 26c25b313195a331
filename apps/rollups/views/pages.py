"""What the Bots and Health pages share."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render

from apps.analysis.tables import Column, TableDefinition
from apps.rollups.loading import get_period
from apps.sites.models import Site
from apps.ui.tables import Table
from webmine.core.segments.segment import Segment


def build_table(
    request: HttpRequest,
    definition: TableDefinition,
    rows: pl.DataFrame,
    columns: Sequence[Column] = (),
    **options: Any,
) -> Table:
    columns = columns or definition.columns
    return Table(request, definition.name, rows, columns, default_sort=definition.default_sort, **options)


def parse_period(request: HttpRequest) -> Segment:
    return get_period(Segment.from_mapping(request.GET))


def render_page(request: HttpRequest, site: Site, template: str, context: Mapping[str, Any]) -> HttpResponseBase:
    """Render the one table of `context` that `request` asks for, or else the whole page."""
    for value in context.values():
        if isinstance(value, Table) and (response := value.render_partial()):
            return response
    has_filters = bool(Segment.from_mapping(request.GET).filters)
    return render(request, template, {"site": site, "has_filters": has_filters, **context})
