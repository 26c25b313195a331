"""Route similarity by global alignment (Needleman–Wunsch), and a cheap upper bound that prunes most alignments.

A pair of pages scores −10 + 30·page and a gap −10, and similarity = (score + 10M) / 30M for M pages in the longer
route. Eliminating the gaps gives (Σ(page + 1/3) − m/3) / M over the aligned pairs, for m pages in the shorter route.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webmine.core.base import limits
from webmine.core.base.kernel import kernel
from webmine.core.profiles.similarity import Routes, SimilarityModel

Pages = NDArray[np.int32]
Interest = NDArray[np.float32]
ScoreRow = NDArray[np.float64]  # one row of the dynamic-programming table

BUCKET_COUNT = 4096  # a collision between pages, or between sections, only loosens a bound
BOUND_MARGIN = 1e-4  # keeps a bound above the exact similarity despite rounding


class RouteMatrix(NamedTuple):
    """Padded routes, one per row ("slot"). An empty slot has length 0."""

    pages: Pages
    interest: Interest
    lengths: NDArray[np.int32]


class Workspace(NamedTuple):
    """The page index and buffers for comparing routes with one `RouteMatrix`. Derived from it, so never stored."""

    has_page: NDArray[np.uint8]  # [bucket, slot]
    has_section: NDArray[np.uint8]  # [bucket, slot]
    bounds: NDArray[np.float32]  # by slot; the output of `compute_bounds`
    row: ScoreRow
    slots: NDArray[np.int64]  # buffer for a list of slots
    bound_margin: float


def allocate_matrix(slot_count: int) -> RouteMatrix:
    shape = slot_count, limits.MAX_ALIGNED_PAGES
    return RouteMatrix(np.zeros(shape, np.int32), np.zeros(shape, np.float32), np.zeros(slot_count, np.int32))


def build_matrix(routes: Routes) -> RouteMatrix:
    lengths = np.diff(routes.offsets).astype(np.int32)
    matrix = allocate_matrix(len(lengths))._replace(lengths=lengths)
    views, view_mask = slice(routes.offsets[0], routes.offsets[-1]), _get_view_mask(matrix)
    matrix.pages[view_mask], matrix.interest[view_mask] = routes.pages[views], routes.interest[views]
    return matrix


def flatten_matrix(matrix: RouteMatrix) -> Routes:
    offsets = np.concatenate([[0], np.cumsum(matrix.lengths)]).astype(np.int64)
    view_mask = _get_view_mask(matrix)
    return Routes(matrix.pages[view_mask], matrix.interest[view_mask], offsets)


def _get_view_mask(matrix: RouteMatrix) -> NDArray[np.bool_]:
    """Return the mask of the entries that are not padding."""
    return np.arange(limits.MAX_ALIGNED_PAGES) < matrix.lengths[:, None]


def select_slots(matrix: RouteMatrix, slots: NDArray[np.integer]) -> RouteMatrix:
    return RouteMatrix(matrix.pages[slots], matrix.interest[slots], matrix.lengths[slots])


def concatenate_matrices(*matrices: RouteMatrix) -> RouteMatrix:
    return RouteMatrix(*(np.concatenate(arrays) for arrays in zip(*matrices, strict=True)))


def create_workspace(matrix: RouteMatrix, model: SimilarityModel, prune: bool = True) -> Workspace:
    """With `prune=False` every bound exceeds 1, so no alignment is skipped."""
    slot_count = len(matrix.lengths)
    has_page, has_section = np.zeros((2, BUCKET_COUNT, slot_count), np.uint8)
    pages, slots = matrix.pages[_get_view_mask(matrix)], np.repeat(np.arange(slot_count), matrix.lengths)
    has_page[pages % BUCKET_COUNT, slots] = has_section[model.section_ids[pages] % BUCKET_COUNT, slots] = 1
    return Workspace(
        has_page,
        has_section,
        bounds=np.zeros(slot_count, np.float32),
        row=np.zeros(limits.MAX_ALIGNED_PAGES),
        slots=np.zeros(slot_count, np.int64),
        bound_margin=BOUND_MARGIN if prune else 2.0,
    )


@kernel
def update_page_index(workspace: Workspace, model: SimilarityModel, matrix: RouteMatrix, slot: int, flag: int) -> None:
    """Set the index entries of `slot` to `flag`: 1 after the slot is written, 0 before it is overwritten."""
    for index in range(matrix.lengths[slot]):
        page = matrix.pages[slot, index]
        workspace.has_page[page % BUCKET_COUNT, slot] = flag
        workspace.has_section[model.section_ids[page] % BUCKET_COUNT, slot] = flag


@kernel
def store_route(matrix: RouteMatrix, slot: int, pages: Pages, interest: Interest) -> None:
    matrix.lengths[slot] = len(pages)
    for index in range(len(pages)):
        matrix.pages[slot, index] = pages[index]
        matrix.interest[slot, index] = interest[index]


@kernel
def align_route(
    model: SimilarityModel, row: ScoreRow, pages: Pages, interest: Interest, matrix: RouteMatrix, slot: int
) -> float:
    """Return the similarity, from 0 to 1, of a route and the route in `slot`. It is symmetric bit for bit."""
    length, weight, prefix_ids, depths = matrix.lengths[slot], model.token_weight, model.prefix_ids, model.depths
    slot_pages, slot_interest = matrix.pages[slot], matrix.interest[slot]
    for j in range(length):
        row[j] = 0.0
    for i in range(len(pages)):
        page_a, interest_a = np.uint32(pages[i]), interest[i]  # an unsigned index skips the negative-index check
        depth = depths[page_a]
        prefix_0, prefix_1, prefix_2 = prefix_ids[page_a, 0], prefix_ids[page_a, 1], prefix_ids[page_a, 2]
        diagonal = left = 0.0
        for j in range(length):
            page_b, interest_b = np.uint32(slot_pages[j]), slot_interest[j]
            token_score = 0.0
            if prefix_0 == prefix_ids[page_b, 0]:
                level = 1 + (prefix_1 == prefix_ids[page_b, 1]) + (prefix_2 == prefix_ids[page_b, 2])
                max_depth = max(depth, depths[page_b])
                while max_depth > level >= 3 and prefix_ids[page_a, level] == prefix_ids[page_b, level]:
                    level += 1
                token_score = model.token_similarities[np.uint32(max_depth), np.uint32(level)]
                token_score = max(token_score, np.float64(page_a == page_b))
            interest_score = min(interest_a, interest_b) / max(interest_a, interest_b)
            gain = 1 / 3 + weight * token_score + (1 - weight) * interest_score
            above = row[j]
            row[j] = left = max(left, max(above, diagonal + gain))
            diagonal = above
    return float((row[length - 1] - min(length, len(pages)) / 3) / max(length, len(pages)))


@kernel
def align_slots(
    model: SimilarityModel, row: ScoreRow, matrix_a: RouteMatrix, slot_a: int, matrix_b: RouteMatrix, slot_b: int
) -> float:
    length = matrix_a.lengths[slot_a]
    pages, interest = matrix_a.pages[slot_a, :length], matrix_a.interest[slot_a, :length]
    return align_route(model, row, pages, interest, matrix_b, slot_b)


@kernel
def compute_bounds(workspace: Workspace, model: SimilarityModel, pages: Pages, matrix: RouteMatrix) -> None:
    """Write to `workspace.bounds` an upper bound on the similarity of `pages` with each slot.

    The bound assumes that order and interest match perfectly. A page's token similarity is at most 1 if the slot
    contains the page, `model.similarity_bounds[page]` if it contains the section, and otherwise 0. The inner loops run
    over the slots so that they are vectorized.
    """
    bounds, has_page, has_section = workspace.bounds, workspace.has_page, workspace.has_section
    for slot in range(len(bounds)):
        bounds[slot] = 0
    for page in pages:
        page_bucket, section_bucket = page % BUCKET_COUNT, model.section_ids[page] % BUCKET_COUNT
        section_score = model.similarity_bounds[page]
        page_score = np.float32(1) - section_score
        for slot in range(len(bounds)):
            bounds[slot] += page_score * has_page[page_bucket, slot] + section_score * has_section[section_bucket, slot]
    weight, length, margin = np.float32(model.token_weight), np.float32(len(pages)), np.float32(workspace.bound_margin)
    for slot in range(len(bounds)):
        slot_length = np.float32(matrix.lengths[slot])
        pair_count = min(length, slot_length)
        max_score = weight * min(bounds[slot], pair_count) + (np.float32(1) - weight) * pair_count
        bounds[slot] = max_score / max(length, slot_length) + margin


@kernel
def hash_route(pages: Pages) -> int:
    value = 0
    for page in pages:
        value = (value + page + 1) * 0x2545F4914F6CDD1D
        value ^= value >> 29
    return value
