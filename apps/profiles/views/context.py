"""The view decorator that resolves a request's profile run, and the context that it passes to the view."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any

from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, render

from apps.analysis.analyses import PROFILES
from apps.analysis.assignments import ProfileAssignments
from apps.analysis.models import Result
from apps.analysis.profiles import NO_PROFILE, NO_PROFILE_NAME, get_profile_result
from apps.jobs.models import Job
from apps.profiles.tables import PROFILE_TABLE
from apps.sites.decorators import View, site_view
from apps.sites.models import Site
from apps.ui.links import build_sessions_url, build_site_url
from apps.ui.tables import Table
from webmine.charts.colours import NEUTRAL_COLOUR
from webmine.charts.profiles import Series
from webmine.core.profiles.labels import UNASSIGNED
from webmine.core.segments.segment import Segment

PROFILES_PER_PAGE = 50


@dataclass(frozen=True)
class ViewContext:
    """A request and its up-to-date profile run. Templates receive it as `view`."""

    request: HttpRequest
    site: Site
    assignments: ProfileAssignments

    @property
    def has_site_parameters(self) -> bool:
        return not self.assignments.is_trial

    @cached_property
    def segment(self) -> Segment:
        return Segment.from_mapping(self.request.GET)

    @cached_property
    def session_count(self) -> int:
        return self.assignments.count_sessions(self.segment)

    @cached_property
    def all_series(self) -> list[Series]:
        """The chart series of the visible profiles, then that of the unassigned sessions."""
        return [self.get_series(label) for label in [*self.assignments.visible_profiles, UNASSIGNED]]

    def get_series(self, label: int) -> Series:
        if label == UNASSIGNED:
            return Series(label, NO_PROFILE_NAME, NEUTRAL_COLOUR)
        profile = self.assignments.rows[label]
        return Series(label, profile.name, profile.css_colour)

    def build_url(self, name: str, *arguments: object, **query: object) -> str:
        """Reverse `profiles:<name>`, preserving the request's run and segment."""
        run_id = self.request.GET.get("run")
        return build_site_url(self.request, f"profiles:{name}", self.site.pk, *arguments, run=run_id, **query)

    def build_profile_url(self, label: int) -> str:
        return self.build_url("profile", format_label(label), profile=None)

    def build_sessions_url(self, label: int, **filters: object) -> str:
        """Return "" for a trial run, whose profiles no segment can select."""
        if self.assignments.is_trial:
            return ""
        return build_sessions_url(self.request, self.site, profile=format_label(label), **filters)

    def render(self, template_name: str, **context: Any) -> HttpResponse:
        base_context = {"site": self.site, "view": self, "run": self.assignments.result}
        return render(self.request, template_name, base_context | context)


def format_label(label: int) -> str:
    """Return `label` as it appears in a URL or a segment."""
    return NO_PROFILE if label == UNASSIGNED else str(label)


def profile_run_view(pending_template: str = "profiles/pending.html") -> Callable[[View], View]:
    """Call the view with a `ViewContext` for the run in `?run=`, by default the one with the site's parameters.

    `pending_template` is rendered instead while that default run is being mined, or if the site has no sessions.
    """

    def decorate_view(view: View) -> View:
        @site_view
        @wraps(view)
        def dispatch_request(request: HttpRequest, site: Site, **arguments: Any) -> HttpResponseBase:
            requested_run = get_requested_run(request, site)
            if not site.session_count:
                return render(request, pending_template, {"site": site})
            run_or_job = requested_run or get_profile_result(site)
            if isinstance(run_or_job, Job):
                return render(request, pending_template, {"site": site, "job": run_or_job})
            assignments = ProfileAssignments(run_or_job)
            if run_or_job.is_stale:
                return _render_stale_run(request, site, run_or_job)
            return view(ViewContext(request, site, assignments), **arguments)

        return dispatch_request

    return decorate_view


def get_run_or_404(site: Site, run_id: int) -> Result:
    return get_object_or_404(site.results, Q(pk=run_id) | Q(former_id=run_id), analysis=PROFILES.name)


def get_requested_run(request: HttpRequest, site: Site) -> Result | None:
    run_id = request.GET.get("run")
    try:
        return get_run_or_404(site, int(run_id)) if run_id else None
    except ValueError:
        raise Http404 from None


def _render_stale_run(request: HttpRequest, site: Site, run: Result) -> HttpResponseBase:
    """Render a saved run that is not computed yet, or whose sessions have changed."""
    table = Table(
        request,
        PROFILE_TABLE.name,
        ProfileAssignments(run).list_profiles(),
        PROFILE_TABLE.select_columns("name", "route", "sessions"),
        default_sort=PROFILE_TABLE.default_sort,
        page_size=PROFILES_PER_PAGE,
    )
    context = {"site": site, "run": run, "table": table}
    return table.render_partial() or render(request, "profiles/stale_run.html", context)
