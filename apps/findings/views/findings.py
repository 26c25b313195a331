"""The list of findings, the overview's top findings, the list of errors, and dismissals."""

import re
from collections.abc import Iterator
from urllib.parse import parse_qsl

import polars as pl
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from apps.analysis.sessions import load_sessions
from apps.analysis.tables import Column, Row
from apps.findings.dismissals import create_dismissal, delete_dismissal
from apps.findings.results import get_pending_findings_job, get_pending_profile_job, load_all_findings
from apps.findings.tables import ERROR_TABLE, FINDING_TABLE
from apps.sites.decorators import site_view
from apps.sites.models import Site
from apps.ui.links import build_sessions_url, build_site_url, build_url, get_query
from apps.ui.tables import Table, get_table_fragment
from apps.ui.templatetags.site_frame import Link
from webmine.core.base.errors import UserError
from webmine.core.base.parameters import group_values
from webmine.core.findings.finding import INTERNAL_COLUMNS, OPEN, RESOLVED, FindingKind
from webmine.core.segments.segment import Segment

MAX_TOP_FINDINGS = 5
DISMISSED = "dismissed"


@site_view
def list_findings(request: HttpRequest, site: Site) -> HttpResponseBase:
    segment, selected_tab = Segment.from_mapping(request.GET), request.GET.get("show", "")
    if selected_tab not in ("", RESOLVED, DISMISSED, *FindingKind):
        raise UserError(f"There is no kind of finding “{selected_tab}”. Use one of {', '.join(FindingKind)}.")
    if job := get_pending_findings_job(site, segment):
        return render(request, "findings/findings.html", {"site": site, "job": job})
    profile_job = None if "csv" in request.GET else get_pending_profile_job(site, segment)
    findings = load_all_findings(site, segment, with_profiles=profile_job is None)
    table = _build_finding_table(request, site, _filter_findings(findings, selected_tab))
    context = {
        "site": site,
        "table": table,
        "profile_job": profile_job,
        "tabs": list(_build_tab_links(request, site, findings, selected_tab)),
        "session_count": len(load_sessions(site, segment)) if table.frame.is_empty() else None,
    }
    return table.render_partial() or render(request, "findings/findings.html", context)


@site_view
def list_top_findings(request: HttpRequest, site: Site) -> HttpResponse:
    segment = Segment.from_mapping(request.GET)
    if job := get_pending_findings_job(site, segment):
        return render(request, "findings/top.html", {"site": site, "job": job})
    # The overview's profile card polls the profile job, and reloads the page when it finishes.
    findings = load_all_findings(site, segment, with_profiles=get_pending_profile_job(site, segment) is None)
    findings = findings.filter(dismissed=False, status=OPEN)
    rows = [
        row | {"sessions_url": _build_sessions_url(site, row), "details_url": _build_details_url(site, segment, row)}
        for row in findings.head(MAX_TOP_FINDINGS).iter_rows(named=True)
    ]
    context = {"site": site, "rows": rows, "remaining_count": len(findings) - len(rows)}
    return render(request, "findings/top.html", context | {"session_count": len(load_sessions(site, segment))})


@site_view
def list_errors(request: HttpRequest, site: Site) -> HttpResponseBase:
    def build_failure_url(row: Row) -> str:
        return build_sessions_url(request, site, failed=row["address"]) if row["listed_sessions"] else ""

    columns, rows = (
        ERROR_TABLE.link_columns(listed_sessions=build_failure_url),
        ERROR_TABLE.load_data(site, request.GET).frame,
    )
    table = Table(
        request, ERROR_TABLE.name, rows, columns, default_sort=ERROR_TABLE.default_sort, empty_message="No errors."
    )
    return table.render_partial() or render(request, "findings/errors.html", {"site": site, "table": table})


@require_POST
@site_view
def dismiss_finding(request: HttpRequest, site: Site) -> HttpResponse:
    key = request.POST.get("key", "")
    if not re.fullmatch(r"[0-9a-f]{16}", key):
        raise UserError("Invalid finding key. Reload the page.")
    member_keys = _find_member_keys(site, Segment.from_mapping(request.GET), key)
    if "restore" in request.POST:
        delete_dismissal(site, key, member_keys)
        messages.success(request, "The finding is back in the list.")
    else:
        create_dismissal(site, key, member_keys)
        messages.success(request, "The finding was dismissed. It can be restored under “Dismissed”.")
    return redirect(build_url(reverse("findings:findings", args=[site.pk]), get_query(request)))


def _find_member_keys(site: Site, segment: Segment, key: str) -> list[list[str]]:
    """Return the `member_keys` of the finding `key`, or none if an import has since replaced the findings."""
    if get_pending_findings_job(site, segment):
        return []
    findings = load_all_findings(site, segment, with_profiles=False).filter(key=key)
    return [keys for member_keys in findings["member_keys"].to_list() for keys in member_keys]


def _filter_findings(findings: pl.DataFrame, selected_tab: str) -> pl.DataFrame:
    """`selected_tab` is "" (all that are not dismissed), a FindingKind value, RESOLVED or DISMISSED."""
    rows = findings.filter(dismissed=selected_tab == DISMISSED)
    if selected_tab == RESOLVED:
        return rows.filter(status=RESOLVED)
    return rows if selected_tab in ("", DISMISSED) else rows.filter(kind=selected_tab)


def _build_tab_links(request: HttpRequest, site: Site, findings: pl.DataFrame, selected_tab: str) -> Iterator[Link]:
    """A resolved finding is listed on every tab that it fits, but is counted only on its own."""
    kind_labels = {kind.value: f"{kind.label.removesuffix('s')}s" for kind in FindingKind}
    kind_labels |= {FindingKind.PAGE_GONE: "Pages gone", FindingKind.FORM_SPAM: "Form spam"}
    for tab, label in {"": "All", **kind_labels, RESOLVED: "Resolved", DISMISSED: "Dismissed"}.items():
        rows = _filter_findings(findings, tab)
        count = len(rows if tab in (RESOLVED, DISMISSED) else rows.filter(status=OPEN))
        if count or tab in ("", selected_tab):
            url = build_site_url(request, "findings:findings", site.pk, show=tab)
            yield Link(f"{label} {count}", url, tab == selected_tab)


def _build_sessions_url(site: Site, row: Row) -> str:
    return build_sessions_url(Segment.from_query(row["segment"]), site) if row["segment"] else ""


def _build_details_url(site: Site, segment: Segment, row: Row) -> str:
    if not row["details_view"]:
        return ""
    query = group_values(parse_qsl(row["details_query"]))
    url = build_url(
        reverse(row["details_view"], args=[site.pk]), {"since": segment.since, "until": segment.until} | query
    )
    return url + get_table_fragment(query)


def _build_finding_table(request: HttpRequest, site: Site, rows: pl.DataFrame) -> Table:
    segment = Segment.from_mapping(request.GET)
    details_urls = {row["key"]: _build_details_url(site, segment, row) for row in rows.iter_rows(named=True)}
    columns = [
        *FINDING_TABLE.link_columns(listed_sessions=lambda row: _build_sessions_url(site, row)),
        Column("", "Details", "button", link=lambda row: details_urls[row["key"]], template="findings/details.html"),
        Column("", "Dismiss", "button", template="findings/dismiss.html"),
    ]
    return Table(request, FINDING_TABLE.name, rows.drop("dismissed", *INTERNAL_COLUMNS), columns)
