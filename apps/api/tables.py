"""The API operations on a site's tables, zip and report. Each registered table has its own operation."""

import json
from dataclasses import dataclass

import polars as pl
import polars.selectors as cs
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from ninja import Router

from apps.analysis.tables import get_tables, resolve_table
from apps.api.authentication import get_token_scope, get_token_site
from apps.api.schemas import ERROR_RESPONSES, TableResponse, build_openapi_extra
from apps.reports.responses import (
    WORKBOOK_CONTENT_TYPE,
    build_report_response,
    build_workbook_response,
    build_zip_response,
)
from apps.ui.links import get_query
from apps.ui.tables import build_csv_response
from webmine.core.base import limits
from webmine.core.base.csv_export import TIME_FORMAT
from webmine.core.base.parameters import Parameters, define_setting
from webmine.core.segments.segment import Segment

router = Router(tags=["tables"])


@dataclass(frozen=True)
class OutputOptions(Parameters):
    limit: int = define_setting(1000, "Limit", "Maximum number of JSON rows.", low=0, high=limits.MAX_API_ROWS)
    offset: int = define_setting(0, "Offset", "Number of JSON rows to skip.", low=0, high=10**12)
    format: str = define_setting("json", "Format", "CSV has every row.", choices=("json", "csv"))


def _add_table_operation(name: str) -> None:
    @router.get(
        f"/sites/{{int:site_id}}/tables/{name}",
        response={200: TableResponse, **ERROR_RESPONSES},
        operation_id=f"get_{name.replace('-', '_')}",
        url_name=f"table-{name}",
        summary=name,
        description=get_tables()[name].description,
        openapi_extra=build_openapi_extra([*OutputOptions.get_settings(), *get_tables()[name].settings], "text/csv"),
    )
    def get_table(request: HttpRequest, site_id: int) -> HttpResponseBase:
        site, options = get_token_site(request, site_id), OutputOptions.from_mapping(request.GET)
        values = {key: value for key, value in get_query(request).items() if key not in vars(options)}
        definition = resolve_table(name, values, get_token_scope(request, site))
        if options.format == "csv":
            return build_csv_response(definition.iter_csv(site, values), name, with_bom=False)
        rows, total_count, warnings = definition.read_slice(site, values, options.offset, options.limit)
        return _build_json_response(rows, total=total_count, version=site.data_version, warnings=warnings)


def _build_json_response(rows: pl.DataFrame, **metadata: object) -> HttpResponse:
    """Polars serializes `rows` much faster than a schema. Ids are strings: JavaScript rounds 64-bit integers."""
    rows = rows.with_columns(
        cs.datetime().dt.strftime(TIME_FORMAT), cs.by_name("visitor", "id", require_all=False).cast(pl.String)
    )
    prefix = json.dumps({**metadata, "columns": rows.columns}).removesuffix("}")
    return HttpResponse(f'{prefix}, "rows": {rows.write_json()}}}', content_type="application/json")


for table_name in get_tables():
    _add_table_operation(table_name)


@router.get(
    "/sites/{int:site_id}/tables.zip",
    response=ERROR_RESPONSES,
    operation_id="get_zip",
    summary="Every table as CSV, in one zip",
    openapi_extra=build_openapi_extra(Segment.get_settings(), "application/zip"),
)
def get_zip(request: HttpRequest, site_id: int) -> HttpResponseBase:
    site = get_token_site(request, site_id)
    return build_zip_response(site, Segment.from_mapping_strict(request.GET), get_token_scope(request, site))


@router.get(
    "/sites/{int:site_id}/tables.xlsx",
    response=ERROR_RESPONSES,
    operation_id="get_workbook",
    summary="Every table, in one Excel workbook",
    openapi_extra=build_openapi_extra(Segment.get_settings(), WORKBOOK_CONTENT_TYPE),
)
def get_workbook(request: HttpRequest, site_id: int) -> HttpResponseBase:
    site = get_token_site(request, site_id)
    return build_workbook_response(site, Segment.from_mapping_strict(request.GET), get_token_scope(request, site))


@router.get(
    "/sites/{int:site_id}/report.html",
    response=ERROR_RESPONSES,
    operation_id="get_report",
    summary="The report, as one file",
    openapi_extra=build_openapi_extra(Segment.get_settings(), "text/html"),
)
def get_report(request: HttpRequest, site_id: int) -> HttpResponseBase:
    return build_report_response(get_token_site(request, site_id), Segment.from_mapping_strict(request.GET))
