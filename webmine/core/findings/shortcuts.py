"""Detect missing shortcuts: detours whose intermediate pages visitors only click through.

An occurrence of a route is *fast* if every intermediate page has a short dwell time.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from polars import col

from webmine.core.base import limits
from webmine.core.findings.finding import MIN_VISITORS, Finding, FindingKind, Impact
from webmine.core.findings.page_views import get_next_page
from webmine.core.findings.significance import exceeds_binomial_rate
from webmine.core.sessions.dataset import Sessions

SHORT_DWELL_SECONDS = 10  # or half of the site's median dwell time, if that is less
MAX_INTERMEDIATE_PAGES = 5
MIN_TARGET_SHARE = 0.2  # of the fast first steps; excludes a menu that leads evenly to many pages


def find_shortcuts(sessions: Sessions, views: pl.DataFrame) -> Iterator[Finding]:
    dwell_seconds = sessions.dwell_seconds[sessions.dwell_seconds >= 0]
    if not len(dwell_seconds):
        return
    max_dwell_seconds = int(min(SHORT_DWELL_SECONDS, np.median(dwell_seconds) / 2))
    views = views.with_row_index().with_columns(short=col("seconds").is_between(0, max_dwell_seconds))
    detours = _find_detours(views, float(np.mean(dwell_seconds <= max_dwell_seconds)))
    detours = _exclude_direct_links(detours, views).sort("occurrences", "route", descending=True)
    detours = detours.unique(["start", "target"], keep="first", maintain_order=True)
    for detour in detours.head(limits.MAX_FINDINGS_PER_KIND).iter_rows(named=True):
        yield _build_finding(sessions, detour, max_dwell_seconds)


def _find_detours(views: pl.DataFrame, short_dwell_share: float) -> pl.DataFrame:
    """Search from the longest routes to the shortest, which count only the occurrences outside longer detours."""
    first_steps = views.with_columns(first=get_next_page(1)).filter(col("short").shift(-1), col("remaining") > 1)
    first_step_counts = first_steps.group_by("first", start="page").len("fast_first_steps")
    explained_mask, detours = np.zeros(len(views), np.bool_), []
    for intermediate_count in range(MAX_INTERMEDIATE_PAGES, 0, -1):
        step_columns = [f"step{step}" for step in range(intermediate_count + 2)]
        occurrences = _find_occurrences(views, step_columns)
        occurrences = occurrences.filter(~explained_mask[occurrences["index"].to_numpy() + 1])
        routes = _select_fast_routes(occurrences, step_columns, short_dwell_share**intermediate_count)
        routes = routes.join(first_step_counts, on=["start", "first"])
        routes = routes.filter(col("fast") >= MIN_TARGET_SHARE * col("fast_first_steps"))
        start_indices = occurrences.join(routes, on=step_columns, how="semi")["index"].to_numpy()
        explained_mask[np.add.outer(start_indices, np.arange(1, intermediate_count + 1))] = True
        detours.append(routes.drop(step_columns))
    return pl.concat(detours)


def _find_occurrences(views: pl.DataFrame, step_columns: list[str]) -> pl.DataFrame:
    """Return each run of `len(step_columns)` views made by clicks, for the routes that have a fast occurrence."""
    length = len(step_columns)
    intermediate_steps = range(1, length - 1)
    clicks = (col("clicked").shift(-step) for step in range(1, length))
    windows = views.lazy().select(
        "index",
        "visitor",
        *(col("page").shift(-step).alias(name) for step, name in enumerate(step_columns)),
        fast=pl.all_horizontal(col("short").shift(-step) for step in intermediate_steps),
        seconds=pl.sum_horizontal(col("seconds").shift(-step) for step in intermediate_steps),
        stopped=~col("short").shift(1 - length),
        valid=pl.all_horizontal(col("remaining") > len(intermediate_steps), *clicks),
    )
    occurrences = windows.filter("valid").collect()
    return occurrences.join(occurrences.filter("fast"), on=step_columns, how="semi")


def _select_fast_routes(occurrences: pl.DataFrame, step_columns: list[str], expected_rate: float) -> pl.DataFrame:
    """Return the routes whose occurrences are mostly fast and stop at the last page.

    The fast share must significantly exceed `expected_rate`, its value if dwell times were independent of the page.
    """
    frequent_occurrences = occurrences.filter(pl.len().over(step_columns) >= MIN_VISITORS)
    routes = frequent_occurrences.group_by(step_columns).agg(
        occurrences=pl.len(),
        fast=col("fast").sum(),
        stopped=col("stopped").filter("fast").sum(),
        visitors=col("visitor").n_unique(),
        fast_visitors=col("visitor").filter("fast").n_unique(),
        median_seconds=col("seconds").median(),
    )
    successes = routes["fast"] / routes["occurrences"] * routes["visitors"]  # one trial per visitor, not per occurrence
    return routes.with_columns(
        route=pl.concat_list(step_columns), start=step_columns[0], first=step_columns[1], target=step_columns[-1]
    ).filter(
        exceeds_binomial_rate(successes, routes["visitors"], expected_rate, len(routes) * MAX_INTERMEDIATE_PAGES),
        col("fast") * 2 > col("occurrences"),
        col("stopped") * 2 > col("fast"),
        col("fast_visitors") >= 2 * MIN_VISITORS,
        col("route").list.n_unique() == len(step_columns),
    )


def _exclude_direct_links(detours: pl.DataFrame, views: pl.DataFrame) -> pl.DataFrame:
    """Drop the detours with at least as many `direct` clicks from start to target: that link exists and is used."""
    keys = ["start", "target"]
    clicks = views.select(start="page", target=pl.when(col("clicked").shift(-1)).then(get_next_page(1)))
    direct_counts = clicks.join(detours, on=keys, how="semi").group_by(keys).len("direct")
    detours = detours.join(direct_counts, on=keys, how="left").with_columns(col("direct").fill_null(0))
    return detours.filter(col("direct") < col("fast"))


def _build_finding(sessions: Sessions, detour: dict[str, Any], max_dwell_seconds: int) -> Finding:
    pages = sessions.page_names.gather(detour["route"]).to_list()
    start, *intermediate_pages, target = pages
    impact, direct_count = Impact.from_route(sessions, pages), detour["direct"]
    via, location = (
        ("a page", "there") if len(intermediate_pages) == 1 else (f"{len(intermediate_pages)} pages", "on each")
    )
    return Finding(
        FindingKind.SHORTCUT,
        pages,
        impact,
        f"{impact.session_count:,} sessions went from {start} to {target} through {via} that they barely stopped on.",
        f"On {detour['fast']:,} of the {detour['occurrences']:,} times that it was clicked through, they stayed "
        f"{max_dwell_seconds} s or less {location}; the detour usually took {detour['median_seconds']:.0f} s. "
        + (f"Going straight there was rarer ({direct_count:,})." if direct_count else "Nobody went straight there."),
        f"Link from {start} to {target}" + (", or make that link easier to see." if direct_count else "."),
        subject=[start, target],
    )
