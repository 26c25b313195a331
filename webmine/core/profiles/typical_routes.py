"""The typical route (medoid) of a profile, and the direction in which a session takes it."""

import numpy as np
from numpy.typing import NDArray

from webmine.core.profiles.alignment import (
    RouteMatrix,
    allocate_matrix,
    build_matrix,
    concatenate_matrices,
    select_slots,
)
from webmine.core.profiles.labels import UNASSIGNED
from webmine.core.profiles.matching import compute_similarities
from webmine.core.profiles.sampling import sample_stratified
from webmine.core.profiles.similarity import SimilarityModel, extract_routes
from webmine.core.sessions.dataset import Sessions

MEDOID_SAMPLE_SIZE = 200  # sessions per profile
MAX_MEDOID_CANDIDATES = 25  # the most frequent routes of that sample
MIN_MULTI_PAGE_SHARE = 0.4  # at or above it, the medoid is a multi-page route, which is more informative
MIN_DIRECTED_STEPS = 2  # net steps along a route, for a session to have a direction
MIN_DIRECTION_SHARE = 0.12  # of a cluster's sessions, in each direction, for it to be split


def find_typical_routes(sample: Sessions, labels: NDArray[np.integer], model: SimilarityModel) -> RouteMatrix:
    """Return one slot per label other than `UNASSIGNED`, in ascending order of label."""
    clusters = (sample.take(labels == label) for label in np.unique(labels[labels != UNASSIGNED]))
    return concatenate_matrices(allocate_matrix(0), *(_find_medoid(members, model) for members in clusters))


def _find_medoid(members: Sessions, model: SimilarityModel) -> RouteMatrix:
    """Return the observed route with the highest total similarity to a sample of `members`."""
    multi_page_mask = members.lengths > 1
    if multi_page_mask.mean() >= MIN_MULTI_PAGE_SHARE:
        members = members.take(multi_page_mask)
    matrix = build_matrix(extract_routes(members.take(sample_stratified(len(members), MEDOID_SAMPLE_SIZE))))
    keys = np.column_stack([matrix.lengths, matrix.pages])
    _, first_slots, counts = np.unique(keys, axis=0, return_index=True, return_counts=True)
    candidates = first_slots[np.lexsort([first_slots, -counts])[:MAX_MEDOID_CANDIDATES]]
    similarities = compute_similarities(select_slots(matrix, candidates), matrix, model._replace(token_weight=1.0))
    return select_slots(matrix, candidates[[similarities.sum(axis=1).argmax()]])


def find_reversed_sessions(members: Sessions, model: SimilarityModel) -> NDArray[np.bool_]:
    """Return the mask of `members` that take their typical route backwards, if both directions are common.

    Otherwise the mask is all false. Steps out and back cancel, so the back button gives a session no direction.
    """
    medoid = _find_medoid(members, model)
    positions = np.full(len(members.page_names), -1)
    positions[medoid.pages[0, : medoid.lengths[0]]] = np.arange(medoid.lengths[0])
    on_route_mask = positions[members.page_ids] >= 0
    session_indices = np.repeat(np.arange(len(members)), members.lengths)[on_route_mask]
    steps = np.sign(np.diff(positions[members.page_ids[on_route_mask]])) * (np.diff(session_indices) == 0)
    net_steps = np.bincount(session_indices[1:], steps, len(members))
    minority_share = min(np.mean(net_steps >= MIN_DIRECTED_STEPS), np.mean(net_steps <= -MIN_DIRECTED_STEPS))
    return np.asarray((net_steps < 0) & (minority_share >= MIN_DIRECTION_SHARE))
