"""The traffic pages: the page list, a page's detail, downloads and form posts, and sources."""

import polars as pl
from django.http import Http404, HttpRequest, HttpResponseBase
from django.shortcuts import render

from apps.analysis.sessions import load_sessions
from apps.analysis.tables import Column, Row
from apps.sites.decorators import site_view
from apps.sites.models import Site
from apps.traffic.links import build_page_url, format_bounce_route, format_exit_route, get_source_filters
from apps.traffic.tables import ACTION_TABLE, DIMENSION_COLUMNS, PAGE_TABLE, SOURCE_TABLES, load_page_table
from apps.ui.links import build_sessions_url, build_site_url
from apps.ui.tables import Table
from webmine.core.base.routes import EXIT, ROUTE_SEPARATOR
from webmine.core.segments.segment import Segment
from webmine.core.segments.steps import Target
from webmine.core.sessions.dataset import Sessions
from webmine.core.sessions.searches import MIN_TERM_VISITORS
from webmine.core.traffic.pages import DIRECTIONS, build_adjacent_page_table
from webmine.core.traffic.sources import DIMENSIONS

# The label of each dimension, by the heading of the page that shows it.
SECTIONS = {
    "Sources": {"channels": "Channels", "sources": "Referrers", "campaigns": "Campaigns", "landings": "Landing pages"},
    "Audience": {"devices": "Devices", "browsers": "Browsers", "systems": "Systems", "countries": "Countries"},
    "Searches": {"site-searches": "Site search", "search-terms": "Search engines"},
}


@site_view
def list_pages(request: HttpRequest, site: Site) -> HttpResponseBase:
    columns = PAGE_TABLE.link_columns(
        page=lambda row: build_page_url(request, site, row["page"]),
        sessions=lambda row: build_sessions_url(request, site, through=row["page"]),
        entries=lambda row: build_sessions_url(request, site, landing=row["page"]),
        exits=lambda row: build_sessions_url(request, site, through=format_exit_route(row["page"])),
    )
    rows = PAGE_TABLE.load_data(site, request.GET).frame
    table = Table(request, PAGE_TABLE.name, rows, columns, default_sort=PAGE_TABLE.default_sort)
    return table.render_partial() or render(request, "traffic/pages.html", {"site": site, "table": table})


@site_view
def show_page(request: HttpRequest, site: Site) -> HttpResponseBase:
    segment = Segment.from_mapping(request.GET)
    sessions = load_sessions(site, segment)
    page = sessions.get_page_name(request.GET.get("page", ""))
    previous_pages, next_pages = (
        _build_adjacent_table(request, site, sessions, page, direction) for direction in DIRECTIONS
    )
    if response := previous_pages.render_partial() or next_pages.render_partial():
        return response
    context = {
        "site": site,
        "page_name": page,
        "metrics": next(load_page_table(site, segment).filter(page=page).iter_rows(named=True), None),
        "top_next": next(next_pages.frame.filter(pl.col("page") != EXIT).iter_rows(named=True), None),
        "previous_pages": previous_pages,
        "next_pages": next_pages,
        "exit_route": format_exit_route(page),
        "bounce_route": format_bounce_route(page),
    }
    return render(request, "traffic/page.html", context)


def _build_adjacent_table(request: HttpRequest, site: Site, sessions: Sessions, page: str, direction: str) -> Table:
    def build_transition_url(row: Row) -> str:
        transition = (row["page"], page) if direction == "in" else (page, row["page"])
        return build_sessions_url(request, site, through=ROUTE_SEPARATOR.join(transition))

    label = "From" if direction == "in" else "To"
    columns = [
        Column("page", label, "route", link=lambda row: build_page_url(request, site, row["page"])),
        Column("views", "Views", "bar"),
        Column("share", "Share", "percent"),
        Column("sessions", "Sessions", "count", link=build_transition_url),
    ]
    rows = build_adjacent_page_table(sessions, page, direction)
    return Table(request, f"ways-{direction}", rows, columns, default_sort="-views", page_size=12)


@site_view
def list_actions(request: HttpRequest, site: Site) -> HttpResponseBase:
    columns = ACTION_TABLE.link_columns(
        page=lambda row: build_site_url(
            request, "goals:funnel", site.pk, steps=Target.from_page(row["action"], row["page"])
        ),
        sessions=lambda row: build_sessions_url(request, site, reached=Target.from_page(row["action"], row["page"])),
    )
    table = Table(
        request,
        ACTION_TABLE.name,
        ACTION_TABLE.load_data(site, request.GET).frame,
        columns,
        default_sort=ACTION_TABLE.default_sort,
        empty_message="No downloads or form posts in these sessions.",
    )
    return table.render_partial() or render(request, "traffic/actions.html", {"site": site, "table": table})


@site_view
def list_sources(request: HttpRequest, site: Site, dimension: str) -> HttpResponseBase:
    if dimension not in SOURCE_TABLES:
        raise Http404
    definition = SOURCE_TABLES[dimension]
    rows = definition.load_data(site, request.GET).frame
    columns = _link_source_columns(request, site, dimension)
    table = Table(request, definition.name, rows, columns, default_sort=definition.default_sort)
    section = next(name for name, labels in SECTIONS.items() if dimension in labels)
    context = {
        "site": site,
        "table": table,
        "dimension": dimension,
        "section": section,
        "dimension_labels": SECTIONS[section],
        "has_sessions": len(load_sessions(site, Segment.from_mapping(request.GET))) > 0,
        "is_dimension_missing": rows[DIMENSIONS[dimension][-1]].null_count() == len(rows),
        "min_term_visitors": MIN_TERM_VISITORS,
    }
    return table.render_partial() or render(request, "traffic/sources.html", context)


def _link_source_columns(request: HttpRequest, site: Site, dimension: str) -> list[Column]:
    """The first column drills down: from a channel to its sources, then to landing pages, then to their trails."""

    def build_filtered_url(row: Row, view_name: str, *arguments: object) -> str:
        return build_site_url(request, view_name, site.pk, *arguments, **get_source_filters(row, dimension))

    def build_drill_down_url(row: Row) -> str:
        if dimension in ("landings", "site-searches"):
            return build_filtered_url(row, "trails:flow")
        has_sources = dimension == "channels" and row["channel"] != "direct"
        return build_filtered_url(row, "traffic:sources", "sources" if has_sources else "landings")

    return SOURCE_TABLES[dimension].link_columns(
        **{DIMENSION_COLUMNS[dimension][0].name: build_drill_down_url},
        sessions=lambda row: build_sessions_url(request, site, **get_source_filters(row, dimension)),
        top_landing=lambda row: build_filtered_url(row, "trails:flow"),
    )
