"""Per-page tables: views, entries, exits and dwell time; previous and next pages; downloads and form posts."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.base.frames import compute_share
from webmine.core.base.routes import ENTRY, EXIT
from webmine.core.classification.page_keys import normalize_page
from webmine.core.sessions.dataset import Sessions
from webmine.core.traffic.sources import sort_by_count

DIRECTIONS = ("in", "out")

IntArray = NDArray[np.int64]


def build_page_table(sessions: Sessions) -> pl.DataFrame:
    """Return a row per viewed page. `seconds` is the median dwell time of the views that are not exits."""

    def count_by_page(page_ids: NDArray[np.integer]) -> IntArray:
        return np.bincount(page_ids, minlength=len(sessions.page_names))

    landings = sessions.page_ids[sessions.offsets[:-1]]
    session_indices = np.repeat(np.arange(len(sessions), dtype=np.int32), sessions.lengths)
    view_counts, session_counts = _count_views_and_sessions(
        sessions.page_ids, session_indices, len(sessions.page_names)
    )
    rows = pl.DataFrame(
        {
            "page": sessions.page_names,
            "views": view_counts,
            "sessions": session_counts,
            "entries": count_by_page(landings),
            "exits": count_by_page(sessions.page_ids[sessions.offsets[1:] - 1]),
            "single_page": count_by_page(landings[sessions.lengths == 1]),
            "seconds": pl.Series(_compute_median_dwell_times(sessions), nan_to_null=True),
        }
    )
    rows = rows.filter(view_counts > 0).with_columns(exit_share=compute_share(pl.col("exits"), pl.col("views")))
    return sort_by_count(rows, "views")


def _sort_by_page(
    page_ids: NDArray[np.int32], values: NDArray[np.integer], page_count: int
) -> tuple[IntArray, IntArray]:
    """Return the sorted keys `page_id << 32 | value`, and the offset of each page's keys.

    NumPy's integer sort is several times faster than a group-by.
    """
    keys = np.left_shift(page_ids, 32, dtype=np.int64)
    keys |= values
    keys.sort()
    return keys, np.searchsorted(keys, np.arange(page_count + 1) << 32)


def _count_views_and_sessions(
    page_ids: NDArray[np.int32], session_indices: NDArray[np.integer], page_count: int
) -> tuple[IntArray, IntArray]:
    """Return both counts by page id. `page_ids` and `session_indices` have an element per view."""
    keys, offsets = _sort_by_page(page_ids, session_indices, page_count)
    preceding_duplicates = np.searchsorted(np.flatnonzero(keys[1:] == keys[:-1]), offsets)
    return np.diff(offsets), np.diff(offsets - preceding_duplicates)


def _compute_median_dwell_times(sessions: Sessions) -> NDArray[np.float64]:
    """Return seconds by page id, with NaN for a page that has no dwell time."""
    page_count, dwell_mask = len(sessions.page_names), sessions.dwell_seconds >= 0
    keys, offsets = _sort_by_page(sessions.page_ids[dwell_mask], sessions.dwell_seconds[dwell_mask], page_count)
    nonempty_mask, offset_sums = np.diff(offsets) > 0, offsets[:-1] + offsets[1:]
    lower, upper = (keys[(offset_sums[nonempty_mask] - shift) // 2].astype(np.uint32) for shift in (1, 0))
    medians = np.full(page_count, np.nan)
    medians[nonempty_mask] = lower / 2 + upper / 2
    return medians


def build_adjacent_page_table(sessions: Sessions, page: str, direction: str) -> pl.DataFrame:
    """Count the pages before (`direction` "in") or after ("out") each view of `page`. The rows sum to its views."""
    view_indices = np.flatnonzero(sessions.page_ids == sessions.get_page_id(page))
    adjacent_ids = _get_adjacent_pages(sessions, direction)[view_indices]
    view_counts = np.bincount(adjacent_ids, minlength=len(sessions.page_names) + 1)
    names = _extend_page_names(sessions, ENTRY if direction == "in" else EXIT)
    rows = pl.DataFrame({"page": names, "views": view_counts}).filter(view_counts > 0)
    session_indices = np.searchsorted(sessions.offsets, view_indices, "right")
    session_counts = _count_views_and_sessions(adjacent_ids, session_indices, len(names))[1][view_counts > 0]
    rows = rows.with_columns(share=compute_share(pl.col("views"), len(view_indices)), sessions=session_counts)
    return sort_by_count(rows, "views")


def build_transition_table(sessions: Sessions) -> pl.DataFrame:
    """Count the transitions from every page, and from ENTRY, to the next page or EXIT."""
    entry_ids = np.full(len(sessions), len(sessions.page_names), np.int32)
    transitions = {
        "page": np.concatenate([entry_ids, sessions.page_ids]),
        "next": np.concatenate([sessions.page_ids[sessions.offsets[:-1]], _get_adjacent_pages(sessions, "out")]),
    }
    rows = pl.DataFrame(transitions).group_by("page", "next").len("views")
    rows = sort_by_count(rows.with_columns(share=compute_share(pl.col("views"), pl.sum("views").over("page"))), "views")
    return rows.with_columns(
        page=_extend_page_names(sessions, ENTRY).gather(rows["page"]),
        next=_extend_page_names(sessions, EXIT).gather(rows["next"]),
    )


def _get_adjacent_pages(sessions: Sessions, direction: str) -> NDArray[np.int32]:
    """Return each view's previous or next page id. A session boundary has the id `len(sessions.page_names)`."""
    shift, boundary_indices = (1, sessions.offsets[:-1]) if direction == "in" else (-1, sessions.offsets[1:] - 1)
    adjacent_ids = np.roll(sessions.page_ids, shift)
    adjacent_ids[boundary_indices] = len(sessions.page_names)
    return adjacent_ids


def _extend_page_names(sessions: Sessions, boundary_name: str) -> pl.Series:
    return pl.concat([sessions.page_names, pl.Series([boundary_name])])


def build_action_table(sessions: Sessions) -> pl.DataFrame:
    """Count the downloads and form posts of `sessions` by URL. A row has the most frequent spelling of its URL."""
    actions = sessions.actions.join(sessions.attributes.select("number", "visitor"), on="number")
    spellings = actions.group_by("page", "action").len().sort("len", "page", descending=[True, False])
    names = spellings.select(
        "page", "action", name=pl.first("page").over("action", normalize_page(sessions.rules, pl.col("page")))
    )
    rows = actions.join(names, on=["page", "action"]).group_by(page="name", action=pl.col("action").cast(pl.String))
    return sort_by_count(
        rows.agg(times=pl.len(), sessions=pl.n_unique("number"), visitors=pl.n_unique("visitor")), "times"
    )
