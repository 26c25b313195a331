"""Group failing URLs that have one cause, such as the images of a broken template."""

import re
from collections import Counter
from itertools import takewhile
from typing import NamedTuple

import polars as pl
from polars import col

from webmine.core.base.routes import ROUTE_SEPARATOR
from webmine.core.segments.segment import match_failures
from webmine.core.segments.steps import ALTERNATIVE_SEPARATOR
from webmine.core.sessions.dataset import Sessions

MIN_DIRECTORY_URLS = 3  # for a directory to be the cause, where the referrer or the directory says little
MIN_VISITOR_OVERLAP = 0.5  # the Jaccard index of two assets that fail together
MAX_FILTER_LENGTH = 800  # of a list of URLs; a longer one would not fit in a request line
NUMERIC_SEGMENT = re.compile(r"/[0-9-]+(?=/|$)")  # a date or an id, by which one tree of uploads is divided
CODE_PATTERN = re.compile(r"\.(?:css|[cm]?js)(?:\?|$)", re.IGNORECASE)


class FailingUrl(NamedTuple):
    url: str
    is_asset: bool
    referrer: str | None  # the most frequent one
    visitors: frozenset[int]

    @property
    def directory(self) -> str:
        return self.url.partition("?")[0].rstrip("/").rpartition("/")[0]

    @property
    def is_code(self) -> bool:
        return bool(CODE_PATTERN.search(self.url))


def group_by_cause(failures: pl.DataFrame) -> list[list[str]]:
    """Return the URLs of each cause, with the most visitors first. `failures` has a `referrer` column.

    Links have one cause if they share a directory and a referrer. Assets of one type have if they share a directory,
    or if they fail for the same visitors.
    """
    rows = failures.group_by("page").agg(
        col("asset").any(), col("referrer").drop_nulls().mode().min(), col("visitor").unique()
    )
    urls = [FailingUrl(url, is_asset, referrer, frozenset(ids)) for url, is_asset, referrer, ids in rows.iter_rows()]
    urls.sort(key=lambda url: (-len(url.visitors), url.url))
    directory_sizes = Counter(map(_get_directory_key, urls))
    groups: list[list[FailingUrl]] = []
    for url in urls:
        matches = (group for group in groups if any(_have_one_cause(url, other, directory_sizes) for other in group))
        if group := next(matches, None):
            group.append(url)
        else:
            groups.append([url])
    return [[url.url for url in group] for group in groups]


def select_cause_failures(sessions: Sessions, urls: list[str], referrer: str | None = None) -> tuple[str, pl.DataFrame]:
    """Return the value of the filter `failed` for `urls`, and the failures in sessions that this value matches."""
    text = ALTERNATIVE_SEPARATOR.join(urls)
    if len(urls) > 1 and len(text) > MAX_FILTER_LENGTH:
        prefix = _find_common_prefix(urls)
        suffix = _find_common_prefix([url.removeprefix(prefix)[::-1] for url in urls])[::-1]
        text = f"{prefix}*{suffix}"
    text = f"{referrer}{ROUTE_SEPARATOR}{text}" if referrer else text
    return text, match_failures(sessions, text).drop_nulls("number")


def _find_common_prefix(texts: list[str]) -> str:
    pairs = zip(min(texts), max(texts), strict=False)
    return "".join(first for first, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _get_directory_key(url: FailingUrl) -> tuple[object, ...]:
    if url.is_asset:
        return NUMERIC_SEGMENT.sub("", url.directory), url.is_code
    # The root directory holds unrelated pages, so there the first word of the name takes its place, as in /en-about.
    return url.directory or re.split(r"[-_]", url.url)[0], url.referrer


def _have_one_cause(first: FailingUrl, second: FailingUrl, directory_sizes: Counter[tuple[object, ...]]) -> bool:
    if (key := _get_directory_key(first)) == _get_directory_key(second):
        is_specific = bool(first.directory) and (first.directory, first.referrer) == (second.directory, second.referrer)
        if is_specific or directory_sizes[key] >= MIN_DIRECTORY_URLS:
            return True
    if not first.is_asset or first.is_code != second.is_code:
        return False
    shared_count = len(first.visitors & second.visitors)
    return shared_count >= MIN_VISITOR_OVERLAP * (len(first.visitors) + len(second.visitors) - shared_count)
