"""The page of one profile, its edit actions, and the alignment page of one session."""

from typing import Any

import polars as pl
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from apps.analysis.models import Profile
from apps.analysis.profiles import ProfileRun
from apps.analysis.sessions import ALL_SESSIONS, get_session_or_404, load_sessions
from apps.analysis.tables import Column, Row
from apps.profiles import services
from apps.profiles.views.context import ViewContext, format_label, get_requested_run, profile_run_view
from apps.profiles.views.overview import build_change_rows, build_timeline_context
from apps.sites.decorators import site_view
from apps.sites.models import Site
from apps.sites.permissions import Scope, check_scope, get_scope
from apps.ui.links import build_site_url
from apps.ui.tables import Table
from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.base.routes import EXIT, ROUTE_SEPARATOR
from webmine.core.classification.sources import CHANNELS
from webmine.core.profiles.labels import UNASSIGNED
from webmine.core.profiles.sampling import sample_stratified
from webmine.core.profiles.statistics import find_distinctive_pages_in_subset, summarize_profile
from webmine.core.segments.segment import Segment
from webmine.core.sessions.dataset import Sessions

PAGE_SIZE = 8
MAX_DISTINCTIVE_PAGES = 1_000  # looked up on the session page
MAX_SAMPLE_SIZE = 100_000  # sessions from which the session page computes their shares
MAX_ALTERNATIVES = 3
DIMENSION_LABELS = {"source": "Source", "landing": "Landing page", "exit": "Exit page"}


@profile_run_view()
def show_profile(view: ViewContext, number: str) -> HttpResponseBase:
    assignments = view.assignments
    label = assignments.parse_label(number)
    summary = assignments.compute_statistic(summarize_profile, view.segment, label)
    tables = {"distinctive": _build_distinctive_table(view, label, summary.distinctive_pages)}
    tables |= {name: _build_breakdown_table(view, label, name, rows) for name, rows in summary.breakdowns.items()}
    for table in tables.values():
        if response := table.render_partial():
            return response
    profile, series = assignments.rows.get(label), view.get_series(label)
    change_points = [point for point in assignments.find_change_points(view.segment) if point.profile == label]
    return view.render(
        "profiles/profile.html",
        profile=profile,
        profile_filter=format_label(label),
        series=series,
        sessions_url=view.build_sessions_url(label),
        row=next(assignments.build_profile_table(view.segment).filter(profile=label).iter_rows(named=True), None),
        snapshots=assignments.snapshots_by_profile.get(label, []),
        other_profiles=[other for other in assignments.profiles.values() if other != profile],
        max_name_length=limits.MAX_PROFILE_NAME_LENGTH,
        totals=summary.totals,
        tables=tables,
        examples=[row | {"url": view.build_url("session", row["id"])} for row in summary.examples.to_dicts()],
        changes=build_change_rows(view, change_points),
        timeline=build_timeline_context(view, [series], change_points) if summary.totals else None,
    )


@profile_run_view()
def show_session(view: ViewContext, key: str) -> HttpResponseBase:
    """Show the session aligned with its profile's typical route, and the most similar other profiles."""
    check_scope(get_scope(view.request, view.site.pk), Scope.SESSIONS)
    session = get_session_or_404(view.site, key, ALL_SESSIONS.by)
    label = int(view.assignments.get_labels(session)[0])
    comparisons = _compare_with_profiles(view, session)
    nearest = min(comparisons, key=lambda comparison: comparison["profile"].number != label, default=None)
    return view.render(
        "profiles/session.html",
        start_time=session.attributes["start"][0],
        pages=session.format_routes()[0],
        page_count=int(session.lengths[0]),
        max_aligned_pages=limits.MAX_ALIGNED_PAGES,
        is_assigned=label != UNASSIGNED,
        nearest=nearest,
        distinctive_pages=_index_distinctive_pages(view, nearest["profile"].number) if nearest else {},
        alternatives=[comparison for comparison in comparisons if comparison is not nearest][:MAX_ALTERNATIVES],
    )


@require_POST
@site_view
def edit_profile(request: HttpRequest, site: Site, number: int) -> HttpResponseBase:
    profile = get_object_or_404(Profile, site=site, number=number)
    run = get_requested_run(request, site)
    trial_run = run if run and ProfileRun(run).is_trial else None
    match request.POST.get("action"):
        case "rename" if trial_run:
            services.rename_trial_profile(trial_run, number, request.POST.get("name", ""))
        case _ if trial_run:
            raise UserError("In a run with other settings, a profile can only be renamed. Use its settings first.")
        case "rename":
            services.rename_profile(profile, request.POST.get("name", ""))
        case "unname":
            services.remove_name(profile)
        case "hide" | "show" as action:
            services.set_hidden(profile, action == "hide")
        case "merge":
            profiles_by_number = {str(other.number): other for other in site.profiles.all()}
            services.merge_profiles(profile, profiles_by_number.get(request.POST.get("into", ""), profile))
        case "separate":
            services.unmerge_profile(profile)
        case _:
            raise UserError("The action must be one of rename, unname, hide, show, merge, separate.")
    profile.refresh_from_db()
    run_id = request.GET.get("run")
    return redirect(build_site_url(request, "profiles:profile", site.pk, profile.merge_target.number, run=run_id))


def _compare_with_profiles(view: ViewContext, session: Sessions) -> list[dict[str, Any]]:
    """Align `session` with each typical route of the run; return the results by descending similarity."""
    from webmine.core.profiles.explanation import explain_alignment  # imports Numba

    parameters, common_depth = view.assignments.parameters, view.assignments.result.metadata["common_depth"]
    comparisons: list[dict[str, Any]] = [
        {
            "profile": snapshot.profile.merge_target,
            "url": view.build_profile_url(snapshot.profile.merge_target.number),
            "alignment": explain_alignment(session, snapshot.route, snapshot.interest, parameters, common_depth),
        }
        for snapshot in view.assignments.snapshots
        if snapshot.route
    ]
    return sorted(comparisons, key=lambda comparison: -comparison["alignment"].similarity)


def _index_distinctive_pages(view: ViewContext, label: int) -> dict[str, dict[str, Any]]:
    """Return the distinctive pages of profile `label` by page name."""
    sessions = load_sessions(view.site, Segment(since=view.segment.since, until=view.segment.until))
    sample = sessions.take(sample_stratified(len(sessions), MAX_SAMPLE_SIZE))
    rows = find_distinctive_pages_in_subset(sample, view.assignments.get_labels(sample) == label)
    return {row["page"]: row for row in rows.head(MAX_DISTINCTIVE_PAGES).iter_rows(named=True)}


def _build_distinctive_table(view: ViewContext, label: int, rows: pl.DataFrame) -> Table:
    columns = [
        Column("page", "Page", "page"),
        Column("sessions", "Sessions", "bar", link=lambda row: view.build_sessions_url(label, through=row["page"])),
        Column("share", "Here", "percent", help="The share of this profile’s sessions that include the page."),
        Column("elsewhere", "Elsewhere", "percent", help="The share of all other sessions that include it."),
    ]
    rows = rows.select(column.name for column in columns)
    return Table(view.request, "distinctive", rows, columns, page_size=PAGE_SIZE, empty_message="No distinctive pages.")


def _build_breakdown_table(view: ViewContext, label: int, dimension: str, rows: pl.DataFrame) -> Table:
    def build_row_url(row: Row) -> str:
        return view.build_sessions_url(label, **_build_segment_filter(dimension, row[dimension]))

    columns = [
        Column(dimension, DIMENSION_LABELS[dimension], "text" if dimension == "source" else "page"),
        Column("sessions", "Sessions", "bar", link=build_row_url),
        Column("share", "Share", "percent"),
    ]
    return Table(
        view.request,
        dimension,
        rows,
        columns,
        default_sort="-sessions",
        page_size=PAGE_SIZE,
        empty_message="The logs do not record this.",
    )


def _build_segment_filter(dimension: str, value: str) -> dict[str, str]:
    """Return the filter that selects the sessions of one row of a breakdown."""
    if dimension == "exit":
        return {"through": f"{value}{ROUTE_SEPARATOR}{EXIT}"}
    return {"channel" if dimension == "source" and value in CHANNELS else dimension: value}
