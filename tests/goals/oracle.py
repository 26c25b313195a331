"""Reference implementations of the goal methods, with Python loops and exact fractions.

A visit is a list of events: ("view" | "download" | "post", page).
"""

import random
from collections import Counter
from dataclasses import replace
from fnmatch import fnmatchcase
from fractions import Fraction

import polars as pl

from webmine.core.sessions.dataset import ACTIONS, Sessions


def generate_visits(seed, visit_count=60, page_count=6):
    rng = random.Random(seed)

    def sample_event(event_types):
        return rng.choice(event_types), f"/{rng.choice('ab')}{rng.randrange(page_count // 2)}"

    all_types = ["view"] * 4 + ["download", "post"]
    return [
        [sample_event(["view"]), *(sample_event(all_types) for _ in range(rng.randrange(8)))]
        for _ in range(visit_count)
    ]


def get_viewed_pages(events):
    return [page for event_type, page in events if event_type == "view"]


def build_sessions(visits):
    actions = [
        (number, len(get_viewed_pages(events[:index])), None, event_type, page)
        for number, events in enumerate(visits)
        for index, (event_type, page) in enumerate(events)
        if event_type != "view"
    ]
    sessions = Sessions.from_routes([get_viewed_pages(events) for events in visits])
    return replace(sessions, actions=pl.DataFrame(actions, ACTIONS, orient="row"))


def match_steps_naively(events, steps):
    """Return the number of completed `steps`, and the pages viewed before the conversion, if any."""
    step_count = 0
    for index, (event_type, page) in enumerate(events):
        step_count += any(
            event_type == expected_type and fnmatchcase(page, pattern) for expected_type, pattern in steps[step_count]
        )
        if step_count == len(steps):
            return step_count, get_viewed_pages(events[:index])
    return step_count, get_viewed_pages(events)


def solve_exact_probabilities(visits, steps):
    """Solve, by Gauss-Jordan elimination: view count × probability = Σ probabilities of the next states."""
    transitions = Counter()
    for events in visits:
        step_count, pages = match_steps_naively(events, steps)
        transitions.update(zip(pages, [*pages[1:], "goal" if step_count == len(steps) else "exit"], strict=False))
    pages = sorted({page for page, _ in transitions})
    rows = [
        [Fraction(-transitions[page, other]) for other in pages] + [Fraction(transitions[page, "goal"])]
        for page in pages
    ]
    for index, page in enumerate(pages):
        rows[index][index] += sum(count for (source, _), count in transitions.items() if source == page)
    for index in range(len(pages)):
        pivot = [value / rows[index][index] for value in rows[index]]
        rows = [
            [value - row[index] * pivot_value for value, pivot_value in zip(row, pivot, strict=True)] for row in rows
        ]
        rows[index] = pivot
    return {page: row[-1] for page, row in zip(pages, rows, strict=True)}
