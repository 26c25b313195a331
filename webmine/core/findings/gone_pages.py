"""Detect pages that had readers and now fail, from the requests of all clients."""

from collections.abc import Iterator
from datetime import timedelta

import polars as pl

from webmine.core.base import limits
from webmine.core.base.formatting import format_day, format_quantity
from webmine.core.findings.failed_requests import (
    HUMAN_REQUESTS,
    IS_HUMAN,
    MAX_MEMBERS,
    WEIGHTED_REQUESTS,
    build_failure_impact,
)
from webmine.core.findings.finding import MIN_VISITORS, DetailsLink, Finding, FindingKind
from webmine.core.rollups.daily import IS_SUCCESS, Rollups

MIN_GONE_REQUESTS = 3
MIN_GONE_TIME = timedelta(hours=1)
MIN_GROUPED_PAGES = 3

c = pl.col


def find_gone_pages(rollups: Rollups) -> Iterator[Finding]:
    """Yield the pages and downloads that people received, and that have only been missing since their last success.

    MIN_GROUPED_PAGES or more pages of one directory that were last served within a week are one finding.
    """
    urls = rollups.urls.filter(c("method") == "GET", c("kind").is_in(["page", "download"]), c("url").is_not_null())
    failures = urls.filter(c("status").is_in([404, 410]) | (IS_HUMAN & (c("status") == 403)))
    urls = urls.filter(c("url").is_in(failures["url"].unique().implode()))
    pages = urls.filter(IS_SUCCESS).group_by("url").agg(reads=HUMAN_REQUESTS.sum(), last_served=pl.max("last_seen"))
    failures = failures.join(pages.filter(c("reads") >= MIN_VISITORS), on="url")
    failures = failures.filter(c("last_seen") > c("last_served") + MIN_GONE_TIME).with_columns(c("url").cast(pl.String))
    failures = failures.filter(pl.sum("requests").over("url") >= MIN_GONE_REQUESTS)
    # A redirect that is older than the last failure is no fix: it leads from http to https, for example.
    redirects = urls.filter(c("status").is_in([301, 302, 303, 307, 308])).group_by(c("url").cast(pl.String))
    failures = failures.join(redirects.agg(first_redirected=pl.min("last_seen")), on="url", how="left")
    is_redirected = (c("first_redirected") > pl.max("last_seen").over("url")).fill_null(False)
    failures = failures.with_columns(
        is_redirected=is_redirected, directory=c("url").str.extract(r"^/(?:[^/?]+/[^?])?", 0).str.replace("/[^/]$", "/")
    )
    weeks_before_last = (pl.max("last_served").over("directory") - c("last_served")).dt.total_days() // 7
    failures = failures.with_columns(
        cause=pl.concat_str("directory", weeks_before_last, "is_redirected", separator=" ")
    )
    is_grouped = pl.n_unique("url").over("cause") >= MIN_GROUPED_PAGES
    failures = failures.with_columns(cause=pl.when(is_grouped).then("cause").otherwise("url"))
    causes = failures.group_by("cause").agg(WEIGHTED_REQUESTS.sum()).sort(-c("requests"), "cause")
    for cause in causes["cause"].head(limits.MAX_FINDINGS_PER_KIND):
        yield _describe_gone_pages(failures.filter(cause=cause), rollups)


def _describe_gone_pages(failures: pl.DataFrame, rollups: Rollups) -> Finding:
    pages = failures.select("url", "reads").unique().sort(-c("reads"), "url")
    urls = pages["url"].head(MAX_MEMBERS).to_list()
    request_count, human_count, last_served, status = failures.select(
        pl.sum("requests"),
        HUMAN_REQUESTS.sum().alias("human"),
        pl.max("last_served"),
        c("status").sort_by("requests", "status").last(),
    ).row(0)
    subject, pronoun = f"{urls[0]} had readers, and now answers", "it"
    if len(pages) > 1:
        subject, pronoun = f"{len(pages):,} pages that had readers, such as {urls[0]}, now answer", "them"
    return Finding(
        FindingKind.PAGE_GONE,
        urls[:3],
        build_failure_impact(failures, rollups),
        f"{subject} {status}.",
        f"People received {pronoun} {pages['reads'].sum():,} times, until {format_day(last_served)}. Since then "
        f"{format_quantity(request_count, 'request')} failed, {human_count:,} of them from people.",
        f"Restore {pronoun}, or redirect {pronoun} to the nearest equivalent with a 301.",
        [failures["directory"][0] if len(pages) > 1 else urls[0]],
        details=DetailsLink(
            "health:health", {"health-urls.q": failures["directory"][0] if len(pages) > 1 else urls[0]}
        ),
        members=urls,
        is_resolved=failures["is_redirected"].all() or None,
    )
