"""A trail's detail page: its steps, time series, breakdowns and sessions."""

from functools import partial

import polars as pl
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render

from apps.analysis.cache import cached
from apps.analysis.sessions import load_sessions
from apps.analysis.tables import Column, Row
from apps.sites.decorators import site_view
from apps.sites.models import Site
from apps.trails.analyses import get_index, get_suffix_array
from apps.trails.links import TrailLinks
from apps.trails.rendering import render_empty_page
from apps.trails.routes import is_form_request, normalize_route
from apps.ui.links import build_current_url
from apps.ui.tables import Table
from webmine.charts.trails import build_time_series_chart
from webmine.core.base.errors import UserError
from webmine.core.base.routes import ENTRY, EXIT, ROUTE_SEPARATOR
from webmine.core.segments.segment import NO_VALUE, Segment
from webmine.core.sessions.queries import add_route_column, build_session_rows, search_sessions
from webmine.core.trails.parameters import DropOffFilter, TrailParameters
from webmine.core.trails.statistics import TrailStatistics
from webmine.core.trails.suffix_array import parse_route

PAGE_SIZE = 8
BREAKDOWN_LABELS = {"source": "Source", "landing": "Landing page", "device": "Device", "visitors": "Visitors"}


@site_view
def show_trail(request: HttpRequest, site: Site) -> HttpResponseBase:
    segment, parameters = Segment.from_mapping(request.GET), TrailParameters.from_mapping(request.GET)
    if not get_suffix_array(site, segment).session_count:
        return render_empty_page(request, site)
    index, links = get_index(site, segment, parameters.order), TrailLinks(site, segment, parameters)
    try:
        statistics = _build_statistics(site, segment, request.GET.get("trail"))
    except UserError as error:
        if not is_form_request(request):
            raise
        return render(request, "trails/invalid_trail.html", {"site": site, "error_message": str(error)}, status=400)
    route = tuple(statistics.route)
    trail = ROUTE_SEPARATOR.join(route)
    breakdowns = [
        _build_breakdown_table(request, frame, trail, links)
        for frame in _get_breakdowns(site, segment, route, statistics=statistics)
    ]
    tables = {name: build_table(request, statistics, links) for name, build_table in TABLE_BUILDERS.items()}
    for table in (*breakdowns, *tables.values()):
        if response := table.render_partial():
            return response
    context = {
        "site": site,
        "route": route,
        "statistics": statistics,
        "drop_off": DropOffFilter.from_mapping(request.GET),
        "first_step": statistics.steps.row(0, named=True),
        "last_step": statistics.steps.row(-1, named=True),
        "evaluation": None if statistics.from_entry else index.evaluate_trail(statistics.pages, parameters),
        "order": index.order,
        "chart": build_time_series_chart(statistics.time_series) if len(statistics.time_series) > 1 else None,
        "breakdowns": [table for table in breakdowns if len(table.frame)],
        "sessions_url": links.build_sessions_url(trail),
        "forward_url": "" if route[-1] == EXIT else links.build_flow_url(origin=trail),
        "backward_url": "" if statistics.from_entry else links.build_flow_url(goal=trail),
    }
    return render(request, "trails/trail.html", {**context, **tables})


def _build_steps_table(request: HttpRequest, statistics: TrailStatistics, links: TrailLinks) -> Table:
    def build_drop_off_url(drop_off_type: str, row: Row) -> str:
        changes = {"step": row["step"], "way": drop_off_type, "sessions.page": None}
        return f"{build_current_url(request, changes)}#sessions" if row[drop_off_type] else ""

    columns = [
        Column("step", "Step", "count"),
        Column("page", "Page", "route", template="trails/step_cell.html"),
        Column("sessions", "Sessions", "count", link=lambda row: links.build_sessions_url(row["trail"])),
        Column("went_on", "Step conversion", "percent", help="The share that continues to the trail's next page."),
        Column("left", "Left the site", "count", link=partial(build_drop_off_url, "left")),
        Column("elsewhere", "Went elsewhere", "count", link=partial(build_drop_off_url, "elsewhere")),
        Column("seconds", "Time on page", "duration", help="The median over the occurrences of the whole trail."),
        Column("usual_seconds", "Usual time", "duration", help="The median of all views of the page."),
    ]
    return Table(request, "steps", statistics.steps, columns, default_sort="step")


def _build_time_series_table(request: HttpRequest, statistics: TrailStatistics, links: TrailLinks) -> Table:
    columns = [
        Column("start", "From", "time"),
        Column("sessions", "Sessions", "bar"),
        Column("share", "Share", "percent"),
    ]
    return Table(request, "course", statistics.time_series, columns, default_sort="start", page_size=PAGE_SIZE)


def _build_sessions_table(request: HttpRequest, statistics: TrailStatistics, links: TrailLinks) -> Table:
    columns = [Column("start", "Start", "time"), Column("pages", "Pages", "route"), Column("views", "Views", "count")]
    sessions = statistics.select_sessions(DropOffFilter.from_mapping(request.GET))
    return Table(
        request,
        "sessions",
        build_session_rows(sessions),
        columns,
        default_sort="-start",
        page_size=PAGE_SIZE,
        add_columns=partial(add_route_column, sessions),
        match_rows=partial(search_sessions, sessions),
    )


def _build_statistics(site: Site, segment: Segment, text: str | None) -> TrailStatistics:
    """Raise `UserError` unless `text` is a route with a page of the site."""
    sessions, suffix_array = load_sessions(site, segment), get_suffix_array(site, segment)
    route = parse_route(suffix_array, normalize_route(site, segment, text) or ENTRY)
    if set(route) <= {ENTRY, EXIT}:
        raise UserError("A trail needs a page. Type one, or choose one in the tree or the table of trails.")
    return TrailStatistics(sessions, suffix_array, route)


@cached
def _get_breakdowns(
    site: Site, segment: Segment, route: tuple[str, ...], *, statistics: TrailStatistics
) -> list[pl.DataFrame]:
    return [statistics.build_breakdown(dimension) for dimension in BREAKDOWN_LABELS]


def _build_breakdown_table(request: HttpRequest, frame: pl.DataFrame, trail: str, links: TrailLinks) -> Table:
    dimension = frame.columns[0]

    def build_sessions_url(row: Row) -> str:
        filters = {row["filter"]: row[dimension]}
        if row["filter"] == "channel":  # the row counts only the channel's sessions that have no source
            filters["source"] = NO_VALUE
        return links.build_sessions_url(trail, **filters)

    columns = [
        Column(dimension, BREAKDOWN_LABELS[dimension], "page" if dimension == "landing" else "text"),
        Column("sessions", "Sessions", "bar", link=build_sessions_url),
        Column("share", "Share", "percent", help="Of the sessions that follow this trail."),
        Column("usual_share", "Usual", "percent", help="Of all sessions."),
    ]
    return Table(request, dimension, frame, columns, default_sort="-sessions", page_size=PAGE_SIZE)


TABLE_BUILDERS = {
    "steps_table": _build_steps_table,
    "time_series_table": _build_time_series_table,
    "sessions_table": _build_sessions_table,
}
