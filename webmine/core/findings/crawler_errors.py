"""Detect broken links from the 404s of crawlers, on a site with too few sessions to show them.

A crawler requests only URLs that it has seen linked. It sends no referrer, so the page with the link is unknown.
"""

from collections.abc import Iterator

import polars as pl
from polars import col

from webmine.core.base.formatting import format_pages
from webmine.core.classification.declared_bots import Category
from webmine.core.classification.url_kinds import PROBE_PATH
from webmine.core.findings.finding import Finding, FindingKind, Impact
from webmine.core.findings.harm import build_activity, compute_recent_share, sum_by_day
from webmine.core.findings.url_rollups import CRAWLER_CATEGORIES, CRAWLER_SEVERITY, link_to_failures, rank_by_requests
from webmine.core.rollups.daily import IS_SUCCESS

MAX_SESSIONS = 5000  # with more, visitors reveal the links that matter
MIN_CRAWLERS = 2  # of one URL, since a single crawler may misread a page or remember an old URL
MIN_REQUESTS, MIN_DAYS = 8, 3  # of one finding
MAX_FINDINGS, MAX_URLS = 3, 20
MAX_LINKED_URLS = 100  # more are a removed section, and not separate links
UNKNOWN_REFERRER = "(crawlers)"
# A link to another site that lacks its scheme is resolved as a relative path.
HOST_IN_PATH = r"(?i)/(?:www\.[a-z0-9-]+(?:\.[a-z]{2,})+|[a-z0-9-]+\.(?:com|org|net|edu|gov|co\.[a-z]{2}))(?:/|$)"
MISSING_SCHEME, SECTIONS = "missing scheme", "whole sections"  # the causes that are no prefix of a URL


def find_crawled_broken_links(urls: pl.DataFrame, session_count: int) -> Iterator[Finding]:
    """`urls` is `Rollups.urls`. URLs with the same first word or directory make one finding."""
    if session_count > MAX_SESSIONS:
        return
    is_crawler = col("category").is_in([*CRAWLER_CATEGORIES, Category.OTHER.value])
    crawls = urls.filter(is_crawler, col("kind").is_in(["page", "download"]), method="GET")
    failures = crawls.filter(status=404).join(urls.filter(IS_SUCCESS), on="url", how="anti").drop_nulls("url")
    failures = failures.cast({"url": pl.String, "bot": pl.String}).filter(~col("url").str.contains(f"(?i){PROBE_PATH}"))
    lacks_scheme = col("url").str.contains(HOST_IN_PATH) & (col("kind") == "page")
    is_linked = col("category").is_in(CRAWLER_CATEGORIES).any() & (lacks_scheme | (pl.n_unique("bot") >= MIN_CRAWLERS))
    cause = pl.when(lacks_scheme).then(pl.lit(MISSING_SCHEME)).otherwise(col("url").str.extract(r"^/*([^/_?-]*)"))
    failures = failures.with_columns(cause=cause, is_linked=is_linked.over("url"))
    is_frequent_sibling = col("is_linked").any().over("cause") & (pl.sum("requests").over("url") >= MIN_REQUESTS)
    failures = failures.filter(col("is_linked") | is_frequent_sibling)
    is_section = (pl.n_unique("url").over("cause") > MAX_LINKED_URLS) & (col("cause") != MISSING_SCHEME)
    failures = failures.with_columns(
        prefix="cause", cause=pl.when(is_section).then(pl.lit(SECTIONS)).otherwise("cause")
    )
    causes = failures.group_by("cause").agg(pl.sum("requests"), col("day", "bot").n_unique())
    causes = causes.filter(col("requests") >= MIN_REQUESTS, col("day") >= MIN_DAYS, col("bot") >= MIN_CRAWLERS)
    totals = sum_by_day(crawls, col("requests"), "total")
    for name in causes.sort(-col("requests"), "cause")["cause"].head(MAX_FINDINGS):
        yield _build_finding(failures.filter(cause=name), totals)


def _build_finding(failures: pl.DataFrame, totals: pl.DataFrame) -> Finding:
    urls, bots = rank_by_requests(failures, "url"), rank_by_requests(failures, "bot")
    request_count, day_count, last_seen = failures.select(
        pl.sum("requests"), pl.n_unique("day"), pl.max("last_seen")
    ).row(0)
    activity = build_activity(failures.select("day", count="requests"), totals)
    subject, prefixes = format_pages(urls, "URLs"), [f"/{prefix}" for prefix in rank_by_requests(failures, "prefix")]
    if (cause := failures["cause"][0]) == MISSING_SCHEME:
        advice = "These look like links to other sites that lack https://. Search your content for them, and add it."
    elif cause == SECTIONS:
        subject = f"{len(urls):,} URLs that start with {format_pages(prefixes, 'prefixes')}, such as {urls[0]}"
        advice = "If these pages moved, redirect them. If you never had them, check for injected spam, and answer 410."
    else:
        advice = "Search your pages and sitemap for the link. If the page has moved, redirect the URL."
    return Finding(
        FindingKind.BROKEN_LINK,
        [UNKNOWN_REFERRER, *urls[:MAX_URLS]],
        Impact(activity, last_seen, request_count=request_count),
        f"Crawlers keep getting a 404 for {subject}.",
        f"{format_pages(bots, 'crawlers')} made {request_count:,} requests on {day_count:,} days. "
        "They follow links but name no referrer, so the link may also be an old one, or on another site.",
        advice,
        subject=[UNKNOWN_REFERRER, cause],
        details=link_to_failures(urls[0] if len(urls) == 1 or cause == MISSING_SCHEME else prefixes[0]),
        members=urls[:MAX_URLS],
        harm=CRAWLER_SEVERITY * compute_recent_share(activity),
    )
