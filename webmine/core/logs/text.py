"""Decoding a file's bytes into chunks of complete lines."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
import webencodings

from webmine.core.base import limits
from webmine.core.logs.files import InputFile

READ_BYTES = 128 * 1024
CHUNK_CHARACTERS = 16 * 1024**2
ANSI_COLOUR = r"\x1b\[[0-9;]*m"
JSON_DOCUMENT_START = re.compile(r'\s*(?:\[\s*\{\s*|\{[ \t]*[\r\n]\s*)"')
_QUOTE, _OPEN_BRACE, _CLOSE_BRACE = b'"{}'
NUL_RUN = re.compile(r"\n?\0{4,}\n?")


class TextChunk(NamedTuple):
    blocks: list[bytes]  # UTF-8 strings, each of one or more complete lines without the final newline
    character_count: int  # in the complete chunks of the file, up to and including this one
    is_last: bool = False
    lacks_final_newline: bool = False  # it is the last, and its last line has no newline


class TextReader:
    """Reads the lines of `input_file` in chunks of about CHUNK_CHARACTERS."""

    def __init__(self, input_file: InputFile) -> None:
        self.input_file = input_file

    @property
    def is_truncated(self) -> bool:
        """Whether the compressed or archived data ends prematurely, as after an interrupted download."""
        return self.input_file.stream.is_truncated

    def iter_lines(self, max_line_length: int) -> Iterator[pl.Series]:
        return (split_lines(chunk.blocks) for chunk in self.iter_chunks(max_line_length))

    def iter_chunks(self, max_line_length: int) -> Iterator[TextChunk]:
        """A line of over `max_line_length` characters may be shortened, but remains longer than that."""
        blocks, chunk_size, character_count, partial_line = [], 0, 0, ""
        for block in self._decode_blocks():
            chunk_size += len(block)
            if _has_control_characters(block) or _has_control_characters(partial_line):
                block, partial_line = _clean_text(partial_line + block), ""
            last_newline = block.rfind("\n")
            if last_newline >= 0:
                blocks.append((partial_line + block[:last_newline]).encode())
                partial_line = ""
            partial_line = (partial_line + block[last_newline + 1 :])[: max_line_length + 1]
            if chunk_size >= CHUNK_CHARACTERS:
                character_count += chunk_size
                yield TextChunk(blocks, character_count)
                blocks, chunk_size = [], 0
        if partial_line:
            blocks.append(partial_line.removesuffix("\r").encode())
        yield TextChunk(blocks, character_count, True, partial_line[-1:] not in ("", "\r"))

    def _decode_blocks(self) -> Iterator[str]:
        byte_blocks = iter(lambda: self.input_file.stream.read(READ_BYTES), b"")
        # A log that was truncated while the server retained its file offset starts with that many NULs.
        blocks = (block for block in webencodings.iter_decode(byte_blocks, "utf-8")[0] if block.strip("\0"))
        first_block = next(blocks, "")
        all_blocks = itertools.chain([first_block], blocks)
        return _convert_to_json_lines(all_blocks) if JSON_DOCUMENT_START.match(first_block) else all_blocks


def _has_control_characters(text: str) -> bool:
    return "\r" in text or "\0" in text or "\x1b" in text


def _clean_text(text: str) -> str:
    """Normalize line endings to LF, and remove NULs and ANSI colour codes."""
    if "\r" in text:
        trailing_return = "\r" if text.endswith("\r") else ""  # its LF may start the next block
        text = text.removesuffix("\r").replace("\r\n", "\n").replace("\r", "\n") + trailing_return
    if "\0" in text:  # after a crash, a run of NULs often replaces the end of a line
        text = NUL_RUN.sub("\n", text.lstrip("\0")).replace("\0", "")
    return re.sub(ANSI_COLOUR, "", text) if "\x1b" in text else text


def split_lines(blocks: list[bytes]) -> pl.Series:
    lines = pl.first().cast(pl.String).str.split("\n").explode()
    return pl.Series("line", blocks, pl.Binary).to_frame().select(lines).to_series()


def _convert_to_json_lines(blocks: Iterable[str]) -> Iterator[str]:
    """Convert `blocks` of a JSON array, or of indented objects, to one object per line."""
    remainder = b""
    for block in blocks:
        lines, remainder = _split_json_objects(remainder + block.encode())
        if len(remainder) > limits.MAX_LINE_LENGTH:
            lines, remainder = lines + remainder + b"\n", b""
        yield lines.decode()
    yield remainder.strip(b"[], \t\r\n").decode()


def _split_json_objects(text: bytes) -> tuple[bytes, bytes]:
    """Return the complete top-level objects in `text`, one per line, and the text after the last one."""
    text = text.replace(b"\n", b" ").replace(b"\r", b" ")
    codes = np.frombuffer(text.replace(b"\\\\", b"..").replace(b'\\"', b".."), np.uint8)
    offsets = np.flatnonzero((codes == _QUOTE) | (codes == _OPEN_BRACE) | (codes == _CLOSE_BRACE))
    in_string = np.cumsum(codes[offsets] == _QUOTE) % 2 == 1
    brace_offsets = offsets[~in_string & (codes[offsets] != _QUOTE)]
    is_opening = codes[brace_offsets] == _OPEN_BRACE
    depth = np.cumsum(np.where(is_opening, 1, -1))
    starts, ends = (
        brace_offsets[is_opening & (depth == 1)].tolist(),
        (brace_offsets[~is_opening & (depth == 0)] + 1).tolist(),
    )
    objects = [text[start:end] + b"\n" for start, end in zip(starts, ends, strict=False)]
    return b"".join(objects), text[ends[-1] :] if ends else text
