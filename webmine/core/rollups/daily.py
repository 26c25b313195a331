"""Aggregating classified requests into daily rollups of bounded size.

Totals are exact. Beyond a day's limits, the least requested URLs are summed in rows whose `url` is null.
"""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from webmine.core.base import limits
from webmine.core.base.frames import map_distinct
from webmine.core.base.outcomes import Outcome, Reason
from webmine.core.classification.declared_bots import UNNAMED, Category, identify_bot
from webmine.core.classification.url_kinds import URL_KIND
from webmine.core.rollups.url_patterns import (
    AMBIGUOUS_LOGIN_PATH,
    JETPACK_QUERY,
    LOGIN_PATH,
    REFUSED_LOGIN_STATUSES,
    SENSITIVE_PATH,
    USER_PROBE_QUERY,
    USER_PROBE_URL,
    match_urls,
)

HUMAN, UNDECLARED, EXCLUDED = "people", "undeclared bot", "staff and excluded"
UNIDENTIFIED = "unidentified"  # not labelled as a bot, but with no page view on that day and no referrer
CLIENT_CATEGORY = pl.Enum([HUMAN, UNIDENTIFIED, EXCLUDED, UNDECLARED, *(category.value for category in Category)])
METHOD = pl.Enum(["GET", "POST", "other"])
SLOW_MILLISECONDS = 1000
LATENCY_BUCKET_RATIO = 1.1  # between adjacent buckets, so a percentile is within 5%
MIN_BROWSED_URLS = 2  # a browser gets more than the log-in form

_CLIENT = {"day": pl.Date(), "category": CLIENT_CATEGORY, "bot": pl.Categorical()}  # `bot` is null unless declared
_SUMS = {
    "requests": pl.Int64(),
    "bytes": pl.Int64(),
    "timed_requests": pl.Int64(),  # those with a logged response time
    "milliseconds": pl.Float64(),  # the sum of their response times
    "slow_requests": pl.Int64(),
}
TOTALS = pl.Schema({**_CLIENT, "status": pl.Int16(), **_SUMS, "last_seen": pl.Datetime("us", "UTC")})
_URL_KEYS = {
    **_CLIENT,
    "status": pl.Int16(),
    "method": METHOD,
    "kind": URL_KIND,
    "url": pl.Categorical(),  # the path and its page parameters; null for staff, exclusions and beyond the limits
}
URLS = pl.Schema(
    {
        **_URL_KEYS,
        **_SUMS,
        "referred_requests": pl.Int64(),  # those with a referrer
        "min_size": pl.Int64(),
        "max_size": pl.Int64(),
        "last_seen": pl.Datetime("us", "UTC"),
    }
)
# A histogram of the response times of the pages that people received.
LATENCIES = pl.Schema({"day": pl.Date(), "milliseconds": pl.Float64(), "requests": pl.Int64()})
# The posts to log-in forms and the refused passwords of HTTP authentication, by hashed client address.
LOGINS = pl.Schema(
    {
        "day": pl.Date(),
        "address": pl.UInt64(),
        "url": pl.Categorical(),
        "status": pl.Int16(),
        "is_automated": pl.Boolean(),  # by a bot, by XML-RPC, or with neither a referrer nor any browsing
        "requests": pl.Int64(),
        "last_seen": pl.Datetime("us", "UTC"),
    }
)

c = pl.col
IS_BOT = c("category") >= pl.lit(UNDECLARED, CLIENT_CATEGORY)
IS_SUCCESS = c("status").is_between(200, 299) | (c("status") == 304)

_BOT_REASONS = [reason.name for reason in Reason if reason.outcome is Outcome.CRAWLERS]
_URL_MERGES = (pl.sum(*_SUMS, "referred_requests"), pl.min("min_size"), pl.max("max_size", "last_seen"))


class Rollups(NamedTuple):
    totals: pl.DataFrame
    urls: pl.DataFrame
    latencies: pl.DataFrame
    logins: pl.DataFrame


SCHEMAS = dict(zip(Rollups._fields, (TOTALS, URLS, LATENCIES, LOGINS), strict=True))


def build_rollups(requests: pl.DataFrame) -> Rollups:
    """`requests` are `Classification.requests`."""
    urls = _aggregate_urls(requests)
    totals = urls.group_by(*_CLIENT, "status").agg(pl.sum(*_SUMS), pl.max("last_seen"))
    return Rollups(totals, _limit_urls(urls), _count_latencies(requests), _limit_logins(_count_logins(requests)))


def merge_rollups(rollups: Rollups) -> Rollups:
    """Sum the rows with equal keys in `rollups`, the concatenated rollups of shards, and apply the limits again."""
    sum_and_time = pl.sum("requests"), pl.max("last_seen")
    return Rollups(
        rollups.totals.group_by(*_CLIENT, "status").agg(pl.sum(*_SUMS), pl.max("last_seen")),
        _limit_urls(rollups.urls.group_by(*_URL_KEYS).agg(_URL_MERGES)),
        rollups.latencies.group_by("day", "milliseconds").agg(pl.sum("requests")),
        _limit_logins(rollups.logins.group_by(LOGINS.names()[:-2]).agg(sum_and_time)),
    )


def _aggregate_urls(requests: pl.DataFrame) -> pl.DataFrame:
    requests = requests.with_columns(is_bot=c("reason").is_in(_BOT_REASONS))
    bots = map_distinct(_select_declared_agents(requests), _identify_bots)
    is_declared = c("is_bot") & c("declared")
    rows = requests.select(
        *("day", "status", "size", "time", "duration"),
        category=pl.when(is_declared)
        .then(bots["category"])
        .when("is_bot")
        .then(pl.lit(UNDECLARED, CLIENT_CATEGORY))
        .when(~c("by_human"))
        .then(pl.lit(EXCLUDED, CLIENT_CATEGORY))
        .when(_match_browsing(requests))
        .then(pl.lit(HUMAN, CLIENT_CATEGORY))
        .otherwise(pl.lit(UNIDENTIFIED, CLIENT_CATEGORY)),
        bot=pl.when(is_declared).then(bots["bot"]),
        method=pl.when(c("method") == "GET")
        .then(pl.lit("GET", METHOD))
        .when(c("method") == "POST")
        .then(pl.lit("POST", METHOD))
        .otherwise(pl.lit("other", METHOD)),
        kind=pl.when(c("is_data") | c("is_beacon")).then(pl.lit("call", URL_KIND)).otherwise("kind"),
        url=pl.when(~c("excluded"), c("is_bot") | c("by_human")).then("page"),
        is_referred=c("referrer_host").is_not_null(),
        is_slow=c("duration") >= SLOW_MILLISECONDS,
    )
    rows = rows.with_columns(rows["url"].scatter(_find_user_probes(requests), USER_PROBE_URL))
    timings = {
        "timed_requests": pl.count("duration"),
        "milliseconds": c("duration").cast(pl.Float64).sum(),
        "slow_requests": pl.sum("is_slow"),
    }
    is_timed = rows["duration"].count() > 0
    groups = rows.lazy().group_by(*_URL_KEYS)
    urls = groups.agg(
        requests=pl.len(),
        bytes=pl.sum("size"),
        referred_requests=pl.sum("is_referred"),
        min_size=pl.min("size"),
        max_size=pl.max("size"),
        last_seen=pl.max("time"),
        **(timings if is_timed else {}),
    ).collect(engine="streaming")  # the in-memory engine would hold an encoded key for every request
    return urls.with_columns(**({} if is_timed else dict.fromkeys(timings, 0))).select(URLS.names()).cast(URLS)


def _find_user_probes(requests: pl.DataFrame) -> pl.Series:
    """Return the indices of the rejected probes for user names. Their page, which has no query, has not failed."""
    indices = (requests["status"] >= 500).arg_true()
    return indices.filter(match_urls(requests["query"].gather(indices), USER_PROBE_QUERY))


def _match_browsing(requests: pl.DataFrame) -> pl.Series:
    """Return whether each request is a page view, has a referrer, or is a human's who has a page view on that day."""
    is_view = requests["reason"] == Reason.VIEW.name
    mask = is_view | requests["referrer_host"].is_not_null()
    indices, visits = (~mask & requests["by_human"]).arg_true(), requests["visit"]
    # The visits in doubt are usually far fewer than those with a view, so they form the hash set.
    doubtful_visits, viewing_visits = visits.gather(indices), visits.filter(is_view)
    viewing_visits = viewing_visits.filter(viewing_visits.is_in(doubtful_visits.implode()))
    return mask.scatter(indices.filter(doubtful_visits.is_in(viewing_visits.implode())), True)


def _select_declared_agents(requests: pl.DataFrame) -> pl.Series:
    """Return each request's agent if it declares a bot and is among the most frequent of its day, or else null."""
    rows = requests.select("day", agent=pl.when("is_bot", "declared").then("agent"))
    if rows["agent"].n_unique() <= limits.MAX_ROLLUP_AGENTS:
        return rows["agent"]
    counts = rows.drop_nulls().group_by("day", "agent").len("requests")
    counts = _rank_rows(counts, ["day"], ["agent"]).filter(c("rank") < limits.MAX_ROLLUP_AGENTS)
    rows = rows.join(counts, on=["day", "agent"], how="left", maintain_order="left")
    return rows.select(pl.when(c("rank").is_not_null()).then("agent")).to_series()


def _identify_bots(agents: pl.Series) -> pl.DataFrame:
    bots = [(UNNAMED, Category.OTHER) if agent is None else identify_bot(agent) for agent in agents]
    rows = [(name, category.value) for name, category in bots]
    return pl.DataFrame(rows, {"bot": pl.Categorical(), "category": CLIENT_CATEGORY}, orient="row")


def _limit_urls(urls: pl.DataFrame) -> pl.DataFrame:
    """The limit applies to each stratum of a day, so that a scanner's 404s or a crawl do not displace other rows."""
    if len(urls) <= limits.MAX_ROLLUP_URLS:
        return urls
    stratum = (
        pl.when(IS_SUCCESS, match_urls(urls["url"], SENSITIVE_PATH))
        .then(0)
        .when(~IS_BOT)
        .then(1 + (c("status") >= 400))
        .when(c("category") == Category.SEARCH_ENGINE.value)
        .then(3)
        .otherwise(4 + (c("status") >= 500))
    )
    urls = urls.with_columns(stratum=stratum).with_columns(
        is_oversized=pl.len().over("day", "stratum") > limits.MAX_ROLLUP_URLS
    )
    ranked = _rank_rows(urls.filter("is_oversized"), ["day", "stratum"], [*_URL_KEYS][:0:-1])
    ranked = ranked.with_columns(url=pl.when(c("rank") < limits.MAX_ROLLUP_URLS).then("url"))
    return pl.concat(
        [urls.filter(~c("is_oversized")).select(URLS.names()), ranked.group_by(*_URL_KEYS).agg(_URL_MERGES)]
    )


def _rank_rows(rows: pl.DataFrame, groups: Sequence[str], tie_breakers: Sequence[str]) -> pl.DataFrame:
    """Add each row's 0-based `rank` within `groups`, by descending `requests`."""
    rows = rows.sort(-c("requests").cast(pl.Int64), *tie_breakers)
    return rows.with_columns(rank=pl.int_range(pl.len()).over(groups))


def _count_latencies(requests: pl.DataFrame) -> pl.DataFrame:
    if not requests["duration"].count():
        return LATENCIES.to_frame()
    is_page = (c("reason") == Reason.VIEW.name) & ~c("is_beacon") | (c("reason") == Reason.SCRIPTED.name)
    rows = requests.select("day", "duration", is_page=is_page).filter("is_page").drop_nulls()
    bucket = c("duration").cast(pl.Float64).clip(0.1).log(LATENCY_BUCKET_RATIO).round().cast(pl.Int16)
    counts = rows.group_by("day", bucket=bucket).len("requests")
    milliseconds = (LATENCY_BUCKET_RATIO ** c("bucket").cast(pl.Float64)).round_sig_figs(3)
    return counts.select("day", milliseconds.alias("milliseconds"), "requests").cast(LATENCIES)


def _count_logins(requests: pl.DataFrame) -> pl.DataFrame:
    has_refused_password = (c("status") == 401) & c("user").is_not_null()
    posts = requests.select(
        *("day", "address", "visit", "status", "reason", "time", "method", "barred", "referrer", "query"),
        url="page",
        has_refused_password=has_refused_password,
    )
    posts = posts.filter((c("method") == "POST") | c("has_refused_password"), ~c("barred").fill_null(False))
    is_refused_post = match_urls(posts["url"], AMBIGUOUS_LOGIN_PATH) & posts["status"].is_in(REFUSED_LOGIN_STATUSES)
    posts = posts.filter(c("has_refused_password") | match_urls(posts["url"], LOGIN_PATH) | is_refused_post)
    # Under `Referrer-Policy: no-referrer`, people's posts have no referrer either.
    is_unreferred = posts["referrer"].eq_missing("")
    browsing_visits = _find_browsing_visits(requests, posts["visit"].filter(is_unreferred))
    is_direct = is_unreferred & ~posts["visit"].is_in(browsing_visits.implode())
    is_automated = c("reason").is_in(_BOT_REASONS) | is_direct | match_urls(posts["url"], "xmlrpc")
    posts = posts.with_columns(is_automated=is_automated & ~match_urls(posts["query"], JETPACK_QUERY))
    return posts.group_by(LOGINS.names()[:-2]).agg(requests=pl.len(), last_seen=pl.max("time")).cast(LOGINS)


def _find_browsing_visits(requests: pl.DataFrame, visits: pl.Series) -> pl.Series:
    """Return those of `visits` that received at least MIN_BROWSED_URLS distinct URLs."""
    if visits.is_empty():
        return visits
    rows = requests.select("visit", "page", "method", "status").filter(c("visit").is_in(visits.implode()))
    counts = rows.filter(IS_SUCCESS, method="GET").group_by("visit").agg(pl.n_unique("page"))
    return counts.filter(c("page") >= MIN_BROWSED_URLS)["visit"]


def _limit_logins(logins: pl.DataFrame) -> pl.DataFrame:
    if len(logins) <= limits.MAX_ROLLUP_URLS:
        return logins
    keys = LOGINS.names()[:-2]
    is_retained = c("rank") < limits.MAX_ROLLUP_URLS
    logins = _rank_rows(logins, ["day"], keys).with_columns(pl.when(is_retained).then(c("address", "url")))
    return logins.group_by(keys).agg(pl.sum("requests"), pl.max("last_seen"))
