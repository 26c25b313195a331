"""Storing each request once, however many files and imports contain it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from datetime import date
from itertools import accumulate

import polars as pl

from apps.ingestion.models import Import
from apps.sites.models import Site
from apps.storage.loading import read_blocks
from apps.storage.models import RequestBlock
from apps.storage.requests import store_requests
from webmine.core.base.blocks import pack_block, unpack_blocks
from webmine.core.logs.redaction import redact_agents
from webmine.core.logs.requests import REQUEST_SCHEMA, match_duplicates, redact_stored_requests
from webmine.infra.database import fetch_binary_rows


def drop_duplicates(log_import: Import, days: Sequence[date], predecessor_ids: Set[int]) -> pl.DataFrame:
    """Delete and return the requests of `log_import` on `days` that duplicate those of another file.

    `log_import` is added to the `import_ids` of the stored originals instead, unless one of `predecessor_ids` is.
    """
    site, own_ids = log_import.site, [log_import.pk]
    queryset = site.request_blocks.filter(day__in=days)
    rows = fetch_binary_rows(queryset.values_list("pk", "import_ids", "request_count", "data"))
    blocks = [RequestBlock(pk=pk, import_ids=ids, request_count=count, data=data) for pk, ids, count, data in rows]
    blocks.sort(key=lambda block: (-len(block.import_ids), block.pk))
    new_requests = unpack_blocks([block.data for block in blocks if block.import_ids == own_ids], REQUEST_SCHEMA)
    old_blocks = _filter_by_times([block for block in blocks if block.import_ids != own_ids], new_requests["time"])
    old_requests = unpack_blocks([block.data for block in old_blocks], REQUEST_SCHEMA)
    is_repeated, is_new = match_duplicates(old_requests, new_requests)
    if not is_new.all():
        queryset.filter(import_ids=own_ids).delete()
        store_requests(site, new_requests.filter(is_new), own_ids)
        _share_blocks(log_import, old_blocks, old_requests, is_repeated, predecessor_ids)
    return new_requests.filter(~is_new)


def _filter_by_times(blocks: list[RequestBlock], times: pl.Series) -> list[RequestBlock]:
    """Return those `blocks` that have a request at one of `times`. Only their `time` column is decoded."""
    stored_times = unpack_blocks([block.data for block in blocks], pl.Schema({"time": times.dtype}))["time"]
    mask = stored_times.is_in(times.implode())
    return [block for block, offset in _pair_with_offsets(blocks) if mask.slice(offset, block.request_count).any()]


def _pair_with_offsets(blocks: list[RequestBlock]) -> Iterator[tuple[RequestBlock, int]]:
    """Pair each of `blocks` with the index of its first request in their concatenation."""
    return zip(blocks, accumulate((block.request_count for block in blocks), initial=0), strict=False)


def _share_blocks(
    log_import: Import,
    blocks: list[RequestBlock],
    requests: pl.DataFrame,
    is_repeated: pl.Series,
    predecessor_ids: Set[int],
) -> None:
    """Add `log_import` to those `requests` of `blocks` that are `is_repeated`. A block with only some is split."""
    frames_by_ids: dict[tuple[int, ...], list[pl.DataFrame]] = defaultdict(list)
    for block, offset in _pair_with_offsets(blocks):
        if not predecessor_ids.isdisjoint(block.import_ids):
            continue
        rows, mask = requests.slice(offset, block.request_count), is_repeated.slice(offset, block.request_count)
        if mask.all():
            RequestBlock.objects.filter(pk=block.pk).update(import_ids=[*block.import_ids, log_import.pk])
        elif mask.any():
            frames_by_ids[*block.import_ids, log_import.pk].append(rows.filter(mask))
            frames_by_ids[*block.import_ids,].append(rows.filter(~mask))
            block.delete()
    for import_ids, frames in frames_by_ids.items():
        store_requests(log_import.site, pl.concat(frames), list(import_ids))


def redact_legacy_requests(site: Site) -> None:
    """Redact the requests that an earlier release stored, so that they equal the same lines imported now.

    The visitor lists in `site.rules` quote user agents, and are redacted to match. This is idempotent.
    Call it inside `lock_site(site)`.
    """
    for pk in list(site.request_blocks.values_list("pk", flat=True)):
        queryset = site.request_blocks.filter(pk=pk)
        requests = unpack_blocks(read_blocks(queryset, "data"), REQUEST_SCHEMA)
        queryset.update(data=pack_block(redact_stored_requests(requests, bytes(site.key))))
    for name in {"people", "programs"} & set(site.rules):
        site.rules[name] = redact_agents(pl.Series(site.rules[name], dtype=pl.String)).to_list()
