"""Parsing a group of an import's files into blocks of requests. It runs as a subtask."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Any

import polars as pl
from django.db import connection

from apps.ingestion.models import ImportFile
from apps.ingestion.staging import download_shared_file
from apps.jobs.progress import sanitize_text
from apps.storage import requests as storage_requests
from webmine.core.base.blocks import pack_blocks
from webmine.core.base.frames import partition_by_day
from webmine.core.base.outcomes import LineCounts, Reason
from webmine.core.base.payloads import TaskPayload
from webmine.core.logs.files import InputFile, iter_input_files
from webmine.core.logs.options import ParserOptions
from webmine.core.logs.reader import NotALogError, describe_encoding_errors, read_log
from webmine.core.logs.requests import prepare_for_storage
from webmine.core.logs.sequences import is_sequence_file, read_sequences
from webmine.core.logs.text import TextReader

TRUNCATED_FILE_NOTE = "The packed file ends too soon. What it holds was read; import a whole copy to add the rest."


@dataclass
class FileReport:
    """The result of parsing one file. `error` is set if the file was skipped as not being a log."""

    name: str
    pk: int
    line_counts: LineCounts = field(default_factory=LineCounts)
    formats: dict[str, None] = field(default_factory=dict)  # an ordered set
    times: list[datetime] = field(default_factory=list)  # the earliest and latest of each chunk
    digest: str = ""
    note: str = ""
    error: str = ""

    def to_model_fields(self) -> dict[str, Any]:
        """Return the fields of an `ImportFile` as JSON values."""
        return {
            "pk": self.pk,
            "name": self.name,
            "format": ", ".join(self.formats),
            "note": self.note,
            "first": min(self.times).isoformat() if self.times else None,
            "last": max(self.times).isoformat() if self.times else None,
            "digest": self.digest,
            "reasons": dict(self.line_counts.by_reason),
            "samples": self.line_counts.samples,
        }


class FileParser:
    """Parses `metadata["files"]`. `apps.ingestion.pipeline.run_import` builds `metadata`."""

    def __init__(self, metadata: dict[str, Any]) -> None:
        self.metadata = metadata
        self.options = ParserOptions.from_mapping(metadata["parser_options"])
        self.buffer: list[pl.DataFrame] = []
        self.executor = ThreadPoolExecutor(1)  # packs one batch while the next is parsed
        self.pending_batch: Future[TaskPayload] | None = None

    def run(self) -> Iterator[TaskPayload]:
        """Yield payloads of three kinds: `progress`, `requests` with one block per day, and one `file` per file."""
        with self.executor:
            for input_file in self._iter_input_files():
                yield from self._parse_file(input_file)
            yield from self._flush_buffer()
            yield from self._flush_buffer()  # yields the batch that the previous call submitted

    def _iter_input_files(self) -> Iterator[InputFile]:
        if not self.metadata["is_shared"]:
            yield from iter_input_files((name, Path(location)) for name, location in self.metadata["files"])
            return
        for name, location in self.metadata["files"]:
            with download_shared_file(location) as path:
                yield from iter_input_files([(name, path)])

    def _parse_file(self, input_file: InputFile) -> Iterator[TaskPayload]:
        report, reader = FileReport(sanitize_text(input_file.name), _allocate_file_id()), TextReader(input_file)
        frames = []
        try:
            if is_sequence_file(input_file.name):
                sequences = read_sequences(reader)
                report.formats = {"Sequences": None}
                report.digest, report.line_counts = sequences.digest, sequences.line_counts
                frames.append(sequences.views)
            else:
                yield from self._parse_log(report, reader)
            report.note = TRUNCATED_FILE_NOTE if reader.is_truncated else describe_encoding_errors(report.line_counts)
        except NotALogError as error:
            report.line_counts, report.note, report.error = LineCounts(), f"Passed over: {error.reason}.", str(error)
        yield TaskPayload({"kind": "file", "fields": report.to_model_fields(), "error": report.error}, frames=frames)

    def _parse_log(self, report: FileReport, reader: TextReader) -> Iterator[TaskPayload]:
        for chunk in read_log(reader, self.options):
            report.line_counts.merge(chunk.line_counts)
            report.formats |= dict.fromkeys(chunk.format_counts)
            for requests in self._drop_expired(report, chunk.requests):
                report.times += requests.select(first=pl.min("time"), last=pl.max("time")).row(0)
                self.buffer.append(requests.with_columns(file=pl.lit(report.pk, pl.UInt32)))
            if sum(map(len, self.buffer)) >= storage_requests.SUBTASK_REQUESTS:
                yield from self._flush_buffer()
            index, fraction = self.metadata["index"], reader.input_file.get_progress()
            yield TaskPayload({"kind": "progress", "index": index, "fraction": fraction, "name": report.name})

    def _drop_expired(self, report: FileReport, frames: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Yield `frames` without the requests from before the retention period, which are counted in `report`."""
        first_day = date.fromisoformat(self.metadata["first_day"])
        for frame in frames:
            requests = frame if first_day == date.min else frame.filter(pl.col("time").dt.date() >= first_day)
            report.line_counts.add(Reason.EXPIRED.name, len(frame) - len(requests))
            if len(requests):
                yield requests

    def _flush_buffer(self) -> Iterator[TaskPayload]:
        """Submit `buffer` for packing, and yield the batch that was submitted before it."""
        previous_batch = self.pending_batch
        self.pending_batch = self.executor.submit(self._pack_requests, self.buffer) if self.buffer else None
        self.buffer = []
        if previous_batch:
            yield previous_batch.result()

    def _pack_requests(self, frames: list[pl.DataFrame]) -> TaskPayload:
        key, excluded_ranges = bytes.fromhex(self.metadata["key"]), self.metadata["excluded_ranges"]
        requests = prepare_for_storage(pl.concat(frames, how="diagonal"), key, excluded_ranges)
        requests = storage_requests.add_day_column(requests)
        storage_requests.check_day_count(requests["day"].n_unique())  # before a block is built for each day
        partitions = partition_by_day(requests)
        # Two file ids suffice to tell whether a day has several files, and so needs deduplication.
        days = [
            (day.isoformat(), len(rows), rows["file"].unique().head(2).to_list()) for day, rows in partitions.items()
        ]
        blocks = pack_blocks(rows.drop("day") for rows in partitions.values())
        return TaskPayload({"kind": "requests", "days": days}, blocks)


def _allocate_file_id() -> int:
    """Reserve an `ImportFile` id for requests to refer to. Only the import's own transaction may insert the row."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT nextval(pg_get_serial_sequence(%s, 'id'))", [ImportFile._meta.db_table])
        return int(cursor.fetchone()[0])
