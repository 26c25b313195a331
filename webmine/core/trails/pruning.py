"""Pruning a large tree to the nodes that fit on a screen. The other nodes are counted, and loaded on demand."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple, Protocol

import numpy as np

from webmine.core.base.routes import EXIT
from webmine.core.trails.chain import Counts, Probabilities
from webmine.core.trails.result import IS_OVERRATED, ROOT, Trails
from webmine.core.trails.trees import aggregate_subtrees


class TreeNode(Protocol):
    """A node of a lazily expanded tree. `scores` and `weights` have one element per child, by descending score."""

    @property
    def scores(self) -> Probabilities | Counts: ...

    @property
    def weights(self) -> Probabilities | Counts: ...

    def get_child(self, index: int) -> TreeNode: ...

    def get_attributes(self) -> dict[str, Any]: ...


@dataclass
class PrunedNode:
    """A node to draw. `attributes` includes `page` and `weight`."""

    attributes: dict[str, Any]
    children: list[PrunedNode] = field(default_factory=list)
    other_count: int = 0  # the number of pruned children
    other_weight: float = 0

    def to_json(self) -> dict[str, Any]:
        return {
            **self.attributes,
            "children": [child.to_json() for child in self.children],
            "other_count": self.other_count,
            "other_weight": self.other_weight,
        }


class PruningLimits(NamedTuple):
    max_rows: int
    max_depth: int
    min_visitors: int = 0  # applies below the root's children
    expand_first_only: bool = False  # expand only the first child of each node


def prune_tree(root: TreeNode, limits: PruningLimits, skip: int = 0) -> PrunedNode:
    """Expand `root` best-first within `limits`, omitting its first `skip` children."""
    heap: list[tuple[tuple[bool, float, int], TreeNode, PrunedNode, int, int]] = []
    tie_breaker, row_count = count(), 1

    def push_child(node: TreeNode, pruned_node: PrunedNode, index: int, depth: int) -> None:
        pruned_node.other_count = max(len(node.weights) - index, 0)
        pruned_node.other_weight = float(node.weights[index:].sum())
        if pruned_node.other_count and depth < limits.max_depth:
            # A first child shares its parent's row, and a last child replaces the "others" row.
            needs_row = bool(pruned_node.children) and pruned_node.other_count > 1
            # Each visible sibling lowers the priority; otherwise the root's children would fill every row.
            priority = float(node.scores[index]) / max(len(pruned_node.children), 1) ** 1.5
            heapq.heappush(heap, ((needs_row, -priority, next(tie_breaker)), node, pruned_node, index, depth))

    pruned_root = PrunedNode(root.get_attributes())
    push_child(root, pruned_root, skip, 0)
    while heap:
        (needs_row, *_), node, pruned_node, index, depth = heapq.heappop(heap)
        if pruned_node.children and row_count >= (limits.max_rows if needs_row else 2 * limits.max_rows):
            continue
        child = node.get_child(index)
        attributes = child.get_attributes()
        if depth and attributes["visitors"] < limits.min_visitors:
            continue
        row_count += bool(pruned_node.children)
        pruned_node.children.append(PrunedNode(attributes))
        child_depth = limits.max_depth if limits.expand_first_only and index else depth + 1
        push_child(child, pruned_node.children[-1], 0, child_depth)
        push_child(node, pruned_node, index + 1, depth)
    return pruned_root


class TrailTree:
    """Adapts `Trails` to `TreeNode`. A node's score is the maximum of the `rank` column over its subtree.

    First pages do not score, so trails of several pages come before single pages.
    """

    def __init__(self, trails: Trails, rank: str) -> None:
        self.trails = trails
        self.rows = trails.nodes.with_columns(overrated=IS_OVERRATED)
        self.probabilities = trails.nodes["probability"].to_numpy()
        self.scores = aggregate_subtrees(trails.parents, np.where(trails.lengths > 1, trails.nodes[rank], 0.0), True)
        self.subtree_sizes = aggregate_subtrees(trails.parents, np.ones(len(trails.nodes)), False).astype(int)
        self.on_site_counts = trails.nodes["walks"].to_numpy() * (trails.pages != trails.names.index_of(EXIT))
        self.leaf_offsets = np.append(0, np.cumsum(trails.maximal_mask))

    def find_node(self, route: Sequence[str]) -> TreeNode | None:
        row = self.trails.find_row(route)
        return None if row is None else _TrailNode(self, row)


@dataclass
class _TrailNode:
    tree: TrailTree
    row: int

    @property
    def _end_row(self) -> int:
        """The exclusive end of this node's subtree."""
        sizes = self.tree.subtree_sizes
        return len(sizes) if self.row == ROOT else int(self.row + sizes[self.row])

    @cached_property
    def _child_rows(self) -> Counts:
        tree, first_row = self.tree, self.row + 1
        rows = first_row + np.flatnonzero(tree.trails.parents[first_row : self._end_row] == self.row)
        return rows[np.lexsort((-tree.probabilities[rows], -tree.scores[rows]))]

    @cached_property
    def scores(self) -> Probabilities:
        return self.tree.scores[self._child_rows]

    @cached_property
    def weights(self) -> Probabilities:
        return self.tree.probabilities[self._child_rows]

    def get_child(self, index: int) -> TreeNode:
        return _TrailNode(self.tree, int(self._child_rows[index]))

    def get_attributes(self) -> dict[str, Any]:
        tree = self.tree
        trail_count = int(tree.leaf_offsets[self._end_row] - tree.leaf_offsets[max(self.row, 0)])
        if self.row == ROOT:
            return {"page": None, "weight": float(self.weights.sum()), "trails": trail_count}
        values = tree.rows.row(self.row, named=True)
        parent = tree.trails.parents[self.row]
        previous_count = tree.trails.metadata.sessions if parent == ROOT else tree.trails.nodes["observed"][int(parent)]
        return {
            **values,
            "share": values["observed"] / max(previous_count, 1),
            "page": tree.trails.names[values["page"]],
            "weight": values["probability"],
            "trails": trail_count,
            "elsewhere": values["walks"] - values["exits"] - int(tree.on_site_counts[self._child_rows].sum()),
        }
