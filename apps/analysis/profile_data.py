"""The sessions that profile mining reads, one partition at a time."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from apps.analysis.cache import cached
from apps.sites.models import Site
from apps.storage import disk_cache
from apps.storage.loading import Snapshot, SnapshotChangedError, group_sessions, read_current_snapshot
from webmine.core.base import limits
from webmine.core.profiles.sampling import compute_sampling_interval, sample_by_id
from webmine.core.sessions.builder import Partition, concat_partitions
from webmine.core.sessions.dataset import Sessions, encode_pages
from webmine.core.sessions.page_naming import get_group_names


def read_mining_sample(site: Site) -> Sessions:
    """Return about `MAX_MINED_SESSIONS` sessions at most, from the whole history. `site` is refreshed.

    Each partition's share is cached on disk, so only the partitions that an import has changed are read.
    """
    while True:
        snapshot = read_current_snapshot(site)
        interval = compute_sampling_interval(site.session_count, limits.MAX_MINED_SESSIONS)
        try:
            if interval == 1:
                return _group_pages(snapshot, snapshot.read_sessions(None, None))
            samples = [
                disk_cache.load_or_build(
                    site, f"{name}-sample-{interval}", partial(_sample_partition, snapshot, name, interval)
                )
                for name in snapshot.partitions
            ]
            return _group_pages(snapshot, concat_partitions(samples, snapshot.load_catalog()))
        except SnapshotChangedError:
            continue


@cached
def get_group_ids(site: Site, *, snapshot: Snapshot) -> NDArray[np.int32]:
    """Return, for each name of the page catalog, its page id in `read_mining_sample`."""
    return encode_pages(get_group_names(snapshot.load_catalog().names, snapshot.rules.groups))[1]


def _group_pages(snapshot: Snapshot, sessions: Sessions) -> Sessions:
    return group_sessions(replace(sessions, rules=snapshot.rules), "group", snapshot.rules)


def _sample_partition(snapshot: Snapshot, name: str, interval: int) -> Partition:
    """Actions, failures and searches are omitted."""
    partition = snapshot.load_partition(name)
    session_mask = np.zeros(len(partition), np.bool_)
    session_mask[sample_by_id(partition.attributes["id"].to_numpy(), interval)] = True
    lengths = np.diff(partition.offsets)
    view_mask = np.repeat(session_mask, lengths)
    used_indices, page_indices = np.unique(partition.page_indices[view_mask], return_inverse=True)
    return Partition(
        pages=partition.pages[used_indices],
        page_indices=page_indices.astype(np.int32),
        offsets=np.append(0, lengths[session_mask].cumsum()),
        dwell_seconds=partition.dwell_seconds[view_mask],
        clicked_mask=partition.clicked_mask[view_mask],
        evidence=partition.evidence[view_mask],
        attributes=partition.attributes.filter(session_mask).with_columns(number=pl.row_index()),
        actions=partition.actions.clear(),
        failures=partition.failures.clear(),
        searches=partition.searches.clear(),
    )
