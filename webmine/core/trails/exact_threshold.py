"""Comparison of a trail's probability with a threshold in arbitrary-precision integers, as floats misjudge ties."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numba import njit

from webmine.core.trails.chain import Chain, Counts

DIGIT_BITS = 24  # a digit times a count, plus a carry, fits in 63 bits


class ExactThreshold(NamedTuple):
    """A threshold as four little-endian integers in base 2**DIGIT_BITS, one per row of `digits`.

    A trail whose first page has v views and e entries exceeds the threshold if, with products over its links,

    (digits[0]·v + digits[1]·e + digits[2]) · Π counts > digits[3] · Π view_counts.
    """

    approximation: float
    digits: Counts
    # The arrays of the `Chain`, which a Numba kernel cannot take as an object.
    entry_counts: Counts
    view_counts: Counts
    counts: Counts
    targets: Counts


def build_trail_threshold(chain: Chain, entry_weight: Fraction, threshold: Fraction) -> ExactThreshold:
    """Return `threshold` for π times the transition probabilities, where π = (1 − w)·v / views + w·e / sessions."""
    view_count, session_count = chain.total_views, chain.session_count
    numerator, denominator = entry_weight.as_integer_ratio()
    coefficients = [(denominator - numerator) * session_count, numerator * view_count, 0]
    return _build_threshold(chain, threshold, coefficients, denominator * view_count * session_count)


def build_step_threshold(chain: Chain, threshold: Fraction) -> ExactThreshold:
    """Return `threshold` for the product of the transition probabilities, without π."""
    return _build_threshold(chain, threshold, [0, 0, 1], 1)


def _build_threshold(chain: Chain, threshold: Fraction, coefficients: list[int], denominator: int) -> ExactThreshold:
    integers = [coefficient * threshold.denominator for coefficient in coefficients]
    integers.append(denominator * threshold.numerator)
    shifts = range(0, max(integers).bit_length() + 1, DIGIT_BITS)
    digits = np.array([[(integer >> shift) % 2**DIGIT_BITS for shift in shifts] for integer in integers], np.int64)
    return ExactThreshold(float(threshold), digits, chain.entry_counts, chain.view_counts, chain.counts, chain.targets)


@njit(cache=True, nogil=True)
def exceeds_threshold(threshold: ExactThreshold, state: int, links: Counts) -> bool:
    """Return whether the trail from the single-page `state` along `links` is strictly above `threshold`."""
    digits, digit_count = threshold.digits, threshold.digits.shape[1]
    view_count, entry_count = threshold.view_counts[state], threshold.entry_counts[state]
    left, right = np.zeros((2, digit_count + 2 * len(links) + 2), np.int64)
    for index in range(digit_count):
        left[index] = digits[0, index] * view_count + digits[1, index] * entry_count + digits[2, index]
        right[index] = digits[3, index]
    _multiply_digits(left, 1)  # propagates the carries
    for link in links:
        _multiply_digits(left, threshold.counts[link])
        _multiply_digits(right, threshold.view_counts[state])
        state = threshold.targets[link]
    for index in range(len(left) - 1, -1, -1):
        if left[index] != right[index]:
            return bool(left[index] > right[index])
    return False


@njit(cache=True, nogil=True)
def _multiply_digits(digits: Counts, factor: int) -> None:
    carry = 0
    for index in range(len(digits)):
        carry += digits[index] * factor
        digits[index] = carry & ((1 << DIGIT_BITS) - 1)
        carry >>= DIGIT_BITS
