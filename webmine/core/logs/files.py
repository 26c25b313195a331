"""Walking input paths, and decompressing and extracting files by their magic numbers."""

import bz2
import io
import lzma
import os
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any, cast

from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.logs.streams import (
    CORRUPTION_ERRORS,
    CorruptFileError,
    GzipReader,
    ParquetReader,
    PeekableStream,
    Readable,
    TarEntryReader,
    convert_sheets,
    validate_sheet_sizes,
)

STANDARD_INPUT = Path("-")
DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": GzipReader,
    rb"BZh[1-9](?:1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
}
TAR_MAGIC = re.compile(rb".{257}ustar[\x00 ]", re.DOTALL)
ZIP_MAGIC = re.compile(rb"PK(?:\x03\x04|\x05\x06)")
ZIP_CORRUPTION_ERRORS: tuple[type[Exception], ...] = (*CORRUPTION_ERRORS, ValueError)
PARQUET_MAGIC = b"PAR1"
WORKBOOK_ENTRY = "xl/workbook.xml"
OFFICE_DOCUMENT_ENTRIES = {"[Content_Types].xml", "mimetype"}  # Office and OpenDocument files are zip archives


@dataclass(frozen=True)
class InputFile:
    """A decompressed file. Its `stream` is readable until `iter_input_files` yields the next file."""

    name: str
    stream: PeekableStream
    get_progress: Callable[[], float]  # the share of the whole import's bytes that has been read
    estimate_total_bytes: Callable[[], float]  # the whole import's extracted size, from the ratio so far


def iter_input_files(files: Iterable[tuple[str, Path]]) -> Iterator[InputFile]:
    """Yield every file to parse, given `files` as pairs of a display name and a path.

    A path may be a file, a directory, a pipe, or `-` for standard input.
    """
    try:
        all_paths = (named_path for name, path in files for named_path in _walk_path(name, path))
        named_paths = list(islice(all_paths, limits.MAX_IMPORT_FILES + 1))
        if len(named_paths) > limits.MAX_IMPORT_FILES:
            raise UserError(f"One import takes at most {limits.MAX_IMPORT_FILES:,} files. Import them in parts.")
        extractor = Extractor(sum(path.stat().st_size for _, path in named_paths if path != STANDARD_INPUT))
        for name, path in named_paths:
            with _open_path(path) as file:
                yield from extractor.extract_file("standard input" if name == "-" else name, file)
    except OSError as error:
        raise UserError(f"Cannot read {_sanitize_name(str(error.filename))}: {error.strerror}.") from error


def _walk_path(name: str, path: Path) -> Iterator[tuple[str, Path]]:
    if path == STANDARD_INPUT or not path.is_dir():
        yield name, path
        return
    for child in sorted(path.iterdir()):
        if child.is_file() or (child.is_dir() and not child.is_symlink()):
            yield from _walk_path(f"{name.rstrip('/')}/{child.name}", child)


def _open_path(path: Path) -> AbstractContextManager[io.BufferedReader]:
    return nullcontext(cast(io.BufferedReader, sys.stdin.buffer)) if path == STANDARD_INPUT else path.open("rb")


def _sanitize_name(name: str) -> str:
    return os.fsencode(name).decode(errors="replace").replace("\0", "")


class Extractor:
    """Extracts the files of one import recursively, and enforces the limits on size, depth and entry count."""

    def __init__(self, total_bytes: int) -> None:
        self.total_bytes = max(1, total_bytes)
        self.read_bytes = self.extracted_bytes = self.entry_count = 0
        self.outer_name = ""
        self.last_stream: PeekableStream | None = None

    def extract_file(self, name: str, file: io.BufferedReader) -> Iterator[InputFile]:
        self.outer_name = _sanitize_name(name)
        stream = PeekableStream(self.outer_name, file, self._count_read_bytes)
        if ZIP_MAGIC.match(stream.head) and file.seekable():
            yield from self._extract_zip(stream, file, is_outermost=True)
        else:
            yield from self._extract_stream(stream)

    def _extract_stream(self, stream: PeekableStream) -> Iterator[InputFile]:
        decompress = next(
            (decompressor for magic, decompressor in DECOMPRESSORS.items() if re.match(magic, stream.head)), None
        )
        if decompress:
            yield from self._extract_nested(stream, stream.name, decompress(io.BufferedReader(stream)))
        elif TAR_MAGIC.match(stream.head):
            yield from self._extract_tar(stream)
        elif ZIP_MAGIC.match(stream.head):
            with tempfile.TemporaryFile() as zip_file:  # the zip directory is at the end, so it needs seeking
                shutil.copyfileobj(stream, zip_file)
                yield from self._extract_zip(stream, zip_file, is_outermost=False)
        elif stream.head.startswith(PARQUET_MAGIC):
            with tempfile.NamedTemporaryFile() as parquet_file:  # likewise for the Parquet footer
                shutil.copyfileobj(stream, parquet_file)
                parquet_file.flush()
                yield from self._extract_nested(
                    stream, stream.name, ParquetReader(stream.name, Path(parquet_file.name))
                )
        else:
            yield self._create_input_file(stream)

    def _extract_nested(self, outer: PeekableStream, name: str, source: Readable) -> Iterator[InputFile]:
        if outer.depth >= limits.MAX_ARCHIVE_DEPTH:
            raise UserError(
                f"{self.outer_name} is nested more than {limits.MAX_ARCHIVE_DEPTH} layers deep. Extract it first."
            )
        yield from self._extract_stream(
            PeekableStream(_sanitize_name(name), source, self._count_extracted_bytes, outer.depth + 1)
        )

    def _extract_tar(self, stream: PeekableStream) -> Iterator[InputFile]:
        try:
            with tarfile.open(fileobj=io.BufferedReader(stream), mode="r|", bufsize=64 * 1024) as archive:
                for entry in archive:
                    self._count_entry()
                    if entry.isfile():
                        source = TarEntryReader(archive, entry)
                        entry_name = f"{stream.name}/{entry.name.removeprefix('./')}"
                        yield from self._extract_nested(stream, entry_name, source)
        except tarfile.TarError as error:
            if not (self.last_stream and self.last_stream.is_truncated):  # the import report notes a truncation
                raise CorruptFileError(stream.name) from error

    def _extract_zip(self, stream: PeekableStream, file: IO[bytes], is_outermost: bool) -> Iterator[InputFile]:
        try:
            archive = zipfile.ZipFile(file)
            if WORKBOOK_ENTRY in archive.namelist():
                yield from self._convert_workbook(stream, archive, file, is_outermost)
                return
            if OFFICE_DOCUMENT_ENTRIES & set(archive.namelist()):
                yield self._create_input_file(stream)
                return
            for entry in archive.infolist():
                self._count_entry()
                if is_outermost:
                    self._count_zip_bytes(entry.compress_size)
                if not entry.is_dir():
                    source = cast(Readable, archive.open(entry))
                    yield from self._extract_nested(stream, f"{stream.name}/{entry.filename}", source)
        except (NotImplementedError, RuntimeError) as error:
            raise UserError(f"{stream.name} is encrypted or uses unsupported compression. Extract it first.") from error
        except ZIP_CORRUPTION_ERRORS as error:
            raise CorruptFileError(stream.name) from error

    def _convert_workbook(
        self, stream: PeekableStream, archive: zipfile.ZipFile, file: IO[bytes], is_outermost: bool
    ) -> Iterator[InputFile]:
        file.seek(0)
        workbook = file.read()
        if is_outermost:
            self._count_zip_bytes(len(workbook))
        self._count_extracted_bytes(sum(entry.file_size for entry in archive.infolist()))
        validate_sheet_sizes(stream.name, archive)
        for sheet_name, cells in convert_sheets(stream.name, workbook):
            self._count_entry()
            yield from self._extract_nested(stream, f"{stream.name}/{sheet_name}", cells)

    def _create_input_file(self, stream: PeekableStream) -> InputFile:
        self.last_stream = stream
        return InputFile(stream.name, stream, self._get_progress, self._estimate_total_bytes)

    def _get_progress(self) -> float:
        return min(1, self.read_bytes / self.total_bytes)

    def _estimate_total_bytes(self) -> float:
        return max(self.read_bytes, self.extracted_bytes) * max(1, self.total_bytes / max(1, self.read_bytes))

    def _count_read_bytes(self, size: int) -> None:
        self.read_bytes += size

    def _count_zip_bytes(self, size: int) -> None:
        """Count `size` bytes that are read directly from a zip file and not through its stream, up to `total_bytes`."""
        self.read_bytes += max(0, min(size, self.total_bytes - self.read_bytes))

    def _count_extracted_bytes(self, size: int) -> None:
        self.extracted_bytes += size
        if self.extracted_bytes > limits.MAX_UNPACKED_BYTES + limits.MAX_COMPRESSION_RATIO * self.read_bytes:
            raise UserError(
                f"{self.outer_name} expands to over {limits.MAX_COMPRESSION_RATIO} times its size. "
                "If it is a log, extract it first."
            )

    def _count_entry(self) -> None:
        self.entry_count += 1
        if self.entry_count > limits.MAX_ARCHIVE_MEMBERS:
            raise UserError(
                f"{self.outer_name} takes the import over {limits.MAX_ARCHIVE_MEMBERS:,} archive entries. "
                "Import them in parts."
            )
