"""Keeping the `Session` and `Page` rows equal to the session blocks. Only rows that differ are written."""

from collections.abc import Iterable, Sequence
from datetime import date
from functools import reduce
from operator import or_

import numpy as np
import polars as pl
from django.db import connection
from django.db.models import Func, IntegerField, Q, QuerySet, Value

from apps.sites.models import Site
from apps.storage.models import Page, Session
from webmine.core.base.frames import split_at_offsets
from webmine.core.base.threads import map_in_threads
from webmine.core.sessions.builder import Partition
from webmine.core.sessions.dataset import TEXT_ATTRIBUTES, UNKNOWN_SECONDS
from webmine.core.sessions.events import SESSION_EVENTS
from webmine.core.sessions.ids import compute_session_ids, get_day_id_range, get_sequence_id_range
from webmine.infra.bulk_copy import CopyData, copy_to_table
from webmine.infra.database import fetch_binary_rows

PAGE_SCHEMA = pl.Schema({"id": pl.Int64(), "name": pl.String()})
ROW_BATCH_SIZE = 35_000  # the rows of one batch are built while PostgreSQL inserts those of the previous one

_IS_VIEW = pl.col("counts") & pl.col("action").is_null()


def build_session_rows(partition: Partition) -> pl.DataFrame:
    """Return the columns of `Session` except the site."""
    offsets, page_ids = partition.offsets, partition.pages[partition.page_indices]
    elapsed_seconds = np.concatenate([[0], np.cumsum(np.maximum(partition.dwell_seconds, 0))])
    has_start = pl.col("start").is_not_null()
    return partition.attributes.select(
        "id",
        "start",
        pl.col(TEXT_ATTRIBUTES).cast(pl.String).fill_null(""),
        visitor=pl.col("visitor").reinterpret(signed=True),
        is_unverified="unverified",
        view_count=np.diff(offsets).astype(np.int32),
        duration_seconds=pl.when(has_start).then(np.diff(elapsed_seconds[offsets]).astype(np.int32)),
        landing_page_id=page_ids[offsets[:-1]],
        exit_page_id=page_ids[offsets[1:] - 1],
        page_ids=split_at_offsets(pl.Series(page_ids), offsets),
        dwell_seconds=split_at_offsets(pl.Series(partition.dwell_seconds).replace(UNKNOWN_SECONDS, None), offsets),
    )


def update_sessions(site: Site, old_sessions: pl.DataFrame, new_events: pl.DataFrame, own_hosts: Sequence[str]) -> None:
    """Replace the rows of `old_sessions`, from `compute_checksums`, with those of `new_events` where they differ."""
    # An id depends on the other sessions of the same second, so all are computed before any session is left out.
    if old_sessions.is_empty():
        sessions = _compute_ids(new_events).with_row_index("number")
    else:
        sessions = compute_checksums(new_events).with_row_index("number")
        _delete_rows(Session, site, old_sessions.join(sessions, on=["id", "checksum"], how="anti")["id"])
        sessions = sessions.join(old_sessions, on=["id", "checksum"], how="anti", maintain_order="left")
    numbers = new_events["first"].cum_sum().cast(pl.Int64) - 1

    def build_batch_rows(batch: pl.DataFrame) -> CopyData:
        span = slice(numbers.search_sorted(batch["number"][0]), numbers.search_sorted(batch["number"][-1], "right"))
        views = new_events[span].filter(_IS_VIEW, numbers[span].is_in(batch["number"].implode()))
        rows = build_session_rows(Partition.from_events(views, own_hosts))
        return CopyData.from_frame(rows.with_columns(batch["id"], site_id=pl.lit(site.pk, pl.Int64)))

    for data in map_in_threads(build_batch_rows, sessions.iter_slices(ROW_BATCH_SIZE), thread_count=1):
        copy_to_table(Session._meta.db_table, data)


def _compute_ids(events: pl.DataFrame) -> pl.DataFrame:
    landings = events.select("time", "visitor").filter(events["first"])
    ids = compute_session_ids(landings["time"].dt.epoch("s").to_numpy(), landings["visitor"].to_numpy())
    return pl.DataFrame({"id": ids})


def compute_checksums(events: pl.DataFrame) -> pl.DataFrame:
    """Return each session's `id` and a `checksum` of its views and their order, which is valid in this process only."""
    hashes = events.select(pl.col(SESSION_EVENTS.names()).to_physical()).hash_rows()
    views = events.select("first", "counts", "action", hash=hashes).filter(_IS_VIEW)
    offsets = np.flatnonzero(views["first"].to_numpy())
    view_numbers = np.arange(len(views)) - np.repeat(offsets, np.diff(offsets, append=len(views)))
    checksums = np.add.reduceat(views["hash"].to_numpy() * (2 * view_numbers + 1).astype(np.uint64), offsets)
    return _compute_ids(events).with_columns(checksum=checksums)


def insert_rows(model: type[Session | Page], site: Site, rows: pl.DataFrame) -> None:
    for batch in rows.with_columns(site_id=pl.lit(site.pk, pl.Int64)).iter_slices(ROW_BATCH_SIZE):
        copy_to_table(model._meta.db_table, CopyData.from_frame(batch))


def delete_sessions(site: Site, blocks: Iterable[tuple[date | None, str]]) -> None:
    """Delete the rows of `blocks`, each given by its `day` and `digest`."""
    for day, digest in blocks:
        ids = get_day_id_range(day) if day else get_sequence_id_range(digest)
        site.sessions.filter(id__gte=ids.start, id__lt=ids.stop).delete()


def filter_visitor_sessions(site: Site, visitor: int) -> QuerySet[Session]:
    """Return the sessions of the unsigned id `visitor`. Only the days whose block lists that id are scanned."""
    visitor_bytes = visitor.to_bytes(8, "little")
    position = Func(
        Value(visitor_bytes), "visitors", function="position", arg_joiner=" in ", output_field=IntegerField()
    )
    days = site.session_blocks.alias(position=position).filter(position__gt=0).values_list("day", flat=True)
    ranges = (Q(id__gte=ids.start, id__lt=ids.stop) for ids in map(get_day_id_range, filter(None, days)))
    in_days = reduce(or_, ranges, Q(id__in=[]))
    return site.sessions.filter(in_days, visitor=int.from_bytes(visitor_bytes, "little", signed=True))


def update_pages(site: Site, pages: pl.DataFrame) -> None:
    """`pages` is the result of `name_pages` for the whole site."""
    stored = pl.DataFrame(fetch_binary_rows(site.pages.values_list(*PAGE_SCHEMA)), PAGE_SCHEMA, orient="row")
    _delete_rows(Page, site, stored.join(pages, on=PAGE_SCHEMA.names(), how="anti")["id"])
    rows = pages.join(stored, on=PAGE_SCHEMA.names(), how="anti").unique("id")
    text_columns = pl.col("host", "key").cast(pl.String).fill_null("")
    insert_rows(Page, site, rows.select("id", "name", text_columns))


def _delete_rows(model: type[Session | Page], site: Site, ids: pl.Series) -> None:
    """One array parameter, as `id__in` would bind a parameter for each id."""
    with connection.cursor() as cursor:
        cursor.execute(
            f"DELETE FROM {model._meta.db_table} WHERE site_id = %s AND id = ANY(%s)", [site.pk, ids.to_list()]
        )
