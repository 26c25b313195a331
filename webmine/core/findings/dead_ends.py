"""Detect dead ends: pages whose exit rate is far above that of their peers.

A page's peers are the other pages under its path prefix. The last page of a frequent route is expected to have many
exits, so it must also be far worse than the last pages of other routes.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars import col

from webmine.core.base import limits
from webmine.core.base.routes import EXIT
from webmine.core.findings.finding import MIN_VISITORS, Finding, FindingKind, Impact
from webmine.core.findings.page_views import NO_PAGE, get_next_page, get_previous_page
from webmine.core.findings.significance import exceeds_binomial_rate
from webmine.core.sessions.dataset import Sessions

MIN_VIEWS = 10  # for a page to be tested
MIN_PEERS, SUFFICIENT_PEERS, MAX_PEERS = 3, 5, 50
MAX_RARE_PAGES = 10_000  # pages below MIN_VIEWS that may still serve as peers
MAX_PEER_WEIGHT = 30  # views per peer in the pooled exit rate, so that one busy page does not determine it
MIN_ODDS_RATIO, MIN_RATE_GAP = 3, 0.2  # of a dead end's exit rate against the baseline
MIN_MAIN_ROUTE_SHARE = 0.25  # of a page's exits must follow one previous page, for it to be a route end
MIN_BRANCH_SHARE = 0.1  # of the page's traffic, for a sibling branch to count; several branches make a fork
MIN_DOMINANT_SHARE = 0.55  # of the traffic of all branches; a page with as much is a route end despite the fork
MIN_ONWARD_SHARE = 0.4  # of non-exit views must lead to one page, for the route to continue
RECOVERY_DAY_COUNTS = (3, 7, 14)  # the lengths of the last periods in which a recovery is tested
TERMINAL_PAGE_PATTERN = re.compile(
    r"(?<![a-z])(thank|danke|merci|gracias|confirm|success|complete|receipt|done\b|sent\b|(log|sign)(ged|ed)?.?(out|off))",
    re.IGNORECASE,
)
# The last path segment of a page that shows pictures inline, or whose files may be on another server.
CONTENT_PAGE_PATTERN = re.compile(
    r"(?<![a-z])(download|gallery|image|photo|picture|screenshot)s?(\.[a-z]+|/)?$", re.IGNORECASE
)
ROUTE_COLUMNS = ["second_previous", "previous", "page"]

IntArray = NDArray[np.int64]


@dataclass(frozen=True)
class ExitCounts:
    """Counts by page id. Landing views have a higher exit rate, so row 0 counts them and row 1 all other views."""

    views: IntArray
    exits: IntArray

    def compute_rate(self, pages: int | IntArray) -> NDArray[np.float64]:
        return np.asarray(self.exits[:, pages].sum(axis=0) / self.views[:, pages].sum(axis=0))

    def compute_peer_rates(self, page: int, peers: IntArray) -> NDArray[np.float64]:
        """Return the exit rate of each of `peers`, standardized to the mix of landing and other views of `page`."""
        views, exits = self.views[:, peers], self.exits[:, peers]
        weights = 1 / np.maximum(views / MAX_PEER_WEIGHT, 1)
        pooled_rates = ((exits * weights).sum(axis=1) + self.compute_rate(page)) / ((views * weights).sum(axis=1) + 1)
        rates = (exits + 2 * pooled_rates[:, None]) / (views + 2)  # shrinks peers with few views to the pooled rate
        return np.asarray(np.average(rates, axis=0, weights=self.views[:, page]))


def find_dead_ends(sessions: Sessions, views: pl.DataFrame, explained_mask: NDArray[np.bool_]) -> Iterator[Finding]:
    """`explained_mask` selects sessions that other findings explain. A page where mostly those end is skipped."""
    counts = _count_exits(sessions, views)
    view_counts = counts.views.sum(axis=0)
    test_count = int(np.count_nonzero(view_counts >= MIN_VIEWS))
    page_ids = np.argsort(-view_counts, kind="stable")[
        : min(np.count_nonzero(view_counts), test_count + MAX_RARE_PAGES)
    ]
    page_names: dict[int, str] = dict(zip(page_ids.tolist(), sessions.page_names.gather(page_ids), strict=True))
    pages_by_prefix = _group_by_prefix(page_names)
    last_views = views.filter(remaining=0).with_columns(explained=explained_mask)
    candidates = last_views.group_by("page").agg(col("visitor").n_unique(), col("explained").mean())
    candidates = candidates.filter(col("visitor") >= MIN_VIEWS, col("explained") <= 0.5).drop("explained")
    route_ends = _find_route_ends(views)
    finding_count = 0
    for page, visitor_count in candidates.sort("visitor", "page", descending=True).iter_rows():
        name = page_names[page]
        if TERMINAL_PAGE_PATTERN.search(name) or CONTENT_PAGE_PATTERN.search(name):
            continue
        if not (peer_group := _select_peers(page, name, pages_by_prefix, counts)):
            continue
        prefix, peers = peer_group
        peer_rates = counts.compute_peer_rates(page, peers)
        if not _exceeds_baseline(counts, page, visitor_count, float(np.quantile(peer_rates, 0.75)), test_count):
            continue
        if page in route_ends:
            other_ends = np.array(sorted(route_ends - {page}))
            if not _exceeds_route_ends(counts, page, visitor_count, other_ends, test_count):
                continue
        yield _build_finding(sessions, counts, page, prefix, peer_rates)
        finding_count += 1
        if finding_count == limits.MAX_FINDINGS_PER_KIND:
            return


def _count_exits(sessions: Sessions, views: pl.DataFrame) -> ExitCounts:
    """Count views and exits. An exit after a download or a form post is not counted."""
    last_views = sessions.attributes.select("number", after=pl.Series(sessions.lengths, dtype=pl.UInt32))
    with_action = last_views.with_row_index().join(sessions.actions, on=["number", "after"], how="semi")
    exit_indices = np.delete(sessions.offsets[1:] - 1, with_action["index"].to_numpy())
    page_count = len(sessions.page_names)
    view_bins = sessions.page_ids + page_count * (views["position"] > 0).to_numpy()
    return ExitCounts(
        *(np.bincount(bins, minlength=2 * page_count).reshape(2, -1) for bins in (view_bins, view_bins[exit_indices]))
    )


def _list_prefixes(name: str) -> list[str]:
    """Return the path prefixes of `name`, longest first. The index page `/a/b/` is under `/a/`, not under `/a/b/`."""
    return [*(name[: match.end()] for match in reversed(list(re.finditer(r"[/?](?=.)", name)))), ""]


def _group_by_prefix(page_names: dict[int, str]) -> dict[str, list[int]]:
    """Return the first MAX_PEERS + 1 page ids under each path prefix."""
    pages_by_prefix: dict[str, list[int]] = defaultdict(list)
    for page, name in page_names.items():
        for prefix in _list_prefixes(name):
            if len(pages_by_prefix[prefix]) <= MAX_PEERS:
                pages_by_prefix[prefix].append(page)
    return pages_by_prefix


def _select_peers(
    page: int, name: str, pages_by_prefix: dict[str, list[int]], counts: ExitCounts
) -> tuple[str, IntArray] | None:
    """Return the longest prefix of `name` with enough other pages, and the most viewed of those pages.

    If most views of `page` are landings, a prefix whose other pages have enough landings is preferred.
    """
    groups = []
    has_mostly_landings = counts.views[0, page] > counts.views[1, page]
    for prefix in _list_prefixes(name):
        peers = np.setdiff1d(pages_by_prefix[prefix], [page]).astype(np.int64)
        if len(peers) >= MIN_PEERS and counts.views[:, peers].sum() >= MIN_PEERS * MIN_VIEWS:
            groups.append((prefix, peers))
    if has_mostly_landings:
        groups = [group for group in groups if counts.views[0, group[1]].sum() >= MIN_PEERS * MIN_VIEWS] or groups
    return max(groups, key=lambda group: min(len(group[1]), SUFFICIENT_PEERS), default=None)


def _exceeds_baseline(counts: ExitCounts, page: int, visitor_count: int, baseline: float, test_count: int) -> bool:
    """Test that most views of `page` are exits, by MIN_RATE_GAP and MIN_ODDS_RATIO above the rate `baseline`."""
    rate = float(counts.compute_rate(page))
    if rate < max(0.5, baseline + MIN_RATE_GAP) or rate * (1 - baseline) < MIN_ODDS_RATIO * baseline * (1 - rate):
        return False
    return bool(exceeds_binomial_rate(visitor_count, visitor_count / rate, baseline + MIN_RATE_GAP / 2, test_count))


def _exceeds_route_ends(
    counts: ExitCounts, page: int, visitor_count: int, other_ends: IntArray, test_count: int
) -> bool:
    """Test that `page` retains at most half the share of visitors that three quarters of `other_ends` retain."""
    if len(other_ends) < MIN_PEERS:
        return False
    rate, baseline = counts.compute_rate(page), np.quantile(counts.compute_rate(other_ends), 0.75)
    return bool(
        1 - rate <= (1 - baseline) / 2
        and exceeds_binomial_rate(visitor_count, visitor_count / rate, (1 + 3 * baseline) / 4, test_count)
    )


def _find_route_ends(views: pl.DataFrame) -> set[int]:
    """Return the high-exit pages that are reached by one route, which neither forks before them nor continues."""
    steps = views.select(
        "session",
        "position",
        "page",
        second_previous=get_previous_page(2),
        previous=get_previous_page(1),
        next=get_next_page(1),
    )
    routes = steps.group_by(ROUTE_COLUMNS).agg(occurrences=pl.len(), exits=(col("next") == NO_PAGE).sum())
    main_routes = _select_main_routes(routes)
    siblings = routes.filter(col("occurrences") >= MIN_VISITORS, col("page") != col("second_previous"))
    branches = main_routes.join(siblings, on=["second_previous", "previous"], suffix="_sibling")
    branches = branches.filter(col("occurrences_sibling") >= MIN_BRANCH_SHARE * col("occurrences"))
    forks = branches.group_by(*ROUTE_COLUMNS, "occurrences").agg(pl.len(), pl.sum("occurrences_sibling"))
    forks = forks.filter(col("len") > MIN_PEERS, col("occurrences") < MIN_DOMINANT_SHARE * col("occurrences_sibling"))
    linear_routes = main_routes.join(forks, on=ROUTE_COLUMNS, how="anti")
    intermediate_pages = _find_intermediate_pages(steps.join(linear_routes, on=ROUTE_COLUMNS, how="semi"), views)
    return set(linear_routes["page"]) - intermediate_pages


def _select_main_routes(routes: pl.DataFrame) -> pl.DataFrame:
    """For each page with an exit rate of at least 50%, select the three-page route with the most exits.

    The route's previous page must precede MIN_MAIN_ROUTE_SHARE of the page's exits.
    """
    page_exits = col("exits").sum().over("page")
    candidates = routes.filter(
        page_exits * 2 >= col("occurrences").sum().over("page"),
        page_exits >= MIN_VIEWS,
        col("exits").sum().over("page", "previous") >= MIN_MAIN_ROUTE_SHARE * page_exits,
    )
    main_routes = candidates.sort("exits", "second_previous", "previous").unique("page", keep="last")
    return main_routes.filter(col("second_previous") != NO_PAGE)


def _find_intermediate_pages(steps: pl.DataFrame, views: pl.DataFrame) -> set[int]:
    """Return the pages whose non-exit views often lead to one unvisited page: their route continues."""
    non_exits = steps.filter(col("next") != NO_PAGE).with_columns(non_exit_count=pl.len().over("page"))
    first_views = views.join(non_exits, on="session", how="semi").group_by("session", next="page")
    first_positions = first_views.agg(first_position=pl.min("position"))
    forward_steps = non_exits.join(first_positions, on=["session", "next"])
    forward_steps = forward_steps.filter(col("first_position") > col("position"))
    counts = forward_steps.group_by("page", "next", "non_exit_count").len()
    onward_mask = exceeds_binomial_rate(counts["len"], counts["non_exit_count"], MIN_ONWARD_SHARE, test_count=1)
    return set(counts.filter(onward_mask)["page"])


def _build_finding(
    sessions: Sessions, counts: ExitCounts, page: int, prefix: str, peer_rates: NDArray[np.float64]
) -> Finding:
    name = sessions.page_names[page]
    impact = Impact.from_route(sessions, [name, EXIT])
    scope = f"under {prefix}" if prefix.strip("/") else "of the site"
    view_count, exit_count = counts.views[:, page].sum(), counts.exits[:, page].sum()
    return Finding(
        FindingKind.DEAD_END,
        [name],
        impact,
        f"{name} ended {impact.session_count:,} sessions: it loses {exit_count / view_count:.0%} of its readers, "
        f"where similar pages lose {np.median(peer_rates):.0%}.",
        f"People left after {exit_count:,} of its {view_count:,} views, with no download or post. "
        f"It is compared with the {len(peer_rates)} most viewed other pages {scope}; "
        f"the middle half of them lose {np.quantile(peer_rates, 0.25):.0%} to {np.quantile(peer_rates, 0.75):.0%}, "
        "allowing for how often people land there.",
        "Check that it works and offers a next step. Clicks on links to other servers are not logged: "
        "if people leave that way, or get what they came for there, dismiss this.",
        subject=[name],
        is_resolved=_has_recovered(sessions, page, float(np.quantile(peer_rates, 0.75))) or None,
    )


def _has_recovered(sessions: Sessions, page: int, baseline: float) -> bool:
    """Test that the exit rate of `page` has lately fallen significantly, to near the rate `baseline`."""
    view_indices = np.flatnonzero(sessions.page_ids == page)
    session_indices = np.searchsorted(sessions.offsets, view_indices, side="right") - 1
    exit_mask = view_indices == sessions.offsets[session_indices + 1] - 1
    start_times = sessions.attributes["start"]
    ages = start_times.to_frame().select((pl.max("start") - col("start").gather(session_indices)).dt.total_days())[:, 0]
    for day_count in RECOVERY_DAY_COUNTS:
        recent_mask = (ages < day_count).fill_null(False).to_numpy()
        recent, earlier = exit_mask[recent_mask], exit_mask[~recent_mask]
        is_normal = len(recent) and len(earlier) and recent.mean() <= baseline + MIN_RATE_GAP / 2
        if is_normal and exceeds_binomial_rate(
            (~recent).sum(), len(recent), 1 - earlier.mean(), len(RECOVERY_DAY_COUNTS)
        ):
            return True
    return False
