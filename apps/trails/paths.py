"""Loading the most taken paths, by page type where single pages are too sparse."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from apps.analysis.cache import cached, cached_on_disk
from apps.analysis.sessions import load_sessions, load_ungrouped_sessions
from apps.sites.models import Site
from apps.trails.analyses import get_suffix_array
from webmine.core.segments.segment import Segment
from webmine.core.sessions.page_types import summarize_types
from webmine.core.trails.parameters import PathParameters

MAX_DESCRIBED_TYPES = 2


class TopPaths(NamedTuple):
    frame: pl.DataFrame
    segment: Segment  # in which `frame` is counted

    @property
    def title(self) -> str:
        return "Top paths, by page type" if self.segment.by == "type" else "Top paths"


@cached_on_disk
def load_paths(site: Site, segment: Segment, parameters: PathParameters) -> pl.DataFrame:
    from webmine.core.trails.paths import find_paths

    return find_paths(get_suffix_array(site, segment), parameters.walkers)


def load_top_paths(site: Site, segment: Segment) -> TopPaths:
    segment = select_granularity(site, segment)
    return TopPaths(load_paths(site, segment, PathParameters()), segment)


def select_granularity(site: Site, segment: Segment) -> Segment:
    """Return `segment`, counted by page type if its `by` is the default and its pages have too few paths."""
    from webmine.core.trails.paths import are_types_denser, has_few_paths

    if segment.by != Segment.by or not has_few_paths(paths := load_paths(site, segment, PathParameters())):
        return segment
    by_type = replace(segment, by="type")
    # A filter that names a pattern can select other sessions once that pattern is a page.
    has_same_sessions = get_suffix_array(site, by_type).session_count == get_suffix_array(site, segment).session_count
    is_denser = are_types_denser(paths, load_paths(site, by_type, PathParameters()))
    return by_type if has_same_sessions and is_denser else segment


@cached
def describe_types(site: Site, segment: Segment) -> list[dict[str, object]]:
    """Return the rows of `summarize_types` for the most viewed types, or none if `segment` is not counted by type."""
    if segment.by != "type":
        return []
    types = summarize_types(load_sessions(site, segment), load_ungrouped_sessions(site, segment))
    return types.head(MAX_DESCRIBED_TYPES).to_dicts()
