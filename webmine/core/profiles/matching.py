"""Batch comparison with a `RouteMatrix`: nearest-neighbour search and pairwise similarities."""

import numpy as np
from numpy.typing import NDArray

from webmine.core.base.kernel import kernel
from webmine.core.profiles.alignment import (
    RouteMatrix,
    ScoreRow,
    Workspace,
    align_route,
    align_slots,
    compute_bounds,
    create_workspace,
    hash_route,
)
from webmine.core.profiles.labels import UNASSIGNED
from webmine.core.profiles.similarity import Routes, SimilarityModel

CACHE_SIZE = 1 << 16  # entries of the direct-mapped cache through which a repeated route reuses its match


def match_routes(
    routes: Routes, matrix: RouteMatrix, model: SimilarityModel, min_similarity: float, prune: bool = True
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Return each route's most similar slot (the lowest on a tie) and that similarity.

    A route with no slot at or above `min_similarity` gets `UNASSIGNED` and 0. `prune=False` disables the bounds and
    the cache.
    """
    route_count = len(routes.offsets) - 1
    slots, similarities = np.full(route_count, UNASSIGNED, np.int32), np.zeros(route_count)
    if len(matrix.lengths):
        workspace, cache = create_workspace(matrix, model, prune), np.full(CACHE_SIZE, UNASSIGNED, np.int64)
        _match_routes(routes, matrix, workspace, model, min_similarity, prune, cache, slots, similarities)
    return slots, similarities


@kernel
def _match_routes(
    routes: Routes,
    matrix: RouteMatrix,
    workspace: Workspace,
    model: SimilarityModel,
    min_similarity: float,
    use_cache: bool,
    cache: NDArray[np.int64],
    slots: NDArray[np.int32],
    similarities: NDArray[np.float64],
) -> None:
    bounds, candidates, offsets = workspace.bounds, workspace.slots, routes.offsets
    for route in range(len(slots)):
        start, end = offsets[route], offsets[route + 1]
        pages, interest = routes.pages[start:end], routes.interest[start:end]
        key = hash_route(pages) % CACHE_SIZE
        cached_route, cache[key] = cache[key], route
        if use_cache and cached_route != UNASSIGNED and _are_routes_equal(routes, cached_route, route):
            slots[route], similarities[route] = slots[cached_route], similarities[cached_route]
            continue

        compute_bounds(workspace, model, pages, matrix)
        candidate_count = 0
        for slot in range(len(bounds)):
            candidates[candidate_count] = slot
            candidate_count += bounds[slot] >= min_similarity
        best_slot, best_similarity = UNASSIGNED, min_similarity
        while candidate_count:  # highest bound first, so that a good match prunes the rest early
            slot = candidates[0]
            for index in range(1, candidate_count):
                if bounds[candidates[index]] > bounds[slot]:
                    slot = candidates[index]
            similarity = align_route(model, workspace.row, pages, interest, matrix, slot)
            wins_tie = best_slot == UNASSIGNED or slot < best_slot
            if similarity > best_similarity or (similarity == best_similarity and wins_tie):
                best_slot, best_similarity = slot, similarity
            remaining_count = 0
            for index in range(candidate_count):
                candidates[remaining_count] = candidate = candidates[index]
                remaining_count += (candidate != slot) & (bounds[candidate] >= best_similarity)
            candidate_count = remaining_count
        if best_slot != UNASSIGNED:
            slots[route], similarities[route] = best_slot, best_similarity


@kernel
def _are_routes_equal(routes: Routes, route_a: int, route_b: int) -> bool:
    pages, interest, offsets = routes
    length = offsets[route_a + 1] - offsets[route_a]
    if length != offsets[route_b + 1] - offsets[route_b]:
        return False
    for index in range(length):
        i, j = offsets[route_a] + index, offsets[route_b] + index
        if pages[i] != pages[j] or interest[i] != interest[j]:
            return False
    return True


def compute_similarities(matrix_a: RouteMatrix, matrix_b: RouteMatrix, model: SimilarityModel) -> NDArray[np.float64]:
    """Return the similarity of each slot of `matrix_a` (rows) with each slot of `matrix_b` (columns)."""
    similarities = np.empty((len(matrix_a.lengths), len(matrix_b.lengths)))
    _fill_similarities(matrix_a, matrix_b, model, np.empty(matrix_b.pages.shape[1]), similarities)
    return similarities


@kernel
def _fill_similarities(
    matrix_a: RouteMatrix,
    matrix_b: RouteMatrix,
    model: SimilarityModel,
    row: ScoreRow,
    similarities: NDArray[np.float64],
) -> None:
    for slot_a in range(len(matrix_a.lengths)):
        for slot_b in range(len(matrix_b.lengths)):
            similarities[slot_a, slot_b] = align_slots(model, row, matrix_a, slot_a, matrix_b, slot_b)
