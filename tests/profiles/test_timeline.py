"""The timeline, its change points and its charts."""

from datetime import UTC, datetime, timedelta

import numpy as np
import plotly.graph_objects as go
import polars as pl
import pytest

from webmine.charts.profiles import Series, TimelineData, build_area_chart, build_hit_chart
from webmine.core.profiles.change_points import find_change_points
from webmine.core.profiles.result import CELL_SCHEMA
from webmine.core.profiles.timeline import build_timeline, list_timeline_steps

MONDAY = datetime(2026, 1, 5, tzinfo=UTC)


def generate_traffic(rates, background_rates=None, seed=0, step=timedelta(days=1)):
    """Return start times and labels: profile 1 at `rates` per step, and profile 0 at `background_rates` (or 200).

    A rate of None is a gap in the logs.
    """
    rng, rows = np.random.default_rng(seed), []
    for index, rate in enumerate(rates):
        if rate is not None:
            time, background_rate = MONDAY + index * step, background_rates[index] if background_rates else 200
            rows += [(time, 1)] * rng.poisson(rate) + [(time, 0)] * rng.poisson(background_rate)
    start_times, labels = zip(*rows, strict=True)
    return pl.Series(start_times).dt.cast_time_unit("ms"), np.array(labels, np.int32)


def list_changes(rates, background_rates=None, seed=0):
    points = find_change_points(*generate_traffic(rates, background_rates, seed))
    return [(point.kind, (point.time - MONDAY).days) for point in points]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        ([30] * 30, []),
        ([1] * 60, []),
        ([0] * 10 + [30] * 10 + [0] * 10, [("emerged", 10), ("faded", 20)]),
        ([30] * 10 + [0.3] * 10 + [30] * 10, [("faded", 10), ("came back", 20)]),
        ([20] * 10 + [120] * 2 + [20] * 10, [("surged", 10)]),
        ([0] * 10 + [12] + [60] * 10, [("emerged", 10)]),
        ([30] * 10 + [None] * 10 + [30] * 10, []),
        ([30, 30, 30, 30, 30, 0, 0] * 4 + [30], []),
    ],
    ids=["constant", "rare", "temporary", "return", "surge", "partial first day", "gap", "weekends"],
)
def test_change_points(rates, expected, seed):
    assert list_changes(rates, seed=seed) == expected


def test_site_wide_traffic_change_is_no_change_point():
    assert list_changes([30] * 10 + [1] * 10 + [300] * 10, [200] * 10 + [7] * 10 + [2000] * 10) == []


def test_short_log_has_hourly_change_points():
    [point] = find_change_points(*generate_traffic([0] * 12 + [40] * 12, step=timedelta(hours=1)))
    assert (point.profile, point.kind, point.time, point.step) == (1, "emerged", MONDAY + timedelta(hours=12), "hour")


@pytest.mark.parametrize("step", ["hour", "day", "week"])
def test_timeline_sums_to_the_session_count(step):
    start_times, labels = generate_traffic([5] * 4 + [None] * 10 + [0] * 6)
    rows = build_timeline(start_times, labels, step)
    assert rows.filter(profile=1)["sessions"].sum() == labels.sum()
    assert rows["sessions"].sum() == len(labels)
    assert rows.group_by("time").agg(pl.sum("share"))["share"].to_list() == pytest.approx([1] * (len(rows) // 2))
    assert rows["time"][0] == MONDAY


@pytest.mark.parametrize(("days", "expected"), [(1, "hour day week"), (30, "day hour week"), (400, "week day")])
def test_default_step_depends_on_the_span(days, expected):
    assert list_timeline_steps(pl.Series([MONDAY, MONDAY + timedelta(days=days)])) == expected.split()


def test_sessions_without_start_times_have_no_timeline():
    start_times = pl.Series([None], dtype=pl.Datetime("ms", "UTC"))
    assert list_timeline_steps(start_times) == find_change_points(start_times, np.zeros(1, np.int32)) == []


def test_charts_are_valid_shade_gaps_and_escape_names():
    start_times, labels = generate_traffic([0] * 5 + [None] * 3 + [40] * 5)
    data = TimelineData(build_timeline(start_times, labels, "day"), "day", "sessions")
    change_points = find_change_points(start_times, labels)
    series = [Series(0, "<a href='//x'>A</a>", "#111111"), Series(1, "B", "#222222")]
    area_chart = build_area_chart(data, series, change_points)
    assert sum(area_chart["data"][1]["y"]) == labels.sum()
    gaps = [(shape["x0"], shape["x1"]) for shape in area_chart["layout"]["shapes"]]
    assert gaps == [("2026-01-10 00:00", "2026-01-13 00:00")]
    for figure in area_chart, build_hit_chart(data, series, change_points, CELL_SCHEMA.to_frame()):
        assert "<a" not in str(figure)
        assert go.Figure(figure).data[-1].hovertext == ("B emerged",)


def test_single_step_is_a_bar_of_the_step_duration():
    data = TimelineData(build_timeline(*generate_traffic([0] * 3), "week"), "week", "sessions")
    figure = build_area_chart(data, [Series(0, "A", "#111")], [])
    assert timedelta(milliseconds=go.Figure(figure).data[0].width) == timedelta(weeks=1)
