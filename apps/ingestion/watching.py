"""Watched directories, whose new and modified files are imported automatically.

The scheduler imports this module, so the modules that need Polars are imported only when files are imported.
"""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from django.db import transaction

from apps.ingestion.models import Import, WatchedDirectory, compute_settings_digest
from apps.jobs.models import Job
from apps.jobs.progress import sanitize_text
from apps.sites.models import Site
from apps.storage.locks import lock_site
from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.base.outcomes import Outcome, Reason

POLL_INTERVAL = timedelta(minutes=10)
MAX_LISTED_ERRORS = 5


@dataclass
class DirectoryScan:
    paths: dict[str, Path] = field(default_factory=dict)  # by fingerprint, which a write changes and a rename does not
    skipped_directories: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


@transaction.atomic
def set_watched_directory(site: Site, path: str, is_recursive: bool = False) -> None:
    """Watch the directory at the absolute `path` on this host. An empty `path` stops watching."""
    path = path.strip()
    if path:
        if not (path.isprintable() and Path(path).is_absolute()):
            raise UserError("Enter the absolute path of the directory, such as /var/log/nginx.")
        scan_directory(Path(path), is_recursive)
    if not WatchedDirectory.objects.filter(site=site, path=path).update(is_recursive=is_recursive, checked=None):
        WatchedDirectory.objects.filter(site=site).delete()
        site.checkpoints.filter(is_watched=True).delete()
        if path:
            WatchedDirectory.objects.create(site=site, path=path, is_recursive=is_recursive)


def scan_directory(root: Path, is_recursive: bool) -> DirectoryScan:
    """Raise `UserError` if `root` cannot be listed. Symbolic links to directories are never followed."""
    scan, directories = DirectoryScan(), [root]
    for directory in directories:
        try:
            paths = sorted(directory.iterdir())
        except OSError as error:
            if directory == root:
                raise UserError(_describe_error(root, error)) from None
            scan.errors.append(_describe_error(directory, error))
            continue
        for path in paths:
            try:
                status = path.stat()
            except OSError as error:
                if not isinstance(error, FileNotFoundError) or os.path.lexists(path):  # else it was just rotated
                    scan.errors.append(_describe_error(path, error))
                continue
            if stat.S_ISREG(status.st_mode):
                scan.paths[f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"] = path
            elif stat.S_ISDIR(status.st_mode) and is_recursive and not path.is_symlink():
                directories.append(path)
            elif stat.S_ISDIR(status.st_mode):
                scan.skipped_directories.append(sanitize_text(str(path.relative_to(root))))
        if len(scan.paths) + len(directories) - 1 > limits.MAX_UPLOAD_FILES:
            raise UserError(f"{root} contains more than {limits.MAX_UPLOAD_FILES:,} files.")
    return scan


def _describe_error(path: Path, error: OSError) -> str:
    return sanitize_text(f"Cannot read {path}: {error.strerror}.")


def needs_import(directory: WatchedDirectory) -> bool:
    """Return whether a job would import anything, or update what the page says about `directory`."""
    try:
        scan = scan_directory(Path(directory.path), directory.is_recursive)
    except UserError:
        return True
    return bool(
        directory.error
        or scan.errors
        or scan.paths.keys() - _get_read_fingerprints(directory)
        or directory.skipped_files.keys() - scan.paths.keys()
        or scan.skipped_directories != directory.skipped_directories
    )


def _get_read_fingerprints(directory: WatchedDirectory) -> set[str]:
    """A change of the custom format or of the excluded ranges makes all files unread."""
    is_current = directory.settings_digest in ("", compute_settings_digest(directory.site))
    return set(directory.fingerprints) if is_current else set()


def import_changed_files(directory: WatchedDirectory, job: Job) -> None:
    """Import the files with new fingerprints together, or if that fails one by one, so that a bad file fails alone."""
    queryset = WatchedDirectory.objects.filter(pk=directory.pk)  # empty if the path changes
    try:
        scan = scan_directory(Path(directory.path), directory.is_recursive)
    except UserError as error:
        queryset.update(error=sanitize_text(str(error)))
        return
    settings_digest, read_fingerprints = compute_settings_digest(directory.site), _get_read_fingerprints(directory)
    new_paths = {key: path for key, path in scan.paths.items() if key not in read_fingerprints}
    notes = {key: note for key, note in directory.skipped_files.items() if key in scan.paths and key not in new_paths}
    errors = {}
    try:
        notes |= _import_files(job, new_paths)
    except UserError:
        from apps.ingestion.pipeline import NoLogsError

        for key, path in new_paths.items():
            try:
                notes |= _import_files(job, {key: path})
            except NoLogsError as error:  # not a failure, as a log directory also contains error logs
                notes[key] = sanitize_text(str(error))
            except UserError as error:
                errors[key] = sanitize_text(str(error))
    if new_paths:
        _prune_checkpoints(directory)
    queryset.update(
        fingerprints=[key for key in scan.paths if key not in errors],
        settings_digest=settings_digest,
        skipped_files=notes,
        skipped_directories=scan.skipped_directories,
        error=_join_errors([*errors.values(), *scan.errors]),
    )


def _prune_checkpoints(directory: WatchedDirectory) -> None:
    """Scan `directory` again, since its files may have been rotated during the import."""
    from apps.ingestion.resuming import prune_checkpoints

    with lock_site(directory.site), suppress(UserError):
        scan = scan_directory(Path(directory.path), directory.is_recursive)
        if not scan.errors:
            prune_checkpoints(directory.site, scan.paths.values())


def _join_errors(errors: list[str]) -> str:
    omitted_count = len(errors) - MAX_LISTED_ERRORS
    return "\n".join(errors[:MAX_LISTED_ERRORS] + [f"And {omitted_count:,} more."] * (omitted_count > 0))


def _import_files(job: Job, paths: dict[str, Path]) -> dict[str, str]:
    """Return a note on each of `paths` that was skipped, by fingerprint. An import that adds no request is deleted."""
    if not paths:
        return {}
    from apps.ingestion.resuming import import_unread_lines
    from apps.ingestion.undo import delete_import

    with lock_site(job.site):
        log_import = Import.objects.create(site=job.site, job=job)
        import_unread_lines(log_import, job, list(paths.values()))
        notes = dict(log_import.files.filter(format="").exclude(note="").values_list("name", "note"))
        if not _count_new_requests(log_import):
            delete_import(log_import, job)
    return {key: f"{path}: {notes[str(path)]}" for key, path in paths.items() if str(path) in notes}


def _count_new_requests(log_import: Import) -> int:
    line_counts = log_import.line_counts
    unstored_count = sum(map(line_counts.count_outcome, (Outcome.COMMENTS, Outcome.UNREADABLE, Outcome.DUPLICATES)))
    return log_import.line_count - unstored_count - line_counts.by_reason[Reason.EXPIRED.name]
