"""Summarizing each visit, which is one visitor on one day, as the counts that bot detection uses."""

import polars as pl

from webmine.core.base.groups import NONE, aggregate_runs, find_in_run, is_first_in_run, starts_run
from webmine.core.base.outcomes import Reason
from webmine.core.classification.navigation.streams import BEACON, FETCH, ICON, PREFETCH, SECOND
from webmine.core.classification.request_attributes import to_reason_literal
from webmine.core.classification.rules import Rules
from webmine.core.classification.url_kinds import RENDERING_KINDS

MIN_HUMAN_GAP = 2 * SECOND  # between two pages
BURST_SIZE = 30  # no human opens this many new pages in as many seconds
ARRIVAL_BURST_SIZE, ARRIVAL_BURST_TIME = 4, 3 * SECOND
MAX_GAP_VARIATION = 0.03  # between consecutive gaps that count as equal
MAX_RESPONSE_BYTES = 2**37  # larger sizes are clipped, so that the sum of DAY_REQUESTS sizes fits in 64 bits

_COUNTS = {
    "requests": "all requests",
    "assets": "styles, scripts and images that were loaded, or that a page of the site requested",
    "cited_assets": "those with a referrer",
    "foreign_styles": "styles and scripts whose referrer is a search engine, or names some page",
    "moved_requests": "those from another address than the visitor's own",
    "calls": "feeds and background calls",
    "posts": "POST requests",
    "misses": "missing URLs that it requested with no referrer",
    "probes": "URLs that scanners try, if missing, forbidden, or never meant for visitors",
    "admin_views": "fetches of staff pages",
    "icons": "icon requests that cite a page",
    "beacons": "reports by the view script",
    "clients": "distinct browsers, as `shared_addresses` separates them",
    "cited_pages": "distinct pages that its requests cite",
    "unused_bursts": "pages that were fetched several at once, and never cited",
    "fetches": "of pages and their data",
    "cited_fetches": "those that a later request cites",
    "linking_pages": "distinct pages that they cite",
    "revalidations": "those answered with 304",
    "clicks": "those that a page cannot have made by itself",
    "new_pages": "clicks on a page for the first time",
    "arrivals": "clicks with no referrer on the site",
    "steps": "clicks on another page than the one before",
    "paced_steps": "steps at a human's pace",
    "hasty_steps": "steps that were quicker",
    "followed_links": "fetches at a human's pace whose referrer the client had fetched",
    "bursts": "new pages that end a burst",
    "arrival_bursts": "arrivals on a new page that end a burst of those",
    "regular_clicks": "clicks after the same gap as the one before",
}
VISITS = pl.Schema(
    {
        "day": pl.Date(),
        "visitor": pl.UInt64(),
        "address": pl.UInt64(),
        "browser": pl.UInt64(),
        "agent": pl.Categorical(),
        **dict.fromkeys(("declared", "denylisted", "allowlisted", "odd", "has_referrers", "local"), pl.Boolean()),
        **dict.fromkeys(("first_time", "last_time", "robots_time"), pl.Datetime("us", "UTC")),
        **dict.fromkeys(("host", "landing", "referrer_host"), pl.Categorical()),  # of its first fetch
        "known_source": pl.Boolean(),  # it came from a search engine or a network
        "is_internal": pl.Boolean(),  # its first fetch has a referrer on the site
        "has_query": pl.Boolean(),  # its first fetch has one
        "embedded_template": pl.Categorical(),  # of its first fetch that a page may have made by itself
        "bytes": pl.UInt64(),
        **dict.fromkeys(_COUNTS, pl.UInt32()),
    }
)
_FETCH_COLUMNS = [
    *("visit", "stream", "time", "role", "page", "referrer", "status", "template"),
    *("is_internal", "is_cited", "is_burst", "is_immediate", "is_in_run"),
]

c = pl.col


def summarize_visits(requests: pl.DataFrame, streams: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    """Return a row as in VISITS for each visit of the described `requests`, whose stream rows are `streams`."""
    visits = _count_requests(requests)
    for counts in (
        _count_rare_requests(requests),
        _count_stream_rows(streams, rules),
        _get_landings(requests, streams),
    ):
        visits = visits.join(counts, on="visit", how="left")
    visits = visits.with_columns(c(*_COUNTS).fill_null(0), c("known_source", "is_internal").fill_null(False))
    return visits.select(c(name).cast(dtype) for name, dtype in VISITS.items())


def _count_requests(requests: pl.DataFrame) -> pl.DataFrame:
    is_asset = c("kind").is_in(RENDERING_KINDS) & ((c("status") < 400) | c("cites_page")) & ~c("known_source")
    cites_path = c("referrer_host").is_not_null() & ~c("origin_only")
    rows = requests.select(
        *("visit", "day", "visitor", "address", "browser", "agent", "odd", "denylisted", "local"),
        requests=True,
        moved_requests="has_moved",
        bytes=c("size").clip(0, MAX_RESPONSE_BYTES),
        declared=c("reason") <= to_reason_literal(Reason.DECLARED),
        calls=c("reason") == Reason.CALL.name,
        allowlisted=c("allowlisted") | (c("person").is_not_null() & c("agent").is_null()),
        has_referrers=c("referrer").is_not_null(),
        assets=is_asset,
        cited_assets=is_asset & c("referrer_host").is_not_null(),
        foreign_styles=(c("kind") == "style") & (c("known_source") | cites_path),
    )
    firsts, minima = ["day", "visitor", "agent"], ["address", "browser", "declared", "odd"]
    maxima = ["allowlisted", "denylisted", "has_referrers", "local"]
    runs = aggregate_runs(rows, "visit", firsts, minima, maxima)  # a visit whose address changes has several
    return runs.group_by("visit").agg(
        pl.first(*firsts), pl.min(*minima), pl.max(*maxima), pl.exclude("visit", *firsts, *minima, *maxima).sum()
    )


def _count_rare_requests(requests: pl.DataFrame) -> pl.DataFrame:
    status = c("status")
    tests = {
        "posts": c("method") == "POST",
        "admin_views": c("admin") & (c("reason") == Reason.VIEW.name),
        "robots": c("robots"),
        "probes": (c("probe") & status.is_between(400, 499)) | (c("exploit") & ~c("is_internal")),
        "misses": (status == 404) & c("referrer_host").is_null() & ~c("kind").is_in(["icon", *RENDERING_KINDS]),
    }
    rows = requests.select("visit", "time", "key", "is_beacon", **tests)
    return (
        rows.filter(pl.any_horizontal(*tests), ~c("is_beacon"))
        .group_by("visit")
        .agg(
            pl.sum("posts", "admin_views"),
            *(c("key").filter(name).n_unique().alias(name) for name in ("probes", "misses")),
            robots_time=c("time").filter("robots").min(),
        )
    )


def _count_stream_rows(streams: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    is_fetch, has_referrer = c("role") <= PREFETCH, c("referrer") != NONE
    counts = streams.select(
        "visit",
        icons=(c("role") == ICON) & has_referrer,
        beacons=c("role") == BEACON,
        clients=starts_run("stream"),
        cited_pages=is_first_in_run(streams, "visit", "referrer"),
    )
    # An unused fetch by a prefetch proxy says nothing of any visitor.
    fetches = streams.select(_FETCH_COLUMNS).filter(is_fetch, (c("role") == FETCH) | c("is_cited") | c("is_internal"))
    is_paced = _get_gap().is_between(MIN_HUMAN_GAP, 60 * SECOND * rules.idle_minutes)
    has_parent = ~has_referrer | (find_in_run(fetches, "visit", "page", "referrer") != NONE)
    is_automatic = c("is_internal") & (c("referrer") != c("page")) & ~c("is_cited")
    fetch_counts = fetches.select(
        "visit",
        fetches=True,
        cited_fetches="is_cited",
        linking_pages=is_first_in_run(fetches, "visit", "referrer"),
        revalidations=c("status") == 304,
        unused_bursts=c("is_burst") & ~c("is_cited"),
        followed_links=c("is_internal") & has_parent & (c("referrer") != c("page")) & is_paced & ~c("is_in_run"),
    )
    clicks = fetches.filter(c("role") == FETCH, ~(is_automatic & (c("is_burst") | c("is_immediate") | c("is_in_run"))))
    is_step = c("page") != c("page").shift()
    click_counts = clicks.select(
        "visit",
        clicks=True,
        arrivals=~c("is_internal"),
        steps=is_step & _get_gap().is_not_null(),
        paced_steps=is_step & is_paced,
        hasty_steps=is_step & (_get_gap() < MIN_HUMAN_GAP),
        regular_clicks=(_get_gap() >= MIN_HUMAN_GAP) & (_get_gap().diff().abs() <= MAX_GAP_VARIATION * _get_gap()),
    )
    new_pages = clicks.filter(is_first_in_run(clicks, "visit", "page"))
    bursts = new_pages.select("visit", new_pages=True, bursts=_get_gap(BURST_SIZE) <= BURST_SIZE * SECOND)
    arrival_bursts = new_pages.filter(~c("is_internal")).sort("visit", "time").with_columns(stream="visit")
    arrival_bursts = arrival_bursts.select(
        "visit", arrival_bursts=_get_gap(ARRIVAL_BURST_SIZE - 1) <= ARRIVAL_BURST_TIME
    )
    totals = aggregate_runs(counts, "visit")
    for more_counts in (fetch_counts, click_counts, bursts, arrival_bursts):
        totals = totals.join(aggregate_runs(more_counts, "visit"), on="visit", how="left")
    embedded = (
        fetches.filter(is_automatic, "is_immediate").group_by("visit").agg(embedded_template=pl.first("template"))
    )
    return totals.join(embedded, on="visit", how="left")


def _get_gap(row_count: int = 1) -> pl.Expr:
    """The time since the row that is `row_count` earlier in the same stream, or null."""
    return pl.when(c("stream") == c("stream").shift(row_count)).then(c("time").diff(row_count))


def _get_landings(requests: pl.DataFrame, streams: pl.DataFrame) -> pl.DataFrame:
    fetches = streams.select("visit", "row", "time", "role").filter(c("role") <= PREFETCH)
    ends = aggregate_runs(fetches.drop("role"), "visit", firsts=["row"], maxima=["time"])
    ends = ends.select("visit", "row", last_time=c("time").cast(pl.Datetime("us", "UTC")))
    landings = requests.select(
        *("host", "referrer_host", "known_source", "is_internal"),
        first_time="time",
        landing="key",
        has_query=c("query").is_not_null(),
    )
    return ends.hstack(landings[ends["row"]])
