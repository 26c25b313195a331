"""The Health page: status codes, bandwidth and response times."""

import polars as pl
from django.http import HttpRequest, HttpResponseBase

from apps.analysis.tables import Column, TableDefinition
from apps.rollups import tables
from apps.rollups.loading import load_rollup
from apps.rollups.views.pages import build_table, parse_period, render_page
from apps.sites.decorators import site_view
from apps.sites.models import Site
from apps.sites.permissions import get_scope
from webmine.charts import rollups as charts
from webmine.core.rollups.health import PERCENTILES, STATUS_CLASSES, compare_exit_rates, compute_percentiles

TIMING_COLUMNS = (*PERCENTILES, "mean_ms", "slow_share")


@site_view
def show_health(request: HttpRequest, site: Site) -> HttpResponseBase:
    def select_columns(definition: TableDefinition) -> list[Column]:
        return [column for column in definition.columns if is_timed or column.name not in TIMING_COLUMNS]

    period = parse_period(request)
    days = tables.load_days(site, period)
    is_timed = load_rollup(site, period, "totals")["timed_requests"].sum() > 0
    context = {
        "sums": days.select(pl.sum("requests", "bytes", *STATUS_CLASSES)).row(0, named=True),
        "status_chart": charts.build_status_chart(days),
        "server_error_chart": charts.build_server_error_chart(days),
        "bandwidth_chart": charts.build_bandwidth_chart(days),
        "statuses": build_table(request, tables.STATUS_TABLE, tables.load_statuses(site, period), page_size=10),
        "days": build_table(request, tables.DAY_TABLE, days, select_columns(tables.DAY_TABLE), page_size=7),
        "is_timed": is_timed,
    }
    if get_scope(request, site.pk) >= tables.URL_TABLE.scope:
        urls = tables.load_urls(site, period)
        context["urls"] = build_table(request, tables.URL_TABLE, urls, select_columns(tables.URL_TABLE), page_size=15)
        if len(attempts := tables.load_login_attempts(site, period)):
            context["login_attempts"] = build_table(request, tables.LOGIN_TABLE, attempts, page_size=7)
    if is_timed:
        speeds = tables.load_speeds(site, period)
        context |= {
            "percentiles": compute_percentiles(load_rollup(site, period, "latencies")),
            "latency_chart": charts.build_latency_chart(days),
            "speeds": build_table(request, tables.SPEED_TABLE, speeds),
            "exit_comparison": compare_exit_rates(speeds),
        }
    return render_page(request, site, "rollups/health.html", context)
