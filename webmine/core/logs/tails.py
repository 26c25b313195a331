"""Recognizing the part of a file that was read before, and extracting the rest.

A file is recognized by its decompressed content, so renaming, copying or compressing it makes no difference.
"""

import codecs
import hashlib
import io
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from isal.isal_zlib import crc32

from webmine.core.base.outcomes import LineCounts
from webmine.core.logs.files import InputFile, iter_input_files
from webmine.core.logs.formats.delimited import FIELDS_DIRECTIVE
from webmine.core.logs.options import ParserOptions
from webmine.core.logs.reader import NotALogError, read_log
from webmine.core.logs.sections import MAX_TITLE_LINES
from webmine.core.logs.sequences import is_sequence_file
from webmine.core.logs.streams import HEAD_BYTES, PeekableStream
from webmine.core.logs.text import JSON_DOCUMENT_START, TextReader

BLOCK_BYTES = 1024**2
_TIME = re.compile(rb"[0-9]:[0-9]{2}|[0-9]{9}")


class Prefix(NamedTuple):
    """The first `size` bytes of a file, and their CRC-32."""

    size: int
    checksum: int


@dataclass
class FileScan:
    head_digest: str = ""  # of the first HEAD_BYTES, or empty for a shorter file
    content: Prefix = Prefix(0, 0)  # noqa: RUF009 (immutable)
    known_prefixes: set[Prefix] = field(default_factory=set)  # those candidates that the file starts with
    is_line_based: bool = True  # false for an archive, UTF-16, a JSON document or a sequence file


class Tail(NamedTuple):
    """`skipped_line_count` lines were left out. `overlap` is the start of the tail: what had been read before."""

    skipped_line_count: int
    overlap: bytes


def is_plain_file(path: Path) -> bool:
    """Return whether `path` is a regular file that is neither compressed nor an archive."""
    if not path.is_file() or path.is_relative_to("/dev"):
        return False
    return next((file.stream.depth == 0 for file in iter_input_files([(str(path), path)])), False)


def scan_file(path: Path, find_candidates: Callable[[str], Collection[Prefix]]) -> FileScan:
    """Read `path` once. `find_candidates` returns the prefixes to look for, given the file's `head_digest`."""
    scan = FileScan(is_line_based=not is_sequence_file(path.name))
    candidates: Collection[Prefix] = ()
    sizes: list[int] = []  # descending
    for index, file in enumerate(iter_input_files([(str(path), path)])):
        head = file.stream.head[:HEAD_BYTES]
        if index == 0:
            scan.head_digest = hashlib.sha256(head).hexdigest() if len(head) == HEAD_BYTES else ""
            candidates = find_candidates(scan.head_digest)
            sizes = sorted({prefix.size for prefix in candidates}, reverse=True)
        is_member = file.name.count("/") > str(path).count("/")
        is_utf16 = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        if is_member or is_utf16 or JSON_DOCUMENT_START.match(head.decode("utf-8-sig", "replace")):
            scan.is_line_based = False
        while block := file.stream.read(min(BLOCK_BYTES, sizes[-1] - scan.content.size) if sizes else BLOCK_BYTES):
            scan.content = Prefix(scan.content.size + len(block), crc32(block, scan.content.checksum))
            if sizes and sizes[-1] == scan.content.size:
                sizes.pop()
                if scan.content in candidates:
                    scan.known_prefixes.add(scan.content)
    return scan


def write_tail(path: Path, start: int, known_size: int, end: int, output: IO[bytes]) -> Tail:
    """Write to `output` the bytes of `path` from the line that contains the offset `start`, up to `end`.

    The header lines that are in effect at `start` come first. `known_size` is the offset at which `overlap` ends.
    """
    offset = skipped_line_count = 0
    header_lines: list[bytes] = []
    fields_line = overlap = b""
    for block in _iter_line_blocks(path, end):
        is_skipped = offset + len(block) < start
        split_index = len(block) if is_skipped else block.rfind(b"\n", 0, max(0, start - offset)) + 1
        skipped, rest = block[:split_index], block[split_index:]
        if offset == 0:
            header_lines = _find_header_lines(skipped)
        skipped_line_count += skipped.count(b"\n")
        fields_line = _find_last_fields_line(skipped) or fields_line
        if rest and not output.tell():
            header_lines += [fields_line] if fields_line and header_lines[-1:] != [fields_line] else []
            overlap = b"".join(header_lines)
            output.write(overlap)
            skipped_line_count -= len(header_lines)
        output.write(rest)
        overlap += rest[: max(0, known_size - offset - split_index)]
        offset += len(block)
    output.seek(0)
    return Tail(skipped_line_count, overlap)


def count_skipped_lines(text: bytes, options: ParserOptions) -> LineCounts:
    """Return the counts of the lines of `text` that are not requests."""
    input_file = InputFile("", PeekableStream("", io.BytesIO(text), lambda size: None), lambda: 0, lambda: 0)
    line_counts = LineCounts()
    try:
        for chunk in read_log(TextReader(input_file), options):
            line_counts.merge(chunk.line_counts)
    except NotALogError:
        return LineCounts()
    return line_counts


def _iter_line_blocks(path: Path, end: int) -> Iterator[bytes]:
    """Yield the first `end` decompressed bytes of `path`, in blocks that end at a newline where there is one."""
    for file in iter_input_files([(str(path), path)]):
        stream = io.BufferedReader(file.stream)
        while block := (stream.read(BLOCK_BYTES) + stream.readline(BLOCK_BYTES))[:end]:
            end -= len(block)
            yield block


def _find_header_lines(block: bytes) -> list[bytes]:
    """Return the lines above the first that contains a time: a table's title and header."""
    lines = block.split(b"\n", MAX_TITLE_LINES)[:-1]
    header_count = next((index for index, line in enumerate(lines) if _TIME.search(line)), len(lines))
    return [line + b"\n" for line in lines[:header_count]] if header_count < MAX_TITLE_LINES else []


def _find_last_fields_line(block: bytes) -> bytes:
    if b"#" not in block or (index := block.rfind(FIELDS_DIRECTIVE.encode())) < 0:  # a single byte is found faster
        return b""
    return block[block.rfind(b"\n", 0, index) + 1 : block.find(b"\n", index) + 1]
