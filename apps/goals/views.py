"""The list of goals, a goal's page, a funnel over arbitrary steps, and saving and deleting goals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from apps.analysis.profiles import get_profile_result
from apps.analysis.sessions import load_sessions
from apps.analysis.tables import Row, TableDefinition
from apps.goals.models import Goal
from apps.goals.services import normalize_steps, save_goal
from apps.goals.tables import (
    BREAKDOWN_LABELS,
    BREAKDOWN_TABLES,
    DAILY_RATE_TABLE,
    FUNNEL_TABLE,
    GOAL_TABLE,
    load_conversion_rate,
)
from apps.jobs.models import Job
from apps.sites.decorators import owner_view, site_view
from apps.sites.models import Site
from apps.traffic.links import build_page_url, format_bounce_route, format_exit_route, get_source_filters
from apps.traffic.tables import load_action_table, load_page_table
from apps.ui.links import build_sessions_url, build_site_url
from apps.ui.tables import Table
from webmine.charts.goals import build_conversion_rate_chart
from webmine.core.base.errors import UserError
from webmine.core.base.routes import ENTRY, ROUTE_SEPARATOR
from webmine.core.goals.suggestions import build_target_table, find_unknown_targets, suggest_goals
from webmine.core.segments.segment import Segment
from webmine.core.segments.steps import parse_steps
from webmine.core.trails.parameters import MIN_VISITORS

MAX_AUTOCOMPLETE_TARGETS = 500


@dataclass(frozen=True)
class GoalTables:
    """Builds the tables of `steps` for the request's segment, with each count linked to its sessions."""

    request: HttpRequest
    site: Site
    steps: str

    def load_frame(self, definition: TableDefinition) -> pl.DataFrame:
        # Only the segment is read from the query, whose own `steps` or `goal` may be something else.
        values = Segment.from_mapping(self.request.GET).to_dict() | {"steps": self.steps}
        return definition.load_data(self.site, values).frame

    def build_breakdown(self, name: str) -> Table:
        definition = BREAKDOWN_TABLES[name]
        return Table(
            self.request,
            name,
            self.load_frame(definition),
            definition.link_columns(**self._get_breakdown_links(name)),
            default_sort=definition.default_sort,
            empty_message="No such sessions.",
        )

    def build_funnel(self) -> Table:
        def truncate_steps(step_count: int) -> str:
            return ROUTE_SEPARATOR.join(self.steps.split(ROUTE_SEPARATOR)[:step_count])

        columns = FUNNEL_TABLE.link_columns(
            sessions=lambda row: self._build_url(reached=truncate_steps(row["step"])),
            lost=lambda row: self._build_url(
                reached=truncate_steps(row["step"] - 1), missed=truncate_steps(row["step"])
            ),
        )
        rows = self.load_frame(FUNNEL_TABLE)
        return Table(self.request, "funnel", rows, columns, default_sort=FUNNEL_TABLE.default_sort)

    def _get_breakdown_links(self, name: str) -> dict[str, Callable[[Row], str]]:
        def build_group_url(row: Row, **extra_filters: str) -> str:
            filters = {"profile": row["profile"]} if name == "profiles" else get_source_filters(row, name)
            return self._build_url(**filters, **extra_filters)

        if name == "routes":
            return {"sessions": lambda row: self._build_url(reached=self.steps, via=row["via"])}
        if name in ("exits", "chances"):
            return {
                "page": lambda row: build_page_url(self.request, self.site, row["page"]),
                "sessions": lambda row: self._build_url(missed=self.steps, through=format_exit_route(row["page"])),
                "single_page": lambda row: self._build_url(missed=self.steps, through=format_bounce_route(row["page"])),
            }
        return {"sessions": build_group_url, "reached": lambda row: build_group_url(row, reached=self.steps)}

    def _build_url(self, **filters: str) -> str:
        return build_sessions_url(self.request, self.site, **filters)


@site_view
def list_goals(request: HttpRequest, site: Site) -> HttpResponseBase:
    columns = GOAL_TABLE.link_columns(
        name=lambda row: build_site_url(request, "goals:goal", site.pk, row["goal"]),
        reached=lambda row: build_sessions_url(request, site, reached=row["steps"]),
    )
    table = Table(request, GOAL_TABLE.name, GOAL_TABLE.load_data(site, request.GET).frame, columns)
    return table.render_partial() or render(request, "goals/goals.html", {"site": site, "table": table})


@owner_view
def list_goal_suggestions(request: HttpRequest, site: Site) -> HttpResponse:
    """Render the autocomplete list and the suggested goals of the form that adds a goal."""
    period = _get_ungrouped_period(request)
    targets = build_target_table(load_page_table(site, period), load_action_table(site, period))
    existing_goals = [load_sessions(site, period).get_page_name(goal.steps) for goal in site.goals.all()]
    context = {
        "site": site,
        "targets": targets["target"].head(MAX_AUTOCOMPLETE_TARGETS).to_list(),
        "suggestions": suggest_goals(targets, existing_goals).rows(),
    }
    return render(request, "goals/suggestions.html", context)


@site_view
def show_goal(request: HttpRequest, site: Site, pk: int) -> HttpResponseBase:
    goal, breakdown = get_object_or_404(site.goals, pk=pk), request.GET.get("show", "routes")
    if breakdown not in BREAKDOWN_TABLES:
        raise UserError(f"A goal has no table “{breakdown}”. Use one of {', '.join(BREAKDOWN_TABLES)}.")
    outcome = get_profile_result(site) if breakdown == "profiles" and site.session_count else None
    job = outcome if isinstance(outcome, Job) else None
    tables = GoalTables(request, site, goal.steps)
    breakdown_table = None if job else tables.build_breakdown(breakdown)
    funnel_table = tables.build_funnel() if ROUTE_SEPARATOR in goal.steps else None
    for table in (breakdown_table, funnel_table):
        if table and (response := table.render_partial()):
            return response
    context = {
        **_build_steps_context(request, site, goal.steps),
        **_build_summary_context(tables),
        "goal": goal,
        "breakdown": breakdown,
        "breakdown_labels": BREAKDOWN_LABELS,
        "breakdown_description": BREAKDOWN_TABLES[breakdown].description,
        "table": breakdown_table,
        "funnel": funnel_table,
        "job": job,
    }
    return render(request, "goals/goal.html", context)


def _build_summary_context(tables: GoalTables) -> dict[str, Any]:
    """Return the conversion rate, its chart, and the top conversion path if it has MIN_VISITORS visitors."""
    days = tables.load_frame(DAILY_RATE_TABLE)
    top_paths = tables.load_frame(BREAKDOWN_TABLES["routes"]).head(1).filter(pl.col("visitors") >= MIN_VISITORS)
    top_path = next(top_paths.iter_rows(named=True), None)
    pages = [page for page in top_path["via"].split(ROUTE_SEPARATOR) if page != ENTRY] if top_path else []
    return {
        "conversion": load_conversion_rate(tables.site, Segment.from_mapping(tables.request.GET), tables.steps),
        "figure": build_conversion_rate_chart(days) if len(days) > 1 else None,
        "top_path": top_path if pages else None,
        "top_path_steps": ROUTE_SEPARATOR.join([*pages, tables.steps]),
    }


def _build_steps_context(request: HttpRequest, site: Site, steps: str) -> dict[str, Any]:
    return {
        "site": site,
        "steps": steps,
        "steps_text": steps.replace(ROUTE_SEPARATOR, "\n"),
        "unknown_targets": find_unknown_targets(
            load_sessions(site, _get_ungrouped_period(request)), parse_steps(steps)
        ),
    }


@site_view
def show_funnel(request: HttpRequest, site: Site) -> HttpResponseBase:
    steps_text = request.GET.get("steps", "")
    if not steps_text.strip():
        return render(request, "goals/funnel.html", {"site": site})
    try:
        steps = normalize_steps(steps_text)
    except UserError as error:
        return render(
            request, "goals/funnel.html", {"site": site, "steps_text": steps_text, "error": error}, status=400
        )
    table = GoalTables(request, site, steps).build_funnel()
    if response := table.render_partial():
        return response
    context = {
        **_build_steps_context(request, site, steps),
        "table": table,
        "first_step": table.frame.row(0, named=True),
        "last_step": table.frame.row(-1, named=True),
    }
    return render(request, "goals/funnel.html", context)


@require_POST
@site_view
def submit_goal(request: HttpRequest, site: Site, pk: int | None = None) -> HttpResponse:
    """Create a goal, or update the goal `pk`."""
    goal = Goal(site=site) if pk is None else get_object_or_404(site.goals, pk=pk)
    save_goal(goal, request.POST.get("name", ""), request.POST.get("steps", ""))
    return redirect(build_site_url(request, "goals:goal", site.pk, goal.pk))


@require_POST
@site_view
def delete_goal(request: HttpRequest, site: Site, pk: int) -> HttpResponse:
    goal = get_object_or_404(site.goals, pk=pk)
    goal.delete()
    messages.success(request, f"The goal “{goal.name}” was deleted.")
    return redirect("goals:goals", site.pk)


def _get_ungrouped_period(request: HttpRequest) -> Segment:
    segment = Segment.from_mapping(request.GET)
    return Segment(since=segment.since, until=segment.until, by="page")
