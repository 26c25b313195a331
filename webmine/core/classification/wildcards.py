"""Matching wildcard patterns, in which `*` matches any text and every other character matches itself."""

import re
from collections.abc import Sequence

import polars as pl

_HOST_PREFIX = r"^[^/*]+/"


def match_patterns(text: pl.Expr, patterns: Sequence[str]) -> pl.Expr:
    """Return whether all of `text` matches any of `patterns`, in time linear in the length of `text`."""
    is_match = text.is_in([pattern for pattern in patterns if "*" not in pattern])
    regexes = [".*".join(map(pl.escape_regex, re.split(r"\*+", pattern))) for pattern in patterns if "*" in pattern]
    if regexes:
        is_match |= text.str.contains(f"^(?:{'|'.join(regexes)})$")
    return is_match


def match_page_patterns(page_name: pl.Expr, patterns: Sequence[str]) -> pl.Expr:
    """As `match_patterns`, but ignore a leading host in `page_name` and in `patterns`."""
    return match_patterns(strip_host(page_name), strip_hosts(patterns))


def strip_host(page_name: pl.Expr) -> pl.Expr:
    return page_name.str.replace(_HOST_PREFIX, "/")


def strip_hosts(patterns: Sequence[str]) -> list[str]:
    """Return `patterns`, which may be full URLs, without their schemes and hosts."""
    return [re.sub(rf"(?i)^https?://[^/]*/?|{_HOST_PREFIX}", "/", pattern) for pattern in patterns]
