"""The page that shows one snapshot of the immune network."""

from dataclasses import dataclass

import polars as pl
from django.http import HttpResponseBase

from apps.analysis.tables import Column
from apps.profiles.views.context import ViewContext, profile_run_view
from apps.ui.tables import Table
from webmine.charts.network import build_network_chart
from webmine.core.base.parameters import Parameters, define_setting
from webmine.core.profiles.labels import UNASSIGNED

CELL_COLUMNS = [
    Column("route", "Cell", "route"),
    Column("name", "Nearest profile"),
    Column("stimulation", "Stimulation", "number", help="Cells are cloned in proportion to it; the lowest is evicted."),
    Column("scale", "σ²", "number", help="The scale of the cell’s influence zone."),
    Column("wins", "Wins", "count", help="Sessions for which it was the best match."),
    Column("age", "Idle", "count", help="Sessions since its last activation."),
]


@dataclass(frozen=True)
class SliderParameters(Parameters):
    moment: int | None = define_setting(None, "Moment", "The index of a snapshot, from 0.", low=0, high=10_000)


@profile_run_view()
def show_network(view: ViewContext) -> HttpResponseBase:
    from webmine.core.profiles.snapshots import find_neighbour_pairs  # imports Numba

    assignments = view.assignments
    snapshots = assignments.cells.partition_by("moment", maintain_order=True)
    if not snapshots:
        return view.render("profiles/network.html")
    requested_index, max_index = SliderParameters.from_mapping(view.request.GET).moment, len(snapshots) - 1
    index = max_index if requested_index is None else min(requested_index, max_index)
    names = {number: profile.name for number, profile in assignments.visible_profiles.items()}
    name = pl.col("profile").replace_strict(names, default=None, return_dtype=pl.String)
    cells = snapshots[index].with_columns(
        name=name, profile=pl.when(name.is_null()).then(UNASSIGNED).otherwise("profile")
    )
    rows = cells.select(column.name for column in CELL_COLUMNS)
    table = Table(view.request, "cells", rows, CELL_COLUMNS, default_sort="-stimulation", page_size=10)
    if response := table.render_partial():
        return response
    neighbour_pairs = find_neighbour_pairs(cells, assignments.parameters, assignments.result.metadata["common_depth"])
    return view.render(
        "profiles/network.html",
        table=table,
        index=index,
        max_index=max_index,
        snapshot_time=cells["time"][0],
        stream_position=cells["moment"][0],
        figure=build_network_chart(cells, neighbour_pairs, view.all_series),
    )
