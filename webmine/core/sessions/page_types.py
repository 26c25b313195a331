"""Page types: patterns such as `/news/*` or `/20*/*/*` for the pages whose URLs have the same structure.

Types depend only on a site's page names, so they are the same in every period and segment.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from webmine.core.sessions.dataset import Sessions
from webmine.core.sessions.page_naming import get_group_names

MIN_SIBLINGS = 10  # names in one directory that are merged into a wildcard
MAX_DEPTH = 8  # deeper path segments are always merged
DATED_PATH = r"^((?:[^/]*/){1,3}?(?:19|20))\d\d/\d\d?(?:/\d\d?)?(?:/|$)"
ID_SEGMENT = r"^(?:\d+|[0-9a-f]{8}[0-9a-f-]*)(?:\.\w+)?$"
SLUG_SEGMENT = r"[^-]+-[^-]+-[^-]+"
TOP_LEVEL_PREFIX = r"^[^/]*(?:/[a-z]{2}(?:[-_][a-zA-Z]{2})?)?$"  # the root, or a language's directory


def get_type_names(page_names: pl.Series, group_patterns: Sequence[str] = ()) -> pl.Series:
    """Return the type of each of `page_names`. `group_patterns` take precedence, and a type needs two pages."""
    name, path, template = pl.col("name"), pl.col("path"), pl.col("template")
    pages = page_names.to_frame("name").with_columns(path=name.str.replace(r"\?.*", ""))
    pages = pages.with_columns(template=_compute_templates(pages["path"]))
    is_archive = path.str.contains(DATED_PATH + r"(?:page/\d+/?)?$")
    dated_type = path.str.extract(DATED_PATH) + pl.when(is_archive).then(pl.lit("*/*/")).otherwise(pl.lit("*/*/*"))
    query = name.str.extract(r"(\?.*)").str.replace_all(r"=[^&]*", "=*").fill_null("")
    page_type = pl.coalesce(dated_type, pl.when(template != path).then(template).otherwise(path + query))
    pages = pages.with_columns(type=page_type, group=get_group_names(page_names, group_patterns))
    is_type = (pl.col("group") == name) & pl.col("type").is_duplicated()
    return pages.select(pl.when(is_type).then("type").otherwise("group")).to_series()


def summarize_types(sessions: Sessions, ungrouped: Sessions) -> pl.DataFrame:
    """Return `type`, `pages` and `example`, its most viewed page, for the merged pages of `sessions`, by views.

    `ungrouped` are the same sessions with each page under its own name.
    """
    type_ids = np.zeros(len(ungrouped.page_names), np.int32)
    type_ids[ungrouped.page_ids] = sessions.page_ids
    views = np.bincount(ungrouped.page_ids, minlength=len(type_ids))
    pages = pl.DataFrame({"type": sessions.page_names.gather(type_ids), "page": ungrouped.page_names, "views": views})
    pages = pages.filter(pl.col("views") > 0, pl.col("type") != pl.col("page"))
    types = pages.sort("views", descending=True, maintain_order=True).group_by("type")
    summary = types.agg(pl.sum("views"), pages=pl.len(), example=pl.first("page"))
    return summary.sort("views", "type", descending=[True, False]).drop("views")


def _compute_templates(paths: pl.Series) -> pl.Series:
    """Replace each id by a wildcard, and each segment with many siblings. At the top level only slugs count."""
    segments = paths.str.split("/")
    prefix, segment = pl.col("prefix"), pl.col("segment")
    frame = segments.list.first().to_frame("prefix")
    for depth in range(1, MAX_DEPTH + 1):
        values = segments.list.get(depth, null_on_oob=True)
        if values.null_count() == len(values):
            break
        is_top_level = prefix.str.contains(TOP_LEVEL_PREFIX)
        frame = frame.with_columns(segment=values).with_columns(is_id=segment.str.contains(ID_SEGMENT))
        is_candidate = (segment != "") & ~pl.col("is_id") & (~is_top_level | segment.str.contains(SLUG_SEGMENT))
        frame = frame.with_columns(candidate=pl.when(is_candidate).then(segment))
        sibling_count = pl.col("candidate").drop_nulls().n_unique().over("prefix")
        is_variable = pl.col("is_id") | (pl.col("candidate").is_not_null() & (sibling_count >= MIN_SIBLINGS))
        generalized = pl.when(is_variable).then(pl.lit("*")).otherwise(segment)
        frame = frame.select(prefix=pl.concat_str(prefix, generalized, separator="/", ignore_nulls=True))
    is_deep = segments.list.len() > MAX_DEPTH + 1
    return frame.select(pl.when(is_deep).then(prefix + "/*").otherwise(prefix)).to_series()
