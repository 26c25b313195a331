"""Loading the visitors that are labelled as bots, staff or unverified, and their requests."""

from datetime import date
from typing import NamedTuple

import polars as pl

from apps.analysis.cache import cached
from apps.sites.models import Site
from apps.storage.loading import read_blocks
from apps.storage.requests import count_requests_by_day, load_requests
from webmine.core.base.frames import map_distinct
from webmine.core.classification.batch import RequestBatch
from webmine.core.classification.rules import Rules
from webmine.core.logs.hashing import hash_values
from webmine.core.sessions.bots import summarize_visitors, unpack_visitor_labels

MAX_SCANNED_REQUESTS = 500_000  # for one page; a single day may exceed it
REQUEST_COLUMNS = ("time", "method", "host", "url", "status", "size", "referrer", "agent")


class VisitorRequests(NamedTuple):
    rows: pl.DataFrame  # with REQUEST_COLUMNS, by time
    summary: pl.DataFrame  # as `summarize_visitors` returns it
    omitted_day_count: int  # earlier days that were not read


@cached
def load_visitors(site: Site) -> pl.DataFrame:
    """Return `summarize_visitors` of all days."""
    return summarize_visitors(_load_labels(site))


def load_excluded_visitors(site: Site) -> pl.DataFrame:
    return load_visitors(site).filter(~pl.col("unverified")).drop("unverified")


def compute_agent_ids(agents: pl.Series) -> pl.DataFrame:
    """Return the id of each of `agents` for use in URLs, for which a user agent may be too long."""
    return hash_values(agents.to_list(), b"").to_frame()


def load_visitor_requests(site: Site, client_id: int, *, is_agent: bool) -> VisitorRequests:
    """Return the requests of a visitor, or with `is_agent` of a declared agent, on the days when it has a label."""
    return _load_requests(site, client_id, is_agent)


@cached
def _load_labels(site: Site) -> pl.DataFrame:
    return unpack_visitor_labels(read_blocks(site.days.all(), "visitor_labels"))


@cached
def _load_requests(site: Site, client_id: int, is_agent: bool) -> VisitorRequests:
    labels, id_literal = _load_labels(site), pl.lit(client_id, pl.UInt64)
    if is_agent:
        labels = labels.filter(pl.col("visitor").is_null())
        labels = labels.filter(map_distinct(labels["agent"], compute_agent_ids).to_series() == id_literal)
    else:
        labels = labels.filter(visitor=id_literal)
    all_days = labels["day"].unique().sort(descending=True).to_list()
    days = _limit_days(site, all_days)
    requests = load_requests(site, days)
    # Linking a visitor's addresses depends on all requests of the day, so drop other agents only above the limit.
    if is_agent or len(requests) > MAX_SCANNED_REQUESTS:
        requests = requests.filter(pl.col("agent").is_in(labels["agent"].unique().implode(), nulls_equal=True))
    if len(requests):
        requests = RequestBatch.prepare(requests.clone, Rules.from_mapping(site.rules), bytes(site.key)).requests
        requests = requests if is_agent else requests.filter(visitor=id_literal)
    rows = requests.select(REQUEST_COLUMNS).sort("time", maintain_order=True)
    return VisitorRequests(rows, summarize_visitors(labels), len(all_days) - len(days))


def _limit_days(site: Site, days: list[date]) -> list[date]:
    """Return the first of `days`, and as many more as fit into MAX_SCANNED_REQUESTS."""
    request_counts, total = count_requests_by_day(site), 0
    for index, day in enumerate(days):
        total += request_counts.get(day, 0)
        if index and total > MAX_SCANNED_REQUESTS:
            return days[:index]
    return days
