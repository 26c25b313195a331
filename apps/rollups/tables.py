"""The tables of bots and of health. Only a segment's period applies to them.

A table that lists every requested URL may show one that is meant to be secret, so it needs `Scope.SESSIONS`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps

import polars as pl

from apps.analysis.cache import cached_on_disk
from apps.analysis.tables import Column, TableDefinition, register_table
from apps.rollups.loading import get_period, load_rollup
from apps.sites.models import Site
from apps.sites.permissions import Scope
from apps.traffic.tables import SOURCE_TABLES, load_page_table
from webmine.core.classification.rules import Rules
from webmine.core.rollups import bots, health, logins
from webmine.core.segments.segment import Segment

Loader = Callable[[Site, Segment], pl.DataFrame]

REQUESTS = Column("requests", "Requests", "bar")
BYTES = Column("bytes", "Bytes", "count", template="rollups/bytes.html")
BYTE_SHARE = Column("byte_share", "Of all bytes", "percent")
ERRORS = [
    Column("client_errors", "4xx", "count", help="Requests that were refused or not found"),
    Column("server_errors", "5xx", "count", help="Server errors"),
]
TREND = Column(
    "trend",
    "Trend",
    "percent",
    template="rollups/trend.html",
    help="Requests in the period’s second half against its first",
)
CLIENTS = [Column("human_requests", "By people", "count"), Column("bot_requests", "By bots", "count")]
URL = Column("url", "URL", "page", template="rollups/url.html")


def _cache_by_period(loader: Loader) -> Loader:
    cached_loader = cached_on_disk(loader)
    return wraps(loader)(lambda site, segment: cached_loader(site, get_period(segment)))


def _load_pages(site: Site, period: Segment) -> pl.DataFrame:
    """Return the viewed pages, each under its own name. Without groups, that is the table that is already cached."""
    return load_page_table(site, replace(period, by="page") if Rules.from_mapping(site.rules).groups else period)


@_cache_by_period
def load_bots(site: Site, period: Segment) -> pl.DataFrame:
    totals, urls = (load_rollup(site, period, name) for name in ("totals", "urls"))
    return bots.build_bot_table(totals, urls, _load_pages(site, period), Rules.from_mapping(site.rules))


@_cache_by_period
def load_categories(site: Site, period: Segment) -> pl.DataFrame:
    return bots.build_category_table(load_rollup(site, period, "totals"))


@_cache_by_period
def load_bot_urls(site: Site, period: Segment) -> pl.DataFrame:
    return bots.build_bot_url_table(load_rollup(site, period, "urls"))


@_cache_by_period
def load_companies(site: Site, period: Segment) -> pl.DataFrame:
    sources = SOURCE_TABLES["sources"].load_data(site, period.to_dict()).frame
    return bots.build_company_table(load_rollup(site, period, "totals"), sources)


@_cache_by_period
def load_uncrawled_pages(site: Site, period: Segment) -> pl.DataFrame:
    urls, rules = load_rollup(site, period, "urls"), Rules.from_mapping(site.rules)
    search_landings = _load_pages(site, period.narrow(channel="search")).filter(pl.col("entries") > 0)["page"]
    return bots.build_uncrawled_page_table(urls, _load_pages(site, period), search_landings, rules)


@_cache_by_period
def load_statuses(site: Site, period: Segment) -> pl.DataFrame:
    return health.build_status_table(load_rollup(site, period, "totals"))


@_cache_by_period
def load_days(site: Site, period: Segment) -> pl.DataFrame:
    return health.build_day_table(load_rollup(site, period, "totals"), load_rollup(site, period, "latencies"))


@_cache_by_period
def load_urls(site: Site, period: Segment) -> pl.DataFrame:
    return health.build_url_table(load_rollup(site, period, "urls"))


@_cache_by_period
def load_speeds(site: Site, period: Segment) -> pl.DataFrame:
    return health.build_speed_table(load_rollup(site, period, "urls"), _load_pages(site, period))


@_cache_by_period
def load_login_attempts(site: Site, period: Segment) -> pl.DataFrame:
    return logins.build_attempt_table(load_rollup(site, period, "logins"))


BOT_TABLE = register_table(
    TableDefinition(
        "bots",
        "The requests, bytes, statuses and coverage of each declared bot.",
        load_bots,
        [
            Column("bot", "Bot"),
            Column("category", "Category"),
            REQUESTS,
            BYTES,
            BYTE_SHARE,
            *ERRORS,
            TREND,
            Column("urls", "URLs", "count", help="Distinct URLs that it requested"),
            Column("coverage", "Coverage", "percent", help="Of the pages that people or search engines received"),
        ],
        position=320,
        default_sort="-requests",
    )
)
CATEGORY_TABLE = register_table(
    TableDefinition(
        "bot-categories",
        "All requests, by people and by each category of bots.",
        load_categories,
        [
            Column("category", "Category"),
            REQUESTS,
            Column("request_share", "Of all requests", "percent"),
            BYTES,
            BYTE_SHARE,
            *ERRORS,
            TREND,
        ],
        position=321,
        default_sort="-requests",
    )
)
COMPANY_TABLE = register_table(
    TableDefinition(
        "bot-companies",
        "What each search engine and AI company takes, and the sessions that it sends.",
        load_companies,
        [
            Column("company", "Company"),
            Column("bots", "Bots"),
            REQUESTS,
            BYTES,
            Column("sessions", "Sessions sent", "count"),
            Column("visitors", "Visitors sent", "count"),
            Column("requests_per_session", "Requests per session", "number"),
        ],
        position=322,
        default_sort="-requests",
    )
)
UNCRAWLED_TABLE = register_table(
    TableDefinition(
        "uncrawled-pages",
        "Pages that people viewed and no search engine requested.",
        load_uncrawled_pages,
        [Column("page", "Page", "route"), Column("views", "Views", "bar"), Column("sessions", "Sessions", "count")],
        position=323,
        default_sort="-views",
    )
)
BOT_URL_TABLE = register_table(
    TableDefinition(
        "bot-urls",
        "The URLs that each bot requested.",
        load_bot_urls,
        [Column("bot", "Bot"), URL, REQUESTS, BYTES, *ERRORS, Column("last_seen", "Last seen", "day")],
        position=324,
        default_sort="-requests",
        scope=Scope.SESSIONS,
    )
)
STATUS_TABLE = register_table(
    TableDefinition(
        "statuses",
        "Requests and bytes by status code.",
        load_statuses,
        [
            Column("status", "Status"),
            Column("meaning", "Meaning"),
            REQUESTS,
            Column("share", "Share", "percent"),
            *CLIENTS,
            BYTES,
        ],
        position=325,
        default_sort="-requests",
    )
)
DAY_TABLE = register_table(
    TableDefinition(
        "health-days",
        "Requests, statuses, bytes and response times on each day.",
        load_days,
        [
            Column("day", "Day", "day"),
            REQUESTS,
            *CLIENTS,
            *ERRORS,
            BYTES,
            Column("median_ms", "Median (ms)", "number", help="Response time of the pages that people received"),
            Column("p95_ms", "95th percentile (ms)", "number"),
        ],
        position=326,
        default_sort="-day",
    )
)
URL_TABLE = register_table(
    TableDefinition(
        "health-urls",
        "Requests, statuses, bytes and response times by URL.",
        load_urls,
        [
            URL,
            REQUESTS,
            CLIENTS[0],
            *ERRORS,
            BYTES,
            Column("mean_ms", "Mean time (ms)", "number"),
            Column("slow_share", "Slow", "percent", help="Share of its responses that took a second or more"),
        ],
        position=327,
        default_sort="-requests",
        scope=Scope.SESSIONS,
    )
)
SPEED_TABLE = register_table(
    TableDefinition(
        "page-speeds",
        "Exit and bounce rates of pages, by their mean response time.",
        load_speeds,
        [
            Column("response_time", "Mean response time"),
            Column("pages", "Pages", "count"),
            Column("views", "Views", "bar"),
            Column("exit_share", "Exit rate", "percent"),
            Column("single_page_share", "Bounce rate", "percent"),
        ],
        position=328,
    )
)
LOGIN_TABLE = register_table(
    TableDefinition(
        "login-attempts",
        "Attempts to guess a password, by day and log-in URL.",
        load_login_attempts,
        [
            Column("day", "Day", "day"),
            URL,
            replace(REQUESTS, label="Attempts"),
            Column("refused", "Refused", "count", help="Answered with an error status"),
            Column("addresses", "Addresses", "count"),
        ],
        position=329,
        default_sort="-day",
        scope=Scope.SESSIONS,
    )
)
