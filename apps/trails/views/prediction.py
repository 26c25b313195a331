"""The comparison of Markov orders on held-out sessions, and the prefetch rules with their downloads."""

import json
from dataclasses import replace
from typing import Any

import polars as pl
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.template.loader import render_to_string

from apps.analysis.cache import cached
from apps.analysis.results import read_frame, require_result
from apps.analysis.tables import Column
from apps.sites.decorators import site_view
from apps.sites.models import Site
from apps.trails.analyses import ORDER_SCORES, PREFETCH_RULES, RULE_SCHEMA, SCORE_SCHEMA, get_index, get_suffix_array
from apps.trails.links import TrailLinks
from apps.trails.rendering import render_empty_page
from apps.trails.routes import is_form_request, normalize_route
from apps.ui.links import build_current_url
from apps.ui.tables import Table
from webmine.core.base.errors import UserError
from webmine.core.base.parameters import Parameters
from webmine.core.segments.segment import Segment
from webmine.core.trails.parameters import AUTO, MAX_ORDER, PrefetchParameters
from webmine.core.trails.prefetching import build_speculation_rules, find_prefetch_pages, predict_next_pages
from webmine.core.trails.suffix_array import split_route


@site_view
def show_orders(request: HttpRequest, site: Site) -> HttpResponseBase:
    segment = Segment.from_mapping(request.GET)
    if not get_suffix_array(site, segment).session_count:
        return render_empty_page(request, site)
    result, links = require_result(ORDER_SCORES, site, segment, Parameters()), TrailLinks(site, segment)
    best_order = result.metadata["best_order"]
    columns = [
        Column(
            "memory",
            "Model",
            link=lambda row: links.build_url("trails:trails", order=row["memory"]),
            template="trails/order_cell.html",
        ),
        Column("guessed", "Next-page accuracy", "percent", template="trails/accuracy_cell.html"),
        Column("log_loss", "Log-loss", "number", help="In bits per page view. Lower is better."),
        Column("states", "States", "count", help="The size of the chain."),
    ]
    scores = read_frame(result, SCORE_SCHEMA).with_columns(best=pl.col("memory") == best_order)
    table = Table(request, "memories", scores, columns)
    scores_by_order = {row["memory"]: row for row in scores.iter_rows(named=True)}
    context = {
        "site": site,
        "evaluation": result.metadata,
        "best_score": scores_by_order.get(best_order),
        "first_order_score": scores_by_order.get("1"),
        "table": table,
        "explorer_url": links.build_url("trails:trails", order=AUTO),
    }
    return table.render_partial() or render(request, "trails/orders.html", context)


@site_view
def show_prefetch(request: HttpRequest, site: Site) -> HttpResponseBase:
    segment = replace(Segment.from_mapping(request.GET), by="page")  # a browser fetches pages, not groups
    parameters = PrefetchParameters.from_mapping(request.GET)
    if not get_suffix_array(site, segment).session_count:
        return render_empty_page(request, site)
    result = require_result(PREFETCH_RULES, site, segment, parameters)
    rule_frame, rules = read_frame(result, RULE_SCHEMA), dict(result.metadata["rules"])
    if request.GET.get("download") == "script":
        return _build_download(render_prefetch_script(rules), "prefetch.js", "text/javascript")
    route = normalize_route(site, segment, request.GET.get("route", "").strip()) or next(iter(rule_frame["route"]), "")
    prefetch_pages = find_prefetch_pages(rules, split_route(route))
    rules_json = _dump_script_json(build_speculation_rules(prefetch_pages), indent=2)
    if request.GET.get("download") == "rules":
        return _build_download(rules_json, "speculation-rules.json", "application/speculationrules+json")
    table = _build_rule_table(request, rule_frame)
    if response := table.render_partial():
        return response
    order, predictions, route_error = result.metadata["order"], [], ""
    try:
        predictions = _get_predictions(site, segment, order, route) if route else []
    except UserError as error:
        if not is_form_request(request):
            raise
        route_error = str(error)
    context = {
        "site": site,
        "parameters": parameters,
        "route": route,
        "predictions": predictions,
        "route_error": route_error,
        "prefetch_pages": prefetch_pages,
        "rules_json": rules_json,
        "replay": result.metadata["replay"],
        "order": order,
        "table": table,
        "script_url": build_current_url(request, {"download": "script"}),
        "rules_url": build_current_url(request, {"download": "rules", "route": route}),
    }
    return render(request, "trails/prefetch.html", context, status=400 if route_error else 200)


def render_prefetch_script(rules: dict[str, list[str]]) -> str:
    rules_json = _dump_script_json([(route, build_speculation_rules(pages)) for route, pages in rules.items()])
    return render_to_string("trails/prefetch.js", {"rules_json": rules_json, "max_order": MAX_ORDER})


@cached
def _get_predictions(site: Site, segment: Segment, order: str, route: str) -> list[dict[str, Any]]:
    return predict_next_pages(get_index(site, segment, order), split_route(route)).to_dicts()


def _build_rule_table(request: HttpRequest, frame: pl.DataFrame) -> Table:
    columns = [
        Column("route", "After", "route", link=lambda row: build_current_url(request, {"route": row["route"]})),
        Column("page", "Fetch", "page"),
        Column("chance", "Probability", "percent"),
        Column("walks", "Occurrences", "count", help="Of the path."),
    ]
    return Table(
        request, "prefetches", frame, columns, default_sort="-walks", page_size=10, empty_message="Nothing to fetch."
    )


def _dump_script_json(value: Any, indent: int | None = None) -> str:
    """Serialize `value` with "<" escaped, so that no page name can close an enclosing script element."""
    return json.dumps(value, indent=indent).replace("<", "\\u003c")


def _build_download(content: str, filename: str, content_type: str) -> HttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{filename}"'}
    return HttpResponse(content, content_type=content_type, headers=headers)
