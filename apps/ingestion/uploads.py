"""Resumable, chunked uploads from a browser. Selecting the same files again continues where the upload stopped."""

import json
import os
import secrets
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

from django.conf import settings
from django.template.defaultfilters import filesizeformat
from django.utils.crypto import salted_hmac

from apps.jobs.progress import sanitize_text
from webmine.core.base import limits
from webmine.core.base.errors import UserError

MANIFEST = "files.json"
COPY_BUFFER_BYTES = 1024**2
UPLOAD_EXPIRED_MESSAGE = "The upload was cancelled or had expired. Choose the files again."


class Readable(Protocol):
    def read(self, size: int = ..., /) -> bytes: ...


class FileMetadata(NamedTuple):
    """What the browser declares about a file before sending it."""

    name: str
    size: int
    modified: int


def get_incoming_directory() -> Path:
    return Path(settings.UPLOAD_DIR) / "incoming"


@dataclass(frozen=True)
class Upload:
    """A `directory` with a manifest of `files`, and the received bytes of each in a file named by its index."""

    directory: Path
    files: list[FileMetadata]

    @classmethod
    def begin(cls, sender: object, file_list: bytes) -> Self:
        """Start or resume an upload. `file_list` is a JSON list of each file's name, size and modification time."""
        files = _parse_file_list(file_list)
        manifest = json.dumps(files)
        key = salted_hmac("webmine.uploads", f"{sender} {manifest}", algorithm="sha256").hexdigest()[:32]
        upload = cls(get_incoming_directory() / key, files)
        upload.directory.mkdir(parents=True, exist_ok=True)
        missing_bytes = sum(file.size for file in files) - sum(upload.get_received_sizes())
        free_bytes = shutil.disk_usage(get_incoming_directory()).free
        if missing_bytes > free_bytes:
            upload.cancel()
            raise UserError(
                f"These files need {filesizeformat(missing_bytes)}, and the server has {filesizeformat(free_bytes)} "
                "free. Compress them, or upload fewer at a time."
            )
        (upload.directory / MANIFEST).write_text(manifest)
        return upload

    @classmethod
    def find(cls, key: str) -> Self:
        """Return the upload with the hexadecimal `key`, or raise `UserError`."""
        with suppress(OSError, ValueError):
            directory = get_incoming_directory() / bytes.fromhex(key).hex()
            return cls(directory, [FileMetadata(*row) for row in json.loads((directory / MANIFEST).read_text())])
        raise UserError(UPLOAD_EXPIRED_MESSAGE)

    @property
    def key(self) -> str:
        return self.directory.name

    def get_received_sizes(self) -> list[int]:
        return [self._get_received_size(index) for index in range(len(self.files))]

    def write_chunk(self, index: int, offset: int, chunk: Readable, length: int) -> int:
        """Write `chunk` at `offset` of the file `index`, and return the number of bytes received of that file.

        A repeated chunk is harmless, and one that would leave a gap is ignored.
        """
        if index >= len(self.files) or offset + length > self.files[index].size:
            raise UserError("A file changed while it was being uploaded. Choose it again.")
        if offset <= self._get_received_size(index):
            try:
                self._copy_chunk(chunk, self.directory / str(index), offset)
            except FileNotFoundError:
                raise UserError(UPLOAD_EXPIRED_MESSAGE) from None
            except OSError as error:
                raise UserError(f"The server could not save the upload: {error.strerror}.") from None
        return self._get_received_size(index)

    def finish(self) -> tuple[Path, list[str]]:
        """Move the files to a staging directory, where no request can change them. Return it and the file names."""
        if self.get_received_sizes() != [file.size for file in self.files]:
            raise UserError("The upload is not complete. Choose the same files again to send the rest.")
        try:
            directory = self.directory.rename(Path(settings.UPLOAD_DIR) / secrets.token_hex(16))
        except FileNotFoundError:
            raise UserError(UPLOAD_EXPIRED_MESSAGE) from None
        for index in range(len(self.files)):
            (directory / str(index)).touch()  # an empty file has no chunks
        return directory, [file.name for file in self.files]

    def cancel(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)

    def _get_received_size(self, index: int) -> int:
        try:
            return (self.directory / str(index)).stat().st_size
        except FileNotFoundError:
            return 0

    def _copy_chunk(self, chunk: Readable, path: Path, offset: int) -> None:
        path.touch()
        with path.open("r+b") as file:
            file.seek(offset)
            shutil.copyfileobj(chunk, file, COPY_BUFFER_BYTES)
        os.utime(self.directory)  # restarts the idle timeout


def suspend_upload(directory: Path) -> None:
    """Turn the staging `directory` of an import that needs user input back into an upload, keyed by its name."""
    get_incoming_directory().mkdir(exist_ok=True)
    os.utime(directory.rename(get_incoming_directory() / directory.name))


def delete_abandoned_uploads() -> None:
    """Delete the uploads that have been idle for `MAX_UPLOAD_IDLE_HOURS`, as raw logs contain client addresses."""
    cutoff_time = time.time() - limits.MAX_UPLOAD_IDLE_HOURS * 3600
    for directory in get_incoming_directory().glob("*"):
        with suppress(FileNotFoundError):
            if directory.stat().st_mtime < cutoff_time:
                shutil.rmtree(directory)


def _parse_file_list(file_list: bytes) -> list[FileMetadata]:
    try:
        rows: list[Any] = json.loads(file_list)
        files = [FileMetadata(sanitize_text(str(name)), int(size), int(modified)) for name, size, modified in rows]
    except ValueError, TypeError, OverflowError, RecursionError:
        raise UserError("The list of files could not be read. Reload the page and choose them again.") from None
    if not files or any(file.size < 0 for file in files):
        raise UserError("Choose at least one log file.")
    if len(files) > limits.MAX_UPLOAD_FILES:
        raise UserError(
            f"One upload takes at most {limits.MAX_UPLOAD_FILES:,} files. Send them in parts, or as one zip."
        )
    if sum(file.size for file in files) > limits.MAX_UPLOAD_BYTES:
        raise UserError(
            f"One upload takes at most {filesizeformat(limits.MAX_UPLOAD_BYTES)}. Compress it, or send parts."
        )
    return files
