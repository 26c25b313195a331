"""A Plotly figure of one snapshot of the immune network."""

import math
from collections.abc import Sequence
from html import escape
from typing import Any

import polars as pl

from webmine.charts.profiles import Figure, Series
from webmine.core.profiles.labels import UNASSIGNED

MAX_TOOLTIP_PAGES = 8
GOLDEN_ANGLE = math.pi * (3 - 5**0.5)


def build_network_chart(
    cells: pl.DataFrame, neighbour_pairs: Sequence[tuple[int, int]], all_series: Sequence[Series]
) -> Figure:
    """`neighbour_pairs` are row indices of `cells`. Marker size increases with stimulation."""
    profiles = [series for series in all_series if series.label != UNASSIGNED]
    angles = {series.label: math.pi / 2 - 2 * math.pi * index / len(profiles) for index, series in enumerate(profiles)}
    cells = _add_coordinates(cells, angles)
    edge_trace = {
        "type": "scatter",
        "mode": "lines",
        **{axis: [end for a, b in neighbour_pairs for end in (cells[axis][a], cells[axis][b], None)] for axis in "xy"},
        "line": {"width": 1, "color": "var(--edge)"},
        "opacity": 0.4,
        "hoverinfo": "skip",
    }
    cells = cells.with_columns(size=6 + 16 * (pl.col("stimulation") / pl.max("stimulation")).sqrt().fill_nan(0))
    cell_traces = [_build_cell_trace(cells.filter(pl.col("profile") == series.label), series) for series in all_series]
    axis = {"visible": False, "fixedrange": True}
    layout = {
        "height": 600,
        "showlegend": False,
        "hovermode": "closest",
        "xaxis": axis | {"range": [-1.8, 1.8]},
        "yaxis": axis | {"range": [-1.45, 1.45]},
        "annotations": [_build_annotation(series, angles[series.label]) for series in profiles],
    }
    return {"data": [edge_trace, *cell_traces], "layout": layout}


def _add_coordinates(cells: pl.DataFrame, angles: dict[int, float]) -> pl.DataFrame:
    """Add `x` and `y`. Each profile has a fixed angle on the unit circle, so the layout is stable across snapshots.

    Its cells spiral outwards from there by descending stimulation. Unassigned cells spiral from the origin.
    """
    angle = pl.col("profile").replace_strict(angles, default=None, return_dtype=pl.Float64)
    rank = pl.col("stimulation").rank("ordinal", descending=True).over("profile") - 1
    radius = 0.5 * (rank / max(len(cells), 100)).sqrt()
    return cells.with_columns(
        x=angle.cos().fill_null(0) + radius * (GOLDEN_ANGLE * rank).cos(),
        y=angle.sin().fill_null(0) + radius * (GOLDEN_ANGLE * rank).sin(),
    )


def _build_cell_trace(cells: pl.DataFrame, series: Series) -> Figure:
    return {
        "type": "scatter",
        "mode": "markers",
        "name": series.format_name(),
        "x": cells["x"].to_list(),
        "y": cells["y"].to_list(),
        "text": [_format_tooltip(cell) for cell in cells.iter_rows(named=True)],
        "hovertemplate": "<b>%{fullData.name}</b><br>%{text}<extra></extra>",
        "marker": {
            "size": cells["size"].to_list(),
            "color": series.colour,
            "opacity": 1,
            "line": {"width": 1, "color": "var(--surface)"},
        },
    }


def _format_tooltip(cell: dict[str, Any]) -> str:
    pages = [escape(page[:70], quote=False) for page in cell["route"][:MAX_TOOLTIP_PAGES]]
    ellipsis = ["…"] if len(cell["route"]) > MAX_TOOLTIP_PAGES else []
    return "<br>".join([*pages, *ellipsis, f"<i>stimulation {cell['stimulation']:.1f}, wins {cell['wins']:,}</i>"])


def _build_annotation(series: Series, angle: float) -> Figure:
    x, y = math.cos(angle), math.sin(angle)
    anchor = "center" if abs(x) < 0.1 else "left" if x > 0 else "right"
    return {"x": 1.3 * x, "y": 1.35 * y, "text": series.format_name(24), "xanchor": anchor, "showarrow": False}
