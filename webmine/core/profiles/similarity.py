"""Page similarity, from the tokens of two paths and from the interest that a session shows in each page."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.base import limits
from webmine.core.base.kernel import kernel
from webmine.core.sessions.dataset import Sessions

TOKEN_PATTERN = r"[^/?&]+"
MAX_PATH_DEPTH = 16  # tokens compared per path
MIN_INTEREST = 1e-30  # replaces 0, so that the ratio of two interests is always defined


class SimilarityModel(NamedTuple):
    """A site's tokenized paths, indexed by page id, and the parameters of the similarity."""

    prefix_ids: NDArray[np.int32]  # [page, level]; equal for two pages if their tokens are equal up to that level
    depths: NDArray[np.int32]  # token count
    section_ids: NDArray[np.int32]  # level 0 of `prefix_ids`; pages of different sections have token similarity 0
    similarity_bounds: NDArray[np.float32]  # upper bound on a page's token similarity with any other page
    token_similarities: NDArray[np.float64]  # [depth of the longer path, length of the shared prefix]
    token_weight: float
    common_depth: int  # leading tokens that all paths share, which are ignored


class Routes(NamedTuple):
    """Sessions in the layout of `Sessions`, truncated to `MAX_ALIGNED_PAGES`, with an interest for each view."""

    pages: NDArray[np.int32]
    interest: NDArray[np.float32]
    offsets: NDArray[np.int64]

    def get_range(self, start: int, end: int) -> Routes:
        """Return the routes from `start` up to `end`, without copying."""
        return Routes(self.pages, self.interest, self.offsets[start : end + 1])

    def select_pages(self, page_ids: NDArray[np.integer]) -> Routes:
        """Return the routes without the views of other pages."""
        keep_mask = np.isin(self.pages, page_ids)
        return Routes(self.pages[keep_mask], self.interest[keep_mask], np.append(0, keep_mask.cumsum())[self.offsets])


def compute_common_depth(page_names: pl.Series) -> int:
    """Count the leading tokens that all paths share, as in `/en/`. The path `/` has no tokens and is ignored."""
    paths = page_names.str.extract_all(TOKEN_PATTERN)
    paths = paths.filter(paths.list.len() > 0)
    depth = 0
    while len(paths) > 1:
        tokens = paths.list.get(depth, null_on_oob=True)
        if tokens.has_nulls() or tokens.n_unique() > 1:
            break
        depth += 1
    return depth


def build_similarity_model(
    page_names: pl.Series, token_weight: float, sharpness: int, common_depth: int | None = None
) -> SimilarityModel:
    """Pass the site's `common_depth` if `page_names` is a subset of its pages."""
    common_depth = compute_common_depth(page_names) if common_depth is None else common_depth
    paths = page_names.str.extract_all(TOKEN_PATTERN).list.slice(common_depth, MAX_PATH_DEPTH)
    depths = paths.list.len().to_numpy().astype(np.int32)
    # Levels beyond a page's depth keep a negative id that no other page has.
    prefix_ids = np.repeat(-1 - np.arange(len(page_names), dtype=np.int32)[:, None], MAX_PATH_DEPTH, axis=1)
    max_shared_depths = np.zeros(len(page_names), np.int64)
    for level in range(depths.max(initial=0)):
        pages = np.flatnonzero(depths > level)
        token_ids = paths.gather(pages).list.get(level).rank("dense").to_numpy().astype(np.int64)
        parent_ids = prefix_ids[pages, level - 1].astype(np.int64) if level else 0
        keys = parent_ids << 32 | token_ids
        _, prefix_ids[pages, level], page_counts = np.unique(keys, return_inverse=True, return_counts=True)
        max_shared_depths[pages] += page_counts[prefix_ids[pages, level]] > 1
    token_similarities = _compute_token_similarities(sharpness)
    bounds = token_similarities[depths, max_shared_depths].astype(np.float32)  # a longer other path only lowers it
    section_ids = prefix_ids[:, 0].copy()
    return SimilarityModel(
        prefix_ids, depths, section_ids, bounds, token_similarities, float(token_weight), common_depth
    )


def _compute_token_similarities(sharpness: int) -> NDArray[np.float64]:
    """Tabulate (k(2L − k + 1) / L(L + 1))^sharpness at [L, k], for a longer path of L tokens and k shared ones."""
    depth, shared_depth = np.indices((MAX_PATH_DEPTH + 1, MAX_PATH_DEPTH + 1))
    similarities = shared_depth * (2 * depth - shared_depth + 1) / np.maximum(depth * (depth + 1), 1)
    return np.asarray(similarities.clip(0) ** sharpness)


def extract_routes(sessions: Sessions) -> Routes:
    lengths = np.minimum(sessions.lengths, limits.MAX_ALIGNED_PAGES)
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
    routes = Routes(np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32), offsets)
    page_totals = np.zeros((2, len(sessions.page_names)))
    _fill_routes(routes, sessions.page_ids, sessions.dwell_seconds, sessions.offsets, page_totals)
    return routes


@kernel
def _fill_routes(
    routes: Routes,
    page_ids: NDArray[np.int32],
    dwell_seconds: NDArray[np.int32],
    offsets: NDArray[np.int64],
    page_totals: NDArray[np.float64],
) -> None:
    """Interest is the harmonic mean of a page's dwell time and view count, each divided by the session's maximum.

    A view with an unknown dwell time gets the session's mean. Without dwell times, interest is the frequency alone.
    """
    page_seconds, page_views = page_totals[0], page_totals[1]
    for session in range(len(offsets) - 1):
        start, end = offsets[session], offsets[session + 1]
        total_seconds = timed_views = max_seconds = max_views = 0.0
        for view in range(start, end):
            if dwell_seconds[view] >= 0:
                total_seconds += dwell_seconds[view]
                timed_views += 1
        for view in range(start, end):
            page, seconds = page_ids[view], dwell_seconds[view]
            page_seconds[page] += seconds if seconds >= 0 else total_seconds / max(timed_views, 1.0)
            page_views[page] += 1
            max_seconds, max_views = max(max_seconds, page_seconds[page]), max(max_views, page_views[page])
        for index in range(routes.offsets[session], routes.offsets[session + 1]):
            page = page_ids[start + index - routes.offsets[session]]
            frequency = page_views[page] / max_views
            duration = page_seconds[page] / max_seconds if max_seconds else frequency
            routes.pages[index] = page
            routes.interest[index] = max(2 * duration * frequency / (duration + frequency), MIN_INTEREST)
        for view in range(start, end):
            page_seconds[page_ids[view]] = page_views[page_ids[view]] = 0
