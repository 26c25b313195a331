"""The immune network (TECNO-Streams): sessions activate cells, which are cloned, decay and are evicted.

All state is in the arrays of `Network`, so training in batches gives the same network as a single pass.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webmine.core.base.kernel import kernel
from webmine.core.profiles.alignment import (
    Interest,
    Pages,
    RouteMatrix,
    ScoreRow,
    Workspace,
    align_route,
    align_slots,
    allocate_matrix,
    compute_bounds,
    create_workspace,
    hash_route,
    store_route,
    update_page_index,
)
from webmine.core.profiles.parameters import ProfileParameters
from webmine.core.profiles.similarity import Routes, SimilarityModel

INITIAL_SCALE = 0.2  # σ₀²
MIN_SCALE = INITIAL_SCALE / 2
PRIOR_WEIGHT = 10.0  # κ: the weight of σ₀², in sessions. Without it, repeated sessions shrink σ² to 0.
CLONE_PROBABILITY = 0.1  # per session
MIN_ROUTE_LENGTH = 2  # single-page sessions would displace all longer routes
MEMORY_CAPACITY = 1_000  # routes

# The field names of both dtypes are part of the stored state (see `stream`).
CELL_DTYPE = np.dtype(
    [
        ("born", np.int64),  # the network's session count when the cell was created
        ("age", np.int64),  # t: sessions since its last activation
        ("wins", np.int64),  # sessions that created it, or activated it more than any other cell
        ("weight", np.float64),  # W: the decayed sum of activations
        ("spread", np.float64),  # D: the decayed sum of activation-weighted squared distances
        ("scale", np.float64),  # σ²
        ("stimulation", np.float64),
    ]
)
STATUS_DTYPE = np.dtype(
    [
        ("seen", np.int64),  # session count
        ("alive", np.int64),  # cell count
        ("random", np.uint64),  # state of the random number generator
    ]
)


class LongTermMemory(NamedTuple):
    """The routes of evicted cells that won sessions.

    It is a Space-Saving summary: its size is fixed, and it retains every route with more than 1/MEMORY_CAPACITY of
    all wins.
    """

    routes: RouteMatrix
    hashes: NDArray[np.int64]
    wins: NDArray[np.int64]  # since the route took its slot
    counters: NDArray[np.int64]  # wins of all routes that ever had the slot, so a new route is not evicted at once


class Network(NamedTuple):
    """`status` has one record. Live cells occupy the first `status["alive"]` slots of `routes` and `cells`."""

    routes: RouteMatrix
    cells: NDArray[np.void]
    status: NDArray[np.void]
    memory: LongTermMemory


class SimilarityCache(NamedTuple):
    """Pairwise cell similarities, derived from the routes. An entry is an upper bound until it is needed exactly."""

    values: NDArray[np.float64]
    is_exact: NDArray[np.bool_]


class SessionBuffers(NamedTuple):
    """Buffers for training on one session."""

    distances: NDArray[np.float64]  # by slot; NaN until computed
    subnetwork_mask: NDArray[np.bool_]  # by slot: the activated cells and their neighbours
    neighbours: NDArray[np.int64]  # K slots
    clone: RouteMatrix  # one slot


def create_memory() -> LongTermMemory:
    return LongTermMemory(allocate_matrix(MEMORY_CAPACITY), *np.zeros((3, MEMORY_CAPACITY), np.int64))


def create_network(parameters: ProfileParameters) -> Network:
    status = np.array([(0, 0, parameters.seed)], STATUS_DTYPE)
    return Network(allocate_matrix(parameters.cells), np.zeros(parameters.cells, CELL_DTYPE), status, create_memory())


def train_network(
    network: Network, routes: Routes, model: SimilarityModel, parameters: ProfileParameters, prune: bool = True
) -> None:
    """Update `network` in place with `routes`, in order. `prune=False` computes every alignment."""
    shape = parameters.cells, parameters.cells
    cache = SimilarityCache(np.full(shape, 2.0), np.zeros(shape, np.bool_))
    workspace = create_workspace(network.routes, model, prune)
    buffers = SessionBuffers(
        distances=np.empty(parameters.cells),
        subnetwork_mask=np.empty(parameters.cells, np.bool_),
        neighbours=np.empty(parameters.neighbours, np.int64),
        clone=allocate_matrix(1),
    )
    _train_network(network, cache, workspace, model, routes, buffers, parameters.activation, parameters.memory)


@kernel
def _train_network(
    network: Network,
    cache: SimilarityCache,
    workspace: Workspace,
    model: SimilarityModel,
    routes: Routes,
    buffers: SessionBuffers,
    min_activation: float,
    tau: int,
) -> None:
    matrix, cells, status, row = network.routes, network.cells, network.status[0], workspace.row
    decay = math.exp(-1 / tau)
    max_scaled_distance = -2 * math.log(min_activation)  # w ≥ w_min where d²/σ² ≤ this
    grace_period = min(tau, len(cells)) // 2  # with a longer one, new cells could fill the network
    distances, subnetwork_mask, neighbours, _ = buffers
    for session in range(len(routes.offsets) - 1):
        start, end = routes.offsets[session], routes.offsets[session + 1]
        if end - start < MIN_ROUTE_LENGTH:
            continue
        pages, interest = routes.pages[start:end], routes.interest[start:end]
        status["seen"] += 1
        cell_count, winner, winner_distance = status["alive"], -1, np.inf
        compute_bounds(workspace, model, pages, matrix)
        for slot in range(cell_count):
            cell = cells[slot]
            cell["age"] += 1
            cell["weight"] *= decay
            cell["spread"] *= decay
            cell["stimulation"] *= decay
            distances[slot], subnetwork_mask[slot] = np.nan, False
            if max(0.0, 1.0 - workspace.bounds[slot]) ** 2 <= max_scaled_distance * cell["scale"]:
                distances[slot] = 1 - align_route(model, row, pages, interest, matrix, slot)
                scaled_distance = distances[slot] ** 2 / cell["scale"]
                if scaled_distance <= max_scaled_distance:
                    cell["age"], subnetwork_mask[slot] = 0, True
                    if scaled_distance < winner_distance:
                        winner, winner_distance = slot, scaled_distance

        if winner < 0:
            cell = cells[_add_cell(network, cache, workspace, model, pages, interest, grace_period)]
            cell["wins"], cell["weight"], cell["stimulation"] = 1, 1.0, 1 / INITIAL_SCALE
        else:
            cells[winner]["wins"] += 1
            for slot in range(cell_count):
                if cells[slot]["age"] == 0:
                    for index in range(_find_neighbours(cache, row, model, matrix, cell_count, slot, neighbours)):
                        subnetwork_mask[neighbours[index]] = True
            subnetwork_size = 0
            for slot in range(cell_count):
                if subnetwork_mask[slot]:
                    workspace.slots[subnetwork_size] = slot
                    subnetwork_size += 1
                    if np.isnan(distances[slot]):
                        distances[slot] = 1 - align_route(model, row, pages, interest, matrix, slot)
            _stimulate_cells(cells, cache, row, model, matrix, workspace.slots[:subnetwork_size], distances, tau)

        if _draw_random(network.status) < CLONE_PROBABILITY:
            _clone_cell(network, cache, workspace, model, pages, buffers.clone, grace_period)


@kernel
def _cache_exact_similarity(
    cache: SimilarityCache, row: ScoreRow, model: SimilarityModel, matrix: RouteMatrix, slot_a: int, slot_b: int
) -> None:
    similarity = align_slots(model, row, matrix, slot_a, matrix, slot_b)
    cache.values[slot_a, slot_b] = cache.values[slot_b, slot_a] = similarity
    cache.is_exact[slot_a, slot_b] = cache.is_exact[slot_b, slot_a] = True


@kernel
def _find_neighbours(
    cache: SimilarityCache,
    row: ScoreRow,
    model: SimilarityModel,
    matrix: RouteMatrix,
    cell_count: int,
    slot: int,
    neighbours: NDArray[np.int64],
) -> int:
    """Write the K nearest cells of `slot` to `neighbours` (the lower slot on a tie), and return their count."""
    similarities, count, threshold = cache.values, 0, -1.0
    for other_slot in range(cell_count if len(neighbours) else 0):
        if similarities[slot, other_slot] <= threshold or other_slot == slot:
            continue
        if not cache.is_exact[slot, other_slot]:
            _cache_exact_similarity(cache, row, model, matrix, slot, other_slot)
            if similarities[slot, other_slot] <= threshold:
                continue
        count = min(count + 1, len(neighbours))
        index = count - 1
        while index and similarities[slot, neighbours[index - 1]] < similarities[slot, other_slot]:
            neighbours[index] = neighbours[index - 1]
            index -= 1
        neighbours[index] = other_slot
        if count == len(neighbours):
            threshold = similarities[slot, neighbours[count - 1]]
    return count


@kernel
def _stimulate_cells(
    cells: NDArray[np.void],
    cache: SimilarityCache,
    row: ScoreRow,
    model: SimilarityModel,
    matrix: RouteMatrix,
    subnetwork: NDArray[np.int64],
    distances: NDArray[np.float64],
    tau: int,
) -> None:
    """Update the stimulation and scale of the cells whose slots are in `subnetwork`."""
    for slot in subnetwork:
        cell = cells[slot]
        squared_distance = distances[slot] ** 2
        activation = math.exp(-squared_distance / (2 * cell["scale"]))
        cell["weight"] += activation
        cell["spread"] += activation * squared_distance
        weight, spread = cell["weight"], cell["spread"]
        # Co-stimulation minus suppression, α − β, with τ_α = τ and τ_β = τ/2. It is 0 at age 0 and never negative.
        net_interaction = 1 / (1 + cell["age"] / tau) - 1 / (1 + 2 * cell["age"] / tau)
        if net_interaction > 0:
            for other_slot in subnetwork:
                if other_slot != slot:
                    if not cache.is_exact[slot, other_slot]:
                        _cache_exact_similarity(cache, row, model, matrix, slot, other_slot)
                    squared_distance = (1 - cache.values[slot, other_slot]) ** 2
                    activation = net_interaction * math.exp(-squared_distance / (2 * cell["scale"]))
                    weight += activation
                    spread += activation * squared_distance
        cell["scale"] = max(MIN_SCALE, (spread + 2 * PRIOR_WEIGHT * INITIAL_SCALE) / (2 * (weight + PRIOR_WEIGHT)))
        cell["stimulation"] = weight / cell["scale"]


@kernel
def _clone_cell(
    network: Network,
    cache: SimilarityCache,
    workspace: Workspace,
    model: SimilarityModel,
    session_pages: Pages,
    clone: RouteMatrix,
    grace_period: int,
) -> None:
    """Copy a cell drawn in proportion to its stimulation, and replace one of its pages with one of `session_pages`."""
    cells, cell_count, total_stimulation = network.cells, network.status[0]["alive"], 0.0
    for slot in range(cell_count):
        total_stimulation += cells[slot]["stimulation"]
    remainder, parent = _draw_random(network.status) * total_stimulation, 0
    while parent < cell_count - 1 and remainder >= cells[parent]["stimulation"]:
        remainder -= cells[parent]["stimulation"]
        parent += 1
    length = network.routes.lengths[parent]
    store_route(clone, 0, network.routes.pages[parent, :length], network.routes.interest[parent, :length])
    pages, interest = clone.pages[0, :length], clone.interest[0, :length]
    mutation_index = int(_draw_random(network.status) * len(pages))
    pages[mutation_index] = session_pages[int(_draw_random(network.status) * len(session_pages))]
    _add_cell(network, cache, workspace, model, pages, interest, grace_period)


@kernel
def _add_cell(
    network: Network,
    cache: SimilarityCache,
    workspace: Workspace,
    model: SimilarityModel,
    pages: Pages,
    interest: Interest,
    grace_period: int,
) -> int:
    """Create a cell and return its slot. A full network first evicts its least stimulated cell."""
    matrix, cells, status = network.routes, network.cells, network.status[0]
    slot: int = status["alive"]
    if slot < len(cells):
        status["alive"] += 1
    else:
        slot = _find_eviction_slot(cells, status["seen"] - grace_period)
        if cells[slot]["wins"] > 1:
            record_wins(network.memory, matrix, slot, cells[slot]["wins"])
        update_page_index(workspace, model, matrix, slot, 0)
    store_route(matrix, slot, pages, interest)
    update_page_index(workspace, model, matrix, slot, 1)
    compute_bounds(workspace, model, pages, matrix)
    for other_slot in range(len(cells)):
        cache.values[slot, other_slot] = cache.values[other_slot, slot] = workspace.bounds[other_slot]
        cache.is_exact[slot, other_slot] = cache.is_exact[other_slot, slot] = False
    cell = cells[slot]
    cell["born"], cell["age"], cell["wins"] = status["seen"], 0, 0
    cell["weight"], cell["spread"], cell["scale"], cell["stimulation"] = 0.0, 0.0, INITIAL_SCALE, 0.0
    return slot


@kernel
def _find_eviction_slot(cells: NDArray[np.void], max_born: int) -> int:
    """Return the least stimulated cell with `born <= max_born`. One exists, as a session adds at most two cells."""
    eviction_slot, min_stimulation = 0, np.inf
    for slot in range(len(cells)):
        if cells[slot]["stimulation"] < min_stimulation and cells[slot]["born"] <= max_born:
            eviction_slot, min_stimulation = slot, cells[slot]["stimulation"]
    return eviction_slot


@kernel
def record_wins(memory: LongTermMemory, matrix: RouteMatrix, slot: int, wins: int) -> None:
    """Add `wins` to the entry of the route in `slot`. A new route replaces the entry with the lowest counter."""
    length = matrix.lengths[slot]
    pages, interest = matrix.pages[slot, :length], matrix.interest[slot, :length]
    route_hash, entry, min_counter = hash_route(pages), 0, memory.counters[0]
    for index in range(len(memory.wins)):
        if memory.hashes[index] == route_hash:
            entry = index
            break
        if memory.counters[index] < min_counter:
            entry, min_counter = index, memory.counters[index]
    else:
        store_route(memory.routes, entry, pages, interest)
        memory.hashes[entry], memory.wins[entry] = route_hash, 0
    memory.wins[entry] += wins
    memory.counters[entry] += wins


@kernel
def _draw_random(status: NDArray[np.void]) -> float:
    """Return a number in [0, 1) from SplitMix64, whose whole state is the stored word `status["random"]`."""
    status[0]["random"] += np.uint64(0x9E3779B97F4A7C15)
    z = status[0]["random"]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((z ^ (z >> np.uint64(31))) >> np.uint64(11)) / 2.0**53
