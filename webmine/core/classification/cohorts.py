"""Estimating how many of a cohort's visits are human, from the evidence that is costly to fake.

Humans load a page's assets and follow its links, but not always: caches hide assets, and most visits are one page.
If a share m of humans lacks such evidence, a cohort with V visits that have it holds about V·m/(1 − m) humans who lack
it. Where far more lack it, the rest are bots. Counts over a window use each day's own evidence only, so that a label
depends on a bounded number of days.
"""

import polars as pl

from webmine.core.classification.windows import add_adjacent_days, count_in_window

MIN_VERIFIED = 3  # in the window, before anything is known of the site's humans
MIN_DAY_SAMPLES = 5  # for one day to show that assets have moved
PRIOR_ASSETLESS, PRIOR_LOADERS = 1, 5  # until humans are seen, one in six is taken to load no asset
MAX_ASSETLESS_ODDS = 10  # beyond it, the log is taken not to show the site's assets
MIN_BOUNCE_ODDS, BOUNCE_TOLERANCE = 4, 2  # a cohort's humans may bounce twice as readily as the site's
MAX_SWARM_HUMAN_SHARE = 0.4
MIN_OLD_AGE_CLASS = 2
Z_SCORE = 1.5  # of the allowance for sampling error
MIN_ALLOWANCE = 2  # visits in a cohort of one agent or one referrer, of which there are many

c = pl.col
_DAY = ("day", "host")
_IS_ASSETLESS = c("is_candidate") & ~c("loads_assets")
_IS_LOADER = c("is_candidate") & c("loads_assets")


def add_asset_model(visits: pl.DataFrame, logs_assets: bool) -> pl.DataFrame:
    """Add `assetless_odds`, m/(1 − m) for the day and host, `assets_visible`, and `is_usual_version`.

    m is measured on visits that follow links, in usual versions: those that another visit of the day loads assets
    with. On a day when a swarm follows links too, its assetless visits are no part of the sample.
    """
    other_loaders = _IS_LOADER.sum().over(*_DAY, "version") - _IS_LOADER
    visits = visits.with_columns(is_usual_version=other_loaders > 0, day_loaders=_IS_LOADER.sum().over(_DAY))
    visits = visits.with_columns(is_follower=c("is_candidate") & (c("behaviour") == "follows links"))
    visits = visits.with_columns(has_swarm=_has_following_swarm())
    is_sample = c("is_follower") & ~c("is_outdated") & (c("is_usual_version") | (c("day_loaders") == 0))
    visits = visits.with_columns(is_sample=is_sample & (c("loads_assets") | ~c("has_swarm")))
    is_assetless_sample = c("is_sample") & ~c("loads_assets")
    window = count_in_window(
        visits, ["host"], loaders=_IS_LOADER, samples=c("is_sample"), assetless=is_assetless_sample
    )
    window_share = (window["assetless"] + PRIOR_ASSETLESS) / (window["samples"] + PRIOR_ASSETLESS + PRIOR_LOADERS)
    sample_count = c("is_sample").sum().over(_DAY).clip(1)
    day_share = is_assetless_sample.sum().over(_DAY) / sample_count
    is_significant = (
        day_share > pl.lit(window_share) + 2 * (pl.lit(window_share * (1 - window_share)) / sample_count).sqrt()
    )
    share = pl.when(is_significant, sample_count >= MIN_DAY_SAMPLES).then(day_share).otherwise(window_share)
    visits = visits.with_columns(assetless_odds=share / (1 - share))
    # At the start of a small site's logs, the window is nearly empty, and later days decide.
    is_known = (window["loaders"] >= MIN_VERIFIED) | ((window["assetless"] < MIN_VERIFIED) & logs_assets)
    is_visible = (c("assetless_odds") <= MAX_ASSETLESS_ODDS) & is_known
    return visits.with_columns(assets_visible=is_visible & ~pl.lit(_is_beyond_asset_move(visits)))


def _has_following_swarm() -> pl.Expr:
    """Whether far more of the day's assetless link followers have unusual versions than those with assets do."""

    def count_followers(is_usual: bool, loads_assets: bool) -> pl.Expr:
        return (c("is_follower") & (c("is_usual_version") == is_usual) & (c("loads_assets") == loads_assets)).sum()

    odds = (count_followers(True, False) + PRIOR_ASSETLESS) / (count_followers(True, True) + PRIOR_LOADERS)
    share = estimate_human_share(count_followers(False, True), count_followers(False, False), odds, MIN_ALLOWANCE)
    return ((share < MAX_SWARM_HUMAN_SHARE) & (count_followers(True, True) >= MIN_DAY_SAMPLES)).over(_DAY)


def _is_beyond_asset_move(visits: pl.DataFrame) -> pl.Series:
    """Whether a visit came after the day's last assets, on the day when they moved away; or the reverse."""
    daily = visits.group_by(_DAY).agg(
        has_no_loaders=(pl.first("day_loaders") == 0) & (pl.sum("is_sample") >= MIN_DAY_SAMPLES)
    )
    rows = add_adjacent_days(
        visits.select(*_DAY, "first_time", loading_time=pl.when(_IS_LOADER).then("first_time")), "host", daily
    )
    is_late = c("has_no_loaders_after") & (c("first_time") >= pl.max("loading_time").over(_DAY)).fill_null(True)
    is_early = c("has_no_loaders_before") & (c("first_time") <= pl.min("loading_time").over(_DAY)).fill_null(True)
    return rows.select((is_late | is_early).fill_null(False))[:, 0]


def estimate_human_share(verified: pl.Expr, unverified: pl.Expr, odds: pl.Expr, allowance: float) -> pl.Expr:
    """The largest plausible share of humans among `unverified` visits, in a cohort that has `verified` others."""
    expected = odds * (verified + 1)
    return ((expected + Z_SCORE * (expected * (1 + odds)).sqrt() + allowance) / unverified).clip(upper_bound=1)


def _count_asset_evidence(visits: pl.DataFrame, *keys: str) -> tuple[pl.Expr, pl.Expr]:
    """For each visit that lacks assets, count the visits with and without them in its cohort by `keys` and window."""
    counts = count_in_window(visits, ["host", *keys], c("lacks_assets"), loaders=_IS_LOADER, assetless=_IS_ASSETLESS)
    return pl.lit(counts["loaders"]), pl.lit(counts["assetless"])


def compare_assets_by(visits: pl.DataFrame, key: str) -> pl.Series:
    """The human share among the assetless visits with the same `key`, over the window."""
    share = estimate_human_share(*_count_asset_evidence(visits, key), c("assetless_odds"), MIN_ALLOWANCE)
    return visits.select(pl.when("lacks_assets").then(share))[:, 0]


def compare_assets_by_behaviour(visits: pl.DataFrame) -> pl.Series:
    """The human share among the assetless visits that behave alike: the smallest in several broad cohorts.

    A swarm does not take along the humans beside it if their own browser version explains them.
    """
    odds, cohort_counts = c("assetless_odds"), []
    for keys in ([], ["source"], ["age_class"], ["is_usual_version"]):
        on_day = (test.sum().over(*_DAY, "behaviour", *keys) for test in (_IS_LOADER, _IS_ASSETLESS))
        cohort_counts += [tuple(on_day), _count_asset_evidence(visits, "behaviour", *keys)]
    share = pl.min_horizontal(estimate_human_share(loaders, assetless, odds, 0) for loaders, assetless in cohort_counts)
    loaders, assetless = _count_asset_evidence(visits, "behaviour", "source", "version")
    version_share = (odds * loaders / assetless).fill_nan(0).clip(upper_bound=1)
    return visits.select(pl.when("lacks_assets").then(pl.max_horizontal(share, version_share)))[:, 0]


def compare_links(visits: pl.DataFrame) -> pl.Series:
    """The human share among the visits that follow no link: the smallest in their cohorts over the window.

    This finds bots that load assets, and bots where assets are not logged. An advertisement's audience can bounce
    almost entirely, so only direct visits and old browsers are compared.
    """
    follows, stays = c("is_follower"), c("is_candidate") & ~c("is_follower")
    is_sample = (c("loads_assets") | (c("day_loaders") == 0)) & ~c("is_outdated") & (c("source") == "known")
    site = count_in_window(visits, ["host"], following=follows & is_sample, staying=stays & is_sample, any=follows)
    odds = pl.lit(((site["staying"] + MIN_BOUNCE_ODDS) / (site["following"] + 1)).clip(MIN_BOUNCE_ODDS))
    is_comparable = stays & c("agent").is_not_null() & (site["any"] >= MIN_VERIFIED)
    visits = visits.with_columns(
        is_direct=is_comparable & (c("source") == "direct") & ~c("has_query"),
        is_comparable=is_comparable,
        is_old=c("age_class") >= MIN_OLD_AGE_CLASS,
        loads_icons=c("icons") > 0,
    )

    def compare_cohort(queried: pl.Expr, odds: pl.Expr, *keys: str) -> pl.Expr:
        cohort = ["host", "loads_assets", "loads_icons", *keys]
        counts = count_in_window(visits, cohort, queried, following=follows, staying=stays)
        following, staying = pl.lit(counts["following"]), pl.lit(counts["staying"])
        return pl.when(queried).then(estimate_human_share(following, staying, odds, MIN_ALLOWANCE))

    shares = [
        compare_cohort(c("is_direct"), odds * BOUNCE_TOLERANCE, "source", key) for key in ("browser", "age_class")
    ]
    shares += [compare_cohort(c("is_comparable") & c("is_old"), odds, "is_old", key) for key in ("product", "version")]
    return visits.select(pl.min_horizontal(shares))[:, 0]
