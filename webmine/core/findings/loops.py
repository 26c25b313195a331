"""Detect loops: cycles of pages that visitors repeat.

Returning to a page is normal, as with a list page. A loop differs in that the visitor then repeats the same cycle.
"""

from collections.abc import Iterator
from typing import Any

import polars as pl
from polars import col

from webmine.core.base import limits
from webmine.core.findings.finding import MIN_VISITORS, Finding, FindingKind, Impact
from webmine.core.findings.significance import exceeds_binomial_rate
from webmine.core.sessions.dataset import Sessions

CYCLE_LENGTHS = (2, 3)  # in pages
MAX_CYCLES_PER_VISITOR = 3  # that count in the test
BASELINE_REPEAT_RATE = 1 / 3  # of returns may repeat the cycle, on any page
MAX_LIST_CYCLE_SHARE = 0.6  # a page is a list if no cycle has a larger share of its cycles
LIST_MARGIN = 1.25  # factor on the probability of choosing the same list item again
MIN_SESSION_SHARE = 0.05  # of the sessions that contain the cycle's pages once


def find_loops(sessions: Sessions, views: pl.DataFrame) -> Iterator[Finding]:
    loops = [loop for length in CYCLE_LENGTHS for loop in _find_repeated_cycles(views, length).iter_rows(named=True)]
    loops.sort(key=lambda loop: (-loop["looping_visitors"], loop["cycle"]))
    reported_cycles: set[frozenset[int]] = set()
    for loop in loops[: limits.MAX_FINDINGS_PER_KIND]:
        pages, page_set = sessions.page_names.gather(loop["cycle"]).to_list(), frozenset(loop["cycle"])
        if page_set in reported_cycles:
            continue
        impact = Impact.from_route(sessions, pages * 2)
        if impact.session_count >= MIN_SESSION_SHARE * sessions.contains_route(pages).sum():
            reported_cycles.add(page_set)
            yield _build_finding(pages, impact, loop)


def _find_repeated_cycles(views: pl.DataFrame, length: int) -> pl.DataFrame:
    """Return the cycles of `length` pages that are repeated significantly more often than expected."""
    step_columns = [f"step{step}" for step in range(length)]
    runs = _find_periodic_runs(views, step_columns)
    return_count, repeat_count = (col("views") - 1) // length, col("views") // length - 1
    first_runs = runs.unique(["visitor", *step_columns], keep="first")
    cycles = first_runs.group_by(step_columns).agg(
        returning_visitors=pl.len(),
        looping_visitors=(repeat_count > 0).sum(),
        returns=return_count.clip(upper_bound=MAX_CYCLES_PER_VISITOR).sum(),
        repeats=repeat_count.clip(upper_bound=MAX_CYCLES_PER_VISITOR).sum(),
        median_views=col("views").filter(repeat_count > 0).median(),
    )
    cycles = cycles.filter(col("returning_visitors") >= MIN_VISITORS)
    cycles = cycles.join(_compute_cycle_shares(runs, step_columns), on=step_columns, how="left")
    list_repeat_rate = pl.when(col("share") <= MAX_LIST_CYCLE_SHARE).then(col("share") * LIST_MARGIN)
    expected_rates = cycles.select(pl.max_horizontal(list_repeat_rate, BASELINE_REPEAT_RATE)).to_series()
    return cycles.with_columns(cycle=pl.concat_list(step_columns)).filter(
        exceeds_binomial_rate(cycles["repeats"], cycles["returns"], expected_rates, len(cycles) * len(CYCLE_LENGTHS)),
        col("looping_visitors") >= 2 * MIN_VISITORS,
    )


def _find_periodic_runs(views: pl.DataFrame, step_columns: list[str]) -> pl.DataFrame:
    """Return each maximal run of `views` that follows one cycle of distinct pages and returns to its first page."""
    length = len(step_columns)
    recurs = (col("remaining") >= length) & (col("page") == col("page").shift(-length))
    pages = (col("page").shift(-step).alias(name) for step, name in enumerate(step_columns))
    recurrences = views.select("session", "visitor", *pages, recurs=recurs).with_row_index().filter("recurs")
    recurrences = recurrences.with_columns(starts_run=(col("index").diff() != 1).fill_null(True))
    runs = recurrences.with_columns(views=pl.len().over(col("starts_run").cum_sum()) + length).filter("starts_run")
    return runs.filter(col(name) != col(other) for i, name in enumerate(step_columns) for other in step_columns[:i])


def _compute_cycle_shares(runs: pl.DataFrame, step_columns: list[str]) -> pl.DataFrame:
    """Return each cycle's `share` of the first cycles that sessions make from its first page."""
    counts = runs.unique(["session", step_columns[0]], keep="first").group_by(step_columns).len()
    return counts.select(*step_columns, share=col("len") / col("len").sum().over(step_columns[0]))


def _build_finding(pages: list[str], impact: Impact, loop: dict[str, Any]) -> Finding:
    page_list = f"{', '.join(pages[:-1])} and {pages[-1]}"
    movement = "back and forth between" if len(pages) == 2 else "round and round"
    return Finding(
        FindingKind.LOOP,
        pages,
        impact,
        f"{impact.session_count:,} sessions went {movement} {page_list}.",
        f"Of {loop['returning_visitors']:,} visitors who came back to {pages[0]} that way, "
        f"{loop['looping_visitors']:,} went the same way again at once, which is more than returning to a list "
        f"explains. It usually took {loop['median_views']:.0f} views.",
        "See what one page lacks that the other has, or whether something sends people back.",
        subject=sorted(pages),
    )
