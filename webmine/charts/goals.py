"""The chart of a goal's conversion rate over time."""

from typing import Any

import polars as pl

MAX_DAILY_POINTS = 120


def build_conversion_rate_chart(days: pl.DataFrame) -> dict[str, Any]:
    """Plot a point per row of `days`, or per week above MAX_DAILY_POINTS rows. A day without sessions is a gap."""
    interval, date_format = ("1w", "Week of %-d %b %Y") if len(days) > MAX_DAILY_POINTS else ("1d", "%a %-d %b %Y")
    points = (
        days.group_by_dynamic("day", every=interval).agg(pl.sum("sessions", "reached")).upsample("day", every=interval)
    )
    trace = {
        "type": "scatter",
        "mode": "lines+markers",
        "x": points["day"].cast(pl.String).to_list(),
        "y": (points["reached"] / points["sessions"]).to_list(),
        "customdata": points.select("reached", "sessions").rows(),
        "line": {"color": "var(--series-1)"},
        "marker": {"size": 4},
        "hovertemplate": (
            f"%{{x|{date_format}}}<br>%{{y:.1%}}: %{{customdata[0]:,}} of %{{customdata[1]:,}}<extra></extra>"
        ),
    }
    x_axis = {"type": "date", "fixedrange": True, "ticklabelstandoff": 6, "tickformat": "%-d %b"}
    if len(points) < 10:
        x_axis["tickvals"] = trace["x"]
    y_axis = {"fixedrange": True, "nticks": 4, "rangemode": "tozero", "tickformat": "~%"}
    return {"data": [trace], "layout": {"height": 180, "xaxis": x_axis, "yaxis": y_axis}}
