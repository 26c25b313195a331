"""The charts of requests, bandwidth and response times over time. `days` has the rows of `build_day_table`."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import polars as pl

from webmine.charts.colours import NEUTRAL_COLOUR, get_series_colour
from webmine.charts.traffic import build_marker_line

MAX_DAILY_BARS = 400  # above it, a bar is a month

Figure = dict[str, Any]
Series = Mapping[str, tuple[pl.Expr, str]]  # the values and the colour, by name

c = pl.col
_TEAL, _ORANGE, _BLUE, _RED = map(get_series_colour, (0, 1, 2, 5))


def build_client_chart(days: pl.DataFrame) -> Figure:
    other_requests = c("requests") - c("human_requests") - c("bot_requests")
    series = {"People": (c("human_requests"), _TEAL), "Bots": (c("bot_requests"), _ORANGE)}
    return _build_stacked_bars(days, series | {"Others": (other_requests, NEUTRAL_COLOUR)})


def build_status_chart(days: pl.DataFrame, marked_dates: Sequence[tuple[date, str]] = ()) -> Figure:
    """Errors are at the bottom, where a change is easiest to see."""
    series = {
        "5xx": (c("server_errors"), _RED),
        "4xx": (c("client_errors"), _ORANGE),
        "Redirects": (c("redirects"), _BLUE),
        "Successes": (c("successes"), NEUTRAL_COLOUR),
    }
    figure = _build_stacked_bars(days, series)
    figure["layout"]["shapes"] = [
        build_marker_line(day, name) for day, name in marked_dates if days["day"][0] <= day <= days["day"][-1]
    ]
    return figure


def build_server_error_chart(days: pl.DataFrame) -> Figure:
    return _build_stacked_bars(days, {"5xx": (c("server_errors"), _RED)})


def build_bandwidth_chart(days: pl.DataFrame) -> Figure:
    series = {"People and others": (c("bytes") - c("bot_bytes"), _TEAL), "Bots": (c("bot_bytes"), _ORANGE)}
    figure = _build_stacked_bars(days, {name: (value / 1024**2, colour) for name, (value, colour) in series.items()})
    figure["layout"]["yaxis"] |= {"ticksuffix": " MB", "hoverformat": ",.1f"}
    return figure


def build_latency_chart(days: pl.DataFrame) -> Figure:
    dates = days["day"].cast(pl.String).to_list()
    traces = [
        {"name": name, "x": dates, "y": days[column].to_list(), "line": {"color": colour}}
        | {"type": "scatter", "mode": "lines+markers", "connectgaps": True}
        for name, column, colour in (("Median", "median_ms", _TEAL), ("95th percentile", "p95_ms", _ORANGE))
    ]
    layout = _build_layout(dates, "%-d %b")
    layout["yaxis"] |= {"ticksuffix": " ms", "rangemode": "tozero"}
    return {"data": traces, "layout": layout}


def _build_stacked_bars(days: pl.DataFrame, series: Series) -> Figure:
    is_monthly = len(days) > MAX_DAILY_BARS
    bars = days.group_by(c("day").dt.truncate("1mo" if is_monthly else "1d"), maintain_order=True)
    sums = bars.agg(value.sum().alias(name) for name, (value, _) in series.items())
    dates = sums["day"].cast(pl.String).to_list()
    traces = [
        {"type": "bar", "name": name, "x": dates, "y": sums[name].to_list(), "marker": {"color": colour}}
        for name, (_, colour) in series.items()
    ]
    return {"data": traces, "layout": _build_layout(dates, "%b %Y" if is_monthly else "%-d %b") | {"barmode": "stack"}}


def _build_layout(dates: list[str], date_format: str) -> dict[str, Any]:
    x_axis = {"type": "date", "fixedrange": True, "tickformat": date_format}
    return {
        "height": 220,
        "hovermode": "x unified",
        "legend": {"y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "xaxis": x_axis | ({"tickvals": dates} if len(dates) < 10 else {}),
        "yaxis": {"fixedrange": True, "nticks": 4, "tickformat": ",~f"},
    }
