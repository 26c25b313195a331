"""A site's overview, and the list of sites."""

from datetime import date, timedelta
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.analysis.periods import get_default_segment, get_recent_period
from apps.dashboard.metrics import load_metrics, load_session_chart
from apps.dashboard.rankings import build_rankings
from apps.findings.results import has_stored_findings, load_all_findings
from apps.ingestion.importing import filter_abandoned_sites
from apps.ingestion.quality import compute_note_key, load_dismissed_keys, load_quality_notes
from apps.sites.decorators import site_view
from apps.sites.models import Role, Site
from apps.sites.permissions import can_add_sites, get_role, get_user_sites
from apps.traffic.summary import align_with_previous_period, load_summary
from apps.ui.links import build_current_url
from apps.ui.periods import apply_overview_period
from apps.ui.templatetags.site_frame import Link
from webmine.core.segments.segment import Segment
from webmine.core.sessions.quality import QualityNote

RECENT_DAYS = 28
COMPARABLE_PERIODS = {"last 30 days": 30, "last 7 days": 7, "last day": 1}


class SiteCard(NamedTuple):
    site: Site
    daily_sessions: list[int]  # for the last RECENT_DAYS days of its logs
    finding_sentences: list[str] | None  # without profile changes; None if no result is stored
    findings_since: date | None = None  # None for all time

    @property
    def max_daily_sessions(self) -> int:
        return max(self.daily_sessions, default=0)


def list_sites(request: HttpRequest) -> HttpResponse:
    abandoned_sites = list(filter_abandoned_sites(get_user_sites(request.user, owned_only=True)))
    cards = [_build_site_card(site) for site in get_user_sites(request.user) if site not in abandoned_sites]
    if not (cards or abandoned_sites) and can_add_sites(request.user):
        return redirect("imports:new_site")
    return render(request, "dashboard/site_list.html", {"cards": cards, "abandoned_sites": abandoned_sites})


@site_view
def show_overview(request: HttpRequest, site: Site) -> HttpResponse:
    apply_overview_period(request, site)
    segment = Segment.from_mapping(request.GET)
    summary = load_summary(site, segment)
    context: dict[str, Any] = {
        "site": site,
        "summary": summary,
        "quality_notes": _load_visible_notes(request, site, segment),
    }
    if summary.totals.sessions:
        context |= {
            "metrics": load_metrics(site, segment),
            "chart": load_session_chart(site, segment),
            "rankings": build_rankings(request, site),
            "comparable_period": None if summary.trend else _find_comparable_period(request, site),
        }
    return render(request, "dashboard/overview.html", context)


def _find_comparable_period(request: HttpRequest, site: Site) -> Link | None:
    """Return the longest recent period that can be compared with the one before it."""
    for label, day_count in COMPARABLE_PERIODS.items():
        period = get_recent_period(site, day_count)
        if align_with_previous_period(site, Segment.from_mapping(period)):
            return Link(label, build_current_url(request, {**period, "period": None}))
    return None


def _load_visible_notes(request: HttpRequest, site: Site, segment: Segment) -> list[tuple[QualityNote, str | None]]:
    """Return each note with its dismissal key. Only owners get keys, and a dismissal hides a note only from owners."""
    notes = load_quality_notes(site, segment.since, segment.until)
    if not notes or get_role(request, site.pk) != Role.OWNER:
        return [(note, None) for note in notes]
    dismissed_keys = load_dismissed_keys(site)
    return [(note, key) for note in notes if (key := compute_note_key(note)) not in dismissed_keys]


def _build_site_card(site: Site) -> SiteCard:
    """Read only stored counts and results, so that the list of sites loads no sessions."""
    daily_sessions = []
    if site.first_day and site.last_day and site.first_day < site.last_day:
        days = [site.last_day - timedelta(days=offset) for offset in reversed(range(RECENT_DAYS))]
        counts = dict(site.session_blocks.filter(day__gte=days[0]).values_list("day", "session_count"))
        daily_sessions = [counts.get(day, 0) for day in days]
    segment = get_default_segment(site)
    if not has_stored_findings(site, segment):
        return SiteCard(site, daily_sessions, None)
    findings = load_all_findings(site, segment, with_profiles=False).filter(dismissed=False, status="open")
    return SiteCard(site, daily_sessions, findings["sentence"].to_list(), segment.since)
