"""Labelling each visit as a human's, a bot's or staff's, by adding up the evidence as log-odds.

A visit is a bot's if that is the likelier explanation, and unverified if a human is likelier but not by much.
"""

import math
from datetime import timedelta
from functools import partial
from typing import NamedTuple

import polars as pl

from webmine.core.base.frames import map_distinct
from webmine.core.base.outcomes import Reason
from webmine.core.base.threads import call_in_threads
from webmine.core.classification import cohorts
from webmine.core.classification.agents import describe_versions
from webmine.core.classification.request_attributes import to_reason_literal
from webmine.core.classification.rules import Rules
from webmine.core.classification.site_settings import InferredSiteSettings, match_templates
from webmine.core.classification.windows import add_adjacent_days, count_in_window, exists_in_window

PRIOR_LOG_ODDS = 2.0  # of a human, before any evidence
VERIFIED_LOG_ODDS = 2.0  # below it, a visit is unverified
DECISIVE_WEIGHT = -12.0  # the weight of a signal that no other evidence outweighs
OUTDATED_YEARS, OBSOLETE_YEARS = 3, 8
AGE_CLASS_YEARS = (0.25, 1, OUTDATED_YEARS)
MIN_SHARED_ADDRESS_BROWSERS = 5  # browsers at one address on one day: a proxy or an office
MIN_SHARED_CLIENTS, MIN_SHARED_ARRIVALS = 3, 8  # of one visitor on one day, for it to be several people
MAX_STAFF_SHARE = 0.1  # of a day's visitors; pages that more of them use are no staff pages
# Referrer spam that runs in a real browser advertises one of a few industries.
SPAM_HOST_PATTERN = r"(?:^|[.-])seo[.-]|semalt|buttons?-for|share-buttons|traffic|rankings?-|-ranking|casino"
BEHAVIOUR = pl.Enum(["one page", "several pages", "follows links"])
SOURCE = pl.Enum(["direct", "known", "internal", "other"])

c = pl.col


class Signal(NamedTuple):
    reason: Reason | None  # the label if this is a bot's strongest signal; None for evidence of a human
    description: str
    weight: pl.Expr  # in log-odds of a human; null or 0 where it does not apply


def label_visits(visits: pl.DataFrame, rules: Rules, site_settings: InferredSiteSettings) -> pl.DataFrame:
    """Add `label` (null for a human or a declared bot), `is_unverified`, `explanation` and `is_partly_staff`.

    They hold for the days whose whole window is in `visits`.
    """
    visits = _add_attributes(visits.rechunk() if visits["day"].is_sorted() else visits.sort("day"), site_settings)
    own_signals = _get_own_signals()
    is_suspect = pl.sum_horizontal(signal.weight for signal in own_signals) <= DECISIVE_WEIGHT / 2
    visits = visits.with_columns(is_suspect=is_suspect)
    visits = cohorts.add_asset_model(
        visits.with_columns(is_candidate=c("is_active") & ~c("is_suspect")), site_settings.logs_assets
    )
    is_assetless = c("is_active") & c("assets_visible") & ~c("loads_assets") & (c("revalidations") == 0)
    is_cached = exists_in_window(visits, "visitor", c("loads_assets"), is_assetless)
    visits = visits.with_columns(
        lacks_assets=is_assetless & ~pl.lit(is_cached | _spans_midnight(visits, is_assetless, rules))
    )
    context_signals, cohort_signals = call_in_threads(
        partial(_get_context_signals, visits), partial(_get_cohort_signals, visits)
    )
    signals = [*own_signals, *context_signals, *cohort_signals]
    return _label_staff(_weigh_signals(visits, signals if rules.by_behaviour else []))


def select_applied_labels(visits: pl.DataFrame) -> pl.DataFrame:
    """Return what `RequestBatch.classify` needs of labelled `visits`, in a fixed order."""
    labels = visits.select("day", "visitor", "label", "is_unverified", "is_partly_staff")
    return labels.filter(c("label").is_not_null() | c("is_unverified") | c("is_partly_staff")).sort("day", "visitor")


def _add_attributes(visits: pl.DataFrame, site_settings: InferredSiteSettings) -> pl.DataFrame:
    embedded = site_settings.embedded + site_settings.frames
    loads_embedded = map_distinct(
        visits["embedded_template"], lambda names: match_templates(names, embedded).to_frame()
    )
    visits = visits.hstack(map_distinct(visits["agent"], describe_versions)).with_columns(
        is_active=(c("fetches") > 0) & ~c("declared"),
        loads_assets=(c("assets") + c("icons") + c("beacons") > 0) | loads_embedded[:, 0],
        shows_pages=pl.when("has_referrers").then("cited_assets").otherwise("assets") + c("beacons") > 0,
        links_visible=(c("followed_links") > 0).any().over("day", "host"),
        age=c("day").dt.year() + c("day").dt.ordinal_day() / 365 - c("release_year"),
    )
    # Where no referrer shows links, a step at a human's pace stands for one.
    link_count = pl.when("links_visible").then("followed_links").otherwise("paced_steps")
    follows = (link_count > 0) & (link_count * 10 >= c("steps")) & (c("hasty_steps") <= 2 + c("paced_steps"))
    follows &= c("loads_assets") | (c("unused_bursts") <= 2 * link_count)
    is_browsing = c("is_active") & (c("loads_assets") | (c("followed_links") > 0))
    is_shared_address = is_browsing.sum().over("day", "address") >= MIN_SHARED_ADDRESS_BROWSERS
    has_most_fetches = c("fetches") * 2 > (c("fetches") * c("is_active")).sum().over("day")
    visits = visits.with_columns(
        behaviour=pl.when(follows)
        .then(pl.lit("follows links", BEHAVIOUR))
        .when(c("steps") + c("unused_bursts") > 0)
        .then(pl.lit("several pages", BEHAVIOUR))
        .otherwise(pl.lit("one page", BEHAVIOUR)),
        source=pl.when("known_source")
        .then(pl.lit("known", SOURCE))
        .when("is_internal")
        .then(pl.lit("internal", SOURCE))
        .when(c("referrer_host").is_null())
        .then(pl.lit("direct", SOURCE))
        .otherwise(pl.lit("other", SOURCE)),
        is_outdated=(c("age") >= OUTDATED_YEARS).fill_null(False),
        age_class=pl.sum_horizontal(c("age") >= years for years in AGE_CLASS_YEARS),
        is_browsing=is_browsing,
        is_crowded=is_shared_address | (c("agent").is_null() & has_most_fetches & (c("assets") > 100)),
    )
    is_group = (c("clients") >= MIN_SHARED_CLIENTS) & (c("followed_links") * 5 >= c("arrivals"))
    return visits.with_columns(is_shared=c("is_browsing") & (c("is_crowded") | is_group))


def _spans_midnight(visits: pl.DataFrame, queried: pl.Expr, rules: Rules) -> pl.Series:
    """Whether a `queried` visit goes on across midnight, so that neither day shows all of its session."""
    idle_time = timedelta(minutes=rules.idle_minutes)
    rows = visits.select("visitor", "day", "first_time", "last_time", "landing")
    rows = add_adjacent_days(rows, "visitor", rows.filter(visits.select(queried)[:, 0]))
    continues = (c("landing") != c("landing_before")) & (c("first_time") - c("last_time_before") <= idle_time)
    is_continued = (c("landing") != c("landing_after")) & (c("first_time_after") - c("last_time") <= idle_time)
    return rows.select((continues | is_continued).fill_null(False))[:, 0]


def _apply_weight(test: pl.Expr | pl.Series, weight: float) -> pl.Expr:
    return pl.when(test).then(weight).otherwise(0.0)


def _is_regular(click_count: int) -> pl.Expr:
    return (c("regular_clicks") >= click_count) & (c("regular_clicks") >= 0.8 * (c("clicks") - 2.0))


def _get_own_signals() -> list[Signal]:
    """Signals in a visit's own requests. They say nothing of a visitor that may be many people."""
    shows_nothing, follows = ~c("shows_pages"), c("behaviour") == "follows links"
    # Without referrers, a page's images and calls cannot be told from clicks.
    are_clicks_certain = (c("assets") == 0) | c("has_referrers")
    probes = (c("probes") >= 3) | (shows_nothing & ((c("probes") >= 2) | (c("misses") >= 5 + c("fetches"))))
    reads_robots = c("robots_time").is_not_null() & ((c("assets") == 0) | (c("robots_time") <= c("first_time")))
    is_forged = (c("foreign_styles") >= 3) & (c("steps") >= 2) & (c("cited_fetches") * 5 < c("clicks").clip(1))
    scans_links = (c("arrival_bursts") > 0) & c("links_visible") & ~follows
    is_timed = are_clicks_certain & (c("followed_links") * 2 < c("clicks")) & _is_regular(20)
    duration = (c("last_time") - c("first_time")).dt.total_seconds()
    is_rushed = (c("linking_pages") >= 3) & (duration < 2 * c("linking_pages"))
    decisive = [
        (Reason.PROBING, "probed for files", probes),
        (Reason.ROBOTS, "read robots.txt", reads_robots),
        (Reason.PACE, "opened a new page every second", are_clicks_certain & (c("bursts") > 0)),
        (Reason.PACE, "opened several pages at once with no link, as a mail gateway does", scans_links),
        (Reason.LENGTH, "opened hundreds of pages", (c("new_pages") >= 500) | (c("clicks") >= 1000) & ~follows),
        (Reason.REGULAR, "came at regular intervals", is_timed),
        (Reason.FORGED, "gave another site as the referrer of styles", is_forged),
    ]
    return [
        *(
            Signal(reason, text, _apply_weight(test & ~c("is_shared"), DECISIVE_WEIGHT))
            for reason, text, test in decisive
        ),
        Signal(
            Reason.PROBING, "requested a URL that scanners try", _apply_weight(shows_nothing & (c("probes") > 0), -3)
        ),
        Signal(Reason.PACE, "spent under 2 seconds a page throughout", _apply_weight(is_rushed & ~c("is_shared"), -5)),
        Signal(None, "loaded assets", _apply_weight(c("loads_assets"), 1)),
        Signal(None, "followed links at a human pace", _apply_weight(follows, 1)),
    ]


def _get_context_signals(visits: pl.DataFrame) -> list[Signal]:
    """Signals that depend on other visits, or on how the site's humans behave."""
    lacks_assets, follows = c("lacks_assets"), c("behaviour") == "follows links"
    browsers = count_in_window(
        visits, ["host"], all=c("is_browsing"), odd=c("is_browsing") & c("odd"), old=c("is_browsing") & c("is_outdated")
    )
    is_odd = c("odd") & ~follows & ~c("shows_pages") & (browsers["all"] >= 3 + 2 * browsers["odd"])
    is_known = (browsers["all"] >= cohorts.MIN_VERIFIED) | visits["assets_visible"]
    is_old_unusual = pl.lit(is_known & (browsers["all"] >= 2 * browsers["old"]))
    is_obsolete = is_old_unusual & (c("age") >= OBSOLETE_YEARS)
    is_spam_landing = map_distinct(
        visits["referrer_host"], lambda hosts: hosts.str.contains(SPAM_HOST_PATTERN).to_frame()
    )[:, 0]
    visits = visits.with_columns(is_spam_landing=is_spam_landing & (visits["landing"] == "/") & (visits["steps"] == 0))
    spam_counts = count_in_window(visits, ["referrer_host"], c("is_spam_landing"), landings=c("is_spam_landing"))
    was_suspect = exists_in_window(visits, "visitor", c("is_suspect"), lacks_assets)
    has_bot_address = exists_in_window(visits, "address", c("declared"), lacks_assets & ~c("is_crowded"))
    is_hasty = (c("hasty_steps") >= 3) & (c("hasty_steps") > c("paced_steps"))
    return [
        Signal(
            Reason.NO_ASSETS,
            "loaded no asset",
            _apply_weight(lacks_assets, -0.9) + _apply_weight(lacks_assets & c("has_referrers"), -0.8),
        ),
        Signal(Reason.PACE, "took most steps in under 2 seconds", _apply_weight(lacks_assets & is_hasty, -3)),
        Signal(Reason.LENGTH, "opened 50 pages or more", _apply_weight(lacks_assets & (c("new_pages") >= 50), -3)),
        Signal(Reason.REGULAR, "kept equal gaps", _apply_weight(lacks_assets & _is_regular(10), -3)),
        Signal(Reason.KNOWN, "acted as a bot on another day", _apply_weight(was_suspect, -3)),
        Signal(Reason.NEIGHBOUR, "shares its address with a declared bot", _apply_weight(has_bot_address, -3)),
        Signal(Reason.ODD_AGENT, "has no browser's agent", _apply_weight(is_odd, -4)),
        Signal(
            Reason.OUTDATED,
            f"has a browser over {OUTDATED_YEARS} years old",
            _apply_weight(is_old_unusual & c("is_outdated"), -1),
        ),
        Signal(Reason.OUTDATED, f"has a browser over {OBSOLETE_YEARS} years old", _apply_weight(is_obsolete, -2.5)),
        Signal(
            Reason.SPAM,
            "came from a spam trade's host",
            _apply_weight(visits["is_spam_landing"] & (spam_counts["landings"] >= 5), -4),
        ),
    ]


def _get_cohort_signals(visits: pl.DataFrame) -> list[Signal]:
    """A cohort's weight is the logarithm of its human share. Cohorts overlap, so only the smallest share counts."""
    by_behaviour, by_links, by_agent, by_referrer = call_in_threads(
        partial(cohorts.compare_assets_by_behaviour, visits),
        partial(cohorts.compare_links, visits),
        partial(cohorts.compare_assets_by, visits, "browser"),
        partial(cohorts.compare_assets_by, visits, "referrer_host"),
    )
    shares = visits.select(
        agent=pl.when(c("agent").is_not_null()).then(by_agent),
        referrer=pl.when(c("source") == "other").then(by_referrer),
        behaviour=by_behaviour,
        links=by_links,
    )
    weights = shares.select(pl.all().log().fill_null(0))
    # Following no link must outweigh having loaded assets. For an up-to-date browser it only raises a doubt.
    # The site's own audience sets what is up to date, as it may lag in a company.
    is_reference = c("is_follower") & c("loads_assets")
    days_old = (c("age").fill_null(0) * 365).cast(pl.Int64)
    reference = count_in_window(visits, ["host"], count=is_reference, days=days_old * is_reference)
    is_stale = c("age") - pl.lit(reference["days"] / reference["count"] / 365).fill_nan(0) >= AGE_CLASS_YEARS[0]
    min_weight = visits.select(pl.when(is_stale).then(DECISIVE_WEIGHT).otherwise(-PRIOR_LOG_ODDS))[:, 0]
    weights = weights.with_columns((c("links") * 3).clip(min_weight))
    cohort_weight = weights.min_horizontal()
    descriptions = {
        "referrer": (Reason.SPAM, "most visits from its referrer load no asset"),
        "agent": (Reason.HERD, "most visits with its agent load no asset"),
        "behaviour": (Reason.NO_ASSETS, "more visits like it load no asset than humans explain"),
        "links": (Reason.NO_LINKS, "hardly any visit like it follows a link"),
    }
    # The most specific cohort that is mostly bots explains the weight.
    names = list(descriptions)
    tests = [*(c(name) < math.log(0.5) for name in names), *(c(name) == cohort_weight for name in names)]
    cause = weights.select(pl.coalesce(pl.when(test).then(n % len(names)) for n, test in enumerate(tests)))[:, 0]
    return [Signal(*descriptions[name], pl.lit(cohort_weight * (cause == n))) for n, name in enumerate(names)]


def _weigh_signals(visits: pl.DataFrame, signals: list[Signal]) -> pl.DataFrame:
    weights = visits.select(c("day").alias("_"), *(signal.weight.alias(str(n)) for n, signal in enumerate(signals)))
    columns = [c(str(number)) for number in range(len(signals))]
    is_eligible = ~visits["declared"] & ~visits["allowlisted"]
    weights = weights.with_row_index().with_columns(log_odds=pl.sum_horizontal(PRIOR_LOG_ODDS, *columns))
    low_weights = weights.filter(is_eligible, c("log_odds") < VERIFIED_LOG_ODDS)
    strongest, pairs = pl.min_horizontal(0.0, *columns), list(zip(signals, columns, strict=True))
    reasons = [pl.when(column == strongest).then(to_reason_literal(signal.reason)) for signal, column in pairs]
    texts = [pl.when(column != 0).then(pl.lit(signal.description)) for signal, column in pairs]
    results = low_weights.select(
        "index",
        label=pl.when(c("log_odds") < 0).then(pl.coalesce(*reasons, to_reason_literal(None))),
        is_unverified=c("log_odds") >= 0,
        explanation=pl.concat_str(*texts, pl.lit(None, pl.String), separator="; ", ignore_nulls=True).cast(
            pl.Categorical
        ),
    )
    visits = visits.with_row_index().join(results, on="index", how="left", maintain_order="left").drop("index")
    return visits.with_columns(c("is_unverified").fill_null(False) & c("is_active"))


def _label_staff(visits: pl.DataFrame) -> pl.DataFrame:
    """Label the visitors who use staff pages. Where one may be several people, only those pages are left out."""
    uses_admin = (c("admin_views") > 0) & ~c("declared") & ~c("allowlisted")
    max_staff = MIN_SHARED_ADDRESS_BROWSERS + MAX_STAFF_SHARE * c("is_browsing").sum().over("day")
    min_arrivals = pl.when("is_crowded").then(MIN_SHARED_CLIENTS).otherwise(MIN_SHARED_ARRIVALS)
    visits = visits.with_columns(
        uses_admin=uses_admin & (uses_admin.sum().over("day") <= max_staff),
        is_group=(c("clients") >= MIN_SHARED_CLIENTS) | (c("arrivals") >= min_arrivals + c("admin_views")),
    )
    is_individual = ~c("is_group") & ~c("declared") & ~c("allowlisted") & c("label").is_null()
    was_staff = exists_in_window(visits, "visitor", c("uses_admin") & ~c("is_group") & ~c("is_crowded"), is_individual)
    is_staff = is_individual & (c("uses_admin") | was_staff)
    return visits.with_columns(
        label=pl.when(is_staff).then(to_reason_literal(Reason.STAFF)).otherwise("label"),
        is_unverified=c("is_unverified") & ~is_staff,
        explanation=pl.when(is_staff).then(pl.lit("used a staff page", pl.Categorical)).otherwise("explanation"),
        is_partly_staff=c("uses_admin") & c("is_group") & c("label").is_null(),
    )
