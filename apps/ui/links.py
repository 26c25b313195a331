"""Building URLs. The query string holds a page's state, so a link changes some parameters and keeps the rest."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest
from django.urls import reverse
from django.utils.encoding import escape_uri_path

from apps.analysis.periods import is_large_site
from apps.sites.models import Site
from webmine.core.base.parameters import group_values
from webmine.core.segments.segment import SINGLE_SETTINGS, Segment

ALL_TIME = "all"  # the value of the query parameter `period` that disables a default period
SEGMENT_DEFAULTS = {setting.name: setting.default for setting in Segment.get_settings()}


def build_url(path: str, query: Mapping[str, object]) -> str:
    """Return `path` with `query`, omitting values that are None or empty. A list repeats its parameter."""
    pairs = [(name, item) for name, value in query.items() for item in (value if isinstance(value, list) else [value])]
    query_string = urlencode([pair for pair in pairs if pair[1] not in (None, "")], safe="/")
    return f"{path}?{query_string}" if query_string else path


def get_query(request: HttpRequest) -> dict[str, Any]:
    """Return the query of `request`. Unlike `request.GET.dict()`, it has all values of a repeated parameter."""
    return group_values((name, value) for name, values in request.GET.lists() for value in values)


def build_current_url(request: HttpRequest, changes: Mapping[str, object]) -> str:
    """Return the URL of `request` with `changes` applied to its query. None removes a parameter."""
    return build_url(escape_uri_path(request.path), {**get_query(request), **changes})


def build_filter_removal_url(request: HttpRequest, name: str, value: str) -> str:
    """Return the URL of `request` without one of its segment's `filters`, or with the default `by`."""
    if name in SINGLE_SETTINGS:
        return build_current_url(request, {name: None})
    segment = Segment.from_mapping(request.GET).remove_filter(name, value)
    return build_current_url(request, dict.fromkeys(SEGMENT_DEFAULTS) | segment.get_overrides())


def get_segment_query(request: HttpRequest) -> dict[str, Any]:
    """Return the `Segment` parameters of `request` that differ from their defaults, without validating them."""
    query = get_query(request)
    return {name: query[name] for name, default in SEGMENT_DEFAULTS.items() if query.get(name, "") not in ("", default)}


def build_site_url(request: HttpRequest, view_name: str, *arguments: object, **query: object) -> str:
    """Return the URL of `view_name` with the period and filters of `request`, and `query`.

    A filter in `query` is added to those of `request`; None removes it. `since`, `until` and `by` are replaced.
    """
    values = get_segment_query(request)
    filter_names = SEGMENT_DEFAULTS.keys() - SINGLE_SETTINGS
    if filters := {
        name: query.pop(name) for name in list(query) if name in filter_names and query[name] not in (None, "")
    }:
        values = Segment.from_mapping(values).narrow(**filters).get_overrides()
    return build_url(reverse(view_name, args=arguments), values | query)


def build_sessions_url(base: HttpRequest | Segment, site: Site, **filters: object) -> str:
    """Return the URL of the sessions behind a count: those of `base`, a request or a segment, that match `filters`."""
    segment = base if isinstance(base, Segment) else Segment.from_mapping(base.GET)
    return build_segment_url("sites:sessions", site, segment.narrow(**filters))


def build_segment_url(view_name: str, site: Site, segment: Segment, /, **query: object) -> str:
    """Return the URL of `view_name` that selects exactly `segment`, also where the default period is not all time."""
    period = ALL_TIME if not segment.has_period and is_large_site(site) else None
    return build_url(reverse(view_name, args=[site.pk]), segment.get_overrides() | {"period": period} | query)
