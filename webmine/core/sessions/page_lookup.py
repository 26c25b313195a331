"""Finding the pages that a goal, a filter or a link refers to.

A page's name changes when another spelling becomes the most viewed, or when the logs gain a host. Its key does not,
so a reference is compared by key.
"""

import re
from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.classification.page_keys import match_spellings, normalize_page, split_typed_url
from webmine.core.classification.rules import Rules
from webmine.core.classification.urls import parse_pages
from webmine.core.classification.wildcards import match_patterns, strip_host

ESCAPED_ASTERISK = "%2A"  # a literal `*`, which is no wildcard


def match_pages(names: pl.Series, reference: str, rules: Rules) -> NDArray[np.bool_]:
    """Return a mask of the `names` that `reference` refers to: a page in any spelling, a full URL, or a pattern.

    Without a host, it refers to that path on every host. Letter case is ignored if nothing matches otherwise.
    """
    host, path = split_typed_url(reference)
    is_pattern = "*" in reference
    path = path if is_pattern or not path.startswith("/") else _compute_key(path, rules)
    name = pl.col("name")
    candidates = names.to_frame("name").with_row_index()
    if host:
        has_host = name.str.starts_with(f"{host}/")
        is_host_named = candidates.select(has_host.any()).item()
        candidates = candidates.filter(has_host if is_host_named else name.str.starts_with("/"))
    # Normalizing all names would take longer than this prefilter.
    longest_segment = max(re.split(r"[/*?]", path), key=len)
    candidates = candidates.filter(name.str.contains("(?i)" + pl.escape_regex(longest_segment)))

    def find_indices(page: pl.Expr, text: str) -> pl.Series:
        is_match = match_spellings(rules, name, [text]) if is_pattern else normalize_page(rules, name) == text
        return candidates.lazy().with_columns(page).filter(is_match).collect()["index"]

    mask = names.to_frame("name").select(match_patterns(name, [reference]).fill_null(False))[:, 0].to_numpy().copy()
    mask[find_indices(strip_host(name), path).to_numpy()] = True
    if rules.merge_case and path.startswith("/") and not mask.any():
        mask[find_indices(strip_host(name).str.to_lowercase(), path.lower()).to_numpy()] = True
    return mask


def find_pages(names: pl.Series, reference: str, rules: Rules) -> NDArray[np.bool_]:
    """As `match_pages`, but one of `names` refers only to itself, so that a row's link selects what the row counts."""
    is_equal = names.eq_missing(reference).to_numpy()
    return is_equal if is_equal.any() else match_pages(names, reference, rules)


@lru_cache(maxsize=1024)
def _compute_key(path: str, rules: Rules) -> str:
    return str(parse_pages(rules, pl.Series([path]))["key"][0])
