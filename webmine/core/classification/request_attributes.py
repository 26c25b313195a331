"""The attributes that follow from a single request: its visitor, its page, and its reason if the visitor is human."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import polars as pl

from webmine.core.base.frames import evaluate_distinct, gather_rows, map_distinct
from webmine.core.base.groups import arg_sort_groups
from webmine.core.base.outcomes import Reason
from webmine.core.base.threads import call_in_threads
from webmine.core.classification.agents import describe_agents
from webmine.core.classification.rules import Rules
from webmine.core.classification.url_kinds import URL_KIND
from webmine.core.classification.urls import describe_referrers, describe_urls
from webmine.core.classification.visitor_lists import match_visitor_lists
from webmine.core.logs import hashing
from webmine.core.logs.addresses import normalize_addresses

REASON = pl.Enum([reason.name for reason in Reason])
# Chrome's private prefetch proxy, which fetches Google's results before anyone clicks them.
PREFETCH_PROXY_ADDRESSES = [f"{network}.{host}" for network in ("72.14.201", "193.186.4") for host in range(256)]
_DAY_MULTIPLIER = 0x9E3779B97F4A7C15  # odd, so that each day gives another visit id


def describe_requests(requests: pl.DataFrame, rules: Rules, site_key: bytes) -> pl.DataFrame:
    """Add each request's URL, referrer and agent attributes, `visitor`, `visit` and provisional `reason`.

    `requests` are as stored, with their `day`. A visit is one visitor on one day. The result is grouped by visit.
    """
    if rules.merge_case and not requests["caseless"].any():
        rules = replace(rules, merge_case=False)
    attributes = call_in_threads(
        partial(evaluate_distinct, requests["url"], partial(describe_urls, rules)),
        partial(evaluate_distinct, requests["referrer"], partial(describe_referrers, rules)),
        partial(evaluate_distinct, requests["agent"], describe_agents),
    )
    agents, agent_indices = attributes[-1]
    requests = _apply_time_zone(requests, rules.zone).with_columns(agents["browser"][agent_indices])
    identity = requests.select(identity=get_logged_identity(rules)).to_series()
    requests = requests.with_columns(visitor=pl.coalesce(identity, _get_client()), is_identified=identity.is_not_null())
    requests = requests.with_columns(visit=get_visit_id())
    order = arg_sort_groups(requests, "visit", "time")
    requests = gather_rows(requests, order).with_columns(
        column
        for rows, indices in attributes
        for column in gather_rows(rows.drop("browser", strict=False), indices[order])
    )
    requests = _fold_case(requests, rules)
    single_addresses = [address for address in rules.excluded_addresses if "/" not in address]
    is_in_range = pl.col("barred").fill_null(False) & bool(rules.excluded_ranges)
    is_prefetch_proxy = requests.select(_has_address(PREFETCH_PROXY_ADDRESSES, site_key)).to_series()
    requests = requests.with_columns(
        country=pl.when(~is_prefetch_proxy).then("country"),
        declared=pl.col("declared") & ~_match_lists(requests, rules, _get_client())[0],
        kind=_get_hinted_kind(),
        excluded=pl.col("excluded") | is_in_range | _has_address(single_addresses, site_key),
        is_prefetch=(pl.col("hint") == "prefetch").fill_null(False) | is_prefetch_proxy,
    )
    return requests.with_columns(reason=select_first_reason(_get_reason_tests(), Reason.VIEW))


def apply_visitor_lists(requests: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    """Add `allowlisted` and `denylisted`, and set the reason of denylisted visitors and declared bots."""
    allowlisted, denylisted = _match_lists(requests, rules, pl.col("visitor"))
    requests = requests.with_columns(allowlisted=allowlisted, denylisted=denylisted)
    tests = {Reason.NAMED: pl.col("denylisted"), Reason.DECLARED: pl.col("declared") & ~pl.col("allowlisted")}
    return requests.with_columns(reason=select_first_reason(tests).fill_null(pl.col("reason")))


def get_visit_id() -> pl.Expr:
    day = pl.col("day").to_physical().cast(pl.Int64).reinterpret(signed=False)
    return pl.col("visitor").xor(day * pl.lit(_DAY_MULTIPLIER, pl.UInt64))


def hash_within(group: str, column: str) -> pl.Expr:
    """Return a hash of the id column `group` and `column`. It is valid in this process only, so do not store it."""
    return pl.col(group).xor(pl.col(column).to_physical().hash())


def to_reason_literal(reason: Reason | None) -> pl.Expr:
    return pl.lit(reason and reason.name, REASON)


def select_first_reason(tests: Mapping[Reason, pl.Expr], default: Reason | None = None) -> pl.Expr:
    """Return the first member of `Reason` whose predicate in `tests` is true, or else `default`."""
    selected = to_reason_literal(default)
    for reason in reversed(Reason):
        if reason in tests:
            selected = pl.when(tests[reason]).then(to_reason_literal(reason)).otherwise(selected)
    return selected


def _get_reason_tests() -> dict[Reason, pl.Expr]:
    status, method, kind = pl.col("status"), pl.col("method"), pl.col("kind")
    cites_worker = pl.col("referrer_is_script") & ~pl.col("known_source")  # a service worker fills its cache
    tests = {
        Reason.NOT_FOUND: (status == 404) | (status == 410),
        Reason.SERVER_ERROR: status >= 500,
        Reason.REFUSED: status >= 400,
        Reason.REDIRECT: (status >= 300) & (status != 304),
        Reason.CALL: kind == "call",
        Reason.DOWNLOAD: kind == "download",
        Reason.ASSET: kind != "page",
        Reason.POST: method == "POST",
        Reason.METHOD: method != "GET",
        Reason.PARTIAL: (status != 200) & (status != 203) & (status != 304),
        Reason.PREFETCH: pl.col("is_prefetch") | pl.col("is_data") | cites_worker,
    }
    # A beacon counts whatever its method, and whatever the server answers.
    tests = {reason: test & ~pl.col("is_beacon") for reason, test in tests.items()}
    return tests | {Reason.MARKED: kind == "marked", Reason.EXCLUDED: pl.col("excluded")}


def _get_hinted_kind() -> pl.Expr:
    """Logged headers take precedence over the URL, but not over the owner's rules. A data URL has its page's kind."""
    kind, hint = pl.col("kind"), pl.col("hint")
    return (
        pl.when(pl.col("pinned") | pl.col("is_data"))
        .then(kind)
        .when(kind.is_in(["style", "image", "file"]), hint == "page", pl.col("status") == 200)
        .then(pl.lit("page", URL_KIND))
        .when(kind == "page", hint == "asset")
        .then(pl.lit("file", URL_KIND))
        .when(kind == "page", hint == "download")
        .then(pl.lit("download", URL_KIND))
        .otherwise(kind)
    )


def _get_client() -> pl.Expr:
    return pl.col("address").fill_null(0).xor(pl.col("browser"))


def get_logged_identity(rules: Rules) -> pl.Expr:
    """Return a table's visitor column, or the cookie or user name that `rules.visitor` selects."""
    if rules.visitor == "address":
        return pl.col("person")
    # A first request comes before the cookie or the log-in that names its visitor.
    identity = pl.col(rules.visitor).backward_fill().forward_fill()
    return pl.coalesce("person", identity.over("day", _get_client(), order_by=["time", rules.visitor]))


def _fold_case(requests: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    if not rules.merge_case:
        return requests

    def to_lowercase(keys: pl.Series) -> pl.DataFrame:
        return keys.str.to_lowercase().cast(pl.Categorical).to_frame()

    return requests.with_columns(
        pl.when("caseless").then(map_distinct(requests[name], to_lowercase).to_series()).otherwise(name).alias(name)
        for name in ("key", "referrer_key", "template", "referrer_template")
    )


def _apply_time_zone(requests: pl.DataFrame, zone: str) -> pl.DataFrame:
    if zone == "UTC" or not requests["local"].any():
        return requests
    time, hour = pl.col("time"), pl.duration(hours=1)

    def to_utc(local_time: pl.Expr) -> pl.Expr:
        return local_time.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null").dt.convert_time_zone(
            "UTC"
        )

    utc_time = pl.coalesce(to_utc(time), to_utc(time - hour) + hour, time)  # the second where clocks skip an hour
    return requests.with_columns(time=pl.when("local").then(utc_time).otherwise(time))


def _match_lists(requests: pl.DataFrame, rules: Rules, visitor: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    return match_visitor_lists(requests["agent"], visitor, rules.people, rules.programs)


def _has_address(addresses: list[str], site_key: bytes) -> pl.Expr:
    if not addresses:
        return pl.lit(False)
    hashes = hashing.hash_addresses(normalize_addresses(pl.Series(addresses)), site_key)
    return pl.col("address").is_in(hashes.implode()).fill_null(False)
