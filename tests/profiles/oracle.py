"""Reference implementations of the similarity and the immune network, on strings and lists, without pruning."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np


def compute_token_similarity(page_a, page_b):
    if page_a == page_b:
        return 1.0
    tokens_a, tokens_b = ([token for token in page.split("/") if token] for page in (page_a, page_b))
    weights = range(max(len(tokens_a), len(tokens_b)), 0, -1)
    score = 0
    for weight, token_a, token_b in zip(weights, tokens_a, tokens_b, strict=False):
        if token_a != token_b:
            break
        score += weight
    return score / sum(weights)


def compute_interests(pages, dwell_seconds=None):
    """`dwell_seconds` omits the last page."""
    page_views, page_seconds = Counter(pages), Counter()
    if dwell_seconds and sum(dwell_seconds):
        for page, seconds in zip(pages, [*dwell_seconds, sum(dwell_seconds) / len(dwell_seconds)], strict=True):
            page_seconds[page] += seconds
    counters = page_views, page_seconds or page_views
    ratios = [[counter[page] / max(counter.values()) for counter in counters] for page in pages]
    return [float(np.float32(2 * frequency * duration / (frequency + duration))) for frequency, duration in ratios]


def compute_similarity(route_a, route_b, token_weight=0.8, sharpness=1):
    """Align two lists of (page, interest) by Needleman–Wunsch, with the paper's scores."""

    def compare_views(view_a, view_b):
        (page_a, interest_a), (page_b, interest_b) = view_a, view_b
        interest_score = 1.0 if interest_a == interest_b else min(interest_a, interest_b) / max(interest_a, interest_b)
        token_score = compute_token_similarity(page_a, page_b) ** sharpness
        return token_weight * token_score + (1 - token_weight) * interest_score

    @cache
    def compute_score(i, j):
        if not i or not j:
            return -10 * (i + j)
        diagonal = compute_score(i - 1, j - 1) - 10 + 30 * compare_views(route_a[i - 1], route_b[j - 1])
        return max(diagonal, compute_score(i - 1, j) - 10, compute_score(i, j - 1) - 10)

    max_length = max(len(route_a), len(route_b))
    return (compute_score(len(route_a), len(route_b)) + 10 * max_length) / (30 * max_length)


def generate_splitmix64(seed):
    while True:
        z = seed = (seed + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield ((z ^ z >> 31) >> 11) / 2**53


@dataclass(eq=False)
class Cell:
    """A route and the fields of `CELL_DTYPE`."""

    route: tuple
    born: int
    age: int = 0
    wins: int = 0
    weight: float = 0.0
    spread: float = 0.0
    scale: float = 0.2
    stimulation: float = 0.0

    def compute_activation(self, distance):
        return math.exp(-(distance**2) / (2 * self.scale))


class Network:
    """`compute_distance(route_a, route_b)` is injected, so that ties are bitwise equal here and in the kernel."""

    def __init__(self, parameters, compute_distance):
        self.parameters, self.compute_distance = parameters, cache(compute_distance)
        self.random_numbers = generate_splitmix64(parameters.seed)
        self.cells, self.evicted_cells = [], []
        self.session_count = self.clone_count = 0

    def add_session(self, route):
        if len(route) < 2:
            return
        self.session_count += 1
        decay = math.exp(-1 / self.parameters.memory)
        distances = {cell: self.compute_distance(route, cell.route) for cell in self.cells}
        activations = {cell: cell.compute_activation(distances[cell]) for cell in self.cells}
        active_cells = [cell for cell in self.cells if activations[cell] >= self.parameters.activation]
        for cell in self.cells:
            cell.age = 0 if cell in active_cells else cell.age + 1
            cell.weight *= decay
            cell.spread *= decay
            cell.stimulation *= decay
        if active_cells:
            max(active_cells, key=activations.get).wins += 1
            subnetwork = {other for cell in active_cells for other in (cell, *self.find_neighbours(cell))}
            for cell in subnetwork:
                self.stimulate_cell(cell, activations[cell], distances[cell], subnetwork - {cell})
        else:
            self.add_cell(Cell(route, self.session_count, wins=1, weight=1.0, stimulation=1 / 0.2))
        if next(self.random_numbers) < 0.1:
            self.clone_cell(route)

    def find_neighbours(self, cell):
        other_cells = [other for other in self.cells if other is not cell]
        other_cells.sort(key=lambda other: self.compute_distance(cell.route, other.route))
        return other_cells[: self.parameters.neighbours]

    def stimulate_cell(self, cell, activation, distance, other_cells):
        cell.weight += activation
        cell.spread += activation * distance**2
        tau = self.parameters.memory
        net_interaction = 1 / (1 + cell.age / tau) - 1 / (1 + cell.age / (tau / 2))
        distances = [self.compute_distance(cell.route, other.route) for other in other_cells]
        weight = cell.weight + net_interaction * sum(cell.compute_activation(d) for d in distances)
        spread = cell.spread + net_interaction * sum(cell.compute_activation(d) * d**2 for d in distances)
        cell.scale = max(0.1, (spread + 2 * 10 * 0.2) / (2 * (weight + 10)))
        cell.stimulation = weight / cell.scale

    def clone_cell(self, session_route):
        totals = np.cumsum([cell.stimulation for cell in self.cells])
        route = list(self.cells[np.searchsorted(totals, next(self.random_numbers) * totals[-1], side="right")].route)
        index = int(next(self.random_numbers) * len(route))
        route[index] = session_route[int(next(self.random_numbers) * len(session_route))][0], route[index][1]
        self.add_cell(Cell(tuple(route), self.session_count))
        self.clone_count += 1

    def add_cell(self, cell):
        if len(self.cells) < self.parameters.cells:
            self.cells.append(cell)
            return
        grace_period = min(self.parameters.memory, self.parameters.cells) // 2
        evictable_cells = [other for other in self.cells if self.session_count - other.born >= grace_period]
        self.evicted_cells.append(min(evictable_cells, key=lambda other: other.stimulation))
        self.cells[self.cells.index(self.evicted_cells[-1])] = cell
