"""One import, in one transaction: parse the files, store and deduplicate their requests, and rebuild sessions."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from datetime import date

import polars as pl
from django.utils import timezone

from apps.ingestion.deduplication import drop_duplicates, redact_legacy_requests
from apps.ingestion.exclusions import copy_flags_to_stored_requests
from apps.ingestion.line_counts import LineCountDelta, count_reasons, save_line_counts
from apps.ingestion.models import Import, ImportFile, get_first_retained_day
from apps.ingestion.rebuild import rebuild_sessions
from apps.ingestion.subtasks import parse_files
from apps.jobs.models import Job
from apps.jobs.subtasks import distribute_subtasks
from apps.storage.models import RequestBlock
from apps.storage.requests import add_day_column, batch_days, check_day_count, count_requests_by_day
from apps.storage.writing import store_sequences
from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.base.outcomes import Reason
from webmine.core.base.payloads import TaskPayload
from webmine.core.classification import CLASSIFIER_VERSION
from webmine.core.classification.rules import Rules
from webmine.core.logs.options import ParserOptions

PARSING_FRACTION = 0.6  # of the job's progress

FileList = Sequence[tuple[str, str]]  # each file's display name, and its local path or its name in shared storage


class NoLogsError(UserError):
    """Every file of an import was skipped or empty, and at least one was skipped."""


def run_import(
    log_import: Import,
    job: Job,
    file_groups: Sequence[FileList],
    parser_options: ParserOptions | None = None,
    is_shared: bool = False,
    predecessor_ids: Set[int] = frozenset(),
) -> None:
    """Run `log_import`, unless it is already stored. Call this inside `lock_site(log_import.site)`.

    Each of `file_groups` is one subtask. With `is_shared`, the files are in shared storage, which any worker can read.
    `predecessor_ids` are earlier imports of the same files, whose requests `log_import` does not come to own.
    """
    if not Import.objects.filter(pk=log_import.pk, stored=None).exists():
        return
    site = log_import.site
    if site.classifier_version < CLASSIFIER_VERSION:  # the site's upgrade job has not run yet
        redact_legacy_requests(site)
    metadata = {
        "parser_options": (parser_options or ParserOptions.from_mapping(site.parser_options)).to_dict(),
        "key": bytes(site.key).hex(),
        "excluded_ranges": Rules.from_mapping(site.rules).excluded_ranges,
        "is_shared": is_shared,
        "first_day": get_first_retained_day(site).isoformat(),
    }
    payloads = [TaskPayload({**metadata, "index": index, "files": files}) for index, files in enumerate(file_groups)]
    ImportPipeline(log_import, job, predecessor_ids).run(payloads)


class ImportPipeline:
    def __init__(self, log_import: Import, job: Job, predecessor_ids: Set[int]) -> None:
        self.log_import, self.site, self.job = log_import, log_import.site, job
        self.predecessor_ids = predecessor_ids
        self.files: list[ImportFile] = []
        self.file_errors: list[str] = []
        self.file_ids_by_day: dict[date, set[int]] = defaultdict(set)
        self.request_counts: Counter[date] = Counter()  # of this import, including duplicates
        self.existing_days = set(self.site.request_blocks.values_list("day", flat=True))
        self.has_new_sequences = False

    def run(self, payloads: list[TaskPayload]) -> None:
        self._parse_files(payloads)
        if self.file_errors and not any(file.format for file in self.files):
            raise NoLogsError(self.file_errors[0])
        save_line_counts(self.files)
        changed_days = self._update_excluded_clients()
        self._drop_duplicates()
        _check_day_sizes(count_requests_by_day(self.site))
        new_blocks = self.site.request_blocks.filter(import_ids=[self.log_import.pk])
        changed_days |= set(new_blocks.values_list("day", flat=True))
        if changed_days or self.has_new_sequences:
            rebuild_sessions(self.site, changed_days, self.job, initial_progress=PARSING_FRACTION)
        Import.objects.filter(pk=self.log_import.pk).update(stored=timezone.now())
        self.log_import.refresh_from_db(fields=["reasons", "samples", "stored"])

    def _parse_files(self, payloads: list[TaskPayload]) -> None:
        fractions = [0.0] * len(payloads)
        for result in distribute_subtasks(self.job, parse_files, payloads, len(payloads)):
            match result.metadata:
                case {"kind": "progress", "index": index, "fraction": fraction, "name": name}:
                    fractions[index] = max(fraction, fractions[index])
                    self.job.report_progress(PARSING_FRACTION * sum(fractions) / len(fractions), f"Reading {name}")
                case {"kind": "requests", "days": days}:
                    self._store_blocks(days, result.blocks)
                case {"kind": "file", "fields": fields, "error": error}:
                    self.files.append(ImportFile(log_import=self.log_import, **fields))
                    self.file_errors += filter(None, [error])
                    for views in result.frames:
                        self._store_sequences(self.files[-1], views)

    def _store_blocks(self, days: list[tuple[str, int, list[int]]], blocks: list[bytes]) -> None:
        for (iso_day, request_count, file_ids), block in zip(days, blocks, strict=True):
            day = date.fromisoformat(iso_day)
            RequestBlock.objects.create(
                site=self.site, day=day, import_ids=[self.log_import.pk], request_count=request_count, data=block
            )
            self.file_ids_by_day[day].update(file_ids)
            self.request_counts[day] += request_count
        _check_day_sizes(self.request_counts)
        check_day_count(len(self.existing_days | set(self.file_ids_by_day)))

    def _store_sequences(self, file: ImportFile, views: pl.DataFrame) -> None:
        if views.is_empty():
            return
        if self.site.session_blocks.filter(digest=file.digest).exists():
            file.reasons[Reason.DUPLICATE.name] = file.reasons.pop(Reason.VIEW.name)
        else:
            store_sequences(self.site, views, file.digest)
            self.has_new_sequences = True

    def _update_excluded_clients(self) -> set[date]:
        """Apply today's excluded ranges to the stored requests of the imported clients. Return the changed days."""
        if not Rules.from_mapping(self.site.rules).excluded_ranges:
            return set()
        batches = batch_days(self.request_counts, self.existing_days.intersection(self.request_counts))
        return {day for batch in batches for day in copy_flags_to_stored_requests(self.log_import, batch)}

    def _drop_duplicates(self) -> None:
        """Only a day with requests from more than one file can have duplicates."""
        days = [day for day, file_ids in self.file_ids_by_day.items() if day in self.existing_days or len(file_ids) > 1]
        delta = LineCountDelta()
        for batch in batch_days(count_requests_by_day(self.site), days):
            self.job.report_progress(PARSING_FRACTION, "Looking for duplicates")
            duplicates = add_day_column(drop_duplicates(self.log_import, batch, self.predecessor_ids))
            delta.add(count_reasons(duplicates.with_columns(reason=pl.lit(Reason.DUPLICATE.name))))
        delta.save()


def _check_day_sizes(request_counts: Mapping[date, int]) -> None:
    """A day is deduplicated and sessionized as a whole, so its memory grows with its requests."""
    if days := [day for day, count in request_counts.items() if count > limits.MAX_DAY_REQUESTS]:
        raise UserError(
            f"{min(days)} has over {limits.MAX_DAY_REQUESTS:,} requests. Divide the logs among several sites."
        )
