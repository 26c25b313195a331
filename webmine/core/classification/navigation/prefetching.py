"""Inferring whether a site prefetches, and so whether a fetched page that nothing cites was shown.

The measure is a page's own assets. Pages from which a link was followed were shown, and give the rate at which each
page loads assets. If other fetches of the same pages load them far less often, those were not shown.
"""

from collections.abc import Sequence
from datetime import date, timedelta

import polars as pl

from webmine.core.base.groups import NONE, starts_run
from webmine.core.classification.agents import FAMILY
from webmine.core.classification.navigation.fetches import ADVANCED, LAST, RETURNED
from webmine.core.classification.navigation.streams import PREFETCH, STYLE
from webmine.core.classification.request_attributes import hash_within
from webmine.core.classification.windows import WINDOW_AFTER, WINDOW_BEFORE

_COUNTS = {
    "expected": "of the fetches after which the visitor went on from another page, those expected to load assets",
    "observed": "those that did",
    "last_expected": "of the fetches that end a session, those expected to load assets",
    "last_observed": "those that did",
    "used": "other single fetches that were cited",
    "unused": "those that were not",
    "browsers": "visitors who landed",
    "hasty_visitors": "those with a fetch that is neither isolated nor cited",
    "visitors": "those who fetched a linked page",
    "abandoning_visitors": "those who fetched a page, at once fetched another, and never cited the first",
}
SCALE = 1000  # counts are stored as integers, whose sums do not depend on their order
PREFETCH_COUNTS = pl.Schema(
    {"family": FAMILY, "is_marked": pl.Boolean(), "is_isolated": pl.Boolean(), **dict.fromkeys(_COUNTS, pl.Int64())}
)
PREFETCH_SETTINGS = pl.Schema(
    {
        "day": pl.Date(),
        "family": FAMILY,
        "is_marked": pl.Boolean(),  # whether this row is on fetches that the log marks as prefetches or data
        "is_isolated": pl.Boolean(),
        "returned_share": pl.Float64(),  # of the fetches after which the visitor went on from another page
        "last_share": pl.Float64(),  # of the fetches that end a session, the share that was shown
    }
)

WINDOWS = (timedelta(0), timedelta(days=7), WINDOW_BEFORE)  # the shortest with enough evidence is used
MIN_EXPECTED_LOADS = 30
MAX_VISIT_SAMPLES = 4
MAX_SHOWN_SHARE = 0.5
MIN_Z_SCORE = 2.5
MIN_ABANDONING_VISITORS, MIN_ABANDONING_SHARE = 10, 0.35
MIN_HASTY_RATIO = 3  # of one browser family to the others, as where Firefox alone prefetches rel=next
BACK_STEP_SHARE = 0.25  # of views, those left by the back button or for another tab
PRIOR_WEIGHT = 3 * SCALE

c = pl.col
_SOURCE = ["day", "family", "is_marked"]
_KEYS = [*_SOURCE, "is_isolated"]
_EVIDENCE_COLUMNS = [
    *("day", "day_id", "visit", "family", "role", "page", "referrer", "outcome", "loads_assets"),
    *("is_cited", "is_first", "is_burst", "is_isolated", "is_repeated", "is_superseded"),
]


def count_prefetch_evidence(rows: pl.DataFrame) -> pl.DataFrame:
    """Return rows as in PREFETCH_COUNTS, with their `day`. `rows` are stream rows with `family` and fetch flags."""
    # Crawlers send referrers too, so only browsers count, unless the site's styles are not in the log.
    loads_style = c("visit").is_in(rows["visit"].filter(rows["role"] == STYLE).implode())
    fetches = rows.select(_EVIDENCE_COLUMNS).filter(c("role") <= PREFETCH, ~c("is_repeated"))
    fetches = fetches.with_columns(loads_style=loads_style, is_marked=c("role") == PREFETCH)
    fetches = fetches.filter(c("loads_style") | ~c("day").is_in(c("day").filter("loads_style").unique().implode()))
    browsers = fetches.filter(starts_run("visit")).with_columns(is_marked=False, is_isolated=False)
    fetches = fetches.filter(_is_linked_fetch())
    counts = {"browsers": browsers, **_select_visitors(fetches), **_select_used_fetches(fetches)}
    frames = [
        selection.group_by(_KEYS).agg((pl.len().cast(pl.Int64) * SCALE).alias(name))
        for name, selection in counts.items()
    ]
    return pl.concat([*frames, *_count_asset_loads(fetches)], how="diagonal").group_by(_KEYS).sum()


def _select_visitors(fetches: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """For each count of visitors, the first fetch of each that makes it count."""
    uncited_fetches = fetches.filter(~c("is_cited"))
    cited_pages = fetches.select(hash_within("day_id", "page").filter("is_cited"))[:, 0]
    selections = {
        "visitors": fetches,
        "hasty_visitors": uncited_fetches.filter(~c("is_isolated")),
        "abandoning_visitors": uncited_fetches.filter(
            "is_superseded", hash_within("day_id", "page").is_in(cited_pages.implode())
        ),
    }
    return {
        name: rows.filter(hash_within("visit", "is_marked").is_first_distinct()) for name, rows in selections.items()
    }


def _select_used_fetches(fetches: pl.DataFrame) -> dict[str, pl.DataFrame]:
    single_fetches = fetches.select(*_KEYS, "is_cited").filter(~fetches["is_burst"], fetches["outcome"] != LAST)
    return {"used": single_fetches.filter("is_cited"), "unused": single_fetches.filter(~c("is_cited"))}


def _count_asset_loads(fetches: pl.DataFrame) -> list[pl.DataFrame]:
    """The loads of assets that are expected and observed, for fetches that were left and for last ones."""
    first_fetches = fetches.filter("is_first").with_columns(day_page=hash_within("day_id", "page"))
    rates = (
        first_fetches.filter(outcome=ADVANCED)
        .group_by("day_page")
        .agg(rate=pl.mean("loads_assets"))
        .filter(c("rate") > 0)
    )
    rated_fetches = first_fetches.filter(c("outcome") != ADVANCED).join(rates, on="day_page", maintain_order="left")
    samples = {
        # One visitor, such as a classroom, must not decide for the site.
        "": rated_fetches.filter(outcome=RETURNED).filter(c("visit").ne_missing(c("visit").shift(MAX_VISIT_SAMPLES))),
        "last_": rated_fetches.filter(~c("is_burst"), outcome=LAST),
    }
    return [
        rows.group_by(_KEYS).agg(
            (c("rate") * SCALE).round().cast(pl.Int64).sum().alias(f"{prefix}expected"),
            (c("loads_assets").cast(pl.Int64).sum() * SCALE).alias(f"{prefix}observed"),
        )
        for prefix, rows in samples.items()
    ]


def _is_linked_fetch() -> pl.Expr:
    return (c("role") <= PREFETCH) & (c("referrer") != NONE) & (c("referrer") != c("page"))


def infer_prefetch_settings(counts: pl.DataFrame, days: Sequence[date]) -> pl.DataFrame:
    """Return rows as in PREFETCH_SETTINGS for `days`. `counts` must cover BACK before them and AHEAD after them."""
    daily = pl.DataFrame({"target": days}, {"target": pl.Date}).join_where(
        counts.select("day", *PREFETCH_COUNTS).drop_nulls("family"),
        c("day") >= c("target") - WINDOW_BEFORE,
        c("day") <= c("target") + WINDOW_AFTER,
    )
    in_windows = [c("day").is_between(c("target") - back, c("target") + min(back, WINDOW_AFTER)) for back in WINDOWS]
    is_used = in_windows[-1]
    for in_window in reversed(in_windows[:-1]):
        has_enough = (c("expected") * in_window).sum().over("target", "is_marked") >= MIN_EXPECTED_LOADS * SCALE
        is_used = pl.when(has_enough).then(in_window).otherwise(is_used)
    totals = daily.filter(is_used).group_by("family", "is_marked", "is_isolated", day="target").agg(pl.sum(*_COUNTS))

    def is_significant(*keys: str) -> pl.Expr:
        expected, observed = (pl.sum(name).over(keys) / SCALE for name in ("expected", "observed"))
        return (observed <= MAX_SHOWN_SHARE * expected) & (expected - observed > MIN_Z_SCORE * expected.sqrt())

    def estimate_share(observed: str, expected: str, prior: pl.Expr) -> pl.Expr:
        share = (c(observed) + PRIOR_WEIGHT * prior) / (c(expected) + PRIOR_WEIGHT)
        return share.round(1).clip(0.1, 0.9)  # rounded, so that one more day seldom changes the days before it

    min_abandoning = (MIN_ABANDONING_SHARE * pl.sum("visitors")).clip(MIN_ABANDONING_VISITORS * SCALE)
    often_abandons = (pl.sum("abandoning_visitors") >= min_abandoning).over(_SOURCE)
    is_consistent = (pl.sum("observed") <= MAX_SHOWN_SHARE * pl.sum("expected") + SCALE).over(_SOURCE)
    hasty, browsers = (pl.sum(name).over(_SOURCE) for name in ("hasty_visitors", "browsers"))
    all_hasty, all_browsers = (pl.sum(name).over("day", "is_marked") for name in ("hasty_visitors", "browsers"))
    others_share = (all_hasty - hasty + SCALE) / (all_browsers - browsers + SCALE)
    is_outlier = hasty >= (MIN_HASTY_RATIO * others_share * browsers).clip(MIN_ABANDONING_VISITORS * SCALE)
    is_suspected = often_abandons | is_outlier | is_significant("day", "is_marked")
    prefetches = c("is_marked") | is_significant(*_SOURCE) | (is_suspected & is_consistent)
    used_share = (c("used") + SCALE) / (c("used") + c("unused") + 4 * SCALE)
    returned_prior = BACK_STEP_SHARE * used_share / (BACK_STEP_SHARE * used_share + 1 - used_share)
    settings = totals.filter(prefetches).with_columns(
        returned_share=estimate_share("observed", "expected", returned_prior),
        last_share=estimate_share("last_observed", "last_expected", used_share),
    )
    both_kinds = settings.select(_SOURCE).unique().join(pl.DataFrame({"is_isolated": [False, True]}), how="cross")
    return both_kinds.join(settings, on=_KEYS, how="left").select(*PREFETCH_SETTINGS).fill_null(0.1).sort(_KEYS)


def add_view_decisions(rows: pl.DataFrame, settings: pl.DataFrame) -> pl.DataFrame:
    """Add `is_view` to stream `rows`: the fetch is a view at its own time. Other fetches become views when cited.

    Where a site prefetches, that holds only for an uncited last fetch that was more probably shown than not.
    """
    rows = rows.with_columns(is_marked=c("role") == PREFETCH)
    is_certain = ~c("is_marked") & (c("role") < PREFETCH)
    if settings.is_empty():
        return rows.with_columns(is_view=is_certain, is_probable=False)
    rows = rows.join(settings, on=_KEYS, how="left", maintain_order="left")
    is_sample = _is_linked_fetch() & c("is_cited") & ~c("is_burst")
    is_unbiased = is_sample & (c("outcome") == ADVANCED)
    site_rate = (((is_unbiased & c("loads_assets")).sum() + 1) / (is_unbiased.sum() + 2)).over("day", "is_first")
    page_keys = ("day", "page", "is_first")
    page_rate = ((is_sample & c("loads_assets")).sum().over(page_keys) + site_rate) / (
        is_sample.sum().over(page_keys) + 1
    )
    share = pl.when(c("outcome") == LAST).then("last_share").otherwise("returned_share")
    shown_weight = share * (1 - page_rate)
    is_candidate = _is_linked_fetch() & ~(c("is_cited") | c("is_burst") | c("is_repeated"))
    is_probable = (is_candidate & (shown_weight > 1 - share)).fill_null(False)
    is_deferred = c("last_share").is_not_null() & _is_linked_fetch()
    return rows.with_columns(is_view=is_certain & ~is_deferred | is_probable, is_probable=is_probable)
