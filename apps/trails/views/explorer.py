"""The explorer, whose sliders search a cached chain."""

from dataclasses import replace
from typing import Any

from django.http import HttpRequest, HttpResponseBase, JsonResponse

from apps.analysis.cache import cached
from apps.sites.decorators import site_view
from apps.sites.models import Site
from apps.trails.analyses import get_index, get_suffix_array
from apps.trails.links import TrailLinks
from apps.trails.paths import describe_types, select_granularity
from apps.trails.rendering import TrailsRenderer, render_empty_page
from webmine.core.base import limits
from webmine.core.segments.segment import Segment
from webmine.core.trails.chain import Chain
from webmine.core.trails.parameters import TrailFilter, TrailParameters
from webmine.core.trails.paths import summarize_exits
from webmine.core.trails.search import TooManyTrailsError
from webmine.core.trails.thresholds import compute_count_curve, count_decades, resolve_criteria

THRESHOLD_NAMES = ("support", "confidence")
EXIT_PAGE_COUNT = 2


def get_explorer_segment(request: HttpRequest, site: Site) -> Segment:
    """Return the request's segment. A URL with trail settings is never switched to page types, so it keeps its meaning.

    The page's script therefore adds `by` to the URL when it first changes a setting.
    """
    segment = Segment.from_mapping(request.GET)
    settings = (*TrailParameters.get_settings(), *TrailFilter.get_settings())
    return segment if any(setting.name in request.GET for setting in settings) else select_granularity(site, segment)


@site_view
def show_explorer(request: HttpRequest, site: Site) -> HttpResponseBase:
    segment, parameters = get_explorer_segment(request, site), TrailParameters.from_mapping(request.GET)
    if not get_suffix_array(site, segment).session_count:
        return render_empty_page(request, site)
    index = get_index(site, segment, parameters.order)
    chain = index.chain
    if request.GET.get("part") == "curves":
        return JsonResponse(_build_curves(chain, parameters))
    links = TrailLinks(site, segment, parameters)
    try:
        renderer = TrailsRenderer(request, index.mine_trails(parameters, limits.MAX_INTERACTIVE_TRAILS), links)
    except TooManyTrailsError as error:
        if "csv" in request.GET:
            raise
        renderer = TrailsRenderer(request, index.build_empty_result(parameters), links, str(error))
    sliders = [setting for setting in parameters.get_settings() if setting.name in THRESHOLD_NAMES]
    context = {"parameters": parameters, "sliders": sliders, "decade_count": count_decades(chain)}
    if "part" not in request.GET:
        context |= {"exits": _describe_exits(site, segment), "page_types": describe_types(site, segment)}
    return renderer.render_response("trails/explorer.html", context)


def _build_curves(chain: Chain, parameters: TrailParameters) -> dict[str, Any]:
    criteria = resolve_criteria(chain, parameters)
    suggested_criteria = resolve_criteria(chain, replace(parameters, support=None, confidence=None))
    return {
        name: {
            "points": compute_count_curve(chain, criteria, name, limits.MAX_INTERACTIVE_TRAILS),
            "suggested": float(getattr(suggested_criteria, name)),
            "max_trails": limits.MAX_INTERACTIVE_TRAILS,
        }
        for name in THRESHOLD_NAMES
    }


@cached
def _describe_exits(site: Site, segment: Segment) -> dict[str, Any]:
    summary, links = summarize_exits(get_suffix_array(site, segment), EXIT_PAGE_COUNT), TrailLinks(site, segment)
    return {
        "bounce_rate": summary.bounce_count / summary.session_count,
        "pages": [(page, count, links.build_exits_url(page)) for page, count in summary.top_pages],
    }
