"""Choosing support and confidence: suggested values, and the number of trails as a function of each."""

from dataclasses import replace
from decimal import ROUND_DOWN, Context
from fractions import Fraction
from itertools import count
from math import ceil, log10

import numpy as np

from webmine.core.trails.chain import Chain
from webmine.core.trails.parameters import TrailParameters
from webmine.core.trails.search import SearchCriteria, TooManyTrailsError, count_trails, search_trails

MAX_FIRST_PAGES = 20  # with π above the suggested support
TARGET_MULTI_PAGE_TRAILS = 60
MAX_SUGGESTED_TRAILS = 200
SUGGESTION_STEPS_PER_DECADE = 8
CURVE_POINTS_PER_DECADE = 5
MIN_DECADES, MAX_DECADES = 3, 7


def resolve_criteria(chain: Chain, parameters: TrailParameters) -> SearchCriteria:
    """Replace each threshold that is None by a default, which never depends on the value of the other threshold."""
    support, confidence = parameters.support, parameters.confidence
    criteria = SearchCriteria(
        support=Fraction(support) if support else Fraction(1, max(len(chain.entry_counts), 1)),
        confidence=Fraction(confidence or 1),
        entry_weight=Fraction(parameters.entry_weight),
        exits=parameters.exits,
        separate=parameters.separate,
    )
    if confidence or not len(chain.entry_counts):
        return criteria
    suggestion = _suggest_thresholds(chain, criteria)
    return replace(suggestion, support=criteria.support) if support else suggestion


def _suggest_thresholds(chain: Chain, criteria: SearchCriteria) -> SearchCriteria:
    """Set θ to the paper's 1/n, or higher on a large site. Lower δ until trails suffice or λ is below one view."""
    initial_probabilities = np.sort(chain.compute_initial_probabilities(float(criteria.entry_weight)))[::-1]
    page_count = len(initial_probabilities)
    support = max(1 / page_count, initial_probabilities[MAX_FIRST_PAGES] if page_count > MAX_FIRST_PAGES else 0)
    suggestion = replace(criteria, support=_truncate_to_two_digits(support), confidence=Fraction(1))
    if np.isclose(float(suggestion.support), initial_probabilities[0], atol=0):  # the largest π would only tie
        suggestion = replace(suggestion, support=_truncate_to_two_digits(support * 0.99))
    min_cut_point = Fraction(1, chain.total_views)

    has_trails = False
    for step in count(1):
        confidence = _truncate_to_two_digits(10 ** (-step / SUGGESTION_STEPS_PER_DECADE))
        candidate = replace(suggestion, confidence=confidence)
        try:
            result = search_trails(chain, candidate, MAX_SUGGESTED_TRAILS)
        except TooManyTrailsError:
            # With many equally likely pages, a threshold admits either none or all of them.
            return suggestion if has_trails else candidate
        suggestion, has_trails = candidate, result.trail_count > 0
        lengths = result.nodes["length"]
        multi_page_count = np.count_nonzero((lengths > 1) & (np.diff(lengths, append=0) <= 0))
        if multi_page_count >= TARGET_MULTI_PAGE_TRAILS or suggestion.support * confidence < min_cut_point:
            break
    return suggestion


def _truncate_to_two_digits(number: float) -> Fraction:
    return Fraction(Context(prec=2, rounding=ROUND_DOWN).create_decimal(f"{number:.12g}"))


def count_decades(chain: Chain) -> int:
    """Return the number of powers of ten that a slider spans, from 1 to below the share of one view."""
    return min(max(ceil(log10(chain.total_views + 1)), MIN_DECADES), MAX_DECADES)


def compute_count_curve(
    chain: Chain, criteria: SearchCriteria, threshold_name: str, max_trails: int
) -> list[tuple[float, int | None]]:
    """Return (value, trail count) points as the threshold `threshold_name` decreases from 1.

    The curve ends with a count of None at the first value that exceeds `max_trails`.
    """
    points: list[tuple[float, int | None]] = []
    for step in range(count_decades(chain) * CURVE_POINTS_PER_DECADE + 1):
        value = Fraction(format(10 ** (-step / CURVE_POINTS_PER_DECADE), ".2g"))
        if threshold_name == "support":
            criteria = replace(criteria, support=value)
        else:
            criteria = replace(criteria, confidence=value)
        try:
            points.append((float(value), count_trails(chain, criteria, max_trails)))
        except TooManyTrailsError:
            return [*points, (float(value), None)]
    return points
