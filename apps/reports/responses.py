"""HTTP responses for the zip, the workbook and the report, shared by the pages and the API."""

from django.http import HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

from apps.reports.archive import stream_zip
from apps.reports.document import Report
from apps.sites.models import Site
from apps.sites.permissions import Scope
from webmine.core.segments.segment import Segment

WORKBOOK_CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def build_zip_response(site: Site, segment: Segment, scope: Scope, with_bom: bool = False) -> StreamingHttpResponse:
    headers = _build_headers(Report(site, segment).build_file_name("zip"), as_attachment=True)
    return StreamingHttpResponse(
        stream_zip(site, segment, scope, with_bom), content_type="application/zip", headers=headers
    )


def build_workbook_response(site: Site, segment: Segment, scope: Scope) -> HttpResponse:
    from apps.reports.workbook import build_workbook  # loads pandas

    headers = _build_headers(Report(site, segment).build_file_name("xlsx"), as_attachment=True)
    return HttpResponse(build_workbook(site, segment, scope), content_type=WORKBOOK_CONTENT_TYPE, headers=headers)


def build_report_response(site: Site, segment: Segment, as_attachment: bool = True) -> HttpResponse:
    report = Report(site, segment)
    return HttpResponse(report.render_html(), headers=_build_headers(report.build_file_name("html"), as_attachment))


def _build_headers(file_name: str, as_attachment: bool) -> dict[str, str | None]:
    return {"Content-Disposition": content_disposition_header(as_attachment, file_name)}
