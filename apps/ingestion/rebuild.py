"""Rebuilding a site's sessions from its stored requests and rules, in time proportional to the days that change.

Each day has a `DailySummary`, so that classifying a day needs the summaries of other days but not their requests.
"""

import hashlib
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from itertools import batched, chain
from typing import Any

import polars as pl

from apps.ingestion.classification import build_payload
from apps.ingestion.line_counts import LineCountDelta
from apps.ingestion.models import DailySummary
from apps.ingestion.subtasks import classify_requests, summarize_days
from apps.jobs.models import Job
from apps.jobs.registry import SubtaskFunction
from apps.jobs.subtasks import distribute_subtasks
from apps.sites.models import Site
from apps.storage import requests
from apps.storage.loading import read_blocks
from apps.storage.writing import delete_session_blocks, increment_data_version, replace_session_days
from webmine.core.base.blocks import pack_blocks, unpack_blocks
from webmine.core.base.frames import partition_by_day
from webmine.core.base.memory import release_free_memory
from webmine.core.base.payloads import TaskPayload
from webmine.core.base.threads import THREAD_COUNT
from webmine.core.classification import CLASSIFIER_VERSION
from webmine.core.classification.labels import label_visits, select_applied_labels
from webmine.core.classification.navigation.prefetching import infer_prefetch_settings
from webmine.core.classification.rules import Rules
from webmine.core.classification.site_settings import STATISTICS, InferredSiteSettings, infer_site_settings
from webmine.core.classification.visits import VISITS
from webmine.core.classification.windows import WINDOW_AFTER, WINDOW_BEFORE
from webmine.core.rollups.daily import Rollups
from webmine.core.sessions.bots import VISITOR_LABELS, select_visitor_labels
from webmine.core.sessions.visitor_counts import count_daily_visitors

# Larger than BATCH_REQUESTS, as labelling needs only the visits, and each batch reads the month before it again.
LABELLING_REQUESTS = 5_000_000
MAX_BATCH_TO_DAY_RATIO = 1.1  # of the requests in memory to those of their largest day


def rebuild_sessions(site: Site, changed_days: Collection[date], job: Job, initial_progress: float = 0) -> None:
    """Rebuild the sessions that depend on the requests of `changed_days`. Call this inside `lock_site(site)`.

    `initial_progress` is the fraction of `job` that is already done.
    """
    if site.classifier_version < CLASSIFIER_VERSION:  # the summaries of an earlier classifier cannot be reused
        changed_days = {*changed_days, *_invalidate_all_days(site)}
    SessionRebuilder(site, job, initial_progress).run(sorted(changed_days))


def rebuild_all_days(site: Site, job: Job) -> None:
    """Rebuild all sessions but those of sequence files. Call this inside `lock_site(site)`."""
    SessionRebuilder(site, job, initial_progress=0).run(_invalidate_all_days(site))


def _invalidate_all_days(site: Site) -> list[date]:
    """Delete the sessions that were built from requests, and return the site's days in ascending order."""
    delete_session_blocks(site, site.session_blocks.exclude(day=None))
    return sorted(site.days.values_list("day", flat=True))


class SessionRebuilder:
    def __init__(self, site: Site, job: Job, initial_progress: float) -> None:
        self.site, self.job, self.initial_progress = site, job, initial_progress
        self.rules = Rules.from_mapping(site.rules)
        self.site_settings = InferredSiteSettings.from_mapping(site.inferred_settings)
        self.delta = LineCountDelta()
        self.request_counts = requests.count_requests_by_day(site)
        # The `TaskPayload.cache` of each batch of days. If all fit in memory, both passes share one decoding.
        self.payload_caches: dict[tuple[date, ...], dict[str, Any]] = {}
        self.prefetch_counts = STATISTICS.to_frame()

    def run(self, changed_days: list[date]) -> None:
        """`changed_days` must be ascending."""
        days = set(self.request_counts)
        self._delete_days([day for day in changed_days if day not in days])
        self._summarize_days(days.intersection(changed_days))
        if not self._infer_settings():
            days = {day for day in days if _has_change_in_window(day, changed_days)}
        self._classify_days(days)
        self.delta.save()
        increment_data_version(self.site)

    def _delete_days(self, days: list[date]) -> None:
        for batch in requests.batch_days(self.request_counts, days):
            replace_session_days(self.site, batch, [], self.rules)
        summaries = self.site.days.filter(day__in=days)
        for line_counts in summaries.values_list("line_counts", flat=True):
            self.delta.subtract(line_counts)
        summaries.delete()

    def _summarize_days(self, days: set[date]) -> None:
        batches = self._batch_for_subtasks(days)
        if self._fits_in_memory(days):
            self.payload_caches = {tuple(batch): {} for batch in batches}
        self._report_progress(0, "Analysing visitors")
        results = self._run_subtasks(summarize_days, map(self._build_payload, batches), batches)
        for done_count, result in enumerate(results, 1):
            batch = result.metadata["days"]
            rows = zip(batch, result.blocks, result.blocks[len(batch) :], strict=False)
            summaries = (
                DailySummary(site=self.site, day=day, visits=visits, statistics=counts) for day, visits, counts in rows
            )
            _save_summaries(summaries, "visits", "statistics", "digest")  # an empty digest forces classification
            self._report_progress(done_count / len(batches) / 2, "Analysing visitors")

    def _infer_settings(self) -> bool:
        """Return whether the new settings change how any day's requests are classified."""
        statistics = unpack_blocks(read_blocks(self.site.days.all(), "statistics"), STATISTICS)
        self.prefetch_counts = statistics.filter(topic="prefetching")
        previous_settings, self.site_settings = self.site_settings, infer_site_settings(statistics)
        self.site.inferred_settings = self.site_settings.to_dict()
        return previous_settings.classifier_inputs != self.site_settings.classifier_inputs

    def _classify_days(self, days: set[date]) -> None:
        batches = self._batch_for_subtasks(days)
        # Buffered, as each call of `replace_session_days` also sessionizes the neighbouring days again.
        pending_events: dict[tuple[date, ...], pl.DataFrame] = {}
        results = self._run_subtasks(classify_requests, self._build_classification_payloads(days), batches)
        for done_count, result in enumerate(results):
            self._report_progress(0.5 + min(done_count / len(batches), 1) / 2, "Building sessions")
            batch, (counts, events) = list(map(date.fromisoformat, result.metadata["days"])), result.frames
            self._replace_line_counts(batch, counts)
            self._save_rollups(batch, result.blocks)
            if pending_events and not self._fits_in_memory(self._get_span(*chain(batch, *pending_events))):
                self._flush_events(pending_events)
            pending_events[*batch,] = events
            del result, events
        if pending_events:
            self._flush_events(pending_events)

    def _replace_line_counts(self, days: list[date], counts: pl.DataFrame) -> None:
        self.delta.add(counts)
        counts_by_day = partition_by_day(counts)
        for line_counts in self.site.days.filter(day__in=days).values_list("line_counts", flat=True):
            self.delta.subtract(line_counts)
        rows = {day: counts_by_day[day].select("file", "reason", "lines").rows() for day in days}
        _save_summaries((DailySummary(site=self.site, day=day, line_counts=rows[day]) for day in days), "line_counts")

    def _save_rollups(self, days: list[date], blocks: Sequence[bytes]) -> None:
        fields = [f"rollup_{name}" for name in Rollups._fields]
        summaries = (
            DailySummary(site=self.site, day=day, **dict(zip(fields, day_blocks, strict=True)))
            for day, day_blocks in zip(days, batched(blocks, len(fields), strict=True), strict=True)
        )
        _save_summaries(summaries, *fields)

    def _flush_events(self, pending_events: dict[tuple[date, ...], pl.DataFrame]) -> None:
        """`pending_events` is emptied, so that `replace_session_days` holds the only reference to the events."""
        days, batches = sorted(chain(*pending_events)), list(pending_events)
        if self._count_requests(days) > requests.BATCH_REQUESTS:  # one very large day, whose memory peaks here
            release_free_memory()
        replace_session_days(self.site, days, map(pending_events.pop, batches), self.rules)

    def _build_classification_payloads(self, days: set[date]) -> Iterator[TaskPayload]:
        max_requests = self._get_batch_limit(days, LABELLING_REQUESTS)
        for labelling_batch in requests.batch_days(self.request_counts, days, max_requests):
            inputs = (
                self._label_visitors(labelling_batch),
                infer_prefetch_settings(self.prefetch_counts, labelling_batch),
            )
            for batch in self._batch_for_subtasks(self._update_digests(labelling_batch, *inputs)):
                frames = [frame.filter(pl.col("day").is_in(batch)) for frame in inputs]
                yield replace(self._build_payload(batch), frames=frames)

    def _label_visitors(self, days: list[date]) -> pl.DataFrame:
        """Store and return the visitor labels of `days`."""
        summaries = self.site.days.filter(day__range=(days[0] - WINDOW_BEFORE, days[-1] + WINDOW_AFTER)).order_by("day")
        visits = label_visits(unpack_blocks(read_blocks(summaries, "visits"), VISITS), self.rules, self.site_settings)
        visits = visits.filter(pl.col("day").is_in(days))
        labels_by_day, visitor_counts = partition_by_day(select_visitor_labels(visits)), count_daily_visitors(visits)
        blocks = pack_blocks(labels_by_day.get(day, VISITOR_LABELS.to_frame()) for day in days)
        labelled_summaries = (
            DailySummary(site=self.site, day=day, visitor_labels=block, audience=visitor_counts[day])
            for day, block in zip(days, blocks, strict=True)
        )
        _save_summaries(labelled_summaries, "visitor_labels", "audience")
        return select_applied_labels(visits)

    def _update_digests(self, days: list[date], labels: pl.DataFrame, prefetch_settings: pl.DataFrame) -> list[date]:
        """Store the digest of the classifier inputs of each of `days`, and return the days whose digest changed."""
        inputs = [partition_by_day(labels), partition_by_day(prefetch_settings)]
        stale_summaries = []
        for day, stored_digest in self.site.days.filter(day__in=days).order_by("day").values_list("day", "digest"):
            tables = [frames[day].write_csv() for frames in inputs if day in frames]
            digest = hashlib.sha256(repr((self.site_settings.classifier_inputs, tables)).encode()).hexdigest()
            if digest != stored_digest:
                stale_summaries.append(DailySummary(site=self.site, day=day, digest=digest))
        _save_summaries(stale_summaries, "digest")
        return [summary.day for summary in stale_summaries]

    def _batch_for_subtasks(self, days: Collection[date]) -> list[list[date]]:
        """Each batch describes its URLs and agents again, so days that fit in memory get larger and fewer batches."""
        max_requests = requests.SUBTASK_REQUESTS
        if days and self._count_requests(days) <= requests.BATCH_REQUESTS:
            thread_share = self._count_requests(days) // THREAD_COUNT + max(self.request_counts[day] for day in days)
            max_requests = min(max(thread_share, max_requests), 2 * max_requests)
        return list(requests.batch_days(self.request_counts, days, max_requests))

    def _build_payload(self, days: Sequence[date]) -> TaskPayload:
        payload = build_payload(self.site, days, self.request_counts)
        return replace(payload, cache=self.payload_caches.get(tuple(days), {}))

    def _run_subtasks(
        self, function: SubtaskFunction, payloads: Iterable[TaskPayload], batches: list[list[date]]
    ) -> Iterator[TaskPayload]:
        """Use only as many threads as keep about `BATCH_REQUESTS` requests in memory."""
        max_batch_requests = max(map(self._count_requests, batches), default=1)
        thread_count = min(THREAD_COUNT, requests.BATCH_REQUESTS // max_batch_requests)
        return distribute_subtasks(self.job, function, payloads, len(batches), thread_count=thread_count)

    def _count_requests(self, days: Iterable[date]) -> int:
        return sum(self.request_counts[day] for day in days)

    def _get_span(self, *days: date) -> list[date]:
        """Return the days with requests from the earliest to the latest of `days`."""
        first_day, last_day = min(days), max(days)
        return [day for day in self.request_counts if first_day <= day <= last_day]

    def _fits_in_memory(self, days: Collection[date]) -> bool:
        return self._count_requests(days) <= self._get_batch_limit(days, requests.BATCH_REQUESTS)

    def _get_batch_limit(self, days: Iterable[date], max_requests: int) -> int:
        """A day is always in memory as a whole, so small days fit beside one of `days` that exceeds `max_requests`."""
        return max([max_requests, *(int(self.request_counts[day] * MAX_BATCH_TO_DAY_RATIO) for day in days)])

    def _report_progress(self, fraction: float, message: str) -> None:
        self.job.report_progress(self.initial_progress + (1 - self.initial_progress) * fraction, message)


def _save_summaries(summaries: Iterable[DailySummary], *fields: str) -> None:
    """Upsert `summaries` in one statement. Only `fields` of an existing row are changed."""
    DailySummary.objects.bulk_create(
        summaries, update_conflicts=True, unique_fields=["site", "day"], update_fields=fields
    )


def _has_change_in_window(day: date, changed_days: list[date]) -> bool:
    """Return whether one of `changed_days` (ascending) is in the window on which the labels of `day` depend."""
    index = bisect_left(changed_days, day - WINDOW_BEFORE)
    return index < len(changed_days) and changed_days[index] <= day + WINDOW_AFTER
