"""Deciding, from each day's requests alone, which referrers name a page of the site itself.

The requests must be grouped by visit.
"""

import numpy as np
import polars as pl

from webmine.core.base.groups import NONE, aggregate_runs, find_in_run
from webmine.core.classification.request_attributes import hash_within

MIN_MATCHED_SHARE = 0.25  # of the visitors whose referrer is on a host, those who requested that page here
MIN_FULL_REFERRER_SHARE = 0.2  # of visitors; below it, the site's referrer policy sends origins only

c = pl.col


def add_referrer_flags(requests: pl.DataFrame, cited_hosts: pl.DataFrame) -> pl.DataFrame:
    """Add `cites_logged_host`, `is_internal` (the referrer is on any of the site's hosts) and `cites_page`.

    `cited_hosts` is from `count_citing_visitors`.
    An origin-only referrer identifies the root only where the visitor's other referrers could have had a path.
    """
    is_main = (c("matched") == pl.max("matched").over("day")) & (c("matched") > 0)
    matched_hosts = cited_hosts.filter(is_main | (c("matched_paths") >= MIN_MATCHED_SHARE * c("visitors")))
    logged_hosts = requests.select("day_id", "host", "is_fetch").filter("is_fetch").drop_nulls("host")

    def cites_any(hosts: pl.DataFrame, column: str) -> pl.Expr:
        hashes = hosts.select(hash_within("day_id", column).unique())[:, 0]
        return hash_within("day_id", "referrer_host").is_in(hashes.implode()) & ~c("known_source")

    requests = requests.with_columns(cites_logged_host=cites_any(logged_hosts, "host"))
    requests = requests.with_columns(is_internal=c("cites_logged_host") | cites_any(matched_hosts, "referrer_host"))
    cites_page = c("is_internal") & c("referrer_is_page")
    host_code = c("referrer_host").to_physical()
    evidence = requests.select(
        *("visit", "day"),
        cites=cites_page,
        cites_path=cites_page & ~c("origin_only"),
        leaves_root=c("is_fetch") & (c("key") != "/"),
        max_code=pl.when("is_internal").then(host_code).otherwise(0),
        min_code=pl.when("is_internal").then(host_code).otherwise(pl.lit(2**32 - 1, pl.UInt32)),
    )
    visits = aggregate_runs(
        evidence, "visit", ["day"], ["min_code"], ["cites", "cites_path", "leaves_root", "max_code"]
    )
    is_informative = c("cites") & (c("leaves_root") | c("cites_path"))
    sends_paths = (c("cites_path").sum() >= MIN_FULL_REFERRER_SHARE * is_informative.sum()).over("day")
    is_trusted = visits.select(sends_paths & (c("max_code") == c("min_code"))).to_series()
    same_host = (c("host") == c("referrer_host")).fill_null(True) | ~c("cites_logged_host")
    is_root = pl.lit(is_trusted[requests["visit"].rle_id()]) & same_host
    return requests.with_columns(cites_page=cites_page & (~c("origin_only") | is_root))


def count_citing_visitors(requests: pl.DataFrame) -> pl.DataFrame:
    """Count, by `day` and `referrer_host`, the `visitors` who cite it, and those who requested the cited page here.

    `matched` counts the latter, and `matched_paths` those among them who cite more than the root. Any site has a
    root, so that matches only on a style, or on a link by a visitor who came to the root from somewhere else.
    """
    is_citation = c("referrer_host").is_not_null() & ~c("known_source") & c("referrer_is_page")
    is_citation &= c("key") != c("referrer_key")
    is_root, is_root_fetch = c("referrer_key") == "/", c("is_fetch") & (c("key") == "/")
    rows = requests.select(
        *("day", "day_id", "agent_day", "key", "referrer_key", "referrer_host", "is_fetch", "kind"),
        is_fetched=find_in_run(requests, "visit", "key", "referrer_key", c("is_fetch")) != NONE,
        is_source=find_in_run(requests, "visit", "referrer_host", "referrer_host", is_root_fetch) != NONE,
        visitor=find_in_run(requests, "visit", "referrer_host", where=is_citation),  # its first citation of the host
    ).with_row_index()

    def select_citations(test: pl.Expr, *columns: str) -> pl.DataFrame:
        return rows.select(columns).filter(rows.select((c("visitor") != NONE) & test).to_series())

    # Behind a CDN, the assets of a page come from other addresses than the page.
    orphans = select_citations(~(c("is_fetched") | is_root | c("is_fetch")), "visitor", "agent_day", "referrer_key")
    fetches = rows.select("agent_day", "key").filter(rows["is_fetch"]).join(orphans, on="agent_day", how="semi")
    orphans = orphans.join(fetches, left_on=["agent_day", "referrer_key"], right_on=["agent_day", "key"], how="semi")
    matches_root = c("is_fetched") & is_root & ((c("kind") == "style") | (c("is_fetch") & ~c("is_source")))
    visitors = select_citations(c("visitor") == c("index").cast(pl.Int32), "visitor", "day", "day_id", "referrer_host")

    def has_citation(citations: pl.DataFrame) -> pl.Series:
        return pl.Series(np.bincount(citations["visitor"].to_numpy(), minlength=len(rows))[visitors["visitor"]] > 0)

    matched_paths = has_citation(select_citations(c("is_fetched") & ~is_root, "visitor")) | has_citation(orphans)
    matched = matched_paths | has_citation(select_citations(matches_root, "visitor"))
    visitors = visitors.with_columns(matched=matched, matched_paths=matched_paths)
    counts = (pl.sum("matched", "matched_paths"), pl.len().alias("visitors"))
    return visitors.group_by("day", "day_id", "referrer_host").agg(counts)
