"""Template tags for the frame of a site's pages: tabs, rebuild status and the segment bar."""

from typing import Any, NamedTuple

from django import template
from django.http import HttpRequest
from django.urls import reverse

from apps.analysis.periods import get_overview_period, get_recent_period, load_log_bounds
from apps.analysis.profiles import get_profile_names
from apps.jobs.models import Job
from apps.sites.models import Role, Site
from apps.sites.permissions import get_role
from apps.ui.links import ALL_TIME, build_current_url, build_filter_removal_url, build_site_url
from apps.ui.periods import build_overview_url, get_all_time_period
from apps.ui.templatetags.formatting import format_day
from webmine.core.segments.segment import Segment

register = template.Library()

OVERVIEW_VIEW = "sites:site"
OWNER_TAB = "Settings"
# The view name of each section of each tab. A tab opens its first section.
TABS = {
    "Overview": {"Overview": OVERVIEW_VIEW},
    "Trails": {"Trails": "trails:trails"},
    "Profiles": {"Profiles": "profiles:profiles"},
    "Traffic": {
        "Pages and sources": "traffic:pages",
        "Goals": "goals:goals",
        "Sessions": "sites:sessions",
        "Reports": "reports:reports",
    },
    "Findings": {
        "Findings": "findings:findings",
        "Changes": "findings:changes",
        "Bots": "bots:bots",
        "Health": "health:health",
    },
    OWNER_TAB: {"General": "sites:settings", "Imports": "imports:imports", "Rules": "rules:rules"},
}
SUMMARY_TASK = "reports.send_summary"  # shares a queue with imports, but does not rebuild sessions
RECENT_DAYS = {"Last day": 1, "Last 7 days": 7, "Last 30 days": 30, "Last 90 days": 90, "Last 365 days": 365}


class Link(NamedTuple):
    label: str
    url: str
    is_current: bool = False


class Navigation(NamedTuple):
    tabs: list[Link]
    sections: list[Link]  # of the current tab; empty if it has only one


@register.simple_tag(takes_context=True, name="site_url")
def render_site_url(context: template.RequestContext, view_name: str, *arguments: object, **query: object) -> str:
    return build_site_url(context.request, view_name, *arguments, **query)


@register.simple_tag(takes_context=True, name="overview_url")
def render_overview_url(context: template.RequestContext, site: Site, **filters: object) -> str:
    return build_overview_url(context.request, site, **filters)


@register.simple_tag(takes_context=True, name="site_navigation")
def build_navigation(context: template.RequestContext, site: Site) -> Navigation:
    """Return the links for the reader's role. The current section's path is the longest prefix of the request's."""
    request = context.request
    is_owner = get_role(request, site.pk) == Role.OWNER
    tabs = {tab: sections for tab, sections in TABS.items() if is_owner or tab != OWNER_TAB}
    paths = {(tab, view): reverse(view, args=[site.pk]) for tab in tabs for view in tabs[tab].values()}
    matches = [key for key, path in paths.items() if request.path.startswith(path)]
    current_tab, current_view = max(matches, key=lambda key: len(paths[key]), default=("", ""))

    def build_view_url(view: str) -> str:
        if view == OVERVIEW_VIEW and current_tab != OWNER_TAB:  # settings have no period that the overview could keep
            return build_overview_url(request, site)
        return build_site_url(request, view, site.pk)

    sections = [
        Link(label, build_view_url(view), view == current_view) for label, view in tabs.get(current_tab, {}).items()
    ]
    return Navigation(
        [Link(tab, build_view_url(next(iter(tabs[tab].values()))), tab == current_tab) for tab in tabs],
        sections if len(sections) > 1 else [],
    )


@register.inclusion_tag("ui/rebuild_status.html", name="rebuilding")
def render_rebuild_status(site: Site) -> dict[str, Any]:
    """Render the active import, undo or rule change, or the last one if it failed and no import page shows that."""
    jobs = site.jobs.filter(queue__in=["home", "slow"]).exclude(task=SUMMARY_TASK)
    if active_job := jobs.filter(state__in=[Job.State.QUEUED, Job.State.RUNNING]).first():
        return {"job": active_job}
    last_job = jobs.last()
    is_unreported = last_job and last_job.failed and not site.imports.filter(job=last_job).exists()
    return {"job": last_job if is_unreported else None}


@register.inclusion_tag("ui/segment_bar.html", takes_context=True, name="segment_bar")
def render_segment_bar(context: template.RequestContext, site: Site) -> dict[str, Any]:
    request = context.request
    segment = Segment.from_mapping(request.GET)
    filters = segment.describe_filters(get_profile_names(site) if segment.has_profile_filter else {})
    period_links = _build_period_links(request, site, segment)
    return {
        "site": site,
        "segment": segment,
        "period": _format_period(site, segment),
        "period_name": next((link.label for link in period_links if link.is_current), ""),
        "period_links": period_links,
        "filters": [(label, text, build_filter_removal_url(request, *item)) for item, (label, text) in filters.items()],
        "clear_url": build_current_url(request, dict.fromkeys(name for name, _ in filters)),
    }


def _format_period(site: Site, segment: Segment) -> str:
    first_day, last_day = load_log_bounds(site)
    first_day, last_day = segment.since or first_day, segment.until or last_day
    return format_day(first_day) if first_day == last_day else f"{format_day(first_day)} – {format_day(last_day)}"


def _build_period_links(request: HttpRequest, site: Site, segment: Segment) -> list[Link]:
    """Return a link for each of RECENT_DAYS that is shorter than the logs, then one for all time."""
    links = []
    for label, day_count in RECENT_DAYS.items():
        if period := get_recent_period(site, day_count):
            is_current = (segment.since, segment.until) == (period["since"], period["until"])
            links.append(Link(label, build_current_url(request, {**period, "period": None}), is_current))
    all_time = get_all_time_period(site)
    is_current = (segment.since, segment.until) == (all_time["since"], None)
    has_default_period = request.path == site.get_absolute_url() and bool(get_overview_period(site))
    url = build_current_url(request, {**all_time, "period": ALL_TIME if has_default_period else None})
    return [*links, Link("All time", url, is_current)]
