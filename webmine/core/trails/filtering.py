"""Selecting mined trails: by a `TrailFilter`, by session count, and for the comparison of two runs."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from webmine.core.base.routes import EXIT
from webmine.core.classification.wildcards import match_patterns
from webmine.core.trails.chain import Mask
from webmine.core.trails.parameters import TrailFilter
from webmine.core.trails.result import Trails
from webmine.core.trails.suffix_array import split_route
from webmine.core.trails.trees import aggregate_subtrees, find_suffix_nodes, sum_ancestors


class FilterResult(NamedTuple):
    """The remaining trails, with `frequent_count == filtered_count + folded_count + len(trails)`."""

    trails: Trails
    has_rare_trails: bool  # whether the minimum visitor count shortened or removed any trail
    frequent_count: int  # the maximal trails after that minimum is applied
    filtered_count: int
    folded_count: int


def filter_trails(trails: Trails, trail_filter: TrailFilter) -> FilterResult:
    """Apply `trail_filter`. Folding comes last, so a folded trail is always part of a remaining one."""
    frequent_mask = trails.nodes["visitors"].to_numpy() >= trail_filter.walkers
    frequent_trails = trails.select_nodes(frequent_mask)
    remaining_trails = matching_trails = _select_leaves(frequent_trails, _match_filter(frequent_trails, trail_filter))
    if trail_filter.fold:
        is_suffix = find_suffix_nodes(matching_trails.parents, matching_trails.pages, matching_trails.lengths)
        remaining_trails = _select_leaves(matching_trails, ~is_suffix)
    return FilterResult(
        trails=remaining_trails,
        has_rare_trails=not frequent_mask.all(),
        frequent_count=len(frequent_trails),
        filtered_count=len(frequent_trails) - len(matching_trails),
        folded_count=len(matching_trails) - len(remaining_trails),
    )


def find_top_trail(trails: Trails, is_maximal: bool) -> dict[str, Any] | None:
    """Return the multi-page trail with the most sessions, or None. One that only repeats a page comes last.

    Unless `is_maximal`, it may be a prefix of a longer and therefore rarer trail.
    """
    changes_page = (trails.lengths > 1) & (trails.pages != trails.names.index_of(EXIT))
    is_loop = changes_page & (trails.pages == trails.pages[trails.parents])
    changes_page[is_loop] = trails.names.gather(trails.pages[is_loop]).str.contains("*", literal=True).to_numpy()
    nodes = trails.nodes.with_row_index("row").with_columns(has_distinct_pages=_mark_descendants(trails, changes_page))
    nodes = nodes.filter(trails.maximal_mask | (not is_maximal), pl.col("length") > 1, pl.col("observed") > 0)
    top_nodes = nodes.top_k(1, by=["has_distinct_pages", "observed", "length", "row"], reverse=[False] * 3 + [True])
    rows = top_nodes.select(trails.format_trails(top_nodes["row"].to_numpy()), "observed", "visitors").to_dicts()
    return rows[0] if rows else None


def compare_trails(first: Trails, second: Trails, trail_filter: TrailFilter) -> pl.DataFrame:
    """Return each trail that passes `trail_filter` in either run, by descending absolute change in session share.

    A run also contains a trail that is a prefix of one of its maximal trails. Otherwise the run's columns are null.
    """
    table = _build_comparison_side(first, "first", trail_filter).join(
        _build_comparison_side(second, "second", trail_filter), "trail", "full", coalesce=True
    )
    table = table.filter(pl.any_horizontal("first_passes_filter", "second_passes_filter"))
    in_first, in_second = pl.col("first_observed").is_not_null(), pl.col("second_observed").is_not_null()
    found_in = pl.when(~in_second).then(pl.lit("A")).when(~in_first).then(pl.lit("B")).otherwise(pl.lit("both"))
    change = 100 * (pl.col("second_share") - pl.col("first_share"))
    table = table.with_columns(found_in=found_in, change=change.round(6))
    magnitude = pl.coalesce(pl.col("change").abs() / 100, "first_share", "second_share")
    columns = [f"{side}_{name}" for name in ("probability", "observed") for side in ("first", "second")]
    return table.sort(magnitude, "trail", descending=[True, False]).select("trail", "found_in", *columns, "change")


def _build_comparison_side(trails: Trails, side: str, trail_filter: TrailFilter) -> pl.DataFrame:
    remaining_trails = filter_trails(trails, trail_filter).trails
    remaining_routes = remaining_trails.format_trails(np.flatnonzero(remaining_trails.maximal_mask))
    routes = trails.format_trails(np.arange(len(trails.nodes)))
    table = trails.nodes.select(
        "probability",
        "observed",
        share=pl.col("observed") / trails.metadata.sessions,
        passes_filter=routes.is_in(remaining_routes.implode()),
    )
    return table.select(pl.all().name.prefix(f"{side}_"), routes)


def _match_filter(trails: Trails, trail_filter: TrailFilter) -> Mask:
    """Return the mask of the nodes that satisfy the length, page and focus conditions of `trail_filter`."""
    mask = (trails.lengths >= (trail_filter.shortest or 0)) & (trails.lengths <= (trail_filter.longest or np.inf))
    if trail_filter.starts:
        mask &= _mark_descendants(trails, _match_page_pattern(trails, trail_filter.starts) & (trails.lengths == 1))
    if trail_filter.holds:
        mask &= _mark_descendants(trails, _match_page_pattern(trails, trail_filter.holds))
    if trail_filter.ends:
        mask &= _match_page_pattern(trails, trail_filter.ends)
    if trail_filter.find:
        contains_text = pl.first().str.to_lowercase().str.contains(trail_filter.find.lower(), literal=True)
        mask &= _mark_descendants(trails, _match_page_names(trails, contains_text))
    if trail_filter.focus:
        mask &= _mark_descendants(trails, np.arange(len(mask)) == trails.find_row(split_route(trail_filter.focus)))
    return mask


def _match_page_pattern(trails: Trails, pattern: str) -> Mask:
    return _match_page_names(trails, match_patterns(pl.first(), [pattern]))


def _match_page_names(trails: Trails, predicate: pl.Expr) -> Mask:
    """Return the mask of the nodes whose last page's name satisfies `predicate`."""
    return trails.names.to_frame().select(predicate).to_series().to_numpy()[trails.pages]


def _mark_descendants(trails: Trails, mask: Mask) -> Mask:
    """Extend `mask` to the descendants of its nodes."""
    return sum_ancestors(trails.parents, mask.astype(float)) > 0


def _select_leaves(trails: Trails, mask: Mask) -> Trails:
    """Return the leaves in `mask` with their ancestors."""
    return trails.select_nodes(aggregate_subtrees(trails.parents, (mask & trails.maximal_mask).astype(float), True) > 0)
