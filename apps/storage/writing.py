"""Writing a site's sessions. Call these functions inside `lock_site(site)`."""

import hashlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import polars as pl
from django.db.models import Q, QuerySet

from apps.sites.models import Site
from apps.storage import rows
from apps.storage.loading import read_blocks, read_snapshot
from apps.storage.models import Session, SessionBlock
from webmine.core.base import limits
from webmine.core.base.blocks import pack_block, unpack_blocks
from webmine.core.base.errors import UserError
from webmine.core.base.frames import partition_by_day
from webmine.core.base.threads import map_in_threads
from webmine.core.classification.rules import Rules
from webmine.core.classification.site_settings import InferredSiteSettings
from webmine.core.sessions.builder import convert_sequence_views
from webmine.core.sessions.events import EVENTS, SESSION_EVENTS, sessionize
from webmine.core.sessions.page_naming import count_url_variants, get_group_names

# How far from its stored day a request can join or split a session: the largest UTC offset plus the longest timeout.
SESSION_OVERLAP = timedelta(days=1)


def replace_session_days(site: Site, days: Sequence[date], batches: Iterable[pl.DataFrame], rules: Rules) -> None:
    """Replace the events of `days` (ascending) with `batches`, and sessionize those days and their neighbours again.

    If nothing else refers to `batches`, a large day's events are in memory only once.
    """
    own_hosts = sorted(InferredSiteSettings.from_mapping(site.inferred_settings).get_own_hosts(rules))
    old_blocks = site.session_blocks.filter(
        day__lte=days[-1] + SESSION_OVERLAP, last_day__gte=days[0] - SESSION_OVERLAP
    ).order_by("day")
    old_events = unpack_blocks(read_blocks(old_blocks, "events"), SESSION_EVENTS)
    other_events = old_events.select(*EVENTS).filter(~pl.col("day").is_in(days))
    if _filter_outdated(old_blocks, own_hosts).exists():
        delete_session_blocks(site, old_blocks)
        old_events = old_events.clear()
    else:
        old_blocks.delete()
    old_sessions = rows.compute_checksums(old_events)
    del old_events
    new_events = sessionize(pl.concat([other_events, *batches]), rules)
    with ThreadPoolExecutor(1) as executor:  # packs the blocks while PostgreSQL inserts the rows
        new_blocks = executor.submit(_build_day_blocks, site, new_events, own_hosts)
        rows.update_sessions(site, old_sessions, new_events, own_hosts)
        SessionBlock.objects.bulk_create(new_blocks.result())


def _build_day_blocks(site: Site, events: pl.DataFrame, own_hosts: list[str]) -> list[SessionBlock]:
    by_day = partition_by_day(events.with_columns(pl.col("start").dt.date()), "start")

    def build_day_block(day: date) -> SessionBlock:
        last_day = by_day[day]["time"].dt.date().max()
        return _build_session_block(
            site, by_day[day].drop("start"), day=day, last_day=last_day, rows_own_hosts=own_hosts
        )

    return list(map_in_threads(build_day_block, by_day))


def store_sequences(site: Site, views: pl.DataFrame, digest: str) -> None:
    """Store the `views` of the sequence file that has `digest` as one block."""
    _build_session_block(site, convert_sequence_views(views), digest=digest).save()


def delete_session_blocks(site: Site, blocks: QuerySet[SessionBlock]) -> None:
    """Delete `blocks` and their `Session` rows."""
    rows.delete_sessions(site, blocks.values_list("day", "digest"))
    blocks.delete()


def increment_data_version(site: Site) -> None:
    """Update the totals and rows of `site`, and invalidate its results. `lock_site` saves the fields."""
    snapshot = read_snapshot(site)
    days = [block.day for block in snapshot.blocks if block.day and block.session_count]
    site.session_count = sum(block.session_count for block in snapshot.blocks)
    site.first_day, site.last_day = min(days, default=None), max(days, default=None)
    pages = snapshot.read_pages()
    site.page_count = get_group_names(pages["name"].unique(), snapshot.rules.groups).n_unique()
    if site.page_count > limits.MAX_SITE_PAGES:
        raise UserError(f"The site would have over {limits.MAX_SITE_PAGES:,} pages. Add page groups to its rules.")
    rows.update_pages(site, pages)
    snapshot.load_catalog(pages)

    outdated_blocks = _filter_outdated(site.session_blocks.all(), snapshot.own_hosts)
    outdated_pks = set(outdated_blocks.values_list("pk", flat=True))
    rows.delete_sessions(site, outdated_blocks.values_list("day", "digest"))
    for partition_blocks in snapshot.partitions.values():
        if blocks := [block for block in partition_blocks if block.pk in outdated_pks]:
            rows.insert_rows(Session, site, rows.build_session_rows(snapshot.build_partition(blocks)))
    outdated_blocks.update(rows_own_hosts=snapshot.own_hosts)
    site.data_version += 1


def _filter_outdated(blocks: QuerySet[SessionBlock], own_hosts: Sequence[str]) -> QuerySet[SessionBlock]:
    return blocks.filter(Q(rows_own_hosts__isnull=True) | ~Q(rows_own_hosts=own_hosts))


def _build_session_block(site: Site, events: pl.DataFrame, **fields: object) -> SessionBlock:
    if len(events) > limits.MAX_SESSION_EVENTS and _measure_longest_session(events) > limits.MAX_SESSION_EVENTS:
        raise UserError(
            f"One session would have over {limits.MAX_SESSION_EVENTS:,} views. If a proxy hides the visitors, "
            "log their own addresses; if it is a bot, name it in the rules."
        )
    packed_events, visitors = pack_block(events), events["visitor"].filter(events["first"]).drop_nulls().unique()
    return SessionBlock(
        site=site,
        session_count=int(events["first"].sum()),
        events=packed_events,
        checksum=hashlib.sha256(packed_events).hexdigest(),
        url_variants=pack_block(count_url_variants(events)),
        visitors=visitors.to_numpy().astype("<u8").tobytes(),
        **fields,
    )


def _measure_longest_session(events: pl.DataFrame) -> int:
    """Return the largest number of events in one session. The column `first` marks the start of each."""
    return int(events.select(pl.col("first").cum_sum().rle().struct.field("len").max()).item())
