"""The profile list, the timeline and their CSV exports."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl
from django.http import HttpResponseBase

from apps.profiles.tables import PROFILE_TABLE
from apps.profiles.views.context import PROFILES_PER_PAGE, ViewContext, profile_run_view
from apps.sites.permissions import Scope, check_scope, get_scope
from apps.ui.links import build_current_url
from apps.ui.tables import Table, build_csv_response
from webmine.charts.profiles import Series, TimelineData, build_area_chart, build_hit_chart
from webmine.core.base.csv_export import iter_csv_chunks
from webmine.core.base.parameters import Parameters, define_setting
from webmine.core.profiles.change_points import ChangePoint
from webmine.core.profiles.labels import UNASSIGNED
from webmine.core.profiles.timeline import STEP_DURATIONS

TOP_PROFILE_COUNT = 5
TIMELINE_PROFILE_COUNT = 6
OTHER_NAME = "Other"


@dataclass(frozen=True)
class TimelineParameters(Parameters):
    chart: str = define_setting("areas", "Chart", "Stacked areas, or a row per profile.", choices=("areas", "hits"))
    measure: str = define_setting("sessions", "Measure", "Sessions, or their share.", choices=("sessions", "share"))
    show: str = define_setting("largest", "Show", "The largest profiles, or all.", choices=("largest", "all"))
    step: str | None = define_setting(None, "Step", "The time span of one point.", choices=tuple(STEP_DURATIONS))


@profile_run_view()
def list_profiles(view: ViewContext) -> HttpResponseBase:
    rows = view.assignments.build_profile_table(view.segment)
    visible_rows = rows.filter(~pl.col("hidden"))
    table = _build_profile_table(view, visible_rows.drop("hidden"))
    if response := table.render_partial():
        return response
    change_points = view.assignments.find_change_points(view.segment)
    assigned_count = int(rows["sessions"].sum())
    return view.render(
        "profiles/profiles.html",
        table=table,
        largest_profiles=_add_profile_urls(view, table.frame.filter(pl.col("sessions") > 0).head(1)),
        hidden_profiles=_add_profile_urls(view, rows.filter("hidden")),
        profile_count=len(rows),
        assigned_count=assigned_count,
        unassigned_count=view.session_count - assigned_count,
        unassigned_url=view.build_profile_url(UNASSIGNED),
        changes=build_change_rows(view, change_points),
        timeline=build_timeline_context(
            view, [*map(view.get_series, [*visible_rows["profile"], UNASSIGNED])], change_points
        ),
        assignments_url=view.build_url("assignments"),
    )


@profile_run_view(pending_template="profiles/top_rows.html")
def list_top_profiles(view: ViewContext) -> HttpResponseBase:
    rows = view.assignments.build_profile_table(view.segment).filter(~pl.col("hidden"), pl.col("sessions") > 0)
    return view.render("profiles/top_rows.html", rows=_add_profile_urls(view, rows.head(TOP_PROFILE_COUNT)))


@profile_run_view()
def export_timeline(view: ViewContext) -> HttpResponseBase:
    return build_csv_response(
        iter_csv_chunks(view.assignments.build_timeline(view.segment, _choose_step(view))), "timeline"
    )


@profile_run_view()
def export_assignments(view: ViewContext) -> HttpResponseBase:
    check_scope(get_scope(view.request, view.site.pk), Scope.SESSIONS)
    return build_csv_response(view.assignments.iter_assignment_csv(view.segment), "assignments")


def build_timeline_context(
    view: ViewContext, all_series: list[Series], change_points: list[ChangePoint]
) -> dict[str, Any] | None:
    """Return the `timeline` variable of `profiles/timeline.html`, or None if the sessions have no start times.

    `all_series` is ordered largest first, with the unassigned sessions last.
    """
    steps = view.assignments.list_timeline_steps(view.segment)
    if not steps:
        return None
    parameters, step = TimelineParameters.from_mapping(view.request.GET), _choose_step(view)
    data = TimelineData(view.assignments.build_timeline(view.segment, step), step, parameters.measure)
    is_hit_chart = parameters.chart == "hits"
    can_collapse = not is_hit_chart and len(all_series) > TIMELINE_PROFILE_COUNT + 1
    legend = [(series, view.build_profile_url(series.label)) for series in all_series]
    if can_collapse and parameters.show == "largest":
        data = data.pool_profiles([series.label for series in all_series[TIMELINE_PROFILE_COUNT:]])
        other_series = view.get_series(UNASSIGNED)._replace(name=OTHER_NAME)
        all_series = [*all_series[:TIMELINE_PROFILE_COUNT], other_series]
        legend[TIMELINE_PROFILE_COUNT:] = [(other_series, build_current_url(view.request, {"show": "all"}))]
    change_points = [point for point in change_points if point.profile in {series.label for series in all_series}]
    if is_hit_chart:
        figure = build_hit_chart(data, all_series, change_points, view.assignments.cells)
    else:
        figure = build_area_chart(data, all_series, change_points)
    has_legend = not is_hit_chart and len(all_series) > 1
    return {
        "figure": figure,
        "switches": [
            ("chart", parameters.chart, {"areas": "Areas", "hits": "Hit chart"}),
            *[("show", parameters.show, {"largest": "Largest six", "all": "All"})] * can_collapse,
            ("measure", parameters.measure, {"sessions": "Sessions", "share": "Share"}),
            ("step", step, {name: name.capitalize() for name in STEP_DURATIONS if name in steps}),
        ],
        "legend": legend if has_legend else [],
        "is_hit_chart": is_hit_chart,
        "has_change_points": bool(change_points),
        "csv_url": view.build_url("timeline", step=step),
    }


def build_change_rows(view: ViewContext, change_points: list[ChangePoint]) -> list[dict[str, Any]]:
    """Return the `changes` variable of `profiles/changes.html`, latest first."""
    profiles = view.assignments.profiles
    return [
        {"point": point, "profile": profiles[point.profile], "url": view.build_profile_url(point.profile)}
        for point in reversed(change_points)
    ]


def _choose_step(view: ViewContext) -> str:
    """Return `?step=` if the time span of the sessions allows it, otherwise the default step."""
    steps = view.assignments.list_timeline_steps(view.segment)
    requested_step = TimelineParameters.from_mapping(view.request.GET).step
    return requested_step if requested_step and requested_step in steps else next(iter(steps), "day")


def _add_profile_urls(view: ViewContext, rows: pl.DataFrame) -> list[dict[str, Any]]:
    return [
        row | {"url": view.build_profile_url(row["profile"]), "sessions_url": view.build_sessions_url(row["profile"])}
        for row in rows.iter_rows(named=True)
    ]


def _build_profile_table(view: ViewContext, rows: pl.DataFrame) -> Table:
    name_column, *columns = PROFILE_TABLE.link_columns(
        sessions=lambda row: view.build_sessions_url(row["profile"]),
    )
    other_columns = [column for column in columns if column.name not in ("route", "behaviour")]  # in the first cell
    return Table(
        view.request,
        PROFILE_TABLE.name,
        rows,
        [replace(name_column, template="profiles/summary.html"), *other_columns],
        default_sort=PROFILE_TABLE.default_sort,
        page_size=PROFILES_PER_PAGE,
        empty_message="No pattern recurs often enough to form a profile. Import more logs, or widen the period.",
    )
