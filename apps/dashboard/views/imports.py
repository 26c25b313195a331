"""The import history, the reports of an import and of a file, the watched directory and the retention period."""

from typing import Any

import polars as pl
from django.contrib import messages
from django.db.models import Count, Max, Min
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from apps.analysis.tables import Column
from apps.dashboard.coverage import Coverage
from apps.dashboard.views.log_formats import find_suspended_upload
from apps.ingestion.importing import filter_abandoned_sites
from apps.ingestion.models import Import, ImportFile, LineCountsModel
from apps.ingestion.quality import load_quality_notes
from apps.ingestion.retention import count_expired_data
from apps.ingestion.tasks import enqueue_undo, parse_retention_days, set_retention_period
from apps.ingestion.watching import POLL_INTERVAL, set_watched_directory
from apps.sites.decorators import owner_view
from apps.sites.models import Site
from apps.sites.permissions import check_administrator
from apps.ui.tables import Table, build_csv_response
from webmine.core.base.csv_export import iter_csv_chunks
from webmine.core.base.errors import attribute_errors_to
from webmine.core.base.outcomes import Outcome, Reason

TIME_TYPE = pl.Datetime("ms", "UTC")
# The time range and line counts, which the tables of imports and of files share.
SUMMARY_SCHEMA = {
    "first": TIME_TYPE,
    "last": TIME_TYPE,
    "lines": pl.Int64(),
    **dict.fromkeys(map(str, Outcome), pl.Int64()),
}
SUMMARY_COLUMNS = [
    Column("first", "From", "day"),
    Column("last", "To", "day"),
    Column("lines", "Lines", "count"),
    Column("page_views", "Page views", "count"),
    Column("unreadable", "Unreadable", "count"),
]
OUTCOME_DESCRIPTIONS = {
    Outcome.PAGE_VIEWS: "Page requests by human visitors",
    Outcome.ASSETS: "Images, styles, scripts and downloads",
    Outcome.CRAWLERS: "Bot traffic, declared or not",
    Outcome.ERRORS: "Status 400 and up",
    Outcome.REDIRECTS: "Redirected to another URL",
    Outcome.OTHER: "Posts, prefetches, staff and what you excluded",
    Outcome.DUPLICATES: "Already stored",
    Outcome.COMMENTS: "Blank lines and headers",
    Outcome.UNREADABLE: "In no known format",
}


@owner_view
def list_imports(request: HttpRequest, site: Site) -> HttpResponseBase:
    imports = site.imports.select_related("job").annotate(
        first=Min("files__first"), last=Max("files__last"), file_name=Min("files__name"), file_count=Count("files")
    )
    rows = [
        (
            row.pk,
            row.created,
            _describe_files(row.file_name, row.file_count),
            _describe_state(row),
            row.first,
            row.last,
            *_list_line_counts(row),
        )
        for row in imports
    ]
    schema = {"import": pl.Int64(), "created": TIME_TYPE, "files": pl.String(), "state": pl.String(), **SUMMARY_SCHEMA}
    columns = [
        Column(
            "created",
            "Imported (UTC)",
            "time",
            link=lambda row: reverse("imports:import", args=[site.pk, row["import"]]),
        ),
        Column("files", "Files"),
        Column("state", "State"),
        *SUMMARY_COLUMNS,
    ]
    table = Table(request, "imports", pl.DataFrame(rows, schema, orient="row"), columns, default_sort="-created")
    notes = load_quality_notes(site)
    context = {
        "site": site,
        "table": table,
        "coverage": Coverage.load(site),
        "missing_days_note": next((note for note in notes if note.kind == "missing_days"), None),
        "change_notes": {note.change_day: note for note in notes if note.change_day},
        "poll_minutes": POLL_INTERVAL.seconds // 60,
    }
    return table.render_partial() or render(request, "imports/imports.html", context)


@owner_view
def show_import(request: HttpRequest, site: Site, pk: int) -> HttpResponseBase:
    log_import = get_object_or_404(site.imports.select_related("job"), pk=pk)
    files = list(log_import.files.all())
    rows = [(file.pk, file.name, file.format, file.first, file.last, *_list_line_counts(file)) for file in files]
    schema = {"id": pl.Int64(), "file": pl.String(), "format": pl.String(), **SUMMARY_SCHEMA}
    columns = [
        Column("file", "File", link=lambda row: reverse("imports:file", args=[site.pk, row["id"]])),
        Column("format", "Format"),
        *SUMMARY_COLUMNS,
    ]
    table = Table(request, "files", pl.DataFrame(rows, schema, orient="row"), columns)
    context = {
        "site": site,
        "log_import": log_import,
        "table": table,
        "files_with_notes": [file for file in files if file.note],
        "expired_count": log_import.reasons.get(Reason.EXPIRED.name, 0),
        "needs_date_order": find_suspended_upload(log_import) is not None,
        "is_site_abandoned": filter_abandoned_sites(Site.objects.filter(pk=site.pk)).exists(),
    }
    return table.render_partial() or _render_outcomes(request, "imports/import.html", context, log_import)


@owner_view
def show_import_file(request: HttpRequest, site: Site, pk: int) -> HttpResponseBase:
    file = get_object_or_404(ImportFile, log_import__site=site, pk=pk)
    return _render_outcomes(request, "imports/file.html", {"site": site, "file": file}, file)


@require_POST
@owner_view
def delete_import(request: HttpRequest, site: Site, pk: int) -> HttpResponseBase:
    enqueue_undo(get_object_or_404(site.imports, pk=pk))
    return redirect("imports:imports", site.pk)


@require_POST
@owner_view
def save_watched_directory(request: HttpRequest, site: Site) -> HttpResponseBase:
    check_administrator(request)
    path = "" if "stop" in request.POST else request.POST.get("folder", "").strip()
    with attribute_errors_to("folder"):
        set_watched_directory(site, path, is_recursive="recursive" in request.POST)
    messages.success(
        request, f"Watching {path}. Its logs are imported automatically." if path else "No directory is watched."
    )
    return redirect("imports:imports", site.pk)


@owner_view
def save_retention(request: HttpRequest, site: Site) -> HttpResponse:
    """A GET says what the period in `days` would delete, and asks for confirmation."""
    if request.method != "POST":
        day_count = parse_retention_days(request.GET.get("days", ""))
        context = {"site": site, "days": day_count, "expired": day_count and count_expired_data(site, day_count)}
        return render(request, "imports/confirm_retention.html", context)
    set_retention_period(site, request.POST.get("days", ""))
    messages.success(request, "The retention period is saved.")
    return redirect("sites:settings", site.pk)


def _render_outcomes(
    request: HttpRequest, template_name: str, context: dict[str, Any], source: LineCountsModel
) -> HttpResponseBase:
    """Render `template_name` with the line counts of `source`, or return them as CSV if the query asks for that."""
    outcomes = {row.outcome: row for row in source.list_outcomes()}
    if request.GET.get("csv") == "outcomes":
        rows = [
            (str(outcome), reason.label, reason.line_count)
            for outcome, row in outcomes.items()
            for reason in row.reasons
        ]
        return build_csv_response(
            iter_csv_chunks(pl.DataFrame(rows, ["outcome", "reason", "lines"], orient="row")), "outcomes"
        )
    context = context | {
        "line_count": source.line_count,
        "outcome_counts": {str(outcome): row.line_count for outcome, row in outcomes.items()},
        "outcomes": [
            (outcome.replace("_", " "), description, outcomes[outcome])
            for outcome, description in OUTCOME_DESCRIPTIONS.items()
        ],
    }
    return render(request, template_name, context)


def _list_line_counts(source: LineCountsModel) -> list[int]:
    """Return the total, followed by the count of each `Outcome`."""
    return [source.line_count, *map(source.line_counts.count_outcome, Outcome)]


def _describe_files(first_name: str | None, file_count: int) -> str | None:
    return f"{first_name} and {file_count - 1:,} more" if file_count > 1 else first_name


def _describe_state(log_import: Import) -> str:
    if log_import.stored:
        return "Stored"
    if find_suspended_upload(log_import):
        return "Needs an answer"
    return "Under way" if log_import.job and log_import.job.active else "Failed"
