"""Redraw the paper's Figure 4, and time the trail search against the paper's pseudo-code in Python.

python benchmarks/trails.py [--figure figure4.html]
"""

import argparse
import time
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
import plotly.graph_objects as go

from webmine.core.trails.chain import NONE, Chain, Counts
from webmine.core.trails.search import SearchCriteria, get_transitions, search_trails

BRANCHING_FACTOR = 5
STATE_COUNTS = (1_000, 10_000, 100_000, 250_000, 500_000, 750_000, 1_000_000)
CONFIDENCES = ("0.5", "0.3", "0.1", "0.05")
MAX_TRAILS = 10**8


def measure_cpu_time[Result](function: Callable[[], Result], repeat_count: int = 5) -> tuple[Result, float]:
    """Return the result of `function`, and its minimum CPU time in milliseconds."""
    durations = []
    for _ in range(repeat_count):
        start = time.process_time()
        result = function()
        durations.append(time.process_time() - start)
    return result, 1000 * min(durations)


def build_first_order_chain(offsets: Counts, targets: Counts, counts: Counts) -> Chain:
    views = np.add.reduceat(counts, offsets[:-1])
    ones = np.ones_like(views)
    return Chain(np.arange(len(views)), views, views, ones, NONE * ones, offsets, targets, targets, counts)


def build_random_chain(state_count: int) -> Chain:
    rng = np.random.default_rng(state_count)
    counts = -np.sort(-rng.integers(1, 1000, (state_count, BRANCHING_FACTOR)))
    targets = rng.integers(0, state_count, state_count * BRANCHING_FACTOR)
    return build_first_order_chain(np.arange(state_count + 1) * BRANCHING_FACTOR, targets, counts.ravel())


def build_hub_chain(link_count: int) -> Chain:
    """Return a star graph: state 0 has a link to and from every other state."""
    targets = np.concatenate([np.arange(1, link_count + 1), np.zeros(link_count, np.int64)])
    return build_first_order_chain(
        np.append(0, np.arange(link_count, 2 * link_count + 1)), targets, np.ones(2 * link_count, np.int64)
    )


def build_reference_search(chain: Chain, cut_point: float) -> Callable[[], list[list[int]]]:
    """Return a function that runs Algorithms 1.1 and 1.2. Building its adjacency lists is not timed."""
    probabilities = chain.counts / chain.view_counts[chain.sources]
    pairs = list(zip(chain.targets.tolist(), probabilities.tolist(), strict=True))
    links = [pairs[start:end] for start, end in zip(chain.offsets[:-1], chain.offsets[1:], strict=True)]
    initial_probabilities = chain.compute_initial_probabilities(0).tolist()

    def extend_trail(trail: list[int], probability: float, rules: list[list[int]]) -> None:
        has_child = False
        for page, step in links[trail[-1]]:
            if probability * step > cut_point:
                extend_trail([*trail, page], probability * step, rules)
                has_child = True
        if not has_child:
            rules.append(trail)

    def mine_rules() -> list[list[int]]:
        rules: list[list[int]] = []
        for page, probability in enumerate(initial_probabilities):
            if probability > cut_point:
                extend_trail([page], probability, rules)
        return rules

    return mine_rules


def build_figure_4() -> go.Figure:
    operations: dict[str, list[int]] = {confidence: [] for confidence in CONFIDENCES}
    for state_count in STATE_COUNTS:
        chain = build_random_chain(state_count)
        for confidence, counts in operations.items():
            criteria = SearchCriteria(Fraction(1, state_count), Fraction(confidence))
            counts.append(search_trails(chain, criteria, MAX_TRAILS).operation_count)
    print(
        f"Operations at θ = 1/n and BF {BRANCHING_FACTOR}\n{'δ':>5}",
        *(f"{state_count:11,}" for state_count in STATE_COUNTS),
        " exponent",
    )
    for confidence, counts in operations.items():
        exponent = np.polyfit(np.log(STATE_COUNTS), np.log(counts), 1)[0]
        print(f"{confidence:>5}", *(f"{count:11,}" for count in counts), f"{exponent:9.3f}")
    lines = [
        go.Scatter(x=STATE_COUNTS, y=counts, name=f"δ = {confidence}") for confidence, counts in operations.items()
    ]
    return go.Figure(lines, {"template": "simple_white", "xaxis_title": "states", "yaxis_title": "operations"})


def print_timing_row(chain: Chain, criteria: SearchCriteria, with_reference: bool = True) -> None:
    _, layout_ms = measure_cpu_time(partial(get_transitions, chain, False), repeat_count=1)
    search_result, search_ms = measure_cpu_time(partial(search_trails, chain, criteria, MAX_TRAILS))
    line = f"{len(chain.view_counts):10,} {search_result.trail_count:11,} {search_result.operation_count:18,}"
    line += f" {layout_ms:10.1f} {search_ms:10.2f}"
    if with_reference:
        rules, reference_ms = measure_cpu_time(
            build_reference_search(chain, float(criteria.support * criteria.confidence)), repeat_count=1
        )
        assert len(rules) == search_result.trail_count
        line += f" {reference_ms:10.1f} {reference_ms / search_ms:7.1f}"
    print(line)


def print_timings() -> None:
    heading = f"{'states':>10} {'trails':>11} {'operations':>18} {'layout ms':>10} {'search ms':>10}"
    heading += f" {'paper ms':>10} {'ratio':>7}"
    for confidence, state_counts in (("0.1", (1_000, 10_000, 100_000, 1_000_000)), ("0.01", (1_000, 10_000))):
        print(f"\nRandom chains at δ = {confidence}. The layout is built once per chain.\n{heading}")
        for state_count in state_counts:
            print_timing_row(
                build_random_chain(state_count), SearchCriteria(Fraction(1, state_count), Fraction(confidence))
            )
    print(f"\nA hub that every trail passes\n{heading}")
    for link_count in (1_000, 10_000, 100_000, 1_000_000):
        criteria = SearchCriteria(Fraction(1, link_count), Fraction("0.4"))
        print_timing_row(build_hub_chain(link_count), criteria, with_reference=link_count <= 10_000)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", type=Path, help="The HTML file to write Figure 4 to.")
    path, figure = parser.parse_args().figure, build_figure_4()
    if path:
        figure.write_html(path)
    print_timings()
