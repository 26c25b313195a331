"""The tables of status codes, bandwidth and response times."""

import math
from http import HTTPStatus
from typing import NamedTuple

import polars as pl

from webmine.core.base.frames import compute_share, map_distinct
from webmine.core.classification.wildcards import strip_host
from webmine.core.logs.fields import NO_RESPONSE_STATUS
from webmine.core.rollups.daily import HUMAN, IS_BOT, IS_SUCCESS, SLOW_MILLISECONDS

PERCENTILES = {"median_ms": 0.5, "p95_ms": 0.95}
SPEED_CLASSES = {
    0: "under 0.2 s",
    200: "0.2 to 0.5 s",
    500: "0.5 to 1 s",
    SLOW_MILLISECONDS: "1 to 3 s",
    3000: "over 3 s",
}
MIN_COMPARED_VIEWS = 50
MIN_Z_SCORE = 2.58  # two-sided p = 0.01

c = pl.col
STATUS_CLASSES = {
    "successes": (c("status") < 300) | (c("status") == 304),
    "redirects": c("status").is_between(300, 399) & (c("status") != 304),
    "client_errors": c("status").is_between(400, 499),
    "server_errors": c("status") >= 500,
}
_STATUS_PHRASES = {status.value: status.phrase for status in HTTPStatus} | {NO_RESPONSE_STATUS: "No response was sent"}
_CLIENT_COUNTS = {
    "human_requests": (c("requests") * (c("category") == HUMAN)).sum(),
    "bot_requests": (c("requests") * IS_BOT).sum(),
}
_TIMINGS = {
    "mean_ms": (pl.sum("milliseconds") / pl.sum("timed_requests")).fill_nan(None).round(1),
    "slow_share": compute_share(pl.sum("slow_requests"), pl.sum("timed_requests")),
}


class ExitComparison(NamedTuple):
    slow_exit_share: float
    fast_exit_share: float
    is_significant: bool


def count_statuses() -> list[pl.Expr]:
    """Return an aggregation for each of STATUS_CLASSES."""
    return [(c("requests") * is_in_class).sum().alias(name) for name, is_in_class in STATUS_CLASSES.items()]


def build_status_table(totals: pl.DataFrame) -> pl.DataFrame:
    share = compute_share(pl.sum("requests"), int(totals["requests"].sum()))
    rows = totals.group_by("status").agg(pl.sum("requests", "bytes"), share=share, **_CLIENT_COUNTS)
    meaning = c("status").replace_strict(_STATUS_PHRASES, default=None, return_dtype=pl.String)
    return rows.select("status", meaning.alias("meaning"), pl.exclude("status")).sort(-c("requests"), "status")


def build_day_table(totals: pl.DataFrame, latencies: pl.DataFrame) -> pl.DataFrame:
    """Return a row per logged day. PERCENTILES are those of the pages that people received."""
    rows = totals.group_by("day").agg(
        pl.sum("requests", "bytes"), *count_statuses(), **_CLIENT_COUNTS, bot_bytes=(c("bytes") * IS_BOT).sum()
    )
    percentiles = latencies.sort("milliseconds").group_by("day").agg(_select_percentiles())
    return rows.join(percentiles, on="day", how="left").sort("day")


def compute_percentiles(latencies: pl.DataFrame) -> dict[str, float | None]:
    return latencies.sort("milliseconds").select(_select_percentiles()).row(0, named=True)


def build_url_table(urls: pl.DataFrame) -> pl.DataFrame:
    """Return a row per URL, over all clients. A null `url` stands for the unlisted ones."""
    rows = urls.group_by("url").agg(pl.sum("requests", "bytes"), *count_statuses(), **_CLIENT_COUNTS, **_TIMINGS)
    return rows.with_columns(c("url").cast(pl.String)).sort(-c("requests"), "url", nulls_last=True)


def build_speed_table(urls: pl.DataFrame, pages: pl.DataFrame) -> pl.DataFrame:
    """Group `pages`, rows of `build_page_table`, by the mean time in which people received them."""
    timed = urls.filter(c("timed_requests") > 0, c("category") == HUMAN, c("method") == "GET", IS_SUCCESS)
    paths = map_distinct(timed["url"], lambda names: names.to_frame("path"))
    times = timed.hstack(paths).group_by("path").agg(mean_ms=_TIMINGS["mean_ms"])
    rows = pages.with_columns(path=strip_host(c("page"))).join(times, on="path").drop_nulls("mean_ms")
    min_ms = pl.max_horizontal(pl.when(c("mean_ms") >= bound).then(bound) for bound in SPEED_CLASSES)
    rows = rows.group_by(min_ms=min_ms).agg(pl.len().alias("pages"), pl.sum("views", "exits", "entries", "single_page"))
    return rows.sort("min_ms").select(
        c("min_ms").replace_strict(SPEED_CLASSES, return_dtype=pl.String).alias("response_time"),
        *("min_ms", "pages", "views", "exits"),
        exit_share=compute_share(c("exits"), c("views")),
        single_page_share=compute_share(c("single_page"), c("entries")),
    )


def compare_exit_rates(speeds: pl.DataFrame) -> ExitComparison | None:
    """Compare slow pages with the others by a two-proportion z-test. Return None if either has too few views."""
    is_slow = c("min_ms") >= SLOW_MILLISECONDS
    (slow_views, slow_exits), (fast_views, fast_exits) = (
        speeds.filter(condition).select(pl.sum("views", "exits")).row(0) for condition in (is_slow, ~is_slow)
    )
    if min(slow_views, fast_views) < MIN_COMPARED_VIEWS:
        return None
    pooled_share = (slow_exits + fast_exits) / (slow_views + fast_views)
    standard_error = math.sqrt(pooled_share * (1 - pooled_share) * (1 / slow_views + 1 / fast_views))
    slow_share, fast_share = slow_exits / slow_views, fast_exits / fast_views
    return ExitComparison(slow_share, fast_share, abs(slow_share - fast_share) > MIN_Z_SCORE * standard_error)


def _select_percentiles() -> list[pl.Expr]:
    """The histogram must be sorted by `milliseconds`."""
    return [
        c("milliseconds").filter(c("requests").cum_sum() >= share * pl.sum("requests")).first().alias(name)
        for name, share in PERCENTILES.items()
    ]
