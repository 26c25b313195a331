"""Joining the requests of a visitor whose address changes: a phone, a prefetch proxy, a CDN's edge addresses.

An orphan is a request that cites a page which its address and agent never requested that day. If the same agent had
that page at another address, and the match is unambiguous, both are one visitor.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.base.frames import gather_rows
from webmine.core.base.groups import NONE, find_first_equal, find_in_run
from webmine.core.base.scans import Record, Records, allocate_records, run_scan
from webmine.core.classification.navigation.streams import (
    ACTION,
    FAILURE,
    NEVER,
    PREFETCH,
    SECOND,
    arg_sort_rows,
    count_pages,
    to_records,
)

PREFETCH_LIFETIME = 300 * SECOND  # how long Chrome keeps a prefetched page
LOAD_TIME = 15 * SECOND  # in which a page requests its assets
MAX_CLICK_DELAY = 600 * SECOND  # after a page's last request, for a click from a new address to continue the session
MAX_UNMATCHED = 3  # orphans of one page, agent and day; after so many, a match may be coincidental

c = pl.col


def find_address_changes(rows: pl.DataFrame, idle_time: int) -> pl.DataFrame:
    """Return the `row` of each stream row that belongs to another visit, and `owner_row`, a request of that visit.

    `is_adopted` marks a landing page that one address fetched and another address showed. `rows` are grouped by visit.
    """
    is_page_request = (c("role") <= PREFETCH) | (c("role") == FAILURE)  # an error page loads assets too
    is_fetched = find_in_run(rows, "visit", "page", "referrer", is_page_request) != NONE
    rows = rows.with_columns(is_orphan=(c("referrer") != NONE) & ~is_fetched)
    # Only agents that have an orphan and several addresses can have a match.
    rows = rows.filter(c("agent_day").is_in(c("agent_day").filter("is_orphan").implode()))
    rows = rows.filter(c("visit").n_unique().over("agent_day") > 1)
    is_cited = find_in_run(rows, "visit", "referrer", "page") != NONE
    rows = rows.with_columns(is_unclaimed=is_page_request & ~c("is_internal") & ~is_cited)
    columns = ("agent_day", "time", "role", "page", "referrer", "is_orphan", "is_unclaimed")
    # A visit's id depends on the site's key, so it orders equal requests only where their visits have equal times too.
    rows = rows.with_columns(time_sum=(c("time") // SECOND).sum().over("visit"))
    rows = gather_rows(rows.select("row", "visit", *columns), arg_sort_rows(rows, "agent_day", "time_sum", "visit"))
    first_rows = pl.Series(find_first_equal(rows["visit"]))
    records = to_records(rows, *columns, address=first_rows, owner=first_rows, next_time=int, is_adopted=bool)
    run_scan(_set_next_times, records, np.full(len(rows), NEVER))
    addresses = allocate_records(
        len(rows), owner=int, active_time=int, last_time=int, next_time=int, page=int, is_roaming=bool
    )
    pages = allocate_records(
        count_pages(rows),
        agent_day=records.dtype["agent_day"].type,
        landing=int,
        holder=int,
        previous_holder=int,
        unmatched_count=int,
    )
    run_scan(_link_addresses, records, addresses, pages, idle_time)
    return rows.select(
        "row", owner_row=c("row").gather(pl.Series(records["owner"])), is_adopted=pl.Series(records["is_adopted"])
    ).filter(records["owner"] != records["address"])


def _set_next_times(rows: Records, next_times: NDArray[np.int64]) -> None:
    """Set each row's `next_time` from the next row of its `address`. `next_times`, by address, starts as NEVER."""
    for index in range(len(rows) - 1, -1, -1):
        row = rows[index]
        row["next_time"], next_times[row["address"]] = next_times[row["address"]], row["time"]


def _link_addresses(rows: Records, addresses: Records, pages: Records, idle_time: int) -> None:
    """Set each row's `owner`. An address is the index of its first row, and an owner is an address too.

    In `addresses`, `owner` and `active_time` describe the address, and the other fields the visitor that it owns.
    In `pages`, `landing` is the last unclaimed fetch, and `holder` and `previous_holder` are its last two owners.
    """
    for index in range(len(rows)):
        row = rows[index]
        address = addresses[row["address"]]
        is_new = row["time"] - address["active_time"] > idle_time
        if is_new:
            address["owner"] = row["address"]
        if row["referrer"] != NONE:
            cited_page = _get_page(pages, row["referrer"], row)
            if row["is_orphan"] and not _adopt_landing(rows, cited_page, row, address["owner"], addresses):
                holder = _find_holder(row, cited_page, addresses, address["owner"], is_new)
                if holder != NONE:
                    address["owner"] = holder
                    addresses[holder]["is_roaming"] = True
                elif is_new:
                    cited_page["unmatched_count"] += 1
            _hold_page(cited_page, row["referrer"], address["owner"], addresses)
        row["owner"], address["active_time"] = address["owner"], row["time"]
        owner = addresses[row["owner"]]
        owner["last_time"], owner["next_time"] = row["time"], row["next_time"]
        if row["role"] <= FAILURE:
            page = _get_page(pages, row["page"], row)
            if row["role"] != PREFETCH:
                _hold_page(page, row["page"], row["owner"], addresses)
            if row["is_unclaimed"]:
                page["landing"] = index


def _get_page(pages: Records, page_id: int, row: Record) -> Record:
    page = pages[page_id]
    if page["agent_day"] != row["agent_day"]:
        page["agent_day"], page["unmatched_count"] = row["agent_day"], 0
        page["landing"] = page["holder"] = page["previous_holder"] = NONE
    return page


def _hold_page(page: Record, page_id: int, owner: int, addresses: Records) -> None:
    addresses[owner]["page"] = page_id
    if page["holder"] != owner:
        page["previous_holder"], page["holder"] = page["holder"], owner


def _adopt_landing(rows: Records, page: Record, row: Record, owner: int, addresses: Records) -> bool:
    """Give `owner` the unclaimed fetch of `page`, if `row` shows that it was the one to display it."""
    if page["landing"] == NONE:
        return False
    landing = rows[page["landing"]]
    is_evidence = row["role"] > ACTION or landing["role"] == PREFETCH
    already_holds = page["holder"] == owner or page["previous_holder"] == owner
    if not is_evidence or already_holds or row["time"] - landing["time"] > PREFETCH_LIFETIME:
        return False
    if page["holder"] == landing["owner"]:
        page["holder"] = page["previous_holder"]
    landing["owner"], landing["is_adopted"], page["landing"] = owner, True, NONE
    return True


def _find_holder(row: Record, page: Record, addresses: Records, owner: int, is_new: bool) -> int:
    """Return the one other visitor whose session `row` continues, or NONE."""
    if page["holder"] == NONE or page["holder"] == owner or page["previous_holder"] == owner:
        return NONE
    holder = addresses[page["holder"]]
    if row["role"] > ACTION and row["time"] - holder["last_time"] <= LOAD_TIME and holder["page"] == row["referrer"]:
        return int(page["holder"]) if is_new or addresses[owner]["is_roaming"] else NONE
    if not is_new or (page["unmatched_count"] >= MAX_UNMATCHED and not holder["is_roaming"]):
        return NONE
    holder_score = _score_holder(row, holder)
    previous_score = 0 if page["previous_holder"] == NONE else _score_holder(row, addresses[page["previous_holder"]])
    if holder_score == previous_score:
        # Behind a CDN every request is at a new address, so the more recent is a better guess than a new session.
        return int(page["holder"]) if holder_score > 0 and holder["is_roaming"] else NONE
    return int(page["holder"] if holder_score > previous_score else page["previous_holder"])


def _score_holder(row: Record, holder: Record) -> int:
    """2 if `holder` is on the cited page, 1 if it may have gone back to it, and 0 if it cannot have sent `row`."""
    if row["time"] - holder["last_time"] > MAX_CLICK_DELAY:
        return 0
    if holder["is_roaming"]:
        return 2 if holder["page"] == row["referrer"] else 1
    has_left_address = holder["next_time"] - row["time"] > MAX_CLICK_DELAY
    return 2 if has_left_address and holder["page"] == row["referrer"] else 0
