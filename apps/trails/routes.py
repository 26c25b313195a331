"""Routes that users type: their pages may have any spelling, and their errors belong beside their fields."""

from django.http import HttpRequest

from apps.analysis.sessions import load_sessions
from apps.sites.models import Site
from apps.trails.analyses import get_suffix_array
from webmine.core.base.routes import ENTRY, EXIT, ROUTE_SEPARATOR
from webmine.core.segments.segment import Segment
from webmine.core.trails.suffix_array import split_route


def normalize_route(site: Site, segment: Segment, text: str | None) -> str:
    """Return `text` with the current name of each page. An unknown page is left as it is."""
    names = get_suffix_array(site, segment).names
    return ROUTE_SEPARATOR.join(
        page if page in (ENTRY, EXIT, "") or page in names else load_sessions(site, segment).get_page_name(page)
        for page in split_route(text)
    )


def is_form_request(request: HttpRequest) -> bool:
    """Return whether the response is a whole page, which can show an error beside its field."""
    return not ({"part", "csv", "download"} & request.GET.keys() or "HX-Request" in request.headers)
