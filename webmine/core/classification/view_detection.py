"""The steps of view detection in order: from described requests to streams, and from streams to views."""

from typing import NamedTuple

import polars as pl

from webmine.core.base.frames import gather_and_release, map_distinct
from webmine.core.base.groups import NONE, arg_sort_groups, starts_run
from webmine.core.base.outcomes import Reason
from webmine.core.classification.embedding import demote_embedded
from webmine.core.classification.navigation.address_changes import find_address_changes
from webmine.core.classification.navigation.fetches import FORWARD_TIME, describe_fetches
from webmine.core.classification.navigation.page_views import detect_views
from webmine.core.classification.navigation.prefetching import add_view_decisions
from webmine.core.classification.navigation.shared_addresses import assign_clients
from webmine.core.classification.navigation.streams import (
    BEACON,
    FETCH,
    PREFETCH,
    SECOND,
    arg_sort_causally,
    is_fetch,
    select_stream_rows,
)
from webmine.core.classification.referrers import add_referrer_flags, count_citing_visitors
from webmine.core.classification.request_attributes import REASON, apply_visitor_lists, to_reason_literal
from webmine.core.classification.rules import Rules
from webmine.core.classification.site_settings import InferredSiteSettings

MIN_PROXY_LANDINGS = 3

c = pl.col


class ViewDetection(NamedTuple):
    views: pl.DataFrame
    reasons: pl.Series  # for each request; null where its provisional reason stands
    clients: pl.Series  # for each request


def build_streams(requests: pl.DataFrame, rules: Rules) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Return `requests` with their final visitors, their ordered stream rows, and `count_citing_visitors` of them.

    `requests` must be grouped by visit, as from `describe_requests`.
    """
    idle_time = rules.idle_minutes * 60 * SECOND
    day_id = c("day").to_physical().hash(seed=1)
    requests = requests.with_columns(
        is_fetch=is_fetch(),
        day_id=day_id,
        # Addresses are linked within one agent and day, unless the log identifies the visitor or has no agent.
        agent_day=pl.when(c("is_identified") | c("agent").is_null()).then("visit").otherwise(c("browser").xor(day_id)),
    )
    cited_hosts = count_citing_visitors(requests)
    requests = add_referrer_flags(requests, cited_hosts)
    rows = select_stream_rows(requests)
    requests, rows = _apply_address_changes(requests, rows, find_address_changes(rows, idle_time))
    # Memory peaks here, so columns are dropped as early as possible, and reordered one at a time.
    requests = requests.drop("agent_day", "day_id")
    order = arg_sort_causally(rows)
    rows = rows.drop("agent_day", "raw_referrer", "host")
    rows = assign_clients(gather_and_release(rows, order), idle_time)
    if rows["client"].max():
        rows = gather_and_release(rows, arg_sort_groups(rows, "visit", "client"))
    starts_stream = starts_run("visit") | starts_run("client")
    rows = describe_fetches(rows.with_columns(stream=starts_stream.cum_sum()), idle_time)
    rows = rows.drop("has_cache_buster")
    rows = rows.hstack(requests.select("template", "referrer_template", "family")[rows["row"]])
    return apply_visitor_lists(requests, rules), rows, cited_hosts


def _apply_address_changes(
    requests: pl.DataFrame, rows: pl.DataFrame, changes: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    if changes.is_empty():
        return requests.with_columns(has_moved=False), rows
    owner_rows = pl.int_range(len(requests), dtype=pl.UInt32, eager=True).scatter(changes["row"], changes["owner_row"])
    requests = requests.with_columns(
        c("visitor", "visit", "address", "country").gather(owner_rows),
        has_moved=c("address") != c("address").gather(owner_rows),
    )
    rows = rows.with_columns(visit=requests["visit"][rows["row"]])
    unused_rows = _find_unused_proxy_fetches(requests, rows, changes.filter("is_adopted")["row"])
    is_unused = pl.int_range(pl.len(), dtype=pl.UInt32).is_in(unused_rows.implode())
    requests = requests.with_columns(
        reason=pl.when(is_unused).then(to_reason_literal(Reason.PREFETCH)).otherwise("reason")
    )
    return requests, rows.with_columns(
        role=pl.when(c("row").is_in(unused_rows.implode())).then(PREFETCH).otherwise("role")
    )


def _find_unused_proxy_fetches(requests: pl.DataFrame, rows: pl.DataFrame, adopted_rows: pl.Series) -> pl.Series:
    """Return the rows of unused fetches by a prefetch proxy whose addresses are not known.

    A day has such a proxy if Chrome's landings from Google are often shown at another address, and others are not.
    Its unused fetches are the landings of that kind from addresses that cite no page at all.
    """
    is_citing = c("visit").is_in(c("visit").filter(c("referrer") != NONE).implode())
    landings = rows.with_columns(is_citing=is_citing).filter(c("role") == FETCH, ~c("is_internal"))
    sources = requests.select("family", "referrer_host")[landings["row"]]
    from_google = map_distinct(sources["referrer_host"], lambda hosts: hosts.str.starts_with("google.").to_frame())[
        :, 0
    ]
    is_eligible, is_adopted = c("is_eligible"), c("row").is_in(adopted_rows.implode())
    landings = landings.with_columns(is_eligible=(from_google & (sources["family"] == "Chrome")).fill_null(False))

    def get_adopted_share(test: pl.Expr) -> pl.Expr:
        return (test & is_adopted).sum() / ((test & c("is_citing")).sum() + 1)

    has_proxy = (is_eligible & is_adopted).sum() >= MIN_PROXY_LANDINGS
    has_proxy &= get_adopted_share(is_eligible) >= 0.1 + 3 * get_adopted_share(~is_eligible)
    return landings.filter(has_proxy.over("day"), is_eligible, ~c("is_citing"))["row"]


def detect_page_views(
    requests: pl.DataFrame,
    streams: pl.DataFrame,
    site_settings: InferredSiteSettings,
    prefetch_settings: pl.DataFrame,
    rules: Rules,
) -> ViewDetection:
    """Find the views of the visitors whose `requests` are `by_human`."""
    idle_time = rules.idle_minutes * 60 * SECOND
    rows = streams.hstack(requests.select("by_human", "pinned")[streams["row"]]).filter("by_human")
    rows = _mark_beacon_sessions(demote_embedded(rows, site_settings), idle_time)
    rows = add_view_decisions(rows, prefetch_settings)
    views = _merge_forwarders(detect_views(rows, idle_time), rows, site_settings)
    return ViewDetection(
        views=_describe_views(views, rows, requests),
        reasons=_get_line_reasons(views, rows, len(requests)),
        clients=pl.zeros(len(requests), pl.UInt32, eager=True).scatter(rows["row"], rows["client"]),
    )


def _mark_beacon_sessions(rows: pl.DataFrame, idle_time: int) -> pl.DataFrame:
    """Add `has_beacons`: the row is in a run of activity in which the view script reports the views."""
    if not (rows["role"] == BEACON).any():
        return rows.with_columns(has_beacons=False)
    starts_activity = starts_run("stream") | (c("time").diff() > idle_time)
    return rows.with_columns(has_beacons=(c("role") == BEACON).any().over(starts_activity.cum_sum()))


def _merge_forwarders(views: pl.DataFrame, rows: pl.DataFrame, settings: InferredSiteSettings) -> pl.DataFrame:
    """Drop each view of a forwarder that another follows at once. That one takes its time and its `entry` row."""
    sources = rows.select("stream", "template")[views["source"]]
    views = views.hstack(sources).with_columns(entry="source")
    if not settings.forwarders:
        return views.with_columns(is_forward=False)
    is_followed = (c("stream").diff(-1) == 0) & (-c("time").diff(-1) <= FORWARD_TIME)
    is_forward = is_followed & (c("evidence") == "request") & c("template").is_in(settings.forwarders)
    views = views.with_columns(is_forward=is_forward.fill_null(False))
    return views.with_columns(pl.when(~c("is_forward").shift(fill_value=False)).then(c("entry", "time")).forward_fill())


def _describe_views(views: pl.DataFrame, rows: pl.DataFrame, requests: pl.DataFrame) -> pl.DataFrame:
    """Return the views' visitors, times and pages, and the referrers and queries with which they were entered."""
    views = views.filter(~c("is_forward"))
    names = ("page", "key", "query")
    sources = requests.select(
        *("day", "visitor", "is_unverified", "device", "agent", "country", "status", *names),
        *("host", "referrer_host", "cites_logged_host", "beacon_return"),
        *(f"referrer_{name}" for name in names),
    )[rows["row"][views["source"]]]
    entries = requests.select(
        entry_query="query",
        origin=pl.when("is_beacon").then("beacon_source").otherwise("referrer_host"),
        cited="referrer_key",
        origin_query="referrer_query",
        has_referrer=c("referrer").is_not_null() | c("is_beacon"),
    )[rows["row"][views["entry"]]]
    from_referrer, index = c("from_referrer"), pl.int_range(pl.len(), dtype=pl.UInt32)
    views = pl.concat([views, sources, entries], how="horizontal").with_columns(
        (pl.when(from_referrer).then(f"referrer_{name}").otherwise(name).alias(name) for name in names),
    )
    return views.select(
        *("day", "visitor", "is_unverified", "device", "agent", "country", "status", "page", "key"),
        *("evidence", "opens_session", "has_referrer"),
        pl.when(~from_referrer).then(c("origin", "cited", "origin_query")),
        host=pl.when(from_referrer & c("cites_logged_host")).then("referrer_host").otherwise("host"),
        query=pl.when(c("entry") != c("source")).then(c("entry_query")).fill_null(c("query")),
        time=c("time").cast(pl.Datetime("us", "UTC")),
        client=pl.lit(rows["client"][views["source"]]),
        sequence=index - pl.when(starts_run("stream") | starts_run("time")).then(index).forward_fill(),
        is_return=c("is_return") | c("beacon_return"),
    )


def _get_line_reasons(views: pl.DataFrame, rows: pl.DataFrame, request_count: int) -> pl.Series:
    lines = views.filter(c("line") != NONE)
    view_reasons = pl.repeat(None, len(rows), dtype=REASON, eager=True).scatter(
        lines["line"],
        lines.select(
            pl.when("is_forward").then(to_reason_literal(Reason.FORWARD)).otherwise(to_reason_literal(Reason.VIEW))
        )[:, 0],
    )
    other_reasons = (
        pl.when("is_embedded")
        .then(to_reason_literal(Reason.EMBEDDED))
        .when("was_fetch", "has_beacons")
        .then(to_reason_literal(Reason.SCRIPTED))
        .when("was_fetch")
        .then(to_reason_literal(Reason.PREFETCH))
    )
    reasons = rows.select(pl.lit(view_reasons).fill_null(other_reasons))[:, 0]
    return pl.repeat(None, request_count, dtype=REASON, eager=True).scatter(rows["row"], reasons)
