"""Saved trail runs: listing, creating, showing, renaming, repeating, deleting and comparing."""

from dataclasses import dataclass
from typing import Any

import polars as pl
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from apps.analysis.models import MAX_RESULT_NAME_LENGTH, Result
from apps.analysis.profiles import get_profile_names
from apps.analysis.results import save_run
from apps.analysis.tables import Column
from apps.sites.decorators import site_view
from apps.sites.models import Site
from apps.trails.analyses import TRAILS, get_trail_runs, load_trails
from apps.trails.links import TrailLinks, build_query
from apps.trails.rendering import DiagramParameters, TrailsRenderer
from apps.trails.views.explorer import get_explorer_segment
from apps.ui.links import build_url
from apps.ui.tables import Table
from webmine.core.base.errors import UserError
from webmine.core.base.parameters import Parameters, define_setting
from webmine.core.segments.segment import Segment
from webmine.core.trails.filtering import compare_trails
from webmine.core.trails.parameters import TrailFilter, TrailParameters

RUN_COLUMNS = ["id", "name", "made", "settings", "sessions", "trails", "state"]
# The query parameters that select what is displayed of a run's trails. They are stored in `parameters["view"]`.
VIEW_PARAMETERS = (*(setting.name for setting in TrailFilter.get_settings()), "picture", "trails.q", "trails.sort")


@dataclass(frozen=True)
class ComparisonParameters(Parameters):
    first: int = define_setting(0, "The first run", "Its id.", low=0, high=2**62)
    second: int = define_setting(0, "The second run", "Its id.", low=0, high=2**62)


@site_view
def list_runs(request: HttpRequest, site: Site) -> HttpResponseBase:
    runs = list(get_trail_runs(site))
    frame = pl.DataFrame([_build_run_row(run) for run in runs], schema=RUN_COLUMNS, infer_schema_length=None)
    urls = {run.pk: _build_run_url(run) for run in runs}
    columns = [
        Column("name", "Run", link=lambda row: urls[row["id"]]),
        Column("settings", "Settings"),
        Column("made", "Created", "time"),
        Column("state", "Status"),
        Column("sessions", "Sessions", "count"),
        Column("trails", "Trails", "count"),
    ]
    empty_message = "No runs yet. Save one from Explore."
    table = Table(request, "runs", frame, columns, default_sort="-made", empty_message=empty_message)
    context = {"site": site, "table": table, "finished_runs": [run for run in runs if run.is_computed]}
    return table.render_partial() or render(request, "trails/runs.html", context)


@require_POST
@site_view
def create_run(request: HttpRequest, site: Site) -> HttpResponseBase:
    """The parameters and the segment are in the query string, as in the explorer's URL."""
    parameters, segment = TrailParameters.from_mapping(request.GET), get_explorer_segment(request, site)
    view = {name: request.GET[name] for name in VIEW_PARAMETERS if request.GET.get(name)}
    for parameter_type in (TrailFilter, DiagramParameters):
        parameter_type.from_mapping(view)  # an invalid value would make the run's URL unusable
    return _redirect_to_run(_save_run(site, segment, parameters, _parse_name(request), view))


@site_view
def show_run(request: HttpRequest, site: Site, pk: int) -> HttpResponseBase:
    run = _get_run_or_404(site, pk)
    links = _build_links(run)
    context = {
        "site": site,
        "run": run,
        "settings": _describe_parameters(run),
        "links": links,
        "other_runs": get_trail_runs(site).exclude(pk=pk).exclude(data_version=None),
    }
    if not run.is_computed:
        return render(request, "trails/run.html", context)
    return TrailsRenderer(request, load_trails(run), links, is_saved=True).render_response("trails/run.html", context)


@require_POST
@site_view
def rename_run(request: HttpRequest, site: Site, pk: int) -> HttpResponseBase:
    """Naming the automatic run pins it, so the next import does not replace it."""
    run = _get_run_or_404(site, pk)
    run.name = _parse_name(request)
    run.is_pinned |= bool(run.name)
    run.save(update_fields=["name", "is_pinned"])
    return _redirect_to_run(run)


@require_POST
@site_view
def repeat_run(request: HttpRequest, site: Site, pk: int) -> HttpResponseBase:
    """Save a new run with the same inputs. The original remains for comparison."""
    run = _get_run_or_404(site, pk)
    return _redirect_to_run(_save_run(site, *_parse_inputs(run), run.name, _get_view(run)))


@require_POST
@site_view
def delete_run(request: HttpRequest, site: Site, pk: int) -> HttpResponseBase:
    run = _get_run_or_404(site, pk)
    messages.success(request, f"“{run}” was deleted.")
    run.delete()
    return redirect("trails:runs", site.pk)


@site_view
def compare_runs(request: HttpRequest, site: Site) -> HttpResponseBase:
    run_ids = ComparisonParameters.from_mapping(request.GET)
    first, second = _get_run_or_404(site, run_ids.first), _get_run_or_404(site, run_ids.second)
    if not (first.is_computed and second.is_computed):
        raise UserError("Only finished runs can be compared.")
    trail_filter = TrailFilter.from_mapping(request.GET)
    frame = compare_trails(load_trails(first), load_trails(second), trail_filter)
    first_links, second_links = _build_links(first), _build_links(second)
    columns = [
        Column("trail", "Trail", "route", link=lambda row: second_links.build_trail_url(row["trail"])),
        Column("found_in", "Found in"),
        Column("first_probability", "Probability A", "percent"),
        Column("second_probability", "Probability B", "percent"),
        Column("first_observed", "Sessions A", "count", link=lambda row: first_links.build_sessions_url(row["trail"])),
        Column(
            "second_observed", "Sessions B", "count", link=lambda row: second_links.build_sessions_url(row["trail"])
        ),
        Column("change", "Change, points", "number", help="In the percentage of sessions that follow it."),
    ]
    table = Table(request, "comparison", frame, columns, empty_message="Neither run has a matching trail.")
    context = {
        "site": site,
        "trail_filter": trail_filter,
        "sides": [("A", first, _describe_parameters(first)), ("B", second, _describe_parameters(second))],
        "table": table,
        "counts": dict(frame["found_in"].value_counts().iter_rows()),
    }
    return table.render_partial() or render(request, "trails/compare.html", context)


def _get_run_or_404(site: Site, pk: int) -> Result:
    return get_object_or_404(get_trail_runs(site), pk=pk)


@transaction.atomic
def _save_run(site: Site, segment: Segment, parameters: TrailParameters, name: str, view: dict[str, str]) -> Result:
    run = save_run(TRAILS, site, segment, parameters, name)
    run.parameters["view"] = view
    run.save(update_fields=["parameters"])
    return run


def _get_view(run: Result) -> dict[str, str]:
    return dict(run.parameters.get("view", {}))


def _build_run_url(run: Result) -> str:
    return build_url(reverse("trails:run", args=[run.site_id, run.pk]), _get_view(run))


def _redirect_to_run(run: Result) -> HttpResponseBase:
    return redirect(_build_run_url(run))


def _parse_inputs(run: Result) -> tuple[Segment, TrailParameters]:
    return Segment.from_mapping(run.segment), TrailParameters.from_mapping(run.parameters)


def _build_links(run: Result) -> TrailLinks:
    return TrailLinks(run.site, *_parse_inputs(run), is_stale=run.is_stale)


def _parse_name(request: HttpRequest) -> str:
    name = " ".join(request.POST.get("name", "").split())
    if len(name) > MAX_RESULT_NAME_LENGTH or "\0" in name:
        raise UserError(f"A run's name must be plain text of at most {MAX_RESULT_NAME_LENGTH} characters.")
    return name


def _describe_parameters(run: Result) -> list[str]:
    """Return a label for each non-default parameter and filter of `run`, and for each suggested threshold."""
    segment, trail_parameters = _parse_inputs(run)
    resolved_values, labels = run.metadata.get("search", {}), []
    for parameters in (trail_parameters, TrailFilter.from_mapping(_get_view(run))):
        overrides = build_query(parameters)
        for setting in parameters.get_settings():
            label = setting.metadata.label
            if setting.name in overrides:
                value = overrides[setting.name]
                labels.append(f"{label}{'' if value else ' off'}" if setting.value_type is bool else f"{label} {value}")
            elif setting.default is None and setting.name in resolved_values:
                labels.append(f"{label} {resolved_values[setting.name]:.3g} (suggested)")
    period = [(label, day) for label, day in (("From", segment.since), ("To", segment.until)) if day]
    filters = segment.describe_filters(get_profile_names(run.site) if segment.has_profile_filter else {})
    return labels + [f"{label} {value}" for label, value in (*period, *filters.values())]


def _build_run_row(run: Result) -> dict[str, Any]:
    return {
        "id": run.pk,
        "name": str(run),
        "made": run.created,
        "settings": ", ".join(_describe_parameters(run)),
        "sessions": run.metadata.get("search", {}).get("sessions"),
        "trails": run.metadata.get("trail_count"),
        "state": _get_status(run),
    }


def _get_status(run: Result) -> str:
    if run.is_computed:
        return "older sessions" if run.is_stale else "up to date"
    return run.job.state if run.job else "failed"
