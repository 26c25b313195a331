"""Daily visitor counts, from which `quality` assesses the logs."""

from datetime import date

import polars as pl

MIN_SHARED_BROWSERS = 3  # at one address on one day, bots included, for the address to count as shared
MIN_MOVED_REQUESTS = 2  # from other addresses, as through a CDN; a prefetch proxy makes one
MIN_UNUSED_BURSTS = 3  # for a browser to count as prefetching every link in sight
MIN_BLANK_HEADER_CLIENTS = 5  # on one day; if all of them lack a header that they must have sent, it is not logged

c = pl.col


def count_daily_visitors(visits: pl.DataFrame) -> dict[date, dict[str, int]]:
    """Return the counts of each day of the labelled `visits`. The keys are stored, so do not rename them.

    `clients` are all visitors, bots included, and `people` the humans. Of those, `loaders` load assets, `walkers` view
    a second page, and `callers` make background calls.

    A landing is citable if it is its visit's only page, is not `/`, and loaded assets: their referrer names it unless a
    referrer policy truncates that to the origin.
    """
    is_human = (c("fetches") > 0) & c("label").is_null() & ~c("declared")
    is_shared_address = c("is_crowded") | (c("browser").n_unique().over("day", "address") >= MIN_SHARED_BROWSERS)
    is_shared_address |= c("moved_requests") >= MIN_MOVED_REQUESTS
    is_citable = is_human & c("loads_assets") & (c("steps") == 0) & (c("landing") != "/")
    lacks_agent = c("agent").is_null() | _is_blank_all_day(c("agent") == "", expected=c("agent").is_not_null())
    sent_no_referrer = c("referrer_host").is_null() & (c("cited_assets") == 0)
    lacks_referrer = ~c("has_referrers") | _is_blank_all_day(sent_no_referrer, expected=is_human & c("loads_assets"))
    counts = visits.select(
        "day",
        clients=pl.lit(1),
        clients_without_agent=lacks_agent,
        clients_without_referrer=lacks_referrer,
        shared_address_visitors=is_human & c("address").is_not_null() & is_shared_address,
        citable_landings=is_citable & ~lacks_referrer,
        uncited_landings=is_citable & ~lacks_referrer & (c("cited_fetches") == 0),
        people=is_human,
        loaders=is_human & c("loads_assets"),
        walkers=is_human & ((c("paced_steps") > 0) | (c("cited_pages") > 1)),
        prefetchers=is_human & (c("unused_bursts") >= MIN_UNUSED_BURSTS),
        scripted=is_human & (c("beacons") > 0),
        callers=is_human & (c("calls") >= 5),
        with_host=is_human & c("host").is_not_null(),
        zoneless=is_human & c("local"),
        views=c("fetches") * is_human,
        crowded_views=c("fetches") * (is_human & c("is_browsing") & c("is_crowded")),
    )
    return {row.pop("day"): row for row in counts.group_by("day").sum().to_dicts()}


def _is_blank_all_day(is_blank: pl.Expr, expected: pl.Expr) -> pl.Expr:
    """Some servers always write `-` in a header's field. `expected` marks the visits that must have sent the header."""
    return (is_blank.all() & (expected.sum() >= MIN_BLANK_HEADER_CLIENTS)).over("day")
