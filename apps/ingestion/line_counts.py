"""Updating the line counts of files and imports whenever their requests are classified."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import polars as pl

from apps.ingestion.models import Import, ImportFile
from webmine.core.base.outcomes import LineCounts
from webmine.core.logs.requests import format_sample_lines

LineCountRows = list[tuple[int, str, int]]  # file id, reason, line count


def count_reasons(requests: pl.DataFrame) -> pl.DataFrame:
    """Return the count (`lines`) and the first and last (`samples`) of `requests` by `day`, `file` and `reason`."""
    keys = "day", "file", "reason"
    groups = requests.select(keys).with_row_index().group_by(keys)
    counts = groups.agg(lines=pl.len(), first_index=pl.min("index"), last_index=pl.max("index"))
    first_lines, last_lines = (
        pl.Series(format_sample_lines(requests[counts[column]]), dtype=pl.String)
        for column in ("first_index", "last_index")
    )
    samples = pl.concat_list(pl.lit(first_lines), pl.lit(last_lines)).list.unique(maintain_order=True)
    return counts.with_columns(samples=samples).drop("first_index", "last_index").sort(keys)


class LineCountDelta:
    """Unsaved changes to the line counts of files, by file id."""

    def __init__(self) -> None:
        self.additions: dict[int, LineCounts] = defaultdict(LineCounts)
        self.subtractions: dict[int, Counter[str]] = defaultdict(Counter)

    def add(self, counts: pl.DataFrame) -> None:
        """Add `counts`, a result of `count_reasons`."""
        for file_id, reason, line_count, samples in counts.select("file", "reason", "lines", "samples").iter_rows():
            self.additions[file_id].add(reason, line_count, samples)

    def subtract(self, rows: LineCountRows) -> None:
        for file_id, reason, line_count in rows:
            self.subtractions[file_id][reason] += line_count

    def save(self) -> None:
        files = list(ImportFile.objects.filter(pk__in=[*self.additions, *self.subtractions]))
        for file in files:
            line_counts = self.additions[file.pk]
            line_counts.merge(LineCounts(file.line_counts.by_reason - self.subtractions[file.pk], file.samples))
            file.line_counts = line_counts
        save_line_counts(files)


def save_line_counts(files: Iterable[ImportFile]) -> None:
    """Insert `files` or update their line counts, and recompute the totals of their imports."""
    files = list(files)
    ImportFile.objects.bulk_create(
        files, update_conflicts=True, unique_fields=["pk"], update_fields=["reasons", "samples"]
    )
    for log_import in Import.objects.filter(pk__in={file.log_import_id for file in files}):
        total = LineCounts()
        for file in log_import.files.all():
            total.merge(file.line_counts)
        log_import.line_counts = total
        log_import.save(update_fields=["reasons", "samples"])
