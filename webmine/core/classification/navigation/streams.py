"""Each visit's requests as one ordered stream of integers, in which a request has a role and may cite a page.

The order depends on the requests' values alone, never on the order of lines.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.base.frames import gather_rows, map_distinct
from webmine.core.base.groups import NONE, arg_sort_groups, starts_run
from webmine.core.base.outcomes import Reason
from webmine.core.base.scans import Records, allocate_records, run_scan
from webmine.core.classification.request_attributes import hash_within

SECOND = 1_000_000  # times are microseconds
NEVER = 2**62  # as a time
MAX_CHAIN_LENGTH = 8  # of fetches with one timestamp that can be ordered by their referrers
COPY_BLOCK_ROWS = 8_192

# Roles, in the order that requests with one timestamp take.
FETCH = 0  # a page, which may or may not have been shown
PREFETCH = 1  # a page or its data, known to be requested before it is shown
BEACON = 2  # the view script's report of a page
FAILURE = 3  # an error in place of a page
ACTION = 4  # a click that leads to no page of its own: a download, a redirect
STYLE = 5  # a style or a script
IMAGE = 6  # an image, a font, or a background call that is made once
ICON = 7  # what a browser or a router requests whenever the page changes
POLL = 8  # a background call that is repeated

type Fields = Records | dict[str, NDArray[Any]]

c = pl.col


def is_fetch() -> pl.Expr:
    """Whether a described request is a successful GET of a page or of its data."""
    return c("reason").is_in([Reason.VIEW.name, Reason.PREFETCH.name]) & ~c("is_beacon")


def select_stream_rows(requests: pl.DataFrame) -> pl.DataFrame:
    """Return the requests that bear on navigation, in their order, with `row` as their index in `requests`.

    `page` and `referrer` are ids of one series, in the lexical order of their keys. `url` is a lexical rank too.
    """
    names_page = c("is_fetch") | c("is_beacon") & (c("reason") == Reason.VIEW.name) | _is_failure()
    # Scanners give each URL as its own referrer.
    cites_page = c("cites_page") & (c("is_fetch") | (c("key") != c("referrer_key")))
    if requests["hint"].count():
        cites_page &= ~_is_prerendered() & ~_cites_non_page()
    rows = requests.with_row_index("row").with_columns(cites_page=cites_page)
    rows = rows.select(
        *("row", "day", "day_id", "visit", "agent_day", "url", "host", "status", "is_internal", "origin_only", "key"),
        "has_cache_buster",
        raw_referrer="referrer",
        time=c("time").dt.epoch("us"),
        role=_get_role().cast(pl.Int8),
        page=pl.when(names_page).then("key"),
        referrer=pl.when("cites_page").then("referrer_key"),
    ).filter(rows.select(~c("declared") & (names_page | c("cites_page")))[:, 0])
    page_ids = _rank_lexically(pl.concat([rows["page"], rows["referrer"]]))
    calls = rows.select("visit", "key").with_row_index().filter(rows["role"] == POLL)
    single_calls = calls.filter(hash_within("visit", "key").is_unique())["index"]
    return rows.drop("key").with_columns(
        url=_rank_lexically(rows["url"]),
        page=page_ids.head(len(rows)),
        referrer=page_ids.tail(len(rows)),
        role=rows["role"].scatter(single_calls, IMAGE),
    )


def _is_prerendered() -> pl.Expr:
    """A prerendered page loads its assets, marked as prefetches, before it is shown."""
    prefetched_pages = hash_within("visit", "key").filter(c("is_prefetch") & c("is_fetch"))
    return c("is_prefetch") & ~c("is_fetch") & hash_within("visit", "referrer_key").is_in(prefetched_pages.implode())


def _cites_non_page() -> pl.Expr:
    """Whether logged headers show the referrer to be a frame or a download, whatever its URL looks like."""
    is_non_page = c("kind").is_in(["file", "download"]) & c("hint").is_not_null()
    non_pages, pages = (hash_within("day_id", "key").filter(test).unique() for test in (is_non_page, c("is_fetch")))
    return hash_within("day_id", "referrer_key").is_in(non_pages.filter(~non_pages.is_in(pages.implode())).implode())


def _is_failure() -> pl.Expr:
    is_error = (c("kind") == "page") & (c("status") >= 400) & (c("method") == "GET")
    return is_error & ~(c("is_prefetch") | c("is_data"))


def _get_role() -> pl.Expr:
    kind, reason = c("kind"), c("reason")
    return (
        pl.when(c("is_beacon") & (reason == Reason.VIEW.name))
        .then(BEACON)
        .when("is_fetch", "is_data", "cites_page", c("key") == c("referrer_key"))
        .then(ICON)
        .when(reason == Reason.VIEW.name)
        .then(FETCH)
        .when("is_fetch")
        .then(PREFETCH)
        .when(_is_failure())
        .then(FAILURE)
        .when((kind == "download") | (kind == "page") & (reason == Reason.REDIRECT.name))
        .then(ACTION)
        .when(kind == "style")
        .then(STYLE)
        .when(kind == "image")
        .then(IMAGE)
        .when(kind == "icon")
        .then(ICON)
        .otherwise(POLL)
    )


def _rank_lexically(values: pl.Series) -> pl.Series:
    """Number the distinct `values` from 0 in lexical order. Null becomes NONE."""
    return map_distinct(values, lambda texts: (texts.rank("dense").cast(pl.Int32) - 1).fill_null(NONE).to_frame())[:, 0]


def arg_sort_rows(rows: pl.DataFrame, group: str, *last_keys: str) -> pl.Series:
    """Return the indices that make each `group` of `rows` consecutive, in order of time and role.

    Ties are sorted further, which costs more, only where their order can matter. `last_keys` order equal requests.
    """
    order = arg_sort_groups(rows, group, c("time") * 16 + c("role"))

    def differs_from_previous(name: str) -> pl.Series:
        return gather_rows(rows.select(name), order).select(starts_run(name)).to_series()

    is_run_start = differs_from_previous(group) | differs_from_previous("time") | differs_from_previous("role")
    is_order_relevant = (rows["role"][order] <= ACTION) | differs_from_previous("raw_referrer") | (group != "visit")
    keys = order.to_frame().with_columns(run=is_run_start.cum_sum()).with_row_index("position")
    ties = keys.filter(c("run").is_in(keys["run"].filter(~is_run_start & is_order_relevant).implode()))
    tie_breakers = rows.select("url", "raw_referrer", "host", "status", *last_keys)[ties["index"]]
    tie_breakers = tie_breakers.with_columns(_rank_lexically(tie_breakers[name]) for name in ("raw_referrer", "host"))
    sorted_ties = ties.select("run", "index").hstack(tie_breakers).sort("run", *tie_breakers.columns)
    return order.scatter(ties["position"], sorted_ties["index"])


def arg_sort_causally(rows: pl.DataFrame) -> pl.Series:
    """Return the indices that order each visit's `rows` by time, with a fetch before what cites it at that time."""
    time_order, order = arg_sort_rows(rows, "visit"), np.empty(len(rows), np.uint32)
    waiting_counts = np.zeros(count_pages(rows), np.int32)
    columns = ("visit", "time", "role", "page", "referrer")
    records = to_records(rows.select(columns)[time_order], *columns, is_placed=bool)
    run_scan(_order_instants, records, waiting_counts, order)
    return time_order[order]


def _order_instants(rows: Records, waiting_counts: NDArray[np.int32], order: NDArray[np.uint32]) -> None:
    start = placed_count = 0
    while start < len(rows):
        end = start
        while (
            end < len(rows) and rows[end]["time"] == rows[start]["time"] and rows[end]["visit"] == rows[start]["visit"]
        ):
            if rows[end]["role"] <= PREFETCH:
                waiting_counts[rows[end]["page"]] += 1
            end += 1
        depth = 0
        while placed_count < end:
            depth += 1
            for index in range(start, end):
                row = rows[index]
                waits = (
                    row["referrer"] != NONE and row["referrer"] != row["page"] and waiting_counts[row["referrer"]] > 0
                )
                if not row["is_placed"] and (not waits or depth > MAX_CHAIN_LENGTH):
                    row["is_placed"], order[placed_count] = True, index
                    placed_count += 1
                    if row["role"] <= PREFETCH:
                        waiting_counts[row["page"]] -= 1
        start = end


def count_pages(rows: pl.DataFrame) -> int:
    """The size of an array that page ids can index."""
    return int(rows.select(pl.max_horizontal(pl.max("page"), pl.max("referrer"), 0)).item()) + 1


def to_records(rows: pl.DataFrame, *columns: str, **more_fields: pl.Expr | pl.Series | type) -> Records:
    """Return `columns` of `rows` as a structured array. Further fields are computed, or are zeros of a given type."""
    outputs = {name: value for name, value in more_fields.items() if isinstance(value, type)}
    expressions = (value.alias(name) for name, value in more_fields.items() if not isinstance(value, type))
    inputs = rows.select(*columns, *expressions)
    arrays = {column.name: column.to_numpy() for column in inputs}
    records = allocate_records(len(rows), **{name: array.dtype.type for name, array in arrays.items()}, **outputs)
    _copy_fields(arrays, records, list(arrays), len(records))
    return records


def from_records(records: Records, *fields: str) -> pl.DataFrame:
    """Return `fields` of the structured array `records` as columns."""
    arrays = {name: np.empty(len(records), records.dtype[name]) for name in fields}
    _copy_fields(records, arrays, fields, len(records))
    return pl.DataFrame(arrays)


def _copy_fields(source: Fields, target: Fields, names: Sequence[str], row_count: int) -> None:
    """Copy COPY_BLOCK_ROWS rows at a time, so that records stay in the CPU cache from one field to the next."""
    pairs = [(source[name], target[name]) for name in names]
    for start in range(0, row_count, COPY_BLOCK_ROWS):
        block = slice(start, start + COPY_BLOCK_ROWS)
        for source_array, target_array in pairs:
            target_array[block] = source_array[block]
