"""The Bots pages: all bots, one bot, search engines and AI companies, and robots.txt."""

from datetime import date, timedelta

import polars as pl
from django.contrib import messages
from django.db.models import Max
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.utils import timezone

from apps.analysis.sessions import ALL_SESSIONS
from apps.analysis.tables import Column, Row
from apps.rollups import tables
from apps.rollups.forms import RobotsForm
from apps.rollups.loading import load_rollup
from apps.rollups.models import RobotsRule
from apps.rollups.views.pages import build_table, parse_period, render_page
from apps.sites.decorators import site_view
from apps.sites.models import Role, Site
from apps.sites.permissions import get_role, get_scope
from apps.ui.links import build_sessions_url, build_site_url
from webmine.charts import rollups as charts
from webmine.core.classification.declared_bots import Category
from webmine.core.rollups import bots
from webmine.core.rollups.daily import SCHEMAS, UNDECLARED
from webmine.core.rollups.health import build_day_table, build_status_table


@site_view
def list_bots(request: HttpRequest, site: Site) -> HttpResponseBase:
    def build_bot_url(name: str) -> str:
        return build_site_url(request, "bots:bot", site.pk, bot=name)

    def build_category_url(row: Row) -> str:
        if row["category"] in Category:
            return build_site_url(request, "bots:bots", site.pk, **{"bots.q": row["category"]})
        return build_bot_url(UNDECLARED) if row["category"] == UNDECLARED else ""

    period = parse_period(request)
    rows, days = tables.load_bots(site, period), tables.load_days(site, period)
    columns = tables.BOT_TABLE.link_columns(bot=lambda row: build_bot_url(row["bot"]))
    if get_role(request, site.pk) == Role.OWNER:
        columns.append(Column("", "Block", "button", template="rollups/block.html"))
    category_columns = tables.CATEGORY_TABLE.link_columns(category=build_category_url)
    context = {
        "table": build_table(
            request, tables.BOT_TABLE, rows, columns, page_size=15, empty_message="No user agent declares a bot."
        ),
        "categories": build_table(
            request, tables.CATEGORY_TABLE, tables.load_categories(site, period), category_columns
        ),
        "sums": days.select(pl.sum("requests", "bytes", "bot_requests", "bot_bytes")).row(0, named=True),
        "top_bot": next(rows.sort("bytes", descending=True, maintain_order=True).iter_rows(named=True), None),
        "chart": charts.build_client_chart(days),
        "since": _get_default_since(site),
    }
    return render_page(request, site, "rollups/bots.html", context)


@site_view
def show_bot(request: HttpRequest, site: Site) -> HttpResponseBase:
    period, name = parse_period(request), request.GET.get("bot", "")
    if name == UNDECLARED:
        matches = tables.load_categories(site, period).filter(category=name).with_columns(bot=pl.lit(name))
    else:
        matches = bots.select_bot(tables.load_bots(site, period), name)
    if not (bot := next(matches.iter_rows(named=True), None)):
        return render_page(request, site, "rollups/bot.html", {"name": name})
    totals = bots.select_bot(load_rollup(site, period, "totals"), name)
    rule = next((rule for rule in site.robots_rules.all() if rule.bot.lower() == name.lower()), None)
    days = build_day_table(totals, load_rollup(site, period, "latencies").clear())
    days = tables.load_days(site, period).select("day").join(days, on="day", how="left").fill_null(0).sort("day")
    status_columns = tables.STATUS_TABLE.select_columns("status", "meaning", "requests", "share", "bytes")
    context = {
        "name": bot["bot"],
        "bot": bot,
        "is_undeclared": name == UNDECLARED,
        "rule": rule,
        "effect": rule and bots.measure_block_effect(load_rollup(site, ALL_SESSIONS, "totals"), rule.bot, rule.since),
        "since": _get_default_since(site),
        "chart": charts.build_status_chart(days, [(rule.since, "robots.txt")] if rule else []),
        "statuses": build_table(request, tables.STATUS_TABLE, build_status_table(totals), status_columns),
    }
    if get_scope(request, site.pk) >= tables.BOT_URL_TABLE.scope:
        urls = tables.load_bot_urls(site, period).filter(bot=bot["bot"])
        context["urls"] = build_table(request, tables.BOT_URL_TABLE, urls, tables.BOT_URL_TABLE.columns[1:])
    return render_page(request, site, "rollups/bot.html", context)


@site_view
def list_companies(request: HttpRequest, site: Site) -> HttpResponseBase:
    def build_source_url(row: Row) -> str:
        """A filter holds one source, so the sessions of several are listed by source."""
        if not row["sessions"]:
            return ""
        if ", " in row["sources"]:
            return build_site_url(request, "traffic:sources", site.pk, "sources")
        return build_sessions_url(period, site, source=row["sources"])

    period = parse_period(request)
    columns = tables.COMPANY_TABLE.link_columns(sessions=build_source_url)
    page_columns = tables.UNCRAWLED_TABLE.link_columns(
        sessions=lambda row: build_sessions_url(period, site, through=row["page"])
    )
    companies = tables.load_companies(site, period)
    context = {
        "companies": build_table(
            request,
            tables.COMPANY_TABLE,
            companies,
            columns,
            page_size=12,
            empty_message="No search engine or AI bot made a request in this period.",
        ),
        "top_company": next(companies.drop_nulls("sessions").iter_rows(named=True), None),
        "uncrawled": build_table(
            request,
            tables.UNCRAWLED_TABLE,
            tables.load_uncrawled_pages(site, period),
            page_columns,
            empty_message="Search engines requested every page that people viewed.",
        ),
        "has_search_engines": Category.SEARCH_ENGINE.value in tables.load_categories(site, period)["category"],
    }
    return render_page(request, site, "rollups/companies.html", context)


@site_view
def edit_robots_rules(request: HttpRequest, site: Site) -> HttpResponseBase:
    """Each rule's effect is measured around its own date, so the period does not apply."""
    if request.method == "POST":
        _save_robots_rules(request, site)
        return redirect(build_site_url(request, "bots:robots", site.pk))
    rules = list(site.robots_rules.all())
    totals = load_rollup(site, ALL_SESSIONS, "totals") if rules else SCHEMAS["totals"].to_frame()
    search_engines = {name.lower() for name in totals.filter(category=Category.SEARCH_ENGINE.value)["bot"].unique()}
    context = {
        "effects": [(rule, bots.measure_block_effect(totals, rule.bot, rule.since)) for rule in rules],
        "lines": bots.format_robots_lines(rule.bot for rule in rules),
        "search_engines": [rule.bot for rule in rules if rule.bot.lower() in search_engines],
        "baseline_days": bots.BASELINE_DAYS,
    }
    return render_page(request, site, "rollups/robots.html", context)


def _save_robots_rules(request: HttpRequest, site: Site) -> None:
    """A bot that already has a rule retains its date."""
    if "remove" in request.POST:
        rules = [rule.pk for rule in site.robots_rules.all() if rule.bot == request.POST["remove"]]
        site.robots_rules.filter(pk__in=rules).delete()
        return
    form = RobotsForm(request.POST, bot_names=tables.load_bots(site, parse_period(request)).filter("blockable")["bot"])
    if not form.is_valid():
        messages.error(request, " ".join(str(error) for errors in form.errors.values() for error in errors))
        return
    new_rules = (RobotsRule(site=site, bot=name, since=form.cleaned_data["since"]) for name in form.cleaned_data["bot"])
    RobotsRule.objects.bulk_create(new_rules, ignore_conflicts=True)


def _get_default_since(site: Site) -> date:
    """Return the day after the logs end, so that the next import shows an effect, but at the latest tomorrow."""
    today = timezone.now().date()
    return min(site.days.aggregate(last=Max("day"))["last"] or today, today) + timedelta(days=1)
