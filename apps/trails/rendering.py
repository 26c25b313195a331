"""Rendering shared by the explorer, saved runs and paths: diagrams as JSON, and the summary and table of trails."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl
from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from apps.sites.models import Site
from apps.trails.links import TrailLinks
from apps.trails.tables import TRAIL_TABLE
from apps.ui.tables import Table
from webmine.charts.trails import build_sankey_chart
from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.base.parameters import Parameters, define_setting
from webmine.core.trails.filtering import FilterResult, filter_trails, find_top_trail
from webmine.core.trails.parameters import TrailFilter
from webmine.core.trails.pruning import PruningLimits, TrailTree, TreeNode, prune_tree
from webmine.core.trails.result import Trails
from webmine.core.trails.suffix_array import split_route

INITIAL_LIMITS = PruningLimits(max_rows=12, max_depth=6)
BRANCH_LIMITS = PruningLimits(max_rows=10, max_depth=4, expand_first_only=True)
SANKEY_LIMITS = PruningLimits(max_rows=30, max_depth=5)
# A search has no depth limit, so that the matching page is visible.
SEARCH_LIMITS = PruningLimits(max_rows=12, max_depth=limits.MAX_TRAIL_LENGTH)


@dataclass(frozen=True)
class DiagramParameters(Parameters):
    """`picture` is the diagram type. `at` and `skip` select the subtree of a `part=branch` request."""

    picture: str = define_setting("tree", "Diagram", "How the trails are drawn.", choices=("tree", "sankey"))
    at: str | None = define_setting(None, "Branch", "The pages from the root to the node to expand.")
    skip: int = define_setting(0, "Offset", "The number of its children that are already loaded.", low=0, high=10**9)


def render_empty_page(request: HttpRequest, site: Site) -> HttpResponseBase:
    """Render the page for a segment with no sessions."""
    return render(request, "trails/layout.html", {"site": site})


def build_diagram(
    diagram: DiagramParameters, root: TreeNode | None, tree_limits: PruningLimits, kind: str
) -> dict[str, Any]:
    """Return the JSON of the tree or Sankey diagram at `root`. `kind` is "trails", "forward" or "backward"."""
    if root is None or not root.get_attributes()["weight"]:
        return {"kind": kind}
    if diagram.picture == "sankey":
        sankey_limits = SANKEY_LIMITS._replace(min_visitors=tree_limits.min_visitors)
        return {"kind": kind, "sankey": build_sankey_chart(prune_tree(root, sankey_limits), kind)}
    return {"kind": kind, "tree": prune_tree(root, tree_limits).to_json()}


def build_branch(
    diagram: DiagramParameters, find_node: Callable[[Sequence[str]], TreeNode | None], tree_limits: PruningLimits
) -> dict[str, Any]:
    """Return the JSON of the subtree at `diagram.at`, without its first `diagram.skip` children."""
    node = find_node(split_route(diagram.at))
    if node is None:
        raise UserError("The sessions have changed, and this branch no longer exists. Reload the page.")
    return prune_tree(node, tree_limits, diagram.skip).to_json()


@dataclass
class TrailsRenderer:
    """Renders `trails`, from a live search or a saved run, under the `TrailFilter` in the request's query."""

    request: HttpRequest
    trails: Trails
    links: TrailLinks
    error_message: str = ""  # why the search failed, in which case `trails` is empty
    is_saved: bool = False

    @cached_property
    def trail_filter(self) -> TrailFilter:
        return TrailFilter.from_mapping(self.request.GET)

    @cached_property
    def diagram(self) -> DiagramParameters:
        return DiagramParameters.from_mapping(self.request.GET)

    @cached_property
    def filter_result(self) -> FilterResult:
        return filter_trails(self.trails, self.trail_filter)

    @cached_property
    def tree(self) -> TrailTree:
        return TrailTree(self.filter_result.trails, self.trail_filter.rank)

    def render_response(self, template_name: str, extra_context: dict[str, Any]) -> HttpResponseBase:
        """Return the page, or only the JSON, table or CSV that the request asks for."""
        part = self.request.GET.get("part")
        if part == "branch":
            return JsonResponse(build_branch(self.diagram, self.tree.find_node, BRANCH_LIMITS))
        if part == "picture":
            return JsonResponse(self._build_state())
        table = self._build_table()
        if response := table.render_partial():
            return response
        context = {
            "site": self.links.site,
            "links": self.links,
            "trail_filter": self.trail_filter,
            "diagram": self.diagram,
            "state": self._build_state(),
            "table": table,
        }
        return render(self.request, template_name, context | extra_context)

    def _build_state(self) -> dict[str, Any]:
        """Return the state that static/trails/explorer.js renders."""
        trail_filter, metadata = self.trail_filter, self.trails.metadata
        focus = split_route(trail_filter.focus)
        tree_limits = SEARCH_LIMITS if trail_filter.find or trail_filter.holds or trail_filter.ends else INITIAL_LIMITS
        return {
            **build_diagram(self.diagram, self.tree.find_node(focus), tree_limits, "trails"),
            "route": focus,
            "by": self.links.segment.by,
            **self._render_summaries(),
            "links": self.links.to_json(),
            "thresholds": {"support": metadata.support, "confidence": metadata.confidence},
        }

    def _render_summaries(self) -> dict[str, str]:
        visible_trails = self.filter_result.trails
        top_trail = find_top_trail(visible_trails, is_maximal=self.filter_result.filtered_count > 0)
        context = {
            "filter_result": self.filter_result,
            "trail_count": len(self.trails),
            "visible_count": len(visible_trails),
            "overrated_count": visible_trails.count_overrated(),
            "top_trail": top_trail,
            "top_trail_url": top_trail and self.links.build_trail_url(top_trail["trail"]),
            "top_sessions_url": top_trail and self.links.build_sessions_url(top_trail["trail"]),
            "metadata": self.trails.metadata,
            "parameters": self.links.parameters,
            "trail_filter": self.trail_filter,
            "is_saved": self.is_saved,
            "error_message": self.error_message,
            "max_saved_trails": limits.MAX_TRAILS_PER_RUN,
            "orders_url": self.links.build_url("trails:memory"),
        }
        return {name: render_to_string(f"trails/{name}.html", context, self.request) for name in ("summary", "search")}

    def _build_table(self) -> Table:
        trail_column, *other_columns = TRAIL_TABLE.link_columns(
            trail=lambda row: self.links.build_trail_url(row["trail"]),
            observed=lambda row: self.links.build_sessions_url(row["trail"]),
        )
        columns = [replace(trail_column, template="trails/trail_cell.html"), *other_columns]
        rank = self.trail_filter.rank
        frame = self.filter_result.trails.build_table(rank).sort(pl.col("length") == 1, maintain_order=True)
        sort_key = f"-{rank}" if frame[rank].is_sorted(descending=True) else ""
        return Table(self.request, TRAIL_TABLE.name, frame, columns, default_sort=sort_key, empty_message="No trails.")
