"""Importing a growing file from its `Checkpoint`, where an earlier import of it stopped."""

import hashlib
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from django.conf import settings
from django.db.models import F, Func, Q, QuerySet, Value
from isal.isal_zlib import crc32

from apps.ingestion.line_counts import save_line_counts
from apps.ingestion.models import Checkpoint, Import, ImportFile, compute_settings_digest, get_first_retained_day
from apps.ingestion.pipeline import run_import
from apps.jobs.models import Job
from apps.jobs.progress import sanitize_text
from apps.sites.models import Site
from webmine.core.base.errors import UserError
from webmine.core.base.outcomes import Outcome, Reason
from webmine.core.logs.files import iter_input_files
from webmine.core.logs.formats.tables import TABLE_FORMAT_NAME
from webmine.core.logs.options import ParserOptions
from webmine.core.logs.streams import HEAD_BYTES
from webmine.core.logs.tails import FileScan, Prefix, Tail, count_skipped_lines, is_plain_file, scan_file, write_tail

# These bytes before a checkpoint are read again. Equal requests are told apart by their occurrence number in a file,
# which needs all of the lines of the same second.
OVERLAP_BYTES = 1024**2
UNSTORED_REASONS = {
    reason.name
    for reason in Reason
    if reason.outcome in (Outcome.COMMENTS, Outcome.UNREADABLE) or reason in (Reason.EVENT, Reason.SUBREQUEST)
}


@dataclass(frozen=True)
class ScannedFile:
    path: Path
    status: os.stat_result | None  # before the scan
    scan: FileScan
    checkpoints: list[Checkpoint]  # those that it starts with, by ascending size and id

    @classmethod
    def load(cls, path: Path, candidates: QuerySet[Checkpoint]) -> ScannedFile:
        rows: list[Checkpoint] = []

        def find_prefixes(head_digest: str) -> set[Prefix]:
            rows.extend(candidates.filter(head_digest__in=["", head_digest]).order_by("size", "pk"))
            return {Prefix(row.size, row.checksum) for row in rows}

        status, scan = _get_status(path), scan_file(path, find_prefixes)
        return cls(path, status, scan, [row for row in rows if (row.size, row.checksum) in scan.known_prefixes])

    def was_rotated(self) -> bool:
        """Return whether `path` was replaced, deleted or truncated after the scan began."""
        old, new = self.status, _get_status(self.path)
        return not (old and new and os.path.samestat(old, new) and new.st_size >= old.st_size)

    def check_not_rotated(self) -> None:
        if self.was_rotated():
            raise UserError(f"{self.path} was rotated while it was being read, and must be imported again.")

    def open_tail(self, stack: ExitStack, start: int, known_size: int = 0) -> tuple[str, Tail]:
        """Return the location of an unlinked copy of the lines from `start`, which `stack` closes."""
        file = stack.enter_context(tempfile.TemporaryFile(dir=settings.UPLOAD_DIR))  # noqa: SIM115
        tail = write_tail(self.path, start, known_size, self.scan.content.size, file)
        self.check_not_rotated()
        return f"/dev/fd/{file.fileno()}", tail

    def save_checkpoint(self, log_import: Import, settings_digest: str, is_watched: bool) -> None:
        """Call it after `log_import` has read this file. A file that was skipped as not being a log gets none."""
        files = list(log_import.files.filter(name=sanitize_text(str(self.path))))
        if not self.scan.content.size or any(file.note and not file.format for file in files):
            return
        Checkpoint.objects.create(
            site=log_import.site,
            log_import=log_import,
            is_watched=is_watched,
            head_digest=self.scan.head_digest,
            size=self.scan.content.size,
            checksum=self.scan.content.checksum,
            settings_digest=settings_digest,
            # The cells of a table may span lines.
            is_resumable=self.scan.is_line_based and not any(TABLE_FORMAT_NAME in file.format for file in files),
        )


def _get_status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None


def import_unread_lines(log_import: Import, job: Job, paths: Sequence[Path]) -> None:
    """Import the lines of the watched `paths` that no import has read, and none from before an undone import's end.

    Call this inside `lock_site(log_import.site)`.
    """
    site = log_import.site
    settings_digest, checkpoints = compute_settings_digest(site), site.checkpoints.filter(is_watched=True)
    files, locations = [], []
    with ExitStack() as stack:
        for file in (ScannedFile.load(path, checkpoints) for path in paths):
            if (start := _find_start(file, settings_digest)) is not None:
                files.append(file)
                locations.append((str(file.path), file.open_tail(stack, start)[0] if start else str(file.path)))
        if files:
            predecessor_ids = set(checkpoints.exclude(log_import=None).values_list("log_import", flat=True))
            run_import(log_import, job, [locations], predecessor_ids=predecessor_ids)
    for file in files:
        file.check_not_rotated()
        file.save_checkpoint(log_import, settings_digest, is_watched=True)


def _find_start(file: ScannedFile, settings_digest: str) -> int | None:
    """Return the offset from which to read `file`, or None if it has nothing new."""
    undone_size = max((row.size for row in file.checkpoints if row.is_undone), default=0)
    current_rows = [row for row in file.checkpoints if row.settings_digest == settings_digest]
    if file.scan.content.size in (undone_size, *(row.size for row in current_rows)):
        return None
    if not file.scan.is_line_based:
        return 0
    return max([undone_size, *(row.size - OVERLAP_BYTES for row in current_rows if row.is_resumable)])


def prune_checkpoints(site: Site, paths: Iterable[Path]) -> None:
    """Delete the watched checkpoints of files that are not among `paths`, the whole watched directory.

    Those of undone imports remain, in case their file returns. Nothing is deleted if one of `paths` cannot be opened.
    """
    checkpoints = site.checkpoints.filter(is_watched=True, is_undone=False)
    short_rows = list(checkpoints.filter(head_digest="").order_by("size"))
    head_digests, matched_ids = {""}, set()
    for path in paths:
        head = _read_head(path)
        if not os.access(path, os.R_OK):
            return
        head_digests.add(hashlib.sha256(head).hexdigest())
        offset = checksum = 0
        for row in short_rows:
            if row.size > len(head):
                break
            offset, checksum = row.size, crc32(head[offset : row.size], checksum)
            if checksum == row.checksum:
                matched_ids.add(row.pk)
    unmatched_ids = {row.pk for row in short_rows} - matched_ids
    checkpoints.filter(~Q(head_digest__in=head_digests) | Q(pk__in=unmatched_ids)).delete()


def _read_head(path: Path) -> bytes:
    """Return the decompressed bytes that `FileScan.head_digest` is computed from, or b"" if `path` is unreadable."""
    with suppress(UserError, OSError):
        for file in iter_input_files([(str(path), path)]):
            return file.stream.head[:HEAD_BYTES]
    return b""


def import_local_paths(log_import: Import, job: Job, paths: Sequence[str], options: ParserOptions) -> None:
    """Import `paths`. One large plain file is read from its checkpoint, with the result of reading all of it.

    Call this inside `lock_site(log_import.site)`.
    """
    site, path = log_import.site, Path(paths[0]) if len(paths) == 1 else None
    if not (path and str(path) != "-" and is_plain_file(path) and path.stat().st_size > OVERLAP_BYTES):
        run_import(log_import, job, [[(name, name) for name in paths]], options)
        return
    settings_digest = compute_settings_digest(site, options.to_dict())
    candidates = site.checkpoints.filter(is_watched=False, is_resumable=True, settings_digest=settings_digest)
    with ThreadPoolExecutor(1) as executor:  # a file of this size needs Numba, and the scan releases the GIL
        executor.submit(import_module, "webmine.core.base.kernel")
        file = ScannedFile.load(path, candidates.exclude(log_import=None))
    checkpoint = file.checkpoints[-1] if file.checkpoints else None
    previous_file = ImportFile.objects.filter(log_import=checkpoint.log_import_id).first() if checkpoint else None
    if checkpoint and previous_file and not options.dates and _is_fully_stored(previous_file):
        with ExitStack() as stack:
            location, tail = file.open_tail(stack, checkpoint.size - OVERLAP_BYTES, checkpoint.size)
            predecessor_ids = {previous_file.log_import_id}
            run_import(log_import, job, [[(str(path), location)]], options, predecessor_ids=predecessor_ids)
        _add_skipped_lines(log_import, previous_file, tail, options)
    else:
        run_import(log_import, job, [[(str(path), str(path))]], options)
    if not file.was_rotated():
        file.save_checkpoint(log_import, settings_digest, is_watched=False)


def _is_fully_stored(file: ImportFile) -> bool:
    """Return False if the date of an import decides which requests of `file` are stored."""
    if file.first is None or {Reason.EXPIRED.name, Reason.FUTURE.name} & file.reasons.keys():
        return False
    return file.first.date() >= get_first_retained_day(file.log_import.site)


def _add_skipped_lines(log_import: Import, previous_file: ImportFile, tail: Tail, options: ParserOptions) -> None:
    """Count the lines before `tail` in `log_import`, and make it an owner of their requests, as parsing would."""
    file = log_import.files.get()
    unstored_counts = Counter({name: previous_file.reasons.get(name, 0) for name in UNSTORED_REASONS})
    unstored_counts -= count_skipped_lines(tail.overlap, options).by_reason
    line_counts = file.line_counts
    for name, line_count in unstored_counts.items():
        line_counts.add(name, line_count, previous_file.samples.get(name))
    line_counts.add(Reason.DUPLICATE.name, max(0, tail.skipped_line_count - unstored_counts.total()))
    file.line_counts = line_counts
    file.first = min(filter(None, [file.first, previous_file.first]))
    file.last = max(filter(None, [file.last, previous_file.last]))
    file.save(update_fields=["first", "last"])
    save_line_counts([file])
    log_import.refresh_from_db(fields=["reasons", "samples"])
    blocks = log_import.site.request_blocks.filter(import_ids__contains=[previous_file.log_import_id])
    blocks.update(import_ids=Func(F("import_ids"), Value(log_import.pk), function="array_append"))
