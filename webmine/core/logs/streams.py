"""Byte streams over files, pipes, gzip data, tar entries, Parquet files and Excel workbooks."""

import io
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from compression import zstd
from pathlib import Path
from typing import IO, Any, BinaryIO, Protocol, cast
from zlib import error as ZlibError

import polars as pl
from isal import igzip_lib
from polars.datatypes import DataTypeClass

from webmine.core.base import limits
from webmine.core.base.errors import UserError

HEAD_BYTES = 512
GZIP_INPUT_BYTES = 64 * 1024  # the unused part is copied at the end of each member, so larger reads are slower
GZIP_HEADER_BYTES = 4 * 1024
PARQUET_BATCH_ROWS = 50_000
CORRUPTION_ERRORS: tuple[type[Exception], ...] = (
    OSError,
    ZlibError,
    cast(type[Exception], igzip_lib.IsalError),
    lzma.LZMAError,
    zstd.ZstdError,
    zipfile.BadZipFile,
    tarfile.TarError,
)
_NON_EMPTY_CELL = re.compile(rb' r="([A-Z]{1,3})([0-9]{1,10})"[^<>/]*>')


class Readable(Protocol):
    def read1(self, size: int, /) -> bytes: ...


class CorruptFileError(UserError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is corrupt and cannot be extracted. Download it again.")


class PeekableStream(io.RawIOBase):
    """A stream whose first bytes are available as `head` before they are read.

    If `source` is truncated, the stream ends there and sets `is_truncated`. `on_read` receives the size of each block.
    """

    def __init__(self, name: str, source: Readable, on_read: Callable[[int], None], depth: int = 0) -> None:
        self.name, self._source, self._on_read = name, source, on_read
        self.depth = depth  # the number of enclosing compression and archive layers
        self.is_truncated = False
        self.head = b""
        while len(self.head) < HEAD_BYTES and (block := self._read_block(HEAD_BYTES)):
            self.head += block
        self._unread_head = self.head

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            return self.readall()
        if not self._unread_head:
            return self._read_block(size)
        block, self._unread_head = self._unread_head[:size], self._unread_head[size:]
        return block

    def readinto(self, buffer: Any) -> int:
        block = self.read(len(buffer))
        buffer[: len(block)] = block
        return len(block)

    def _read_block(self, size: int) -> bytes:
        if self.is_truncated:
            return b""
        try:
            block = self._source.read1(size)
        except EOFError, tarfile.ReadError:
            self.is_truncated = True
            return b""
        except CORRUPTION_ERRORS as error:
            if self.depth == 0:
                raise UserError(f"Cannot read {self.name}: {error}.") from error
            raise CorruptFileError(self.name) from error
        self._on_read(len(block))
        return block


class GzipReader:
    """Decompresses a gzip stream of one or more members, and raises EOFError after the last byte of a truncated one.

    `igzip.open` would discard the last buffer of a truncated stream.
    """

    def __init__(self, source: BinaryIO) -> None:
        self._source = source
        self._decompressor: igzip_lib.IgzipDecompressor | None = None

    def read1(self, size: int, /) -> bytes:
        """Return `size` bytes unless the stream ends, so that chunk boundaries do not depend on the compression."""
        blocks: list[bytes] = []
        try:
            while size and (block := self._decompress_block(size)):
                blocks.append(block)
                size -= len(block)
        except EOFError:
            if not blocks:  # otherwise the next call raises it
                raise
        return b"".join(blocks)

    def _decompress_block(self, max_size: int) -> bytes:
        while True:
            data, is_source_exhausted = b"", False
            if self._decompressor is None or self._decompressor.eof:
                if not (data := self._read_member_start()):
                    return b""
                self._decompressor = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
            elif self._decompressor.needs_input:
                data = self._source.read(GZIP_INPUT_BYTES)
                is_source_exhausted = not data
            if block := self._decompressor.decompress(data, max_size):
                return block
            if is_source_exhausted and not self._decompressor.eof:
                raise EOFError

    def _read_member_start(self) -> bytes:
        """Skip NUL padding and return the first bytes of the next member, which are empty at the end of the stream.

        They must include the whole header: ISA-L rejects one with several optional fields that spans two inputs.
        """
        data = self._decompressor.unused_data.lstrip(b"\0") if self._decompressor else b""
        while len(data) < GZIP_HEADER_BYTES and (block := self._source.read(GZIP_INPUT_BYTES)):
            data = (data + block).lstrip(b"\0")
        return data


class TarEntryReader:
    """Reads the current `entry` of a streamed `archive`, and raises EOFError after the last byte of a truncated one.

    `TarFile.extractfile` would discard the last block of a truncated entry.
    """

    def __init__(self, archive: tarfile.TarFile, entry: tarfile.TarInfo) -> None:
        # A sparse entry is stored without its holes, which only `extractfile` restores.
        self._file = cast(IO[bytes], archive.extractfile(entry) if entry.issparse() else archive.fileobj)
        self._remaining_bytes = entry.size

    def read1(self, size: int, /) -> bytes:
        block = self._file.read(min(size, self._remaining_bytes))
        if self._remaining_bytes and not block:
            raise EOFError
        self._remaining_bytes -= len(block)
        return block


class ParquetReader:
    """The rows of the Parquet file at `path` as JSON lines, converted one batch at a time."""

    def __init__(self, name: str, path: Path) -> None:
        self.name, self.path = name, path
        self.row_offset = 0
        self.buffer = io.BytesIO()

    def read1(self, size: int, /) -> bytes:
        if block := self.buffer.read(size):
            return block
        self.buffer = io.BytesIO()
        try:
            batch = pl.scan_parquet(self.path).slice(self.row_offset, PARQUET_BATCH_ROWS).collect()
            batch.with_columns(map(_convert_binary, batch)).write_ndjson(self.buffer)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise CorruptFileError(self.name) from error
        self.row_offset += len(batch)
        self.buffer.seek(0)
        return self.buffer.read(size)


def _convert_binary(column: pl.Series) -> pl.Series:
    """JSON cannot hold bytes. Return them as text if they are UTF-8, else in hex (UUIDs), or as null if nested."""
    if column.dtype == pl.Binary:
        try:
            return column.cast(pl.String)
        except pl.exceptions.PolarsError:
            return column.bin.encode("hex")
    return pl.Series(column.name, [None] * len(column)) if _contains_binary(column.dtype) else column


def _contains_binary(dtype: pl.DataType | DataTypeClass) -> bool:
    if isinstance(dtype, pl.Struct):
        return any(_contains_binary(field.dtype) for field in dtype.fields)
    return _contains_binary(dtype.inner) if isinstance(dtype, pl.List | pl.Array) else dtype == pl.Binary


def validate_sheet_sizes(name: str, archive: zipfile.ZipFile) -> None:
    """Raise UserError if a sheet spans over MAX_SHEET_CELLS: it is loaded as a dense grid, empty cells included."""
    for entry in archive.infolist():
        if not entry.filename.startswith("xl/worksheets/"):
            continue
        last_column, row_count = b"", 0
        for cell in _NON_EMPTY_CELL.finditer(archive.read(entry)):
            last_column, row_count = max(last_column, cell[1].rjust(3)), max(row_count, int(cell[2]))
        column_count = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(last_column.strip())))
        if row_count * column_count > limits.MAX_SHEET_CELLS:
            raise UserError(f"A sheet of {name} spans over {limits.MAX_SHEET_CELLS:,} cells. Save its table as CSV.")


def convert_sheets(name: str, workbook: bytes) -> Iterator[tuple[str, io.BytesIO]]:
    """Yield the name of each sheet of an `.xlsx` file, and its cells as CSV."""
    import fastexcel

    try:
        reader = fastexcel.read_excel(workbook)
        for sheet_name in reader.sheet_names:
            cells = reader.load_sheet(sheet_name, header_row=None, dtypes="string").to_polars()
            yield sheet_name, io.BytesIO(cells.write_csv(include_header=False).encode() if cells.width else b"")
    except (fastexcel.FastExcelError, pl.exceptions.PolarsError) as error:
        raise CorruptFileError(name) from error
