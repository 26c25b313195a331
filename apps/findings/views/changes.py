"""The changes page, which compares two periods or segments, and marked dates."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import polars as pl
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from apps.analysis.periods import find_compared_periods, get_default_segment, load_last_compared_day
from apps.analysis.tables import Row
from apps.findings.comparison import Comparison
from apps.findings.forms import PERIOD_SETTINGS, MarkedDateForm, SideForm, build_side_form
from apps.findings.movers import describe_traffic_change, load_movers, load_shifts
from apps.findings.results import get_pending_profile_job
from apps.findings.tables import CHANGE_TABLE, MOVER_TABLE, SHIFT_TABLE
from apps.sites.decorators import site_view
from apps.sites.models import Site
from apps.ui.links import build_sessions_url, build_url, get_query
from apps.ui.tables import Table
from apps.ui.templatetags.formatting import format_day
from apps.ui.templatetags.site_frame import Link
from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.base.routes import ROUTE_SEPARATOR
from webmine.core.findings.movers import DIMENSION_LABELS, describe_movers
from webmine.core.segments.segment import Segment
from webmine.core.traffic.periods import get_periods_around

SIDES = ("before", "after")
DEFAULT_SHIFT_DAYS = 90  # that are searched for shifts if no period is set
SEGMENT_PRESETS = {
    "Desktop and phone": (Segment(device="desktop"), Segment(device="phone")),
    "New and returning": (Segment(visitors="new"), Segment(visitors="returning")),
    "Direct and search": (Segment(channel="direct"), Segment(channel="search")),
}
SegmentPair = tuple[Segment, Segment]


@site_view
def show_changes(request: HttpRequest, site: Site) -> HttpResponseBase:
    sides = _parse_sides(get_query(request), site)
    before, after = (side.segment for side in sides)
    segments = (before, after) if before and after else None
    context: dict[str, Any] = {
        "site": site,
        "marked_dates": [(marker, _build_marked_date_url(site, marker.day)) for marker in site.marked_dates.all()],
        "marked_date_form": MarkedDateForm(),
        "sides": sides,
        "presets": _build_preset_links(site, segments),
        "has_field_errors": any(side.has_errors for side in sides),
    }
    if segments is None or not site.session_count:
        return render(request, "findings/changes.html", context, status=400 if context["has_field_errors"] else 200)
    try:
        comparison = Comparison(site, *segments)
        job = comparison.get_pending_job()
    except UserError as error:
        return render(request, "findings/changes.html", context | {"error": str(error)}, status=400)
    context |= {
        "job": job,
        "comparison": comparison,
        "labels": _get_side_labels(comparison),
        "sessions_urls": [build_sessions_url(segment, site) for segment in comparison.sides.segments],
    }
    tables = []
    if segments[0].filters == segments[1].filters and not comparison.sides.overlap_count:
        context |= _build_traffic_context(request, site, segments)
        tables += [*context["mover_tables"], context["shift_table"]]
    if not job:
        context["table"] = _build_change_table(request, comparison)
        tables.append(context["table"])
    partials = (table.render_partial() for table in tables)
    return next(filter(None, partials), None) or render(request, "findings/changes.html", context)


@site_view
def show_top_movers(request: HttpRequest, site: Site) -> HttpResponse:
    """The overview's fragment. It is empty if the logs have no previous period."""
    description = describe_traffic_change(site, Segment.from_mapping(request.GET))
    return render(request, "findings/top_movers.html", {"site": site, "description": description})


@require_POST
@site_view
def create_marked_date(request: HttpRequest, site: Site) -> HttpResponse:
    form, max_length = MarkedDateForm.from_mapping(request.POST), limits.MAX_MARKED_DATE_NAME_LENGTH
    if form.day is None:
        raise UserError("Choose the day of the change.", field="day")
    if not (0 < len(form.name) <= max_length and form.name.isprintable()):
        raise UserError(f"Give the date a name of 1 to {max_length} printable characters.", field="name")
    site.marked_dates.get_or_create(day=form.day, name=form.name)
    messages.success(request, f"{format_day(form.day)} is marked as “{form.name}”.")
    return redirect(_build_marked_date_url(site, form.day) or reverse("findings:changes", args=[site.pk]))


@require_POST
@site_view
def delete_marked_date(request: HttpRequest, site: Site, pk: int) -> HttpResponse:
    site.marked_dates.filter(pk=pk).delete()
    return redirect("findings:changes", site.pk)


def _parse_sides(query: Mapping[str, Any], site: Site) -> list[SideForm]:
    """Parse the parameters `before.*` and `after.*`. Without them, compare the query's period with the previous one.

    If the logs have none, the first side has no segment.
    """
    values = [
        {name.removeprefix(f"{side}."): query[name] for name in query if name.startswith(f"{side}.")} for side in SIDES
    ]
    if not any(values):
        after = build_side_form("after", query, site)
        periods = after.segment and find_compared_periods(site, after.segment)
        if not periods:
            filters = {name: value for name, value in query.items() if name not in PERIOD_SETTINGS}
            return [build_side_form("before", filters, site)._replace(segment=None), after]
        values = [segment.get_overrides() for segment in periods]
    return [build_side_form(side, side_values, site) for side, side_values in zip(SIDES, values, strict=True)]


def _build_traffic_context(request: HttpRequest, site: Site, segments: SegmentPair) -> dict[str, Any]:
    """The movers between two periods that have the same filters, and the shifts in or shortly before them."""
    before, after = segments
    has_profiles = not after.has_profile_filter and get_pending_profile_job(site, after) is None
    movers = load_movers(site, before, after, with_profiles=has_profiles)
    last_day = load_last_compared_day(site)
    assert site.first_day and last_day
    since = min(segment.since or site.first_day for segment in segments)
    until = max(segment.until or last_day for segment in segments)
    if not any(name.endswith(PERIOD_SETTINGS) and value for name, value in request.GET.items()):
        since = max(site.first_day, until - timedelta(days=DEFAULT_SHIFT_DAYS - 1))

    def build_shift_url(row: Row) -> str:
        periods = (row["since"], row["day"] - timedelta(days=1)), (row["day"], row["until"])
        first, second = (replace(after, since=start, until=end) for start, end in periods)
        return _build_comparison_url(site, (first, second))

    is_all_days = since <= site.first_day and until >= last_day  # then a worker has precomputed the table
    shifts = load_shifts(
        site, replace(after, since=None if is_all_days else since, until=None if is_all_days else until)
    )
    return {
        "traffic_description": describe_movers(movers),
        "mover_tables": [
            _build_mover_table(request, site, segments, rows, dimension)
            for dimension in DIMENSION_LABELS
            if len(rows := movers.filter(dimension=dimension))
        ],
        "shift_period": (since, until),
        "shift_table": Table(request, SHIFT_TABLE.name, shifts, SHIFT_TABLE.link_columns(day=build_shift_url)),
    }


def _build_mover_table(
    request: HttpRequest, site: Site, segments: SegmentPair, rows: pl.DataFrame, dimension: str
) -> Table:
    def make_link(side: str, segment: Segment) -> Callable[[Row], str]:
        return lambda row: (
            build_sessions_url(segment, site, **{dimension: row["value"]}) if row["value"] and row[side] else ""
        )

    links = {side: make_link(side, segment) for side, segment in zip(SIDES, segments, strict=True)}
    _, name, *counts = MOVER_TABLE.link_columns(**links)
    is_scaled = not rows["expected"].equals(rows["before"])
    counts = [column for column in counts if is_scaled or column.name != "expected"]
    name = replace(name, label=DIMENSION_LABELS[dimension])
    return Table(request, f"{MOVER_TABLE.name}-{dimension}", rows, [name, *counts])


def _build_comparison_url(site: Site, segments: SegmentPair) -> str:
    query = {
        f"{side}.{name}": value
        for side, segment in zip(SIDES, segments, strict=True)
        for name, value in segment.get_overrides().items()
    }
    return build_url(reverse("findings:changes", args=[site.pk]), query)


def _build_marked_date_url(site: Site, day: date) -> str:
    """Return the URL that compares the periods around `day`, or "" if the logs do not cover both."""
    last_day = load_last_compared_day(site)
    segments = site.first_day and last_day and get_periods_around(day, site.first_day, last_day)
    return _build_comparison_url(site, segments) if segments else ""


def _build_preset_links(site: Site, current_segments: SegmentPair | None) -> list[Link]:
    latest_periods = find_compared_periods(site, Segment())
    presets = {"Latest days": latest_periods} if latest_periods else {}
    period = get_default_segment(site).get_overrides()
    for label, (before, after) in SEGMENT_PRESETS.items() if site.first_day else ():
        presets[label] = before.narrow(**period), after.narrow(**period)
    return [
        Link(label, _build_comparison_url(site, segments), segments == current_segments)
        for label, segments in presets.items()
    ]


def _get_side_labels(comparison: Comparison) -> tuple[str, str]:
    before, after = ((segment.since, segment.until) for segment in comparison.segments)
    return ("First", "Second") if before == after else ("Before", "After")


def _build_change_table(request: HttpRequest, comparison: Comparison) -> Table:
    def make_link(segment: Segment) -> Callable[[Row], str]:
        return lambda row: build_sessions_url(segment, comparison.site, through=ROUTE_SEPARATOR.join(row["trail"]))

    before_link, after_link = map(make_link, comparison.sides.segments)
    labels = dict(zip(SIDES, _get_side_labels(comparison), strict=True))
    columns = [
        replace(column, label=labels.get(column.name, column.label))
        for column in CHANGE_TABLE.link_columns(before=before_link, after=after_link)
    ]
    return Table(request, CHANGE_TABLE.name, comparison.table, columns)
