"""Naming pages and grouping them, by the owner's patterns or by top-level directory.

A page's name is its most viewed URL variant over all of the site's days, so it is resolved on loading.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.classification.page_keys import split_typed_url
from webmine.core.classification.rules import Rules
from webmine.core.classification.site_settings import MIN_HOST_SHARE
from webmine.core.classification.wildcards import match_patterns, strip_host
from webmine.core.sessions.dataset import Sessions
from webmine.core.sessions.ids import compute_page_ids

URL_VARIANT_COLUMNS = ["host", "page", "key"]  # `page` is the URL as requested, and `key` its normalized form
URL_VARIANTS = pl.Schema({**dict.fromkeys(URL_VARIANT_COLUMNS, pl.Categorical()), "views": pl.UInt32()})


@dataclass(frozen=True, eq=False)
class PageCatalog:
    """The name of each page id. Pages of different hosts share a name where `Rules.host_in_name` omits the host."""

    names: pl.Series  # distinct and sorted: `Sessions.page_names`
    ids: NDArray[np.int64]  # sorted
    name_indices: NDArray[np.int32]  # for each of `ids`, into `names`
    view_counts: NDArray[np.int64]  # for each of `ids`

    @classmethod
    def from_pages(cls, pages: pl.DataFrame) -> Self:
        """`pages` is the result of `name_pages`."""
        names, pages = pages["name"].unique().sort(), pages.sort("id")
        return cls(
            names,
            pages["id"].to_numpy(),
            (pages["name"].rank("dense") - 1).cast(pl.Int32).to_numpy(),
            pages["views"].to_numpy(),
        )

    def find_name_indices(self, ids: NDArray[np.int64]) -> NDArray[np.int32]:
        """Each of `ids` must be in the catalog."""
        return self.name_indices[np.searchsorted(self.ids, ids)]

    def find_names(self, ids: pl.Series) -> pl.Series:
        """Return the name for each of `ids`, or null for one that is null or not in the catalog."""
        known = pl.DataFrame({"id": self.ids, "index": self.name_indices})
        return self.names.gather(ids.to_frame("id").join(known, on="id", how="left", maintain_order="left")["index"])

    def count_views(self) -> pl.DataFrame:
        """Return `page` and `views` over all days, sorted by name."""
        views = np.bincount(self.name_indices, self.view_counts, len(self.names)).astype(np.int64)
        return pl.DataFrame({"page": self.names, "views": views})


def count_url_variants(events: pl.DataFrame) -> pl.DataFrame:
    """Return the view count of each URL variant in the session `events`, as in URL_VARIANTS."""
    views = events.select(URL_VARIANT_COLUMNS).filter(events["counts"] & events["action"].is_null())
    return views.group_by(URL_VARIANT_COLUMNS).agg(views=pl.len())


def name_pages(url_variants: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    """Return `host`, `key`, `name`, `views` and `id` for each page in `url_variants`."""
    variants = url_variants.group_by(URL_VARIANT_COLUMNS).agg(pl.sum("views"))
    variants = variants.with_columns(prefix=_get_host_prefix(variants, rules), text=pl.col("page").cast(pl.String))
    names = (
        variants.with_columns(pl.sum("views").over("prefix", "page"))
        .sort("views", "text", descending=[True, False])
        .unique(["prefix", "key"], keep="first")
        .select("prefix", "key", name=pl.col("prefix") + pl.col("text"))
    )
    pages = variants.join(names, on=["prefix", "key"]).group_by("host", "key").agg(pl.first("name"), pl.sum("views"))
    return pages.with_columns(pl.col("views").cast(pl.Int64), id=compute_page_ids(pages["host"], pages["key"]))


def _get_host_prefix(variants: pl.DataFrame, rules: Rules) -> pl.Expr:
    """Return the host that starts each page name under `rules.host_in_name`, or an empty string."""
    host = pl.col("host").cast(pl.String)
    if rules.host_in_name != "auto":
        return host.fill_null("") if rules.host_in_name == "always" else pl.lit("")
    hosts = variants.group_by(host).agg(pl.sum("views"))
    is_main = (pl.col("views") >= MIN_HOST_SHARE * pl.sum("views")) & host.str.contains(r"\.[a-z]")
    main_hosts = hosts.filter(is_main)["host"]
    return pl.when(host.is_in(main_hosts.implode()) & (len(main_hosts) > 1)).then(host).otherwise(pl.lit(""))


def group_pages(sessions: Sessions, patterns: Sequence[str]) -> Sessions:
    """Return `sessions` with the pages that match each of `patterns` merged into one."""
    return sessions.rename_pages(get_group_names(sessions.page_names, patterns)) if patterns else sessions


def get_group_names(page_names: pl.Series, patterns: Sequence[str]) -> pl.Series:
    """Return, for each of `page_names`, the first of `patterns` that matches it, or else the name itself.

    A pattern that starts with `/` ignores the host. `/product/*` does not match the index page `/product/`.
    """
    pages = page_names.to_frame("name").with_columns(path=strip_host(pl.col("name")))
    groups = []
    for pattern in patterns:
        host, path = split_typed_url(pattern)
        if host:  # a name has a host only if the site has several
            is_on_host = pl.col("name").str.starts_with(f"{host}/") | pl.col("name").str.starts_with("/")
            text: pl.Expr = pl.when(is_on_host).then("path")
        else:
            text = pl.col("path" if path.startswith("/") else "name")
        is_match = match_patterns(text, [path, pattern]) & (text != path.removesuffix("*") if "*" in path else True)
        groups.append(pl.when(is_match).then(pl.lit(pattern)))
    return pages.select(pl.coalesce(*groups, "name")).to_series()


def get_section_names(page_names: pl.Series) -> pl.Series:
    """Return each page's top-level directory, as in `/docs/*`. A page in the root directory keeps its name."""
    return page_names.str.replace(r"^([^/?]*/[^/?]+/).*", "${1}*")
