"""Deterministic samples, which keep the cost of a stage independent of the length of the history."""

import numpy as np
from numpy.typing import NDArray

RECENCY_DIVISORS = {16: 8, 256: 12}  # the last 1/16 of the history gets an extra 1/8 of the sample size, and so on


def sample_stratified(count: int, max_count: int) -> NDArray[np.int64]:
    """Return at most `max_count` of `count` indices, one at random per equal stratum, which avoids aliasing."""
    if count <= max_count:
        return np.arange(count)
    edges = np.arange(max_count + 1) * count // max_count
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def sample_with_recency_bias(count: int, sample_size: int) -> NDArray[np.int64]:
    """Return a stratified sample plus extra indices from the end, so a new profile is found after a long history."""
    tail_samples = (
        count - count // tail_divisor + sample_stratified(count // tail_divisor, sample_size // sample_divisor)
        for tail_divisor, sample_divisor in RECENCY_DIVISORS.items()
    )
    return np.unique(np.concatenate([sample_stratified(count, sample_size), *tail_samples]))


def compute_sampling_interval(count: int, max_count: int) -> int:
    """Return the least power of two by which `count` must be divided to be at most `max_count`."""
    return 1 << (max(count - 1, 0) // max_count).bit_length()


def sample_by_id(ids: NDArray[np.int64], interval: int) -> NDArray[np.int64]:
    """Return the indices of about one in `interval` of `ids`. Whether an id is drawn depends on no other id.

    So later logs only extend the sample, and the sample of a multiple of `interval` is a subset.
    """
    hashes = ids.astype(np.uint64)
    for shift, multiplier in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):  # the finalizer of SplitMix64
        hashes = (hashes ^ (hashes >> shift)) * np.uint64(multiplier)
    return np.flatnonzero((hashes >> 32) % interval == 0)
