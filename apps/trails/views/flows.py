"""Observed paths from a page, to a page or between two pages."""

from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl
from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from apps.analysis.cache import cached, cached_on_disk
from apps.analysis.tables import Column, Row
from apps.sites.decorators import site_view
from apps.sites.models import Site
from apps.trails.analyses import get_suffix_array
from apps.trails.links import TrailLinks
from apps.trails.rendering import DiagramParameters, build_branch, build_diagram, render_empty_page
from apps.trails.routes import is_form_request, normalize_route
from apps.ui.tables import Table
from webmine.core.base.errors import UserError
from webmine.core.segments.segment import Segment
from webmine.core.trails.flows import BACKWARD, Flow, build_flow
from webmine.core.trails.parameters import MIN_VISITORS, FlowParameters
from webmine.core.trails.pruning import PruningLimits
from webmine.core.trails.suffix_array import SuffixArray, split_route

INITIAL_LIMITS = PruningLimits(max_rows=9, max_depth=3, min_visitors=MIN_VISITORS, expand_first_only=True)
BRANCH_LIMITS = PruningLimits(max_rows=8, max_depth=1)
BETWEEN_LIMITS = PruningLimits(max_rows=10, max_depth=6)
DEFAULT_STEPS, DEFAULT_STEPS_BETWEEN = 3, 20
MAX_SUGGESTIONS = 20


@site_view
def show_flow(request: HttpRequest, site: Site) -> HttpResponseBase:
    segment, parameters = Segment.from_mapping(request.GET), FlowParameters.from_mapping(request.GET)
    suffix_array, links = get_suffix_array(site, segment), TrailLinks(site, segment)
    if not suffix_array.session_count:
        return render_empty_page(request, site)
    origin, goal = (normalize_route(site, segment, text) or None for text in (parameters.origin, parameters.goal))
    parameters = replace(parameters, origin=origin, goal=goal)
    part = request.GET.get("part")
    swap_url = links.build_flow_url(parameters.goal or "", parameters.origin or "")
    context = {"site": site, "parameters": parameters, "swap_url": swap_url}
    try:
        root = build_flow(suffix_array, parameters)
    except UserError as error:
        if not is_form_request(request):
            raise
        errors = {"goal" if _is_valid_origin(suffix_array, origin) else "origin": str(error)}
        return render(request, "trails/flow.html", {**context, "errors": errors}, status=400)

    diagram = DiagramParameters.from_mapping(request.GET)
    if part == "branch":
        return JsonResponse(build_branch(diagram, root.find_node, BRANCH_LIMITS))
    get_state = partial(_get_state, site, segment, parameters, diagram, root=root)
    if part == "picture":
        return JsonResponse(get_state())
    default_steps = DEFAULT_STEPS if root.goal is None else DEFAULT_STEPS_BETWEEN
    routes = _get_routes(site, segment, parameters, parameters.steps or default_steps, root=root)
    table = _build_table(request, routes, root, links)
    if response := table.render_partial():
        return response
    context |= {"default_steps": default_steps, "diagram": diagram, "state": get_state(), "table": table}
    return render(request, "trails/flow.html", context)


@site_view
def list_pages(request: HttpRequest, site: Site) -> HttpResponseBase:
    """Return the most viewed pages that contain the `text` parameter, for autocompletion."""
    suffix_array = get_suffix_array(site, Segment.from_mapping(request.GET))
    return JsonResponse({"pages": suffix_array.search_pages(request.GET.get("text", ""), MAX_SUGGESTIONS)})


def _is_valid_origin(suffix_array: SuffixArray, origin: str | None) -> bool:
    try:
        build_flow(suffix_array, FlowParameters(origin))
    except UserError:
        return False
    return True


@cached_on_disk
def _get_routes(
    site: Site, segment: Segment, parameters: FlowParameters, max_steps: int, *, root: Flow
) -> pl.DataFrame:
    return root.build_table(max_steps)


@cached
def _get_state(
    site: Site, segment: Segment, parameters: FlowParameters, diagram: DiagramParameters, *, root: Flow
) -> dict[str, Any]:
    """Return the state that static/trails/explorer.js renders."""
    links = TrailLinks(site, segment)
    kind = "backward" if root.direction == BACKWARD else "forward"
    return {
        **build_diagram(diagram, root, INITIAL_LIMITS if root.goal is None else BETWEEN_LIMITS, kind),
        "route": root.route,
        "summary": _render_summary(root, parameters, links),
        "links": links.to_json(),
    }


def _render_summary(root: Flow, parameters: FlowParameters, links: TrailLinks) -> str:
    context = {
        "parameters": parameters,
        "route": root.route,
        "sessions_url": links.build_sessions_url(**root.build_filter(root.route)),
        "root": root.get_attributes(),
        "top_child": root.get_child(0).get_attributes() if len(root.weights) else None,
    }
    if root.goal is not None:
        goal_child = root.find_node([root.suffix_array.names[root.goal]])
        context["goal_child"] = goal_child.get_attributes() if goal_child else None
        context["origin"] = build_flow(root.suffix_array, FlowParameters(parameters.origin)).get_attributes()
    return render_to_string("trails/flow_summary.html", context)


def _build_table(request: HttpRequest, routes: pl.DataFrame, root: Flow, links: TrailLinks) -> Table:
    def build_sessions_url(row: Row) -> str:
        return links.build_sessions_url(**root.build_filter(split_route(row["route"])))

    columns = [
        Column("route", "Path", "route", link=lambda row: links.build_trail_url(row["route"])),
        Column("walks", "Occurrences", "bar", help="A session that takes the path twice counts twice."),
        Column("share", "Share", "percent"),
        Column("sessions", "Sessions", "count", link=build_sessions_url),
        Column("visitors", "Visitors", "count"),
    ]
    return Table(request, "routes", routes, columns, default_sort="-walks", empty_message="No session took this path.")
