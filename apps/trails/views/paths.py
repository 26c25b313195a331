"""The most taken paths: their page, and their fragment for the overview."""

from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render

from apps.sites.decorators import site_view
from apps.sites.models import Site
from apps.trails.analyses import get_suffix_array
from apps.trails.links import TrailLinks
from apps.trails.paths import describe_types, load_paths, load_top_paths, select_granularity
from apps.trails.rendering import render_empty_page
from apps.trails.tables import PATH_TABLE
from apps.ui.periods import build_overview_url
from apps.ui.tables import Table
from webmine.core.segments.segment import Segment
from webmine.core.trails.parameters import MIN_VISITORS, PathParameters

TOP_PATH_COUNT = 5


@site_view
def list_paths(request: HttpRequest, site: Site) -> HttpResponseBase:
    segment, parameters = Segment.from_mapping(request.GET), PathParameters.from_mapping(request.GET)
    if not get_suffix_array(site, segment).session_count:
        return render_empty_page(request, site)
    segment = select_granularity(site, segment)
    links = TrailLinks(site, segment)
    columns = PATH_TABLE.link_columns(
        path=lambda row: links.build_trail_url(row["path"]),
        sessions=lambda row: links.build_sessions_url(row["path"]),
        exits=lambda row: links.build_exits_url(row["path"]) if row["exits"] else "",
    )
    frame = load_paths(site, segment, parameters)
    table = Table(request, PATH_TABLE.name, frame, columns, default_sort="-sessions", empty_message="No paths.")
    context = {"site": site, "table": table, "parameters": parameters, "page_types": describe_types(site, segment)}
    return table.render_partial() or render(request, "trails/paths.html", context)


@site_view
def list_top_paths(request: HttpRequest, site: Site) -> HttpResponseBase:
    paths = load_top_paths(site, Segment.from_mapping(request.GET))
    links = TrailLinks(site, paths.segment)
    by = paths.segment.get_overrides().get("by")
    rows = [
        {
            **row,
            "url": build_overview_url(request, site, through=row["path"], by=by),
            "sessions_url": links.build_sessions_url(row["path"]),
        }
        for row in paths.frame.head(TOP_PATH_COUNT).to_dicts()
    ]
    context = {
        "rows": rows,
        "page_types": describe_types(site, paths.segment),
        "all_url": links.build_url("trails:paths", walkers=0),
        "min_visitors": MIN_VISITORS,
    }
    return render(request, "trails/top_rows.html", context)
