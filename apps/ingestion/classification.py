"""The two passes of a rebuild over the requests of a batch of days. Both run as subtasks."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date

import polars as pl

from apps.ingestion.line_counts import count_reasons
from apps.sites.models import Site
from apps.storage.requests import SUBTASK_REQUESTS, add_day_column, read_request_blocks
from webmine.core.base.blocks import pack_block, pack_blocks, unpack_blocks
from webmine.core.base.frames import partition_by_day
from webmine.core.base.memory import release_free_memory
from webmine.core.base.payloads import TaskPayload
from webmine.core.base.threads import map_in_threads
from webmine.core.classification.batch import Classification, RequestBatch
from webmine.core.classification.rules import Rules
from webmine.core.classification.shards import iter_shards, needs_shards
from webmine.core.classification.site_settings import STATISTICS, InferredSiteSettings
from webmine.core.logs.requests import REQUEST_SCHEMA
from webmine.core.rollups.daily import Rollups, build_rollups, merge_rollups
from webmine.core.sessions.events import collect_events


def build_payload(site: Site, days: Sequence[date], request_counts: Mapping[date, int]) -> TaskPayload:
    """`days` is a batch from `batch_days`, so a day that needs shards is the only one."""
    metadata = {
        "days": list(map(str, days)),
        "is_sharded": any(needs_shards(request_counts[day]) for day in days),
        "is_oversized": any(request_counts[day] > SUBTASK_REQUESTS for day in days),
        "rules": site.rules,
        "site_settings": site.inferred_settings,
        "key": bytes(site.key).hex(),
    }
    return TaskPayload(metadata, read_request_blocks(site, days))


def summarize_days(payload: TaskPayload) -> Iterator[TaskPayload]:
    """Yield a block of visits for each of the payload's days, followed by a block of statistics for each."""
    frames = _concat_results(
        lambda batch: [batch.summarize_visits(), batch.compute_statistics()], _iter_batches(payload)
    )
    visits, statistics = map(partition_by_day, frames)
    blocks = pack_blocks([*visits.values(), *(statistics.get(day, STATISTICS.to_frame()) for day in visits)])
    yield TaskPayload({"days": list(map(str, visits))}, blocks)


def classify_requests(payload: TaskPayload) -> Iterator[TaskPayload]:
    """Apply the payload's visitor labels and prefetch settings; yield the line counts per reason and the events.

    The result's blocks are the fields of `Rollups` for each of the payload's days.
    """
    visitor_labels, prefetch_settings = payload.frames
    site_settings = InferredSiteSettings.from_mapping(payload.metadata["site_settings"])

    def classify_batch(batch: RequestBatch) -> Classification:
        payload.cache.clear()  # so that the streams of `batch` are freed on return
        return batch.classify(visitor_labels, site_settings, prefetch_settings)

    def aggregate_requests(classification: Classification) -> list[pl.DataFrame]:
        requests = classification.requests
        return [count_reasons(requests), collect_events(classification), *build_rollups(requests)]

    counts, events, *frames = _concat_results(aggregate_requests, map(classify_batch, _iter_batches(payload)))
    rollups = merge_rollups(Rollups(*frames)) if payload.metadata.get("is_sharded") else Rollups(*frames)
    days = payload.metadata["days"]
    yield TaskPayload({"days": days}, _pack_rollups(rollups, days), frames=[counts, events])


def _pack_rollups(rollups: Rollups, days: list[str]) -> list[bytes]:
    partitions = list(map(partition_by_day, rollups))
    day_frames = (frames.get(day) for day in map(date.fromisoformat, days) for frames in partitions)
    return list(map_in_threads(lambda frame: b"" if frame is None else pack_block(frame), day_frames))


def _iter_batches(payload: TaskPayload) -> Iterator[RequestBatch]:
    """Yield each shard of a sharded day, or else one batch, which stays in `payload.cache` for the second pass."""
    rules, key = Rules.from_mapping(payload.metadata["rules"]), bytes.fromhex(payload.metadata["key"])

    def prepare_batch(blocks: list[bytes]) -> RequestBatch:
        if payload.metadata["is_oversized"]:
            release_free_memory()
        return RequestBatch.prepare(lambda: add_day_column(unpack_blocks(blocks, REQUEST_SCHEMA).rechunk()), rules, key)

    if payload.metadata.get("is_sharded"):
        yield from map(prepare_batch, iter_shards(payload.blocks, rules))
        return
    if "batch" not in payload.cache:
        payload.cache["batch"] = prepare_batch(payload.blocks)
    yield payload.cache["batch"]


def _concat_results[Item](function: Callable[[Item], list[pl.DataFrame]], items: Iterable[Item]) -> list[pl.DataFrame]:
    """Concatenate the frames that `function` returns for `items`. A key of counts may then occur in several rows."""
    return [pl.concat(frames) for frames in zip(*map(function, items), strict=True)]
