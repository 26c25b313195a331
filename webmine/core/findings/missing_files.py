"""Detect missing files that clients request without following a link, so that sessions do not show them."""

from collections.abc import Iterator

import polars as pl
from polars import col

from webmine.core.base.formatting import format_pages
from webmine.core.classification.declared_bots import Category
from webmine.core.findings.finding import Finding, FindingKind, Impact
from webmine.core.findings.harm import build_activity, compute_recent_share, sum_by_day
from webmine.core.findings.url_rollups import CRAWLER_CATEGORIES, CRAWLER_SEVERITY, link_to_failures, rank_by_requests
from webmine.core.rollups.daily import HUMAN, IS_SUCCESS, Rollups
from webmine.core.rollups.url_patterns import SENSITIVE_PATH, match_urls

MIN_REQUESTS = 20  # of one URL
MIN_DOWNLOAD_DAYS = 3
MAX_DIRECTORIES, MAX_URLS = 3, 20
NO_REFERRER = "(no referrer)"
FAVICON, ROBOTS = "/favicon.ico", "/robots.txt"
FAVICON_PATH = r"(?i)favicon[^/]*$|\.ico$|/icon[^/]*\.(?:png|svg)$"
STANDARD_FILE_HARM = 0.01  # constant, since no page fails without these files
STANDARD_FILE_ADVICE = {
    FAVICON: "Add an icon, which tabs, bookmarks and search results show.",
    ROBOTS: "Without robots.txt, crawlers may fetch everything; add one to limit them or to name a sitemap.",
}


def find_missing_downloads(rollups: Rollups) -> Iterator[Finding]:
    """Yield one finding per directory whose missing downloads are requested repeatedly, as by an install script.

    The directory must serve other downloads and must not be the root, which excludes the archives that scanners guess.
    """
    downloads = rollups.urls.filter(kind="download", method="GET").drop_nulls("url").cast({"url": pl.String})
    downloads = downloads.with_columns(directory=col("url").str.extract(r"^[^?]*[^/?]/", 0))
    served = downloads.filter(IS_SUCCESS)
    failures = downloads.filter(
        ~col("category").is_in([*CRAWLER_CATEGORIES, Category.SCANNER.value]),
        ~col("url").str.contains(SENSITIVE_PATH),
        status=404,
        referred_requests=0,
    )
    failures = failures.join(served, on="directory", how="semi").join(served, on="url", how="anti")
    failures = failures.filter(
        pl.sum("requests").over("url") >= MIN_REQUESTS, pl.n_unique("day").over("url") >= MIN_DOWNLOAD_DAYS
    )
    totals = sum_by_day(rollups.urls, col("requests").filter(kind="download"), "total")
    for directory in rank_by_requests(failures, "directory")[:MAX_DIRECTORIES]:
        rows = failures.filter(directory=directory)
        urls, impact = rank_by_requests(rows, "url"), _build_impact(rows, totals)
        yield Finding(
            FindingKind.BROKEN_LINK,
            [NO_REFERRER, *urls[:MAX_URLS]],
            impact,
            f"Downloads of {format_pages(urls, 'files')} keep failing with a 404.",
            f"{impact.request_count:,} requests on {rows['day'].n_unique():,} days had no referrer, like those of a "
            f"script or an installer. Other files in {directory} are served.",
            "Restore the file, or redirect the URL to its replacement.",
            subject=[NO_REFERRER, directory],
            details=link_to_failures(directory),
            members=urls[:MAX_URLS],
            harm=CRAWLER_SEVERITY * compute_recent_share(impact.activity),
        )


def find_missing_standard_files(rollups: Rollups) -> Iterator[Finding]:
    """Yield one finding if browsers get no icon at any URL, or crawlers get no robots.txt."""
    files = rollups.urls.filter(col("kind").is_in(["icon", "image", "file"]))
    available_urls = files.filter(IS_SUCCESS | col("status").is_in([301, 302, 307, 308]))["url"].unique()
    has_icon = bool(match_urls(available_urls, FAVICON_PATH).any())
    is_icon_request = (col("url") == FAVICON) & (col("category") == HUMAN) & (not has_icon)
    is_robots_request = (col("url") == ROBOTS) & col("category").is_in(CRAWLER_CATEGORIES)
    failures = files.filter(is_icon_request | is_robots_request, status=404).cast({"url": pl.String})
    failures = failures.filter(
        ~col("url").is_in(available_urls.cast(pl.String).implode()), pl.sum("requests").over("url") >= MIN_REQUESTS
    )
    if failures.is_empty():
        return
    counts = dict(failures.group_by("url").agg(pl.sum("requests")).sort("url").rows())
    yield Finding(
        FindingKind.MISSING_ASSET,
        list(counts),
        _build_impact(failures, sum_by_day(rollups.totals, col("requests"), "total")),
        f"The site has no {' and no '.join(counts)}.",
        " ".join(
            f"{'People’s browsers' if url == FAVICON else 'Crawlers'} got a 404 for {url} {count:,} times."
            for url, count in counts.items()
        ),
        " ".join(STANDARD_FILE_ADVICE[url] for url in counts),
        subject=list(counts),
        details=link_to_failures(min(counts) if len(counts) == 1 else ""),
        members=list(counts),
        harm=STANDARD_FILE_HARM,
    )


def _build_impact(failures: pl.DataFrame, totals: pl.DataFrame) -> Impact:
    last_seen, request_count = failures.select(pl.max("last_seen"), pl.sum("requests")).row(0)
    activity = build_activity(failures.select("day", count="requests"), totals)
    return Impact(activity, last_seen, request_count=request_count)
