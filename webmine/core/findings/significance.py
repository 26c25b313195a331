"""Significance tests: tail tests for findings, and a weighted two-sample test for changes.

In the two-sample functions, `incidence` is a sessions × trails matrix with a 1 where a session contains a trail, and
`after_mask` selects the sessions of the second side.
"""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import betainc, gammainc, log_ndtr, xlogy

FAMILYWISE_ERROR_RATE = 0.01  # upper bound on the probability of any false positive among `test_count` tests

FloatArray = NDArray[np.float64]


def exceeds_binomial_rate(
    successes: ArrayLike, trials: ArrayLike, rate: ArrayLike, test_count: int
) -> NDArray[np.bool_]:
    """Test `successes` of `trials` against `rate`: exact binomial tail, Bonferroni-corrected for `test_count` tests.

    The counts may be fractional.
    """
    successes, trials = np.asarray(successes, float), np.asarray(trials, float)
    p_values = betainc(successes, np.maximum(trials - successes, 0) + 1, np.clip(rate, 0, 1))
    return np.asarray((successes > 0) & (p_values * test_count <= FAMILYWISE_ERROR_RATE))


def exceeds_poisson_mean(count: ArrayLike, mean: ArrayLike, test_count: int) -> NDArray[np.bool_]:
    """Test `count` against `mean`: exact Poisson tail, Bonferroni-corrected for `test_count` tests."""
    p_values = gammainc(np.asarray(count, float), np.asarray(mean, float))
    return np.asarray(p_values * test_count <= FAMILYWISE_ERROR_RATE)


def compute_z_scores(counts: FloatArray, totals: FloatArray, design_effects: FloatArray) -> FloatArray:
    """Return the signed root of the G statistic with Yates's correction: about normal, and positive for an increase.

    `counts` has a row per side and a column per trail. `totals` has the session count of each side.
    """
    counts, totals = counts / design_effects, totals[:, None] / design_effects
    expected = totals * counts.sum(axis=0) / totals.sum(axis=0)
    excess = counts[1] - expected[1]
    corrected = expected + np.array([[-1], [1]]) * np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0)
    log_ratio = _sum_log_ratios(corrected, expected) + _sum_log_ratios(totals - corrected, totals - expected)
    return np.asarray(np.sign(excess) * np.sqrt(2 * np.maximum(log_ratio, 0)))


def _sum_log_ratios(observed: FloatArray, expected: FloatArray) -> FloatArray:
    """Return Σ observed · ln(observed / expected) for each column."""
    return np.asarray(xlogy(observed, np.maximum(observed, 0) / np.maximum(expected, 1e-9)).sum(axis=0))


def compute_p_values(z_scores: FloatArray) -> FloatArray:
    """Return two-sided p-values."""
    return np.asarray(2 * np.exp(log_ndtr(-np.abs(z_scores))))


def compute_design_effects(
    incidence: sparse.csr_array, after_mask: NDArray[np.bool_], visitors: pl.Series
) -> FloatArray:
    """Return each trail's variance inflation (at least 1) from correlation among the sessions of one visitor."""
    contrast = after_mask - after_mask.mean()
    shares = np.asarray(incidence.sum(axis=0, dtype=np.float64)) / len(after_mask)
    independent_variance = _compute_cluster_variance(incidence, contrast, np.arange(len(after_mask)), shares)
    repeat_indices = np.flatnonzero(visitors.is_duplicated().to_numpy())
    if not len(repeat_indices):
        return np.ones(incidence.shape[1])
    incidence, contrast = incidence[repeat_indices], contrast[repeat_indices]
    clusters = visitors.gather(repeat_indices).rank("dense").to_numpy() - 1
    by_visitor = _compute_cluster_variance(incidence, contrast, clusters, shares)
    by_session = _compute_cluster_variance(incidence, contrast, np.arange(len(repeat_indices)), shares)
    return np.asarray(np.maximum(1 + (by_visitor - by_session) / np.maximum(independent_variance, 1e-9), 1))


def _compute_cluster_variance(
    incidence: sparse.csr_array, contrast: FloatArray, clusters: NDArray[np.integer], shares: FloatArray
) -> FloatArray:
    """Return the cluster-robust variance of the score: the sum over clusters of (Σ contrast · (incidence − share))²."""
    cluster_contrast = np.bincount(clusters, contrast)
    if len(cluster_contrast) == len(contrast):
        squares = cross_products = contrast**2 @ incidence
    else:
        scores = sparse.csr_array((contrast, (clusters, np.arange(len(contrast))))) @ incidence
        squares, cross_products = scores.power(2).sum(axis=0), cluster_contrast @ scores
    return np.asarray(squares - 2 * shares * cross_products + shares**2 * (cluster_contrast @ cluster_contrast))


def compute_hypothesis_weights(incidence: sparse.csr_array) -> FloatArray:
    """Return each trail's share of the error rate. The weights sum to 1 and do not depend on a session's side.

    Each session divides one unit of weight among its trails, so a route with 100 variants does not cost 100 tests.
    """
    trail_counts = np.diff(incidence.indptr)
    return np.asarray((1 / np.maximum(trail_counts, 1)) @ incidence / max(np.count_nonzero(trail_counts), 1))


def compute_q_values(weighted_p_values: FloatArray) -> FloatArray:
    """Return Benjamini–Hochberg q-values from p-values that were each divided by their hypothesis weight."""
    order = np.argsort(weighted_p_values)
    q_values = np.empty_like(weighted_p_values)
    q_values[order] = np.minimum.accumulate((weighted_p_values[order] / np.arange(1, len(order) + 1))[::-1])[::-1]
    return q_values
