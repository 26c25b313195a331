"""Algorithms on a forest stored as a parent array: `parents[row]` is an earlier row, or -1 for a root."""

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from webmine.core.base.routes import format_routes
from webmine.core.trails.chain import PAGE_BITS, Counts, Mask, Probabilities


@njit(cache=True, nogil=True)
def find_parents(lengths: NDArray[np.int32]) -> Counts:
    """Return the parent array of nodes in depth-first order, given their depths from 1 in `lengths`."""
    parents, last_rows = np.empty(len(lengths), np.int64), np.full(len(lengths) + 1, -1)
    for row, length in enumerate(lengths):
        parents[row], last_rows[length] = last_rows[length - 1], row
    return parents


@njit(cache=True, nogil=True)
def sum_ancestors(parents: Counts, values: Probabilities) -> Probabilities:
    """Return, for each node, the sum of `values` over it and its ancestors."""
    sums = values.copy()
    for row, parent in enumerate(parents):
        if parent >= 0:
            sums[row] += sums[parent]
    return sums


@njit(cache=True, nogil=True)
def aggregate_subtrees(parents: Counts, values: Probabilities, use_max: bool) -> Probabilities:
    """Return, for each node, the sum of `values` over its subtree, or their maximum if `use_max`."""
    results = values.copy()
    for row in range(len(parents) - 1, -1, -1):
        parent = parents[row]
        if parent >= 0:
            results[parent] = max(results[parent], results[row]) if use_max else results[parent] + results[row]
    return results


def join_ancestors(
    names: pl.Series, pages: NDArray[np.integer], lengths: NDArray[np.integer], parents: Counts, rows: Counts
) -> pl.Series:
    """Return, for each of `rows`, the page names from its root to it as one string."""
    offsets = np.concatenate([[0], np.cumsum(lengths[rows])])
    page_ids, positions = np.empty(offsets[-1], np.int32), offsets[1:] - 1
    while len(rows):
        page_ids[positions] = pages[rows]
        rows = parents[rows]
        rows, positions = rows[rows >= 0], positions[rows >= 0] - 1
    return format_routes(names, page_ids, offsets)


def find_suffix_nodes(parents: Counts, pages: NDArray[np.int32], lengths: NDArray[np.int32]) -> Mask:
    """Return the mask of the nodes whose trail is a proper suffix of another node's trail."""
    children = np.argsort((parents << PAGE_BITS) + pages)
    offsets = np.append(0, np.cumsum(np.bincount(parents + 1, minlength=len(parents) + 1)))
    rows_by_length = np.argsort(lengths.astype(np.int16), kind="stable")
    is_suffix = np.zeros(len(parents) + 1, np.bool_)
    is_suffix[_compute_failure_links(parents, pages, rows_by_length, children, offsets)] = True
    return is_suffix[:-1]


@njit(cache=True, nogil=True)
def _compute_failure_links(
    parents: Counts, pages: NDArray[np.int32], rows_by_length: Counts, children: Counts, offsets: Counts
) -> Counts:
    """Return Aho–Corasick failure links. Row r has `children[offsets[r + 1]:offsets[r + 2]]`, sorted by page."""
    links, child_pages = np.full(len(parents), -1), pages[children]
    for row in rows_by_length:
        suffix = parents[row]
        while suffix >= 0 and links[row] < 0:
            suffix = links[suffix]
            start, end = offsets[suffix + 1], offsets[suffix + 2]
            index = start + np.searchsorted(child_pages[start:end], pages[row])
            if index < end and child_pages[index] == pages[row]:
                links[row] = children[index]
    return links
