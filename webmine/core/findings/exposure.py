"""Detect private files and administration tools that the site served."""

from collections.abc import Iterator

import polars as pl

from webmine.core.base import limits
from webmine.core.base.formatting import format_bytes, format_day, format_quantity
from webmine.core.classification.url_kinds import PROBE_PATH
from webmine.core.findings.finding import SEVERITIES, DetailsLink, Finding, FindingKind, Impact
from webmine.core.findings.harm import build_activity, sum_by_day
from webmine.core.findings.url_rollups import CRAWLER_CATEGORIES
from webmine.core.rollups.daily import IS_BOT, IS_SUCCESS, Rollups
from webmine.core.rollups.url_patterns import SENSITIVE_PATH, match_urls

# Entry points of tools that give access to a database, or show a server's configuration or its visitors.
TOOL_PATHS = {
    "phpMyAdmin": r"^/+(?:phpmyadmin|pma)[0-9._-]*/(?:(?:index|main)\.php)?",
    "Adminer": r"/adminer[0-9.-]*\.php",
    "AWStats": r"/awstats\.pl",
    "phpinfo": r"/phpinfo\.php",
    "Spring Boot Actuator": r"/actuator/(?:env|heapdump)",
    "Symfony Profiler": r"/_profiler/(?:phpinfo)?",
}
TOOL_PATTERNS = {name: rf"(?i:{path})(?:\?|$)" for name, path in TOOL_PATHS.items()}
PRIVATE_PATH = "|".join([SENSITIVE_PATH, *TOOL_PATTERNS.values()])
SIZE_TOLERANCE, ECHO_BYTES = 0.02, 40  # a catch-all page varies slightly, and may quote the URL
MIN_CATCH_ALL_FILES = 5
MAX_CATCH_ALL_SPREAD = 5  # the ratio of its large to its small responses; real files differ more
EXAMPLE_PATH = r"(?i)[._-](?:example|sample|dist|template)$"

c = pl.col


def find_exposures(rollups: Rollups) -> Iterator[Finding]:
    """Yield the private files and tools that were served, with one finding for a tool or a directory such as `.git`."""
    urls = rollups.urls.filter(c("method") == "GET")
    is_sensitive = match_urls(urls["url"], PRIVATE_PATH)
    if not (is_sensitive & urls["status"].is_in([200, 206])).any():
        return
    url = c("url").cast(pl.String)
    tool = pl.coalesce(pl.when(url.str.contains(pattern)).then(pl.lit(name)) for name, pattern in TOOL_PATTERNS.items())
    # Related files, such as `.env` and `.env.bak`, may well have equal sizes.
    family = pl.coalesce("tool", url.str.extract(r"/(\.[a-z]+)"), url.str.extract(r"([^/.]*)[^/]*/?$"))
    probes = urls.with_columns(is_sensitive=is_sensitive)
    probes = probes.filter(c("is_sensitive") | match_urls(urls["url"], f"(?i){PROBE_PATH}"))
    probes = probes.with_columns(url, tool=tool).with_columns(family=family)
    served = probes.filter("is_sensitive", c("status").is_in([200, 206]), c("max_size") > 0)
    served = served.filter(~url.str.contains(EXAMPLE_PATH))
    # A file that the site links to is published on purpose.
    is_linked = (pl.sum("referred_requests") * 2 > pl.sum("requests")) & (~IS_BOT).any()
    served = served.filter(~is_linked.over("url") | c("family").str.starts_with("."))
    # A tool is meant for the site's staff, and a crawler may fetch an article that is named after it.
    served = served.filter(c("tool").is_null() | (IS_BOT & ~c("category").is_in(CRAWLER_CATEGORIES)))
    served = _drop_catch_all_responses(served, probes, urls.filter(url="/", status=200))
    served = served.with_columns(group=pl.coalesce("tool", url.str.extract(r"^.*?/\.[a-z]+/", 0), "url"))
    groups = served.sort("group").partition_by("group")
    daily_totals = sum_by_day(rollups.totals, c("requests"), "total")
    for rows in groups[: limits.MAX_FINDINGS_PER_KIND]:
        yield _describe_exposure(rows, probes, daily_totals)


def _drop_catch_all_responses(served: pl.DataFrame, probes: pl.DataFrame, home: pl.DataFrame) -> pl.DataFrame:
    """Drop the rows of `served` that have the size of the home page, or of the 200 responses to unrelated probes."""
    accepted = probes.filter(c("status") == 200, c("max_size") > 0)
    sizes = accepted.unpivot(["min_size", "max_size"], index="family", value_name="size").select("family", "size")
    sizes, family_count = sizes.unique().sort("size"), accepted["family"].n_unique()
    size = c("max_size")
    tolerance = size * SIZE_TOLERANCE + ECHO_BYTES
    if len(home):
        for home_size in home.select(c("min_size", "max_size").quantile(0.5, "lower")).row(0):
            served = served.filter(((size - pl.lit(home_size)).abs() > tolerance).fill_null(True))
        home_sizes = pl.concat([home["min_size"], home["max_size"]])  # they vary with the compression
        served = served.filter(~size.is_in(home_sizes.implode()))
    answered_family_count = probes.filter(IS_SUCCESS | (c("status") >= 400))["family"].n_unique()
    if family_count >= MIN_CATCH_ALL_FILES and family_count * 2 > answered_family_count:
        low, high = (sizes.select(c("size").quantile(share, "nearest")).item() for share in (0.2, 0.8))
        if high <= low * MAX_CATCH_ALL_SPREAD:
            served = served.filter(~size.is_between(low / 2, high * 2))
    candidates = served.select("family", "max_size").unique()
    candidates = candidates.sort("max_size", "family").tail(limits.MAX_FINDINGS_PER_KIND * 20)
    pairs = candidates.join(sizes.gather_every(len(sizes) // 2000 + 1), how="cross")
    pairs = pairs.filter(c("family") != c("family_right"), (size - c("size")).abs() <= tolerance)
    is_shared = (size == c("size")).any() | (pl.n_unique("family_right") >= 2)
    shared = pairs.group_by("family", "max_size").agg(is_shared=is_shared).filter("is_shared")
    return served.join(candidates.join(shared, on=["family", "max_size"], how="anti"), on=["family", "max_size"])


def _describe_exposure(rows: pl.DataFrame, probes: pl.DataFrame, daily_totals: pl.DataFrame) -> Finding:
    name, urls = rows["group"][0], rows["url"].unique().sort().to_list()
    request_count, byte_count, max_size, first_day, last_seen = rows.select(
        pl.sum("requests", "bytes"), pl.max("max_size"), pl.min("day"), pl.max("last_seen")
    ).row(0)
    # A later 200 for a file is the catch-all's, or it would be in `rows`. For a tool, it may be the staff's use.
    is_refusal = c("status").is_in([401, 403, 404, 410]) | ((c("status") == 200) & c("tool").is_null())
    refusals = probes.filter(c("url").is_in(urls), is_refusal, c("last_seen") > last_seen)
    activity = build_activity(sum_by_day(rows, c("requests")), daily_totals)
    impact = Impact(activity, last_seen, request_count=request_count, byte_count=byte_count)
    if rows["tool"][0]:
        return Finding(
            FindingKind.EXPOSED_TOOL,
            urls[:1],
            impact,
            f"{name} at {urls[0]} is open to the internet, and bots have found it.",
            f"It answered {format_quantity(request_count, 'request')} by bots with 200, "
            f"first on {format_day(first_day)}.",
            "Remove it, or allow only your own addresses at the server, and check its passwords.",
            [name],
            details=DetailsLink("health:health", {"health-urls.q": urls[0]}),
            is_resolved=len(refusals) > 0,
            harm=SEVERITIES[FindingKind.EXPOSED_TOOL],
        )
    pages = urls if len(urls) == 1 else [name, *urls[:3]]
    subject = f"{urls[0]} was" if len(urls) == 1 else f"{len(urls):,} files in {name} were"
    return Finding(
        FindingKind.EXPOSED_FILE,
        pages,
        impact,
        f"{subject} served, though such files are meant to be private.",
        f"Downloaded {format_quantity(request_count, 'time')}, first on {format_day(first_day)}, with up to "
        f"{format_bytes(max_size)}. That is not the size of the site’s answers for missing files.",
        "Move it out of the web root or deny access to it, and replace any passwords or keys that it holds.",
        [name],
        details=DetailsLink("health:health", {"health-urls.q": name}),
        is_resolved=len(refusals) > 0,
        harm=SEVERITIES[FindingKind.EXPOSED_FILE],
    )
