"""Analysis of network snapshots: each cell's nearest profile, hits, and pairs of neighbours."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.profiles.alignment import RouteMatrix, build_matrix, flatten_matrix
from webmine.core.profiles.matching import compute_similarities, match_routes
from webmine.core.profiles.parameters import ProfileParameters
from webmine.core.profiles.similarity import Routes, SimilarityModel, build_similarity_model
from webmine.core.profiles.stream import get_snapshot_routes
from webmine.core.sessions.dataset import Sessions

MIN_HIT_SIMILARITY = 0.6  # θ
MIN_PROFILE_SIMILARITY = 0.35  # a cell below this for every typical route is drawn as unassigned
MIN_NEIGHBOUR_SIMILARITY = 0.3  # a pair of neighbours below this is not drawn


def find_hits(
    snapshots: NDArray[np.void], typical_routes: RouteMatrix, model: SimilarityModel, tau: int
) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
    """Return each cell's nearest slot of `typical_routes`, and the mask of hits.

    A hit is a cell that is within θ of that route, has won a session, and was activated in the last `tau` sessions.
    """
    cell_routes, path_model = flatten_matrix(get_snapshot_routes(snapshots)), model._replace(token_weight=1.0)
    slots, similarities = match_routes(cell_routes, typical_routes, path_model, MIN_PROFILE_SIMILARITY)
    cells = snapshots["cell"]
    return slots, (similarities >= MIN_HIT_SIMILARITY) & (cells["age"] <= tau) & (cells["wins"] > 0)


def build_cell_frame(
    snapshots: NDArray[np.void], typical_routes: RouteMatrix, sessions: Sessions, model: SimilarityModel, tau: int
) -> pl.DataFrame:
    """Return a row per cell and snapshot, with the columns of `CELL_SCHEMA`. `profile` indexes `typical_routes`."""
    slots, hit_mask = find_hits(snapshots, typical_routes, model, tau)
    cell_routes = flatten_matrix(get_snapshot_routes(snapshots))
    views = pl.DataFrame(
        {
            "cell": np.repeat(np.arange(len(snapshots)), snapshots["length"]),
            "route": sessions.page_names.gather(cell_routes.pages),
            "interest": cell_routes.interest,
        }
    )
    cells = views.group_by("cell", maintain_order=True).agg("route", "interest").drop("cell")
    return cells.with_columns(
        moment=snapshots["moment"].copy(),
        time=sessions.attributes["start"].gather(snapshots["moment"] - 1),
        profile=slots,
        hit=hit_mask,
        **{name: snapshots["cell"][name].copy() for name in ("stimulation", "scale", "age", "wins")},
    )


def find_neighbour_pairs(
    cells: pl.DataFrame, parameters: ProfileParameters, common_depth: int
) -> list[tuple[int, int]]:
    """Return the pairs of row indices of one snapshot's `cells` in which one is among the other's K nearest."""
    views = cells["route"].explode()
    page_names = views.unique().sort()
    page_ids = views.cast(pl.Enum(page_names)).to_physical().to_numpy().astype(np.int32)
    offsets = np.concatenate([[0], np.cumsum(cells["route"].list.len())]).astype(np.int64)
    matrix = build_matrix(Routes(page_ids, cells["interest"].explode().to_numpy(), offsets))
    model = build_similarity_model(page_names, parameters.token_weight, parameters.sharpness, common_depth)
    similarities = compute_similarities(matrix, matrix, model)
    np.fill_diagonal(similarities, -1)
    neighbours = np.argsort(-similarities, axis=1, kind="stable")[:, : parameters.neighbours]
    pairs = {(min(a, b), max(a, b)) for a, row in enumerate(neighbours.tolist()) for b in row}
    return sorted(pair for pair in pairs if similarities[pair] >= MIN_NEIGHBOUR_SIMILARITY)
