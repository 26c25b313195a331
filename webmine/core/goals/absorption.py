"""Each page's conversion probability, from an absorbing Markov chain.

Sessions are truncated at their first conversion. The goal and the exit are the absorbing states. With Q the transition
probabilities between pages and r those into the goal, the conversion probabilities are h = (I − Q)⁻¹ r. Every session
ends, so the inverse exists.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import linalg

from webmine.core.base.errors import UserError
from webmine.core.segments.steps import StepProgress
from webmine.core.sessions.dataset import Sessions
from webmine.core.traffic.sources import sort_by_count

TOLERANCE = 1e-12
DECIMALS = 9
MAX_RESTARTS = 10
MAX_DIRECT_SOLVER_STATES = 500  # LU factorization takes cubic time on a densely linked site

FloatArray = NDArray[np.float64]


def compute_conversion_probabilities(sessions: Sessions, progress: StepProgress) -> pl.DataFrame:
    """Return each page's `views` before conversion, its probability (`chance`) and its `observed` conversion rate.

    The chain is first-order. The last two columns differ where conversion depends on how visitors reached the page.
    """
    nonempty_mask = progress.preceding_view_counts > 0
    lengths, converted_mask = progress.preceding_view_counts[nonempty_mask], progress.converted_mask[nonempty_mask]
    page_ids = sessions.page_ids[_compute_preceding_view_mask(sessions, progress)]
    state_pages = _sort_by_last_view(page_ids, len(sessions.page_names))
    state_count = len(state_pages)
    page_states = np.zeros(len(sessions.page_names), np.int32)
    page_states[state_pages] = np.arange(state_count)
    states, end_indices = page_states[page_ids], np.cumsum(lengths) - 1
    transitions = _count_transitions(states, end_indices, state_count)
    view_counts = transitions.sum(axis=1)
    conversion_counts = np.bincount(states[end_indices[converted_mask]], minlength=state_count)
    columns = {
        "page": sessions.page_names.gather(state_pages),
        "views": view_counts,
        "chance": _solve_absorption(transitions[:, :-1], view_counts, conversion_counts),
        "observed": np.bincount(states[np.repeat(converted_mask, lengths)], minlength=state_count) / view_counts,
    }
    return sort_by_count(pl.DataFrame(columns), "views")


def _compute_preceding_view_mask(sessions: Sessions, progress: StepProgress) -> NDArray[np.bool_]:
    """Select the views before each session's conversion, and all views of the sessions without one."""
    run_lengths = np.column_stack([progress.preceding_view_counts, sessions.lengths - progress.preceding_view_counts])
    return np.repeat(np.tile([True, False], len(sessions)), run_lengths.ravel())


def _sort_by_last_view(page_ids: NDArray[np.int32], page_count: int) -> NDArray[np.int64]:
    """Return the distinct `page_ids`, latest view first. Each then follows one of its successors, or ends a session."""
    last_indices = np.full(page_count, -1, np.int32)
    np.maximum.at(last_indices, page_ids, np.arange(len(page_ids), dtype=np.int32))
    return np.argsort(-last_indices)[: np.count_nonzero(last_indices >= 0)]


def _count_transitions(states: NDArray[np.int32], end_indices: NDArray[np.int64], state_count: int) -> sparse.csr_array:
    """Return the transition counts, with an extra last column for transitions into either absorbing state."""
    next_states = np.roll(states, -1)
    next_states[end_indices] = state_count
    pairs = np.left_shift(states, 32, dtype=np.int64)
    pairs |= next_states
    pairs, counts = np.unique(pairs, return_counts=True)
    row_offsets = np.searchsorted(pairs, np.arange(state_count + 1) << 32)
    return sparse.csr_array((counts, pairs.astype(np.int32), row_offsets), (state_count, state_count + 1))


def _solve_absorption(
    transitions: sparse.csr_array, view_counts: NDArray[np.integer], conversion_counts: NDArray[np.integer]
) -> FloatArray:
    """Solve (I − Q) h = r for h."""
    if not conversion_counts.any():
        return np.zeros(len(view_counts))
    matrix = sparse.eye_array(len(view_counts), format="csr") - _divide_rows(transitions, view_counts)
    goal_probabilities = conversion_counts / view_counts
    if len(view_counts) <= MAX_DIRECT_SOLVER_STATES:
        solution = linalg.spsolve(matrix.tocsc(), goal_probabilities)
    else:
        solution = _solve_iteratively(matrix, goal_probabilities)
    return np.asarray(np.round(np.clip(solution, 0, 1), DECIMALS) + 0.0)  # adding zero turns −0 into 0


def _divide_rows(matrix: sparse.csr_array, divisors: NDArray[np.integer]) -> sparse.csr_array:
    values = matrix.data / np.repeat(divisors, np.diff(matrix.indptr))
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def _solve_iteratively(matrix: sparse.csr_array, right_hand_side: FloatArray) -> FloatArray:
    """Solve by GMRES, which takes linear time per iteration. Both preconditioner stages rely on the state order.

    The tridiagonal stage solves a sequence of pages that is browsed in both directions. The Gauss-Seidel stage
    propagates a probability along a long route.
    """
    tridiagonal = sparse.diags_array([matrix.diagonal(k) for k in (-1, 0, 1)], offsets=(-1, 0, 1))
    tridiagonal_lu, lower_lu = (
        linalg.splu(stage.tocsc(), permc_spec="NATURAL", diag_pivot_thresh=0)
        for stage in (tridiagonal, sparse.tril(matrix))
    )

    def apply_preconditioner(vector: FloatArray) -> FloatArray:
        estimate = tridiagonal_lu.solve(vector)
        return np.asarray(estimate + lower_lu.solve(vector - matrix @ estimate))

    preconditioner = linalg.LinearOperator(matrix.shape, apply_preconditioner, dtype=float)
    solution, status = linalg.lgmres(
        matrix, right_hand_side, M=preconditioner, rtol=TOLERANCE, atol=TOLERANCE, maxiter=MAX_RESTARTS
    )
    if status:
        raise UserError(
            "The conversion probabilities did not converge, because some sessions contain very long loops. "
            "Group pages by section (by=section), or filter those sessions out."
        )
    return np.asarray(solution)
