"""The chart of sessions over time."""

import html
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

import polars as pl

from webmine.core.traffic.trends import Interval

MIN_LABELLED_GAP_SHARE = 0.09  # of the chart's width; a narrower gap has no room for its label


class IntervalStyle(NamedTuple):
    hover_format: str
    tick_format: str
    length: timedelta  # at least that of one bar


INTERVAL_STYLES: dict[Interval, IntervalStyle] = {
    "hour": IntervalStyle("%a %-d %b %Y, %H:%M UTC", "%H:%M\n%-d %b", timedelta(hours=1)),
    "day": IntervalStyle("%a %-d %b %Y", "%-d %b", timedelta(days=1)),
    "month": IntervalStyle("%B %Y", "%b %Y", timedelta(days=31)),
}


def build_session_chart(
    counts: pl.DataFrame,
    interval: Interval,
    period: tuple[date, date],
    gaps: Sequence[tuple[date, date]] = (),
    marked_dates: Sequence[tuple[date, str]] = (),
) -> dict[str, Any]:
    """Plot `counts`, from `count_sessions_by_interval`. `gaps` are shaded, and each of `marked_dates` is a line."""
    style, (first_day, last_day) = INTERVAL_STYLES[interval], period

    def get_span(first: date, last: date) -> list[str]:
        """Bars are centred on the start of their interval, so a span of days starts half a bar before midnight."""
        return [str(datetime.combine(day, time()) - style.length / 2) for day in (first, last + timedelta(days=1))]

    trace = {
        "type": "bar",
        "x": counts["start"].dt.to_string("%Y-%m-%d %H:%M" if interval == "hour" else "%Y-%m-%d").to_list(),
        "y": counts["sessions"].to_list(),
        "width": 0.8 * style.length / timedelta(milliseconds=1),
        "marker": {"color": "var(--series-1)"},
        "hovertemplate": f"%{{x|{style.hover_format}}}<br>%{{y:,}} sessions<extra></extra>",
    }
    x_axis: dict[str, Any] = {
        "type": "date",
        "fixedrange": True,
        "ticklabelstandoff": 6,
        "tickangle": 0,
        "tickformat": style.tick_format,
    }
    if interval != "month":
        x_axis["range"] = get_span(first_day, last_day)
    y_axis: dict[str, Any] = {"fixedrange": True, "nticks": 4, "tickformat": ",d"}
    if (counts["sessions"] < 4).all():
        y_axis["dtick"] = 1
    min_labelled_days = MIN_LABELLED_GAP_SHARE * ((last_day - first_day).days + 1)
    shapes = [_build_gap_shape(get_span(*gap), (gap[1] - gap[0]).days + 1 >= min_labelled_days) for gap in gaps]
    shapes += [build_marker_line(day, name) for day, name in marked_dates if first_day <= day <= last_day]
    return {"data": [trace], "layout": {"height": 170, "xaxis": x_axis, "yaxis": y_axis, "shapes": shapes}}


def _build_gap_shape(span: list[str], has_label: bool) -> dict[str, Any]:
    position = {"x0": span[0], "x1": span[1], "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    label = {"text": "No logs" if has_label else "", "textangle": -90}
    return {"type": "rect", **position, "fillcolor": "var(--warning-soft)", "line": {"width": 0}, "label": label}


def build_marker_line(day: date, name: str) -> dict[str, Any]:
    label = {"text": html.escape(name), "textposition": "end", "textangle": 0, "xanchor": "left", "yanchor": "top"}
    position = {"x0": str(day), "x1": str(day), "yref": "paper", "y0": 0, "y1": 1}
    return {"type": "line", **position, "line": {"color": "var(--text)", "width": 1, "dash": "dot"}, "label": label}
