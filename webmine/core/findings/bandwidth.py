"""Findings about what takes a site's bytes and requests: heavy bots and oversized images."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

import polars as pl

from webmine.core.base.formatting import format_bytes, format_day, format_pages, format_quantity
from webmine.core.classification.declared_bots import UNNAMED, Category
from webmine.core.findings.finding import SEVERITIES, DetailsLink, Finding, FindingKind, Impact
from webmine.core.findings.harm import build_activity, compute_recent_share, has_flood_stopped, sum_by_day
from webmine.core.rollups.bots import can_block_in_robots, select_bot
from webmine.core.rollups.daily import HUMAN, IS_BOT, UNDECLARED, Rollups

MIN_BOT_REQUESTS = 200
# The shares from which a bot is heavy. A search engine sends visitors, and undeclared bots are many, so both need more.
HEAVY_SHARES = {"bytes": 0.15, "requests": 0.25}
TOLERATED_FACTOR = 2
RECENT_DAY_COUNT = 7
MIN_MAIN_SHARE = 0.5  # of a bot's bytes or requests, for one URL or one day to be named
MAX_BACKGROUND_BYTE_SHARE = 0.01
MIN_BURST_PERIOD_DAYS = 3  # in a shorter period, one day usually has that share
MONITOR_REQUEST_WEIGHT = 0.1  # in the harm, since its checks are cheap and usually the owner's own

MIN_IMAGE_BYTES = 250 * 1024
MIN_IMAGE_REQUESTS = 20  # by people, for all oversized images together
MIN_IMAGE_SHARE = 0.3  # of the bytes that people receive, for all oversized images together
MAX_IMAGES = 20

c = pl.col


def find_heavy_bots(rollups: Rollups) -> Iterator[Finding]:
    """Yield each bot that is heavy over the whole period, or else over its last RECENT_DAY_COUNT logged days."""
    totals = rollups.totals.with_columns(key=c("bot").cast(pl.String).str.to_lowercase().fill_null(""))
    recent_days = totals["day"].unique().top_k(RECENT_DAY_COUNT)
    windows = {
        "": totals,
        f" in the last {RECENT_DAY_COUNT} days": totals.filter(c("day").is_in(recent_days.implode())),
    }
    is_tolerated = c("category").is_in([Category.SEARCH_ENGINE.value, UNDECLARED])
    reported_keys = set()
    for window_text, rows in windows.items():
        bots = rows.filter(IS_BOT).group_by("key").agg(pl.first("bot", "category"), pl.sum("requests", "bytes"))
        bots = bots.with_columns(
            (c(unit) / max(rows[unit].sum(), 1)).alias(f"{unit}_share") for unit in HEAVY_SHARES
        ).with_columns(factor=pl.when(is_tolerated).then(TOLERATED_FACTOR).otherwise(1))
        is_heavy = pl.any_horizontal(c(f"{unit}_share") >= share * c("factor") for unit, share in HEAVY_SHARES.items())
        for bot in bots.filter(is_heavy, c("requests") >= MIN_BOT_REQUESTS).iter_rows(named=True):
            if bot["key"] not in reported_keys and not _is_background_job(bot, rollups.urls):
                reported_keys.add(bot["key"])
                yield _describe_heavy_bot(bot, window_text, totals, rollups.urls)


def _is_background_job(bot: dict[str, Any], urls: pl.DataFrame) -> bool:
    """Whether `bot` makes small calls to a URL such as /wp-cron.php or /healthz, as the site's own jobs do."""
    if bot["category"] not in (Category.LIBRARY, Category.MONITOR) or bot["bytes_share"] > MAX_BACKGROUND_BYTE_SHARE:
        return False
    return "call" in _find_main_values(select_bot(urls, bot["bot"]), "kind", "requests")


def _describe_heavy_bot(bot: dict[str, Any], window_text: str, totals: pl.DataFrame, urls: pl.DataFrame) -> Finding:
    unit = max(HEAVY_SHARES, key=lambda unit: bot[f"{unit}_share"] / HEAVY_SHARES[unit])
    rows = totals.filter(IS_BOT, key=bot["key"])
    activities = {
        name: build_activity(sum_by_day(rows, c(name)), sum_by_day(totals, c(name), "total"))
        for name in HEAVY_SHARES
        if totals[name].sum()
    }
    heavy_days = activities[unit].with_columns(c("count") * (c("count") >= c("total") * HEAVY_SHARES[unit] / 3))
    last_seen = rows.select(pl.max("last_seen")).item()
    main_urls = _find_main_values(select_bot(urls, bot["bot"] or UNDECLARED), "url", unit)
    main_days = _find_main_values(rows, "day", unit) if len(heavy_days) >= MIN_BURST_PERIOD_DAYS else {}
    shares = {name: compute_recent_share(activity) for name, activity in activities.items()}
    if bot["category"] == Category.MONITOR:
        shares["requests"] *= MONITOR_REQUEST_WEIGHT
    evidence = f"{bot['requests']:,} requests ({bot['requests_share']:.0%} of all)"
    evidence += f" and {format_bytes(bot['bytes'])} ({bot['bytes_share']:.0%})." if bot["bytes"] else "."
    evidence += "".join(f" {share:.0%} of these {unit} are for {url}." for url, share in main_urls.items())
    evidence += "".join(f" {share:.0%} of these {unit} were on {format_day(day)}." for day, share in main_days.items())
    refused_share = int(rows.filter(c("status").is_in([403, 404]))["requests"].sum()) / int(rows["requests"].sum())
    if bot["category"] == UNDECLARED and refused_share > MIN_MAIN_SHARE:
        evidence += f" {refused_share:.0%} of the requests were refused or not found, as in a scan for vulnerabilities."
    return Finding(
        FindingKind.HEAVY_BOT,
        list(main_urls),
        Impact(heavy_days, last_seen, request_count=bot["requests"], byte_count=bot["bytes"]),
        _format_heavy_bot_sentence(bot, unit, window_text, activities[unit]),
        evidence,
        _get_heavy_bot_advice(bot["bot"] or UNNAMED, bot["category"]),
        [bot["key"]],
        details=DetailsLink("bots:bot", {"bot": bot["bot"] or UNDECLARED, "bot-urls.sort": f"-{unit}"}),
        is_resolved=has_flood_stopped(heavy_days),
        harm=SEVERITIES[FindingKind.HEAVY_BOT] * fmean(shares.values()),
    )


def _find_main_values(rows: pl.DataFrame, column: str, unit: str) -> dict[Any, float]:
    """Return the share of each value of `column` that has over MIN_MAIN_SHARE of the sum of the column `unit`."""
    shares = rows.group_by(column).agg(pl.sum(unit)).select(column, share=c(unit) / max(rows[unit].sum(), 1))
    return dict(shares.drop_nulls().filter(c("share") > MIN_MAIN_SHARE).iter_rows())


def _format_heavy_bot_sentence(bot: dict[str, Any], unit: str, window_text: str, activity: pl.DataFrame) -> str:
    """The sentence is in the past tense if the bot's share of `unit` has lately fallen by over half."""
    is_undeclared, share = bot["category"] == UNDECLARED, bot[f"{unit}_share"]
    subject = "Bots that give no name" if is_undeclared else f"{bot['bot']} ({bot['category']})"
    recent_share = activity.tail(RECENT_DAY_COUNT).select(pl.sum("count") / pl.sum("total")).item()
    if recent_share < share / 2:
        return f"{subject} took {share:.0%} of all {unit}, but {recent_share:.0%} in the last {RECENT_DAY_COUNT} days."
    return f"{subject} {'take' if is_undeclared else 'takes'} {share:.0%} of all {unit}{window_text}."


def _get_heavy_bot_advice(name: str, category: str) -> str:
    if category == Category.MONITOR:
        return "If this monitor is yours, make it check less often, or point it at a small static URL."
    if category == Category.SEARCH_ENGINE:
        return "Look for endless filter, calendar or search URLs among those that it fetches, and disallow them."
    if can_block_in_robots(name, category):
        return "If it brings you nothing, disallow it in robots.txt. webmine’s Bots page writes the lines."
    subject = "They ignore" if category == UNDECLARED else "Unless it is your own tool, it ignores"
    return f"{subject} robots.txt, so set a rate limit or a firewall rule at your server or CDN."


def find_heavy_images(rollups: Rollups) -> Iterator[Finding]:
    """Yield one finding if oversized images are a large share of the bytes that people receive."""
    loads = rollups.urls.filter(category=HUMAN, kind="image", status=200).drop_nulls("url")
    loads = loads.filter(c("max_size") >= MIN_IMAGE_BYTES)
    daily_totals = sum_by_day(rollups.totals, c("bytes") * (c("category") == HUMAN), "total")
    request_count, byte_count, last_seen = loads.select(pl.sum("requests", "bytes"), pl.max("last_seen")).row(0)
    share = byte_count / max(int(daily_totals["total"].sum()), 1)
    if share < MIN_IMAGE_SHARE or request_count < MIN_IMAGE_REQUESTS:
        return
    images = loads.group_by(c("url").cast(pl.String)).agg(pl.sum("requests", "bytes"), pl.max("max_size"))
    images = images.sort(-c("bytes"), "url")
    urls, top_image = images["url"].to_list(), images.row(0, named=True)
    activity = build_activity(sum_by_day(loads, c("bytes")), daily_totals)
    yield Finding(
        FindingKind.HEAVY_IMAGE,
        urls[:MAX_IMAGES],
        Impact(activity, last_seen, request_count=request_count, byte_count=byte_count),
        f"{format_pages(urls, 'large images')} {'makes' if len(urls) == 1 else 'make'} up {share:.0%} "
        "of the bytes that people download.",
        f"{urls[0]} is {format_bytes(top_image['max_size'])}, "
        f"and people loaded it {format_quantity(top_image['requests'], 'time')}.",
        "Scale images to the size at which they are shown, and save them as WebP or AVIF.",
        ["site"],
        details=DetailsLink("health:health", {"health-urls.sort": "-bytes"}),
        members=urls[:MAX_IMAGES],
    )
