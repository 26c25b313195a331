"""Staging uploaded files for their import: on this host, or in S3-compatible storage that all workers share.

Raw logs contain client addresses, so staged files must be deleted however their job ends.
"""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.files import File
from django.core.files.storage import InvalidStorageError, storages
from django.db.models import QuerySet

from apps.ingestion.uploads import get_incoming_directory
from apps.jobs.models import Job
from webmine.core.base.errors import UserError

SHARED_STORAGE_ALIAS = "uploads"  # its key in settings.STORAGES
GRACE_PERIOD = timedelta(minutes=5)  # between staging a directory and committing its job
SHARED_GRACE_PERIOD = timedelta(hours=6)  # longer, as copying the files may be slow


def is_shared() -> bool:
    return SHARED_STORAGE_ALIAS in settings.STORAGES


def stage_files(directory: Path, file_count: int) -> list[int]:
    """Return the sizes of the files 0, 1… in `directory`, and move them to shared storage if that is configured."""
    directory.touch()  # restarts GRACE_PERIOD
    paths = [directory / str(index) for index in range(file_count)]
    sizes = [path.stat().st_size for path in paths]
    if is_shared():
        try:
            with _open_shared_storage() as storage:
                for path in paths:
                    with path.open("rb") as file:
                        storage.save(f"{directory.name}/{path.name}", File(file))
                    directory.touch()
        finally:
            shutil.rmtree(directory)
    return sizes


@contextmanager
def download_shared_file(name: str) -> Iterator[Path]:
    """Yield the path of an unlinked local copy of the shared file `name`, which cannot outlive this process."""
    with tempfile.TemporaryFile(dir=settings.UPLOAD_DIR) as file:
        with _open_shared_storage() as storage:
            storage.bucket.download_fileobj(f"{storage.location}/{name}", file)
        file.seek(0)
        yield Path(f"/dev/fd/{file.fileno()}")


def get_job_directories(jobs: QuerySet[Job]) -> set[str]:
    """Return the names of the staging directories of `jobs`."""
    return set(jobs.filter(arguments__has_key="folder").values_list("arguments__folder", flat=True))


def delete_staged_files(directory_name: str, include_suspended: bool = False) -> None:
    """Delete a staging directory, locally and in shared storage; with `include_suspended`, also a suspended upload."""
    shutil.rmtree(settings.UPLOAD_DIR / directory_name, ignore_errors=True)
    if include_suspended:
        shutil.rmtree(get_incoming_directory() / directory_name, ignore_errors=True)
    with suppress(OSError):
        (settings.UPLOAD_DIR / directory_name).unlink()  # a temporary file of Django's upload handler
    if is_shared():
        with suppress(UserError), _open_shared_storage() as storage:  # `delete_orphaned_files` retries
            for file_name in storage.listdir(directory_name)[1]:
                storage.delete(f"{directory_name}/{file_name}")


def delete_orphaned_files(include_shared: bool) -> None:
    """Delete the staging directories whose job has failed, was never created, or was deleted with its site."""
    orphans = set(_list_stale_directories())
    if include_shared and is_shared():
        orphans.update(_list_stale_shared_directories())
    if local_names := [entry.name for entry in settings.UPLOAD_DIR.iterdir() if entry != get_incoming_directory()]:
        orphans |= get_job_directories(Job.objects.filter(state=Job.State.FAILED, arguments__folder__in=local_names))
    if orphans:
        for name in orphans - get_job_directories(Job.objects.filter(state__in=[Job.State.QUEUED, Job.State.RUNNING])):
            delete_staged_files(name)


def _list_stale_directories() -> Iterator[str]:
    for entry in settings.UPLOAD_DIR.iterdir():
        with suppress(FileNotFoundError):
            if entry != get_incoming_directory() and entry.stat().st_mtime < time.time() - GRACE_PERIOD.total_seconds():
                yield entry.name


def _list_stale_shared_directories() -> Iterator[str]:
    with _open_shared_storage() as storage:
        for name in storage.listdir("")[0]:
            for file in storage.listdir(name)[1][:1]:
                if storage.get_modified_time(f"{name}/{file}") < datetime.now(UTC) - SHARED_GRACE_PERIOD:
                    yield name


def check_shared_storage() -> None:
    """Raise `UserError` if the shared storage cannot be listed."""
    with _open_shared_storage() as storage:
        storage.listdir("")


@contextmanager
def _open_shared_storage() -> Iterator[Any]:
    try:
        storage = storages[SHARED_STORAGE_ALIAS]
    except InvalidStorageError, ImproperlyConfigured:
        raise UserError("WEBMINE_UPLOADS_URL needs the S3 libraries: install webmine with its extra, [s3].") from None
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield storage
    except (Boto3Error, BotoCoreError, ClientError) as error:
        raise UserError(f"The storage at WEBMINE_UPLOADS_URL failed: {error}") from None
