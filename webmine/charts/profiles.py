"""Plotly figures of the profile timeline: a stacked area chart, and the paper's hit chart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from html import escape
from itertools import pairwise
from typing import Any, NamedTuple

import polars as pl

from webmine.core.profiles.change_points import ChangePoint
from webmine.core.profiles.labels import UNASSIGNED
from webmine.core.profiles.timeline import STEP_DURATIONS

Figure = dict[str, Any]

MARKER_SYMBOLS = {"emerged": "triangle-up", "surged": "star", "faded": "triangle-down", "came back": "diamond"}
HOVER_TIME_FORMATS = {"hour": "%-d %b %Y, %H:00", "day": "%a %-d %b %Y", "week": "Week of %-d %b %Y"}
MIN_SHADED_GAP = timedelta(days=1)
MAX_LABELLED_CHANGE_POINTS = 6  # each gets its own lane
MAX_MARKER_NAME_LENGTH = 15  # so that a label fits in half of a phone's width
ROW_HEIGHT = 28  # pixels
LANE_HEIGHT = 19  # pixels


class Series(NamedTuple):
    label: int
    name: str
    colour: str

    def format_name(self, max_length: int = 120) -> str:
        """Truncate and escape the name, which is untrusted: Plotly interprets a subset of HTML."""
        name = self.name if len(self.name) <= max_length else self.name[: max_length - 1] + "…"
        return escape(name, quote=False)


@dataclass(frozen=True)
class TimelineData:
    """`rows` is a timeline whose `profile` is null for unassigned sessions. `measure` names the column to plot."""

    rows: pl.DataFrame
    step: str
    measure: str

    @property
    def step_duration(self) -> timedelta:
        return STEP_DURATIONS[self.step]

    @cached_property
    def gaps(self) -> list[tuple[datetime, datetime]]:
        """The first and last step of each period without sessions."""
        duration, times = self.step_duration, self.rows["time"].unique().sort()
        return [(start + duration, end - duration) for start, end in pairwise(times) if end - start > duration]

    @cached_property
    def times(self) -> pl.Series:
        gap_edges = pl.Series([edge for gap in self.gaps for edge in gap], dtype=self.rows["time"].dtype)
        return pl.concat([self.rows["time"], gap_edges]).unique().sort()

    @cached_property
    def x_values(self) -> list[str]:
        return list(map(_format_time, self.times))

    @property
    def number_format(self) -> str:
        return ".1%" if self.measure == "share" else ","

    def pool_profiles(self, labels: Sequence[int]) -> TimelineData:
        """Return the timeline with the profiles `labels` added to the unassigned sessions."""
        profile = pl.when(~pl.col("profile").is_in(list(labels))).then("profile")
        return replace(self, rows=self.rows.group_by("time", profile).agg(pl.sum("sessions", "share")))

    def get_values(self, series: Series) -> list[float]:
        """Return a value for each of `times`."""
        rows = self.rows.filter(pl.col("profile").fill_null(UNASSIGNED) == series.label)
        rows = self.times.to_frame().join(rows, on="time", how="left", maintain_order="left")
        return rows[self.measure].fill_null(0).round(5).to_list()


def build_area_chart(data: TimelineData, all_series: Sequence[Series], change_points: Sequence[ChangePoint]) -> Figure:
    area_traces = [_build_area_trace(data, series) for series in all_series if any(data.get_values(series))]
    has_labels = len(change_points) <= MAX_LABELLED_CHANGE_POINTS
    lane_count = max(1, len(change_points)) if has_labels else 4  # so that labels and same-day markers do not overlap
    height = 400 if len(all_series) > 1 else 280
    plot_top = 1 - (lane_count + 0.4) * LANE_HEIGHT / height
    layout = _build_layout(data, height) | {
        "barmode": "stack",
        "hovermode": "x unified" if len(area_traces) <= 14 else "closest",
        "yaxis": {
            "domain": [0, plot_top if change_points else 1],
            "rangemode": "tozero",
            "ticklabelstandoff": 6,
            "fixedrange": True,
            "tickformat": ".0%" if data.measure == "share" else "",
        },
        "yaxis2": {"domain": [plot_top, 1], "range": [-0.7, lane_count - 0.3], "visible": False, "fixedrange": True},
    }
    lanes = [index % lane_count for index in range(len(change_points))]
    change_trace = _build_change_trace(change_points, all_series, lanes) | {"yaxis": "y2"}
    if has_labels:
        midpoint = data.times[0] + (data.times[-1] - data.times[0]) / 2
        change_trace |= {
            "mode": "markers+text",
            "text": _format_change_labels(change_points, all_series, MAX_MARKER_NAME_LENGTH),
            "textfont": {"size": 11},
            "textposition": [f"middle {'left' if point.time > midpoint else 'right'}" for point in change_points],
        }
    return {"data": [*area_traces, change_trace], "layout": layout}


def build_hit_chart(
    data: TimelineData, all_series: Sequence[Series], change_points: Sequence[ChangePoint], cells: pl.DataFrame
) -> Figure:
    """Draw a heatmap row per profile, with a dot at each snapshot in which one of `cells` is a hit for it."""
    row_indices = {series.label: index for index, series in enumerate(all_series)}
    is_in_range = pl.col("time").is_between(data.times[0], data.times[-1] + data.step_duration)
    hits = cells.filter("hit", is_in_range, pl.col("profile").is_in(list(row_indices))).unique(["time", "profile"])
    hit_trace = {
        "type": "scatter",
        "mode": "markers",
        "x": list(map(_format_time, hits["time"])),
        "y": [row_indices[label] + 0.4 for label in hits["profile"]],
        "marker": {"size": 3, "color": "var(--text)"},
        "hoverinfo": "skip",
    }
    layout = _build_layout(data, 50 + ROW_HEIGHT * len(all_series))
    layout["yaxis"] = {
        "tickvals": list(row_indices.values()),
        "ticktext": [series.format_name(28) for series in all_series],
        "range": [len(all_series) - 0.4, -0.5],
        "showgrid": False,
        "fixedrange": True,
    }
    heatmap_traces = [_build_heatmap_trace(data, series, row_indices[series.label]) for series in all_series]
    change_rows = [row_indices[point.profile] for point in change_points]
    change_trace = _build_change_trace(change_points, all_series, change_rows)
    return {"data": [*heatmap_traces, hit_trace, change_trace], "layout": layout}


def _build_area_trace(data: TimelineData, series: Series) -> Figure:
    trace = {
        "name": series.format_name(),
        "x": data.x_values,
        "y": data.get_values(series),
        "hovertemplate": f"%{{y:{data.number_format}}} %{{fullData.name}}<extra></extra>",
    }
    if len(data.x_values) < 3:  # too few points for an area
        width = data.step_duration / timedelta(milliseconds=1)  # Plotly makes a single bar 1 ms wide by default
        return trace | {"type": "bar", "offset": 0, "width": width, "marker": {"color": series.colour}}
    line = {"width": 0, "color": series.colour}
    return trace | {"type": "scatter", "mode": "lines", "stackgroup": "all", "line": line, "fillcolor": series.colour}


def _build_heatmap_trace(data: TimelineData, series: Series, row_index: int) -> Figure:
    values = [value or None for value in data.get_values(series)]
    return {
        "type": "heatmap",
        "name": series.format_name(),
        "x": [*data.x_values, _format_time(data.times[-1] + data.step_duration)],
        "y": [row_index - 0.3, row_index + 0.3],
        "z": [values],
        "zmin": 0,
        "zmax": max(filter(None, values), default=1),
        "colorscale": [[0, "var(--surface)"], [1, series.colour]],
        "showscale": False,
        "hoverongaps": False,
        "hovertemplate": f"%{{x}}<br>%{{z:{data.number_format}}} %{{fullData.name}}<extra></extra>",
    }


def _build_change_trace(
    change_points: Sequence[ChangePoint], all_series: Sequence[Series], y_values: Sequence[float]
) -> Figure:
    series_by_label = {series.label: series for series in all_series}
    return {
        "type": "scatter",
        "mode": "markers",
        "name": "Changes",
        "x": [_format_time(point.time) for point in change_points],
        "y": list(y_values),
        "hovertext": _format_change_labels(change_points, all_series, 60),
        "hovertemplate": "%{hovertext}<extra></extra>",
        "cliponaxis": False,
        "marker": {
            "symbol": [MARKER_SYMBOLS[point.kind] for point in change_points],
            "color": [series_by_label[point.profile].colour for point in change_points],
            "size": 11,
            "line": {"width": 1, "color": "var(--text)"},
        },
    }


def _format_change_labels(
    change_points: Sequence[ChangePoint], all_series: Sequence[Series], max_length: int
) -> list[str]:
    names = {series.label: series.format_name(max_length) for series in all_series}
    return [f"{names[point.profile]} {point.kind}" for point in change_points]


def _build_layout(data: TimelineData, height: int) -> Figure:
    gap_ranges = [(first_step, last_step + data.step_duration) for first_step, last_step in data.gaps]
    shape = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "fillcolor": "var(--sunken)", "layer": "below"}
    label = {"text": "No sessions", "font": {"size": 11}, "textangle": -90}
    return {
        "height": height,
        "showlegend": False,
        "xaxis": {"type": "date", "hoverformat": HOVER_TIME_FORMATS[data.step]},
        "shapes": [
            shape | {"x0": _format_time(start), "x1": _format_time(end), "line": {"width": 0}, "label": label}
            for start, end in gap_ranges
            if end - start >= MIN_SHADED_GAP
        ],
    }


def _format_time(time: datetime) -> str:
    """Omit the time zone, which Plotly does not support."""
    return time.strftime("%Y-%m-%d %H:%M")
