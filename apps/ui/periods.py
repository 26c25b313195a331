"""The period of a page whose URL has none: a recent one on the overview and on a large site, and else all time."""

from datetime import date

from django.http import HttpRequest

from apps.analysis.periods import get_overview_period, is_large_site, load_log_bounds
from apps.sites.models import Site
from apps.ui.links import ALL_TIME, build_current_url, build_site_url


def has_period(request: HttpRequest) -> bool:
    return bool(request.GET.get("since") or request.GET.get("until"))


def apply_overview_period(request: HttpRequest, site: Site) -> None:
    """Add the default period to `request.GET` unless it selects one, so that all links built from it carry it."""
    if not has_period(request) and request.GET.get("period") != ALL_TIME:
        query = request.GET.copy()
        for name, day in get_overview_period(site).items():
            query[name] = day.isoformat()
        request.GET = query  # type: ignore[assignment]


def get_all_time_period(site: Site) -> dict[str, date | None]:
    """On a large site, all time is the period from the first logged day, which links carry like any other."""
    return {"since": load_log_bounds(site)[0] if is_large_site(site) else None, "until": None}


def build_explicit_period_url(request: HttpRequest, site: Site) -> str:
    """Return the URL of `request`, which has no period, with the period that it implies on the large `site`."""
    period = get_all_time_period(site) if request.GET.get("period") == ALL_TIME else get_overview_period(site)
    return build_current_url(request, {**period, "period": None})


def build_overview_url(request: HttpRequest, site: Site, **filters: object) -> str:
    """Return the URL of the overview of the segment of `request`, narrowed by `filters`."""
    is_all_time = not has_period(request) and bool(get_overview_period(site))
    return build_site_url(request, "sites:site", site.pk, **filters, period=ALL_TIME if is_all_time else None)
