"""Links from the rows of traffic and goal tables. Each keeps the request's segment."""

from django.http import HttpRequest

from apps.analysis.tables import Row
from apps.sites.models import Site
from apps.ui.links import build_site_url
from webmine.core.base.routes import ENTRY, EXIT, ROUTE_SEPARATOR
from webmine.core.segments.segment import NO_VALUE
from webmine.core.traffic.sources import DIMENSIONS


def build_page_url(request: HttpRequest, site: Site, page: str) -> str:
    """Return the URL of the detail view of `page`, or "" for ENTRY and EXIT."""
    return "" if page in (ENTRY, EXIT) else build_site_url(request, "traffic:page", site.pk, page=page)


def format_exit_route(page: str) -> str:
    """Return the route that selects the sessions that end on `page`."""
    return f"{page}{ROUTE_SEPARATOR}{EXIT}"


def format_bounce_route(page: str) -> str:
    """Return the route that selects the sessions that view only `page`."""
    return ROUTE_SEPARATOR.join([ENTRY, page, EXIT])


def get_source_filters(row: Row, dimension: str) -> dict[str, str]:
    """Return the filters that select the sessions of `row`."""
    return {key: row[key] or NO_VALUE for key in DIMENSIONS[dimension]}
