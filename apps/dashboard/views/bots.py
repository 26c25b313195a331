"""The Bots page of the rules, on which each label can be overruled, and the requests behind one of its rows."""

from functools import partial

import polars as pl
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.urls import reverse

from apps.analysis.tables import Column, Row
from apps.dashboard.bots import compute_agent_ids, load_visitor_requests, load_visitors
from apps.ingestion.rules import get_latest_rules
from apps.sites.decorators import owner_view
from apps.sites.models import Site
from apps.ui.links import build_url
from apps.ui.tables import Table
from webmine.core.base.errors import UserError
from webmine.core.classification.visitor_lists import VISITOR_ID, format_visitor_id

SEARCHED_COLUMNS = ("who", "agent", "bot", "category", "reason", "explanation", "landing")


@owner_view
def list_bots(request: HttpRequest, site: Site) -> HttpResponseBase:
    all_visitors, reason = load_visitors(site), request.GET.get("reason")
    visitors = all_visitors.filter(reason=reason) if reason else all_visitors
    columns = [
        Column("agent", "User agent", template="rules/bot.html"),
        Column("reason", "Reason", template="rules/bot_reason.html"),
        Column("requests", "Requests", "bar", link=partial(_build_requests_url, site)),
        Column("last", "Last seen", "day"),
        Column("", "Overrule", "button", template="rules/visitor_buttons.html"),
    ]
    table = Table(
        request,
        "programs",
        visitors,
        columns,
        default_sort="-requests",
        empty_message="No bots were detected.",
        match_rows=partial(_search_visitors, visitors),
    )
    reasons = all_visitors.group_by("reason").agg(pl.sum("requests"))
    context = {
        "site": site,
        "table": table,
        "rules": get_latest_rules(site),
        "reasons": reasons.sort("requests", "reason", descending=[True, False]).rows(),
        "reason": reason,
    }
    return table.render_partial() or render(request, "rules/bots.html", context)


@owner_view
def list_visitor_requests(request: HttpRequest, site: Site) -> HttpResponseBase:
    is_agent = "agent" in request.GET
    client_id = request.GET.get("agent" if is_agent else "visitor", "")
    if not VISITOR_ID.fullmatch(client_id):
        raise UserError(f"The id must be 16 hexadecimal digits, not “{client_id}”.")
    requests = load_visitor_requests(site, int(client_id, 16), is_agent=is_agent)
    columns = [
        Column("time", "Time (UTC)", template="rules/request_time.html"),
        Column("method", "Method"),
        Column("url", "URL", "page"),
        Column("status", "Status"),
        Column("size", "Bytes", "count"),
        Column("referrer", "Referrer", template="rules/request_referrer.html"),
    ]
    empty_message = "No requests with this id are labelled as a bot’s, as staff’s or as unverified."
    table = Table(
        request, "requests", requests.rows, columns, default_sort="time", page_size=100, empty_message=empty_message
    )
    context = {
        "site": site,
        "table": table,
        "visitor_id": None if is_agent else client_id,
        "summary": requests.summary.to_dicts(),
        "omitted_day_count": requests.omitted_day_count,
    }
    return table.render_partial() or render(request, "rules/requests.html", context)


def _build_requests_url(site: Site, row: Row) -> str:
    query = {"visitor": row["who"]}
    if row["declared"]:
        query = {"agent": format_visitor_id(compute_agent_ids(pl.Series([row["agent"]])).item())}
    return build_url(reverse("rules:requests", args=[site.pk]), query)


def _search_visitors(visitors: pl.DataFrame, text: str) -> pl.Series:
    matches = pl.col(SEARCHED_COLUMNS).str.to_lowercase().str.contains(text.lower(), literal=True)
    return visitors.select(pl.any_horizontal(matches).fill_null(False)).to_series()
