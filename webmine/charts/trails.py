"""Plotly figures of trails: a Sankey diagram of a tree, and a trail's sessions over time.

Figures are plain dictionaries: the Sankey diagram is rebuilt on every slider move, and Plotly's validation is slow.
"""

import re
from collections import Counter
from html import escape
from typing import Any

import polars as pl

from webmine.core.base.routes import ENTRY, EXIT
from webmine.core.trails.pruning import PrunedNode

OTHERS = "(others)"
INVISIBLE = "rgba(0,0,0,0)"
MIN_LINK_SHARE = 0.03  # of the widest link; narrower links are merged into OTHERS
MAX_LABEL_LENGTH = 22
MIN_COLUMN_WIDTH = 160  # in pixels: a label fits, and a phone shows two columns and scrolls to the others
ROW_HEIGHT, MIN_HEIGHT = 34, 320

type NodeKey = tuple[int, str]  # (step, page)
type LinkWeights = Counter[tuple[NodeKey, NodeKey]]


def build_sankey_chart(root: PrunedNode, kind: str) -> dict[str, Any] | None:
    """Return a diagram with one node per step and page, or None if it has no link.

    `kind` is "trails", "forward" or "backward".
    """
    weights: LinkWeights = Counter()
    first_nodes = root.children if root.attributes["page"] is None else [root]
    max_weight = max((child.attributes["weight"] for node in first_nodes for child in node.children), default=0)
    for node in first_nodes:
        _add_links(node, 0, kind, MIN_LINK_SHARE * max_weight, weights)
    if not weights:
        return None
    keys = list(dict.fromkeys(key for link in weights for key in link))
    parents, children = ([keys.index(link[end]) for link in weights] for end in (0, 1))
    sources, targets = (children, parents) if kind == "backward" else (parents, children)
    value_template = "probability %{value}" if kind == "trails" else "%{value} occurrences"
    trace = {
        "type": "sankey",
        "valueformat": ".2~%" if kind == "trails" else ",d",
        "textfont": {"color": "var(--text)", "shadow": "none"},
        "node": {
            "label": [escape(_truncate_label(page), quote=False) for _, page in keys],
            "customdata": [escape(page, quote=False) for _, page in keys],
            "color": ["var(--series-none)" if _is_placeholder(key) else "var(--accent)" for key in keys],
            "hovertemplate": f"%{{customdata}}<br>{value_template}<extra></extra>",
            "align": "right" if kind == "backward" else "left",
            "line": {"width": 0},
            "thickness": 8,
            "pad": 14,
        },
        "link": {
            "source": sources,
            "target": targets,
            "value": list(weights.values()),
            "color": [
                "rgba(138,150,150,0.16)" if _is_placeholder(key) else "rgba(15,148,136,0.25)" for _, key in weights
            ],
            "hovertemplate": f"%{{source.customdata}} → %{{target.customdata}}<br>{value_template}<extra></extra>",
        },
    }
    row_count = max(Counter(step for step, _ in keys).values(), default=0)
    steps = [step for step, _ in keys]
    last_step = max(steps)
    _append_label_column(trace, steps.index(0 if kind == "backward" else last_step))
    layout = {
        "height": max(MIN_HEIGHT, ROW_HEIGHT * row_count),
        "meta": {"min_width": MIN_COLUMN_WIDTH * (last_step + 1)},
    }
    return {"data": [trace], "layout": layout}


def _append_label_column(trace: dict[str, Any], last_node: int) -> None:
    """Link `last_node` to an invisible node. Plotly draws the last column's labels over those of the one before it."""
    nodes, links = trace["node"], trace["link"]
    link = {"source": last_node, "target": len(nodes["label"]), "value": min(links["value"]) / 1000, "color": INVISIBLE}
    for name, value in link.items():
        links[name].append(value)
    for name, value in {"label": "", "customdata": "", "color": INVISIBLE}.items():
        nodes[name].append(value)


def _add_links(node: PrunedNode, step: int, kind: str, min_weight: float, weights: LinkWeights) -> None:
    """Add the links of the subtree at `node` to `weights`."""
    visible_children = [child for child in node.children if child.attributes["weight"] >= min_weight]
    links = [(child.attributes["page"], child.attributes["weight"]) for child in visible_children]
    if node.children or not step:
        child_weights = (child.attributes["weight"] for child in node.children)
        links.append((OTHERS, node.other_weight + sum(weight for weight in child_weights if weight < min_weight)))
        links.append((ENTRY if kind == "backward" else EXIT, node.attributes.get("end_count")))
    for page, weight in links:
        if weight:
            weights[(step, node.attributes["page"]), (step + 1, page)] += weight
    for child in visible_children:
        _add_links(child, step + 1, kind, min_weight, weights)


def _is_placeholder(key: NodeKey) -> bool:
    step, page = key
    return step > 0 and page in (OTHERS, ENTRY, EXIT)


def _truncate_label(page: str) -> str:
    """Drop leading path segments first, as the last are the most specific, and then the end of the last segment."""
    candidates = [page, *(f"…{page[match.start() :]}" for match in re.finditer(r"(?<=.)/(?=.)", page))]
    shortest = candidates[-1].removeprefix("…")[: MAX_LABEL_LENGTH - 1] + "…"
    return next((label for label in candidates if len(label) <= MAX_LABEL_LENGTH), shortest)


def build_time_series_chart(time_series: pl.DataFrame) -> dict[str, Any]:
    """Return bars of sessions and a line of their share, which separates site traffic from the trail's popularity."""
    starts = time_series["start"].dt.to_string("%Y-%m-%d %H:%M").to_list()
    bars = {
        "type": "bar",
        "name": "Sessions",
        "x": starts,
        "y": time_series["sessions"].to_list(),
        "marker": {"color": "var(--series-1)"},
    }
    line = {
        "type": "scatter",
        "name": "Share of all sessions",
        "x": starts,
        "y": time_series["share"].to_list(),
        "yaxis": "y2",
        "mode": "lines",
        "line": {"color": "var(--series-2)"},
    }
    share_axis = {"overlaying": "y", "side": "right", "rangemode": "tozero", "tickmode": "auto", "tickformat": ".2~%"}
    return {
        "data": [bars, line],
        "layout": {
            "height": 260,
            "hovermode": "x unified",
            "legend": {"y": 1, "yanchor": "bottom"},
            "yaxis2": {**share_axis, "showgrid": False},
        },
    }
