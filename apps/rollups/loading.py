"""Loading the daily rollups of a period. Requests belong to no session, so a segment's other filters do not apply."""

from datetime import date

import polars as pl

from apps.analysis.cache import cached, cached_on_disk
from apps.sites.models import Site
from apps.storage.loading import read_blocks
from webmine.core.base.blocks import unpack_blocks
from webmine.core.rollups.bots import unify_bot_names
from webmine.core.rollups.daily import SCHEMAS, Rollups
from webmine.core.segments.segment import Segment


def get_period(segment: Segment) -> Segment:
    return Segment(since=segment.since, until=segment.until)


def load_rollups(site: Site, segment: Segment) -> Rollups:
    return Rollups(*(load_rollup(site, segment, name) for name in Rollups._fields))


def load_rollup(site: Site, segment: Segment, name: str) -> pl.DataFrame:
    """`name` is a field of `Rollups`. "urls" is large, and the others are small."""
    return (_load_in_memory if name == "urls" else _load_from_disk)(site, get_period(segment), name)


def _read_rollup(site: Site, period: Segment, name: str) -> pl.DataFrame:
    days = site.days.filter(day__range=(period.since or date.min, period.until or date.max)).order_by("day")
    rows = unpack_blocks([block for block in read_blocks(days, f"rollup_{name}") if block], SCHEMAS[name])
    if "bot" not in rows:
        return rows
    return unify_bot_names(rows, rows if name == "totals" else load_rollup(site, period, "totals"))


# Pages read the small rollups on each request. Only tables, which are cached themselves, read the URLs.
_load_in_memory, _load_from_disk = cached(_read_rollup), cached_on_disk(_read_rollup)
