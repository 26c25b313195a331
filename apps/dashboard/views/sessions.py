"""The list of a site's sessions, and the timeline of one session."""

from collections.abc import Callable

import polars as pl
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.urls import reverse

from apps.analysis.batches import iter_csv_in_batches
from apps.analysis.sessions import get_session_or_404, load_sessions
from apps.analysis.tables import TableData
from apps.dashboard.tables import SESSION_TABLE
from apps.sites.decorators import site_view
from apps.sites.models import Site
from apps.sites.permissions import Scope, check_scope, get_scope
from apps.storage.rows import filter_visitor_sessions
from apps.ui.tables import Table, build_csv_response
from webmine.core.base.routes import ROUTE_SEPARATOR
from webmine.core.classification.visitor_lists import format_visitor_id
from webmine.core.segments.segment import Segment
from webmine.core.sessions.queries import build_session_rows, build_session_timeline, search_sessions

TIMELINE_PAGE_SIZE = 200


@site_view
def list_sessions(request: HttpRequest, site: Site) -> HttpResponseBase:
    segment = Segment.from_mapping(request.GET)
    if get_scope(request, site.pk) < SESSION_TABLE.scope:  # not a 403, as counts on other pages link here
        context = {"site": site, "session_count": len(load_sessions(site, segment))}
        return render(request, "dashboard/session_count.html", context)

    def build_table(batch: Segment) -> Table:
        data = SESSION_TABLE.load_data(site, batch.to_dict())
        return _build_table(request, site, data, lambda text: search_sessions(load_sessions(site, batch), text))

    sort_key = request.GET.get(f"{SESSION_TABLE.name}.sort", SESSION_TABLE.default_sort)
    if request.GET.get("csv") == SESSION_TABLE.name and sort_key in ("start", "-start"):
        chunks = iter_csv_in_batches(site, segment, lambda batch: build_table(batch).iter_csv(), sort_key == "-start")
        return build_csv_response(chunks, SESSION_TABLE.name)
    table = build_table(segment)
    return table.render_partial() or render(request, "dashboard/sessions.html", {"site": site, "table": table})


@site_view
def show_session(request: HttpRequest, site: Site, key: str) -> HttpResponseBase:
    check_scope(get_scope(request, site.pk), Scope.SESSIONS)
    sessions = get_session_or_404(site, key, "page")
    session = build_session_rows(sessions).row(0, named=True)
    table = None
    if session["start"] and len(rows := _read_visitor_sessions(site, session["visitor"])) > 1:
        table = _build_table(request, site, TableData(rows))
    paginator = Paginator(build_session_timeline(sessions, 0), TIMELINE_PAGE_SIZE)
    context = {
        "site": site,
        "session": session,
        "visitor_id": format_visitor_id(session["visitor"]) if session["start"] else None,
        "events": paginator.get_page(request.GET.get("steps")),
        "table": table,
    }
    return (table and table.render_partial()) or render(request, "dashboard/session.html", context)


def _read_visitor_sessions(site: Site, visitor: int) -> pl.DataFrame:
    """Reads `Session` rows, as the visitor's sessions may be in any partition."""
    sessions = list(filter_visitor_sessions(site, visitor).order_by("id"))
    page_ids = {page_id for session in sessions for page_id in session.page_ids}
    names = dict(site.pages.filter(id__in=page_ids).values_list("id", "name"))
    rows = [
        {
            "start": session.start,
            "pages": ROUTE_SEPARATOR.join(names.get(page_id, "") for page_id in session.page_ids),
            "views": session.view_count,
            "seconds": session.duration_seconds if session.view_count > 1 else None,
            "source": session.source or None,
            "device": session.device or None,
            "unverified": session.is_unverified,
            "id": session.id,
        }
        for session in sessions
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


def _build_table(
    request: HttpRequest, site: Site, data: TableData, match_rows: Callable[[str], pl.Series] | None = None
) -> Table:
    """Columns that are null in all rows are omitted, and so is `unverified` if it is false in all."""
    columns = SESSION_TABLE.link_columns(pages=lambda row: reverse("sites:session", args=[site.pk, row["id"]]))
    omitted_names = {series.name for series in data.frame if series.null_count() == len(series)}
    if not data.frame["unverified"].any():
        omitted_names.add("unverified")
    return Table(
        request,
        SESSION_TABLE.name,
        data.frame,
        [column for column in columns if column.name not in omitted_names],
        default_sort=SESSION_TABLE.default_sort,
        add_columns=data.add_columns,
        match_rows=match_rows,
    )
