"""A site's downloads, and the settings of its weekly summary."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from apps.analysis.periods import find_compared_periods
from apps.analysis.tables import TableDefinition, get_tables, resolve_table
from apps.jobs.dispatch import enqueue
from apps.reports.archive import is_goal_table
from apps.reports.forms import MailServerForm
from apps.reports.models import MailServer, ReportNote, Subscription
from apps.reports.responses import build_report_response, build_workbook_response, build_zip_response
from apps.reports.tasks import send_summary, set_recipients
from apps.sites.decorators import owner_view, site_view
from apps.sites.models import Site
from apps.sites.permissions import check_administrator, get_scope
from apps.ui.links import build_site_url, get_segment_query
from apps.ui.tables import build_csv_response
from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.segments.segment import Segment


@site_view
def list_downloads(request: HttpRequest, site: Site) -> HttpResponse:
    definitions = get_tables(get_scope(request, site.pk))
    if find_compared_periods(site, Segment.from_mapping(request.GET)) is None:
        del definitions["changes"]
    tables = [
        (name, definition.description, _build_table_url(request, site, definition))
        for name, definition in definitions.items()
        if not is_goal_table(definition)
    ]
    return render(request, "reports/downloads.html", {"site": site, "tables": tables})


def _build_table_url(request: HttpRequest, site: Site, definition: TableDefinition) -> str:
    """Return the URL of the table's CSV, without the filters that the table does not accept."""
    unsupported_filters = get_segment_query(request).keys() - {setting.name for setting in definition.settings}
    return build_site_url(request, "reports:table", site.pk, definition.name, **dict.fromkeys(unsupported_filters))


@site_view
def show_report(request: HttpRequest, site: Site) -> HttpResponse:
    return build_report_response(site, Segment.from_mapping(request.GET), as_attachment="download" in request.GET)


@site_view
def download_zip(request: HttpRequest, site: Site) -> HttpResponseBase:
    return build_zip_response(site, Segment.from_mapping(request.GET), get_scope(request, site.pk), with_bom=True)


@site_view
def download_workbook(request: HttpRequest, site: Site) -> HttpResponse:
    return build_workbook_response(site, Segment.from_mapping(request.GET), get_scope(request, site.pk))


@require_POST
@owner_view
def save_note(request: HttpRequest, site: Site) -> HttpResponse:
    text = "\n".join(request.POST.get("note", "").strip().splitlines())
    if len(text) > limits.MAX_REPORT_NOTE_CHARACTERS:
        raise UserError(f"A note can have at most {limits.MAX_REPORT_NOTE_CHARACTERS:,} characters, not {len(text):,}.")
    if text:
        ReportNote.objects.update_or_create(site=site, defaults={"text": text})
    else:
        ReportNote.objects.filter(site=site).delete()
    messages.success(request, "The note is saved." if text else "The report has no note.")
    return redirect(build_site_url(request, "reports:reports", site.pk))


@site_view
def download_table(request: HttpRequest, site: Site, name: str) -> HttpResponseBase:
    definition = resolve_table(name, request.GET, get_scope(request, site.pk))
    return build_csv_response(definition.iter_csv(site, request.GET), name)


@owner_view
def edit_mail_settings(request: HttpRequest, site: Site) -> HttpResponse:
    is_write = request.method not in ("GET", "HEAD")
    form = MailServerForm(request.POST if is_write else None, instance=MailServer.objects.first() or MailServer(pk=1))
    if is_write:
        check_administrator(request)
        if form.is_valid():
            form.save()
            messages.success(request, "The mail server is set.")
            return redirect("reports:mail", site.pk)
    context = {
        "site": site,
        "form": form,
        "server": MailServer.objects.first(),
        "subscription": Subscription.objects.filter(site=site).first(),
        "job": site.jobs.filter(task=send_summary.name).last(),
    }
    return render(request, "reports/mail.html", context, status=400 if is_write else 200)


@require_POST
@site_view
def delete_mail_server(request: HttpRequest, site: Site) -> HttpResponse:
    check_administrator(request)
    MailServer.objects.all().delete()
    messages.success(request, "The mail server is removed. No site's summary will be sent.")
    return redirect("reports:mail", site.pk)


@require_POST
@site_view
def update_recipients(request: HttpRequest, site: Site) -> HttpResponse:
    recipients = set_recipients(site, request.POST.get("recipients", ""))
    messages.success(
        request, "The summary will be sent each week." if recipients else "No more summaries will be sent."
    )
    return redirect("reports:mail", site.pk)


@require_POST
@site_view
def send_summary_now(request: HttpRequest, site: Site) -> HttpResponse:
    """Save the posted recipients first, so that the summary goes to the addresses on the page."""
    if "recipients" in request.POST:
        if not request.POST["recipients"].strip(" ,;\t\r\n"):
            raise UserError("Enter at least one address.")
        set_recipients(site, request.POST["recipients"])
    enqueue(send_summary, site)
    return redirect("reports:mail", site.pk)
