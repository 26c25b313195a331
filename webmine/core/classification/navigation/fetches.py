"""What the requests around each page fetch show of it: when it came, whether it was cited, and what followed."""

import numpy as np
import polars as pl

from webmine.core.base.groups import NONE
from webmine.core.base.scans import Record, Records, allocate_records, run_scan
from webmine.core.classification.navigation.streams import (
    ACTION,
    BEACON,
    FETCH,
    ICON,
    NEVER,
    PREFETCH,
    SECOND,
    STYLE,
    count_pages,
    from_records,
    to_records,
)

# Where the next link that the client follows, or prefetches, starts from.
LAST = 0  # there is none
ADVANCED = 1  # from the fetched page
RETURNED = 2  # from another page

LOAD_TIME = 3 * SECOND  # in which a page requests its frames and fragments
FORWARD_TIME = 2 * SECOND
READING_TIME = 8 * SECOND
BURST_GAP = 1 * SECOND
KEYSTROKE_GAP = 2 * SECOND
MIN_RUN_LENGTH = 3  # of requests on a timer or per keystroke

c = pl.col
_FLAGS = (
    "is_cited",  # a later request names it as referrer
    "loads_assets",  # an asset does
    "is_cited_late",  # the first one to do so comes after LOAD_TIME
    "is_repeated",  # the client's next fetch is of the same page
    "is_first",  # the client has not had the page before, so its assets are not cached
    "is_immediate",  # it comes within LOAD_TIME of its referrer, or in one second with a fetch of another page
    "is_burst",  # it comes with its referrer, or with a fetch of another page from there
    "is_isolated",  # it is not superseded, and its referrer was on screen with no request for READING_TIME before it
    "is_superseded",  # a fetch of another page from its referrer follows within READING_TIME
    "is_parent_active",  # its referrer is cited again from then on
    "is_in_run",  # it is one of a run on a timer or per keystroke
    "starts_page",  # a third page is cited at once, as after a router's call for content
    "forwards",  # its one use is to request another page at once
    "is_forwarded",  # it is that other page
)


def describe_fetches(rows: pl.DataFrame, idle_time: int) -> pl.DataFrame:
    """Add `outcome` and the columns in _FLAGS to ordered stream `rows`. They are set on fetches and prefetches."""
    records = to_records(
        rows,
        *("stream", "role", "page", "referrer", "url", "has_cache_buster"),
        time=c("time") // SECOND * SECOND,  # so that the thresholds mean the same in every log format
        outcome=np.int8,
        citation_count=np.int32,
        run_predecessor=np.int32,
        **dict.fromkeys(_FLAGS, bool),
    )
    pages = allocate_records(
        count_pages(rows), epoch=int, count=int, first_time=int, last_time=int, asset_time=int, link_time=int
    )
    run_scan(_scan_backward, records, pages, idle_time)
    pages = allocate_records(
        count_pages(rows), stream=int, fetch=int, load_time=int, run_length=int, run_gap=int, is_known=bool
    )
    run_scan(_scan_forward, records, pages)
    return rows.hstack(from_records(records, "outcome", *_FLAGS))


def _scan_backward(rows: Records, pages: Records, idle_time: int) -> None:
    """Set what follows each fetch. `pages` accumulates each page's citations since its next fetch."""
    epoch, next_link, next_citation = 0, NONE, NONE
    for index in range(len(rows) - 1, -1, -1):
        row = rows[index]
        is_last = index == len(rows) - 1 or rows[index + 1]["stream"] != row["stream"]
        if is_last or rows[index + 1]["time"] - row["time"] > idle_time:
            epoch, next_link, next_citation = epoch + 1, NONE, NONE
        if row["role"] <= PREFETCH:
            _take_citations(row, _get_citations(pages, row["page"], epoch))
            if row["referrer"] != NONE:
                row["is_parent_active"] = _get_citations(pages, row["referrer"], epoch)["count"] > 0
            if next_link != NONE:
                _set_outcome(row, rows[next_link])
            if next_citation != NONE and rows[next_citation]["time"] - row["time"] <= BURST_GAP:
                cited_page = rows[next_citation]["referrer"]
                row["starts_page"] = cited_page != row["page"] and cited_page != row["referrer"]
        if row["role"] <= ACTION and row["role"] != BEACON:
            next_link = index
        if row["referrer"] != NONE and row["referrer"] != row["page"]:
            next_citation = index
            page = _get_citations(pages, row["referrer"], epoch)
            if page["count"] == 0:
                page["last_time"] = row["time"]
            page["count"] += 1
            page["first_time"] = row["time"]
            if row["role"] <= ACTION:
                page["link_time"] = row["time"]
            elif row["role"] <= ICON:
                # Some routers load the next page's images before the URL changes, but never its icon.
                page["asset_time"] = 0 if row["role"] == ICON else min(page["asset_time"], row["time"])


def _get_citations(pages: Records, page_id: int, epoch: int) -> Record:
    page = pages[page_id]
    if page["epoch"] != epoch:
        page["epoch"], page["count"], page["asset_time"], page["link_time"] = epoch, 0, NEVER, NEVER
    return page


def _take_citations(fetch: Record, page: Record) -> None:
    if page["count"] > 0:
        fetch["is_cited"], fetch["citation_count"] = True, page["count"]
        fetch["loads_assets"] = page["asset_time"] < max(page["link_time"], fetch["time"] + LOAD_TIME)
        fetch["is_cited_late"] = page["first_time"] - fetch["time"] > LOAD_TIME
        fetch["forwards"] = page["last_time"] - fetch["time"] <= FORWARD_TIME  # confirmed by the forward scan
    page["epoch"] = 0


def _set_outcome(fetch: Record, link: Record) -> None:
    if link["page"] == fetch["page"] and link["role"] <= PREFETCH:
        fetch["is_repeated"], fetch["outcome"] = True, link["outcome"]
    elif link["referrer"] != NONE:
        fetch["outcome"] = ADVANCED if link["referrer"] == fetch["page"] else RETURNED
        fetch["is_superseded"] = link["referrer"] == fetch["referrer"] and link["time"] - fetch["time"] < READING_TIME
    # The page requests another, which then makes at least as many requests: a page with a frame makes more itself.
    requests_page = link["role"] == FETCH and link["referrer"] == fetch["page"] != link["page"]
    is_outdone = link["citation_count"] >= fetch["citation_count"] - 1
    fetch["forwards"] = fetch["forwards"] and requests_page and is_outdone
    link["is_forwarded"] = fetch["forwards"]


def _scan_forward(rows: Records, pages: Records) -> None:
    """Set what precedes each fetch. `pages` holds each page's last `fetch` and the time of its last load."""
    previous_fetch, cited_page = NONE, NONE
    for index in range(len(rows)):
        row = rows[index]
        if index == 0 or rows[index - 1]["stream"] != row["stream"]:
            previous_fetch, cited_page = NONE, NONE
        if row["referrer"] != NONE:
            parent = _get_history(pages, row["referrer"], row)
            if row["referrer"] != cited_page and STYLE <= row["role"] <= ICON:
                parent["load_time"] = row["time"]
            if row["role"] <= PREFETCH:
                row["is_immediate"] = row["time"] - parent["load_time"] <= LOAD_TIME
                row["is_burst"] = row["time"] - parent["load_time"] <= BURST_GAP
                row["is_isolated"] = index > 0 and not row["is_superseded"] and _follows_reading(rows[index - 1], row)
            parent["is_known"], cited_page = True, row["referrer"]
        if row["role"] > PREFETCH:
            continue
        row["forwards"] = row["forwards"] and row["outcome"] == ADVANCED
        page = _get_history(pages, row["page"], row)
        row["is_first"] = not page["is_known"]
        if previous_fetch != NONE:
            _mark_burst(rows[previous_fetch], row)
        _extend_run(rows, index, page)
        if row["page"] != row["referrer"]:
            page["load_time"] = row["time"]
        page["fetch"], previous_fetch = index, index


def _get_history(pages: Records, page_id: int, row: Record) -> Record:
    page = pages[page_id]
    if page["stream"] != row["stream"]:
        page["stream"], page["fetch"], page["load_time"], page["is_known"] = row["stream"], NONE, 0, False
    return page


def _follows_reading(previous: Record, fetch: Record) -> bool:
    is_on_referrer = fetch["referrer"] == previous["page"] or fetch["referrer"] == previous["referrer"]
    is_quiet = previous["stream"] == fetch["stream"] and fetch["time"] - previous["time"] >= READING_TIME
    return bool(is_on_referrer and is_quiet)


def _mark_burst(previous: Record, fetch: Record) -> None:
    is_sibling = fetch["referrer"] == previous["referrer"] != NONE and fetch["page"] != previous["page"]
    if is_sibling and fetch["time"] - previous["time"] <= BURST_GAP:
        previous["is_burst"] = fetch["is_burst"] = True
    if is_sibling and fetch["time"] == previous["time"]:
        previous["is_immediate"] = fetch["is_immediate"] = True


def _extend_run(rows: Records, index: int, page: Record) -> None:
    """Mark runs of uncited fetches of one page from one referrer: at equal gaps, or quick and each with a new query."""
    fetch = rows[index]
    if page["fetch"] == NONE or fetch["referrer"] == NONE or rows[page["fetch"]]["referrer"] != fetch["referrer"]:
        page["run_length"] = 1
        return
    previous = rows[page["fetch"]]
    gap = fetch["time"] - previous["time"]
    is_typed = gap <= KEYSTROKE_GAP and fetch["url"] != previous["url"] and fetch["page"] != fetch["referrer"]
    is_timed = gap > KEYSTROKE_GAP and abs(gap - page["run_gap"]) <= SECOND
    is_timed = is_timed and (fetch["url"] == previous["url"] or fetch["has_cache_buster"])
    page["run_length"] = 1 if previous["is_cited"] else page["run_length"] + 1 if is_typed or is_timed else 2
    page["run_gap"], fetch["run_predecessor"] = gap, page["fetch"]
    if page["run_length"] >= MIN_RUN_LENGTH:
        previous["is_in_run"] = rows[previous["run_predecessor"]]["is_in_run"] = True
        fetch["is_in_run"] = not fetch["is_cited"]
