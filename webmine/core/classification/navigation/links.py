"""The links between pages that each day's requests show, as sorted codes that a scan can search.

Where browsers prefetch every link in sight, the absence of a link is evidence too.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.base.groups import NONE
from webmine.core.classification.navigation.streams import PREFETCH

MIN_SITEWIDE_SHARE = 0.3  # of the pages with known links; a page that so many link to is in the site's navigation
MAX_EVIDENCE_STREAMS = 20  # streams that are searched for evidence that a page lacks a link

type Links = NDArray[np.int64]

c = pl.col


def get_day_base(page_count: int) -> pl.Expr:
    """The part of a link's code that stands for its day. The page id `page_count` stands for any page."""
    return c("day").to_physical().cast(pl.Int64) * (page_count + 1)


def collect_links(rows: pl.DataFrame, page_count: int) -> Links:
    """Return the codes of the links that stream `rows` follow or prefetch.

    A link from any page marks a target as sitewide.
    """
    fetches = rows.filter(c("role") <= PREFETCH, c("referrer") != NONE, c("referrer") != c("page"))
    fetches = fetches.select(base=get_day_base(page_count), source="referrer", target="page")
    links = fetches.unique(["base", "source", "target"])
    is_sitewide = pl.len().over("base", "target") >= MIN_SITEWIDE_SHARE * c("source").n_unique().over("base")
    sitewide = links.filter(is_sitewide).with_columns(source=page_count)
    code = (c("base") + c("target")) * (page_count + 1) + c("source")
    return pl.concat(frame.select(code) for frame in (links, sitewide))[:, 0].unique().sort().to_numpy()


def has_link(links: Links, day_base: int, page_count: int, source: int, target: int) -> bool:
    code = (day_base + target) * (page_count + 1) + source
    low, high = 0, len(links)
    while low < high:  # not `np.searchsorted`, for which loading the compiled scan would import much of Numba
        middle = (low + high) // 2
        low, high = (middle + 1, high) if links[middle] < code else (low, middle)
    return bool(low < len(links) and links[low] == code)


def verify_missing_links(pairs: pl.DataFrame, rows: pl.DataFrame) -> pl.Series:
    """For each `day`, `source` and `target` with no known link, whether stream `rows` show that there is none.

    A browser prefetches a link only once, so the evidence is a stream that showed `source` before it had `target`.
    """
    source_views = rows.select("day", "stream", "time", source="referrer").join(pairs, on=["day", "source"], how="semi")
    source_views = source_views.group_by("day", "source", "stream").agg(pl.min("time")).sort("time", "stream")
    samples = source_views.filter(pl.int_range(pl.len()).over("day", "source") < MAX_EVIDENCE_STREAMS)
    target_fetches = rows.filter(c("role") <= PREFETCH).group_by("stream", target="page").agg(fetch_time=pl.min("time"))
    verified_pairs = (
        pairs.unique()
        .join(samples, on=["day", "source"])
        .join(target_fetches, on=["stream", "target"], how="left")
        .filter(c("fetch_time").is_null() | (c("fetch_time") > c("time")))
        .select(*pairs.columns, is_verified=True)
    )
    pairs = pairs.join(verified_pairs.unique(), on=pairs.columns, how="left", maintain_order="left")
    return pairs["is_verified"].is_not_null()
