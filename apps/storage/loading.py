"""Loading the sessions of a period from the partitions that cover it."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial
from itertools import chain, groupby, takewhile
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from django.db.models import F, QuerySet
from numpy.typing import NDArray

from apps.sites.models import Site
from apps.storage import disk_cache
from apps.storage.locks import LOCKED_FIELDS
from webmine.core.base.blocks import unpack_blocks
from webmine.core.base.errors import UserError
from webmine.core.classification.rules import Rules
from webmine.core.classification.site_settings import InferredSiteSettings
from webmine.core.sessions.builder import Partition, concat_partitions
from webmine.core.sessions.dataset import Sessions
from webmine.core.sessions.events import SESSION_EVENTS
from webmine.core.sessions.ids import get_sequence_id_range
from webmine.core.sessions.page_naming import URL_VARIANTS, PageCatalog, get_section_names, group_pages, name_pages
from webmine.core.sessions.page_types import get_type_names
from webmine.infra.database import fetch_binary_rows

MAX_PARTITION_SESSIONS = 200_000  # a partition is a calendar month, or as many of its days as fit
BLOCKS_PER_QUERY = 100


class SnapshotChangedError(Exception):
    """An import has replaced blocks that a `Snapshot` refers to."""


class BlockInfo(NamedTuple):
    pk: int
    day: date | None
    digest: str
    checksum: str
    session_count: int


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The list of a site's session blocks at one data version. Blocks are never updated, only replaced."""

    site: Site
    rules: Rules
    own_hosts: Sequence[str]
    blocks: list[BlockInfo]  # sequence files first, then by day

    @cached_property
    def version(self) -> str:
        """Unlike `Site.data_version`, it never recurs with other content, as after a restore."""
        return _compute_digest(self.rules.to_dict(), list(self.partitions))

    @cached_property
    def partitions(self) -> dict[str, list[BlockInfo]]:
        """The blocks of each partition, by the name of its file."""
        groups: list[list[BlockInfo]] = []
        for _, month in groupby(self.blocks, lambda block: block.day.replace(day=1) if block.day else block.digest):
            groups.append([])
            for block in month:
                if groups[-1] and sum(other.session_count for other in [*groups[-1], block]) > MAX_PARTITION_SESSIONS:
                    groups.append([])
                groups[-1].append(block)
        return {
            _compute_digest(self.own_hosts, [block.digest + block.checksum for block in group]): group
            for group in groups
        }

    def read_sessions(self, since: date | None, until: date | None) -> Sessions:
        """Return the sessions that start in the period, with ungrouped pages. With no bound, sequence files too."""
        catalog = self.load_catalog()
        first_day, last_day = since or date.min, until or date.max
        partitions, new_masks, first_number = [], [], 0
        for name, blocks in self.partitions.items():
            if not (since or until):
                partitions.append(self.load_partition(name))
                new_masks.append(self._load_new_mask(name))
            elif blocks[0].day is None or blocks[-1].day is None or blocks[-1].day < first_day:
                first_number += sum(block.session_count for block in blocks)
            elif blocks[0].day <= last_day:
                skipped_count, selection = self.load_partition(name).select_period(first_day, last_day)
                first_number += skipped_count
                partitions.append(selection)
                new_masks.append(self._load_new_mask(name)[skipped_count : skipped_count + len(selection)])
        if not partitions:
            return concat_partitions([Partition.from_events(SESSION_EVENTS.to_frame(), [])], catalog)
        sessions = concat_partitions(partitions, catalog, first_number, np.concatenate(new_masks))
        return replace(sessions, rules=self.rules)

    def read_pages(self) -> pl.DataFrame:
        """Return `name_pages` for the whole site. Only the blocks of partitions that have changed are read."""
        totals = URL_VARIANTS.to_frame()
        for name in self.partitions:
            variants = disk_cache.load_or_build(self.site, f"{name}-variants", partial(self._read_url_variants, name))
            totals = _sum_views(pl.concat([totals, variants]))
        return name_pages(totals, self.rules)

    def load_catalog(self, pages: pl.DataFrame | None = None) -> PageCatalog:
        """`pages` saves the call of `read_pages`. The first call for a version deletes the files of other versions."""

        def build_catalog() -> PageCatalog:
            self.delete_obsolete_files()
            return PageCatalog.from_pages(self.read_pages() if pages is None else pages)

        return disk_cache.load_or_build(self.site, f"{self.version}-catalog", build_catalog)

    def delete_obsolete_files(self) -> None:
        disk_cache.delete_other_files(self.site, [self.version, *self.partitions])

    def build_partition(self, blocks: list[BlockInfo]) -> Partition:
        events = unpack_blocks(list(chain.from_iterable(self._iter_column(blocks, "events"))), SESSION_EVENTS)
        first_id = get_sequence_id_range(blocks[0].digest).start if blocks[0].digest else 0
        return Partition.from_events(events, self.own_hosts, first_id)

    def load_partition(self, name: str) -> Partition:
        return disk_cache.load_or_build(self.site, name, lambda: self.build_partition(self.partitions[name]))

    def _read_url_variants(self, name: str) -> pl.DataFrame:
        blocks = list(chain.from_iterable(self._iter_column(self.partitions[name], "url_variants")))
        return _sum_views(unpack_blocks(blocks, URL_VARIANTS))

    def _load_new_mask(self, name: str) -> NDArray[np.bool_]:
        """Return which sessions of the partition `name` are their visitor's first. No earlier partition is loaded."""
        earlier_names = list(takewhile(name.__ne__, self.partitions))

        def compute_new_mask() -> NDArray[np.bool_]:
            visitors = self.load_partition(name).attributes["visitor"].fill_null(0).to_numpy()
            candidates, indices = np.unique(visitors, return_index=True)
            for known in filter(len, map(self._load_visitors, earlier_names)):
                is_unknown = known.take(np.searchsorted(known, candidates), mode="clip") != candidates
                candidates, indices = candidates[is_unknown], indices[is_unknown]
            return np.bincount(indices, minlength=len(visitors)) > 0

        return disk_cache.load_or_build(self.site, f"{name}-new-{_compute_digest(earlier_names)}", compute_new_mask)

    def _load_visitors(self, name: str) -> NDArray[np.uint64]:
        """Return the sorted visitors of the partition `name`."""

        def read_visitors() -> NDArray[np.uint64]:
            blocks = chain.from_iterable(self._iter_column(self.partitions[name], "visitors"))
            return np.sort(np.frombuffer(b"".join(blocks), "<u8"))

        return disk_cache.load_or_build(self.site, f"{name}-visitors", read_visitors)

    def _iter_column(self, blocks: list[BlockInfo], column: str) -> Iterator[list[bytes]]:
        for start in range(0, len(blocks), BLOCKS_PER_QUERY):
            pks = [block.pk for block in blocks[start : start + BLOCKS_PER_QUERY]]
            values = read_blocks(self.site.session_blocks.filter(pk__in=pks).order_by("day"), column)
            if len(values) < len(pks):
                raise SnapshotChangedError
            yield values


def read_snapshot(site: Site) -> Snapshot:
    """Inside `lock_site`, or else followed by a check that `site` is still current."""
    rules = Rules.from_mapping(site.rules)
    own_hosts = sorted(InferredSiteSettings.from_mapping(site.inferred_settings).get_own_hosts(rules))
    rows = site.session_blocks.order_by(F("day").asc(nulls_first=True), "digest").values_list(*BlockInfo._fields)
    return Snapshot(site, rules, own_hosts, list(map(BlockInfo._make, rows)))


def read_current_snapshot(site: Site) -> Snapshot:
    """Refresh `site`, and return the snapshot of its `data_version`."""
    snapshot = read_snapshot(site)
    return read_current_snapshot(site) if refresh_site(site) else snapshot


def read_sessions(site: Site, since: date | None = None, until: date | None = None) -> Sessions:
    """`Snapshot.read_sessions` of the current data version, to which `site` is refreshed."""
    while True:
        try:
            return read_current_snapshot(site).read_sessions(since, until)
        except SnapshotChangedError:
            continue


def delete_obsolete_files() -> None:
    """Delete the cached files of deleted sites, and of days that were replaced, undone or expired."""
    disk_cache.delete_orphaned_directories()
    for site in Site.objects.all():
        read_snapshot(site).delete_obsolete_files()


def read_blocks(queryset: QuerySet[Any], column: str) -> list[bytes]:
    """Return the binary `column` of each row of `queryset`."""
    return [block for (block,) in fetch_binary_rows(queryset.values_list(column))]


def refresh_site(site: Site) -> bool:
    """Reload the fields of `site` that describe its sessions. Return whether `data_version` has changed."""
    previous_version = site.data_version
    try:
        site.refresh_from_db(fields=LOCKED_FIELDS)
    except Site.DoesNotExist:
        raise UserError("The site was deleted.") from None
    return site.data_version != previous_version


def group_sessions(sessions: Sessions, by: str, rules: Rules) -> Sessions:
    """Merge the pages of `sessions` into sections, or into `rules.groups` and for "type" also into page types."""
    if by == "section":
        return sessions.rename_pages(get_section_names(sessions.page_names))
    if by == "type":
        return sessions.rename_pages(get_type_names(sessions.page_names, rules.groups))
    return group_pages(sessions, rules.groups)


def _sum_views(url_variants: pl.DataFrame) -> pl.DataFrame:
    return url_variants.group_by(pl.exclude("views")).agg(pl.sum("views"))


def _compute_digest(*inputs: object) -> str:
    return hashlib.sha256(repr((disk_cache.get_code_version(), inputs)).encode()).hexdigest()[:32]
