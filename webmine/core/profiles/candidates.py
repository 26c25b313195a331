"""Selection of the cells to cluster: those with the most wins whose routes recur more often than by chance."""

import numpy as np
from numpy.typing import NDArray

from webmine.core.profiles.alignment import (
    RouteMatrix,
    allocate_matrix,
    build_matrix,
    concatenate_matrices,
    flatten_matrix,
    select_slots,
)
from webmine.core.profiles.network import Network
from webmine.core.profiles.similarity import Routes
from webmine.core.sessions.dataset import Sessions

MAX_TOP_CELLS = 400
MAX_LIVE_CELLS = 100  # included whatever their rank, because a recent cell has few wins yet
MAX_SINGLE_PAGE_CELLS = 40
MIN_SHARE = 0.005  # of the sample, for a single-page cell
MIN_LIFT = 2  # observed count over the count expected by chance
MIN_PAGE_COUNT = 30  # assumed for smaller sites, where even an average page has a large share of the sessions


def select_candidates(network: Network, sample: Sessions) -> Routes:
    return flatten_matrix(concatenate_matrices(_select_top_cells(network, sample), _create_single_page_cells(sample)))


def _select_top_cells(network: Network, sample: Sessions) -> RouteMatrix:
    """A cell needs one significant transition, because on a small site random routes also win sessions.

    Only the pages of such transitions are retained: a cell's other pages are incidental.
    """
    wins = np.concatenate([network.memory.wins, network.cells["wins"]])
    order = np.argsort(-wins, kind="stable")[: np.count_nonzero(wins)]
    cells = select_slots(concatenate_matrices(network.memory.routes, network.routes), order)
    routes = flatten_matrix(cells)
    sample_transitions, _ = _encode_transitions(sample.page_ids, sample.offsets)
    cell_transitions, cell_indices = _encode_transitions(routes.pages, routes.offsets)
    page_count = max(len(sample.page_names), MIN_PAGE_COUNT)
    significant_transitions = _find_significant_values(sample_transitions, page_count**2)
    eligible_slots = np.unique(cell_indices[np.isin(cell_transitions, significant_transitions)])
    live_slots = eligible_slots[order[eligible_slots] >= len(network.memory.wins)]
    slots = np.union1d(eligible_slots[:MAX_TOP_CELLS], live_slots[:MAX_LIVE_CELLS])
    significant_pages = np.union1d(*np.divmod(significant_transitions, 2**32))
    return build_matrix(flatten_matrix(select_slots(cells, slots)).select_pages(significant_pages))


def _create_single_page_cells(sample: Sessions) -> RouteMatrix:
    """Return a cell for each page with many single-page sessions, on which the network is not trained."""
    page_ids = sample.page_ids[sample.offsets[:-1][sample.lengths == 1]]
    page_count, min_count = max(len(sample.page_names), MIN_PAGE_COUNT), MIN_SHARE * len(sample)
    first_tier = _find_significant_values(page_ids, page_count, min_count)
    # The first tier raises the expected count, which masks less frequent pages, so the test is repeated without it.
    second_tier = _find_significant_values(page_ids[~np.isin(page_ids, first_tier)], page_count, min_count)
    pages = np.concatenate([first_tier, second_tier])[:MAX_SINGLE_PAGE_CELLS]
    cells = allocate_matrix(len(pages))
    cells.pages[:, 0], cells.interest[:, 0], cells.lengths[:] = pages, 1, 1
    return cells


def _encode_transitions(
    pages: NDArray[np.int32], offsets: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return each pair of consecutive pages as one integer, and the index of its route."""
    route_indices = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    same_route_mask = route_indices[1:] == route_indices[:-1]
    return (pages[:-1].astype(np.int64) << 32 | pages[1:])[same_route_mask], route_indices[1:][same_route_mask]


def _find_significant_values(
    observations: NDArray[np.integer], domain_size: int, min_count: float = 0
) -> NDArray[np.int64]:
    """Return the values that significantly exceed `MIN_LIFT` times a uniform frequency, the most frequent first.

    The test is the Chernoff bound on a Poisson tail, with a Bonferroni correction for `domain_size` possible values.
    """
    values, counts = np.unique(observations, return_counts=True)
    expected_count = MIN_LIFT * len(observations) / domain_size
    surprisal = counts * np.log(counts / expected_count) - counts + expected_count
    keep_mask = (counts > max(expected_count, 1)) & (counts >= min_count) & (surprisal >= np.log(domain_size))
    return np.asarray(values[keep_mask][np.argsort(-counts[keep_mask], kind="stable")], np.int64)
