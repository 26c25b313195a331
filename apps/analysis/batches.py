"""Processing the sessions of a segment a few days at a time, so that memory does not grow with its period."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import date
from itertools import chain
from typing import NamedTuple

from apps.analysis.cache import Cache, cached_on_disk, current_cache
from apps.analysis.sessions import load_sessions
from apps.sites.models import Site
from webmine.core.base import limits
from webmine.core.base.memory import release_free_memory
from webmine.core.segments.segment import Segment

BATCH_SESSIONS = 25_000  # a single day may exceed it


class Batch(NamedTuple):
    segment: Segment
    unfiltered_count: int  # of the sessions in its period


def split_segment(site: Site, segment: Segment) -> list[Batch]:
    """Return consecutive periods of `segment`, oldest first, that together select the same sessions.

    Sessions of sequence files have no day, so a selection that includes any is not split.
    """
    first_day, last_day = segment.since or date.min, segment.until or date.max
    rows = site.session_blocks.order_by("day").values_list("day", "session_count")
    blocks = [(day, count) for day, count in rows if (first_day <= day <= last_day if day else not segment.has_period)]
    total_count = sum(count for _, count in blocks)
    if total_count <= BATCH_SESSIONS or segment.depends_on_other_sessions or not all(day for day, _ in blocks):
        return [Batch(segment, total_count)]
    periods: list[tuple[date | None, date | None, int]] = []
    for day, count in blocks:
        if periods and periods[-1][2] + count <= BATCH_SESSIONS:
            periods[-1] = periods[-1][0], day, periods[-1][2] + count
        else:
            periods.append((day, day, count))
    return [Batch(replace(segment, since=since, until=until), count) for since, until, count in periods]


def process_batch[Value](function: Callable[[Segment], Value], segment: Segment) -> Value:
    """Return `function(segment)`, with a cache that lasts only for this call."""
    with current_cache.set(Cache(limits.MAX_CACHE_BYTES)):
        value = function(segment)
    release_free_memory()
    return value


def count_sessions(site: Site, batch: Batch) -> int:
    return _count_filtered_sessions(site, batch.segment) if batch.segment.filters else batch.unfiltered_count


def iter_csv_in_batches(
    site: Site, segment: Segment, render: Callable[[Segment], Iterator[str]], newest_first: bool = False
) -> Iterator[str]:
    """Return the CSV `render(segment)` of a table with a row for each session.

    The first call of `render` is made before this function returns, so that an invalid segment raises an error before
    a response starts.
    """

    def render_batch(batch: Batch) -> list[str]:
        return process_batch(lambda part: list(render(part)), batch.segment)

    def drop_header(chunks: list[str]) -> list[str]:
        return [chunks[0].partition("\n")[2], *chunks[1:]]

    first_batch, *other_batches = split_segment(site, segment)[:: -1 if newest_first else 1]
    if not other_batches:
        return render(segment)
    return chain(render_batch(first_batch), chain.from_iterable(map(drop_header, map(render_batch, other_batches))))


@cached_on_disk
def _count_filtered_sessions(site: Site, segment: Segment) -> int:
    return process_batch(lambda part: len(load_sessions(site, part)), segment)
