"""The Numba kernel of `fast_path`: it splits lines into fields and interns each field's values in one pass."""

import secrets
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.base.kernel import kernel
from webmine.core.logs.intrinsics import BLOCK_BYTES, count_trailing_zeros, load_word, match_byte, multiply_folded
from webmine.core.logs.text import split_lines

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]
Ints = NDArray[np.int64]
Codes = NDArray[np.uint32]
Spans = NDArray[np.int32]

TEXT_FIELDS = ("client_prefix", "hour", "request", "referrer", "agent", "tail")
COMMON_FIELD_COUNT = 3
# The time in UTC is `hour`, read as UTC, plus `seconds`. `number` is the index of the line in its chunk.
NUMERIC_FIELDS = ("number", "seconds", "status", "size")
NUMBER, SECONDS, STATUS, SIZE = range(len(NUMERIC_FIELDS))
NOT_A_NUMBER = -1

QUOTE, NEWLINE, SPACE, BACKSLASH, DASH, PLUS, COLON, CLOSE_BRACKET, ZERO = b'"\n \\-+:]0'
TIMESTAMP_LENGTH, HOUR_PREFIX_LENGTH = len(" [24/Oct/2026:23:30:17 +0000] "), len(" [24/Oct/2026:23")
MIN_LINE_LENGTH = TIMESTAMP_LENGTH + len('a"/" 200 1\n')
PADDING = b"\n" * BLOCK_BYTES  # so that a block can be read at every offset of the last line
SLOT_COUNT = 2**18
MAX_VALUES = SLOT_COUNT * 3 // 4
CODE_MASK = np.uint64(SLOT_COUNT - 1)


@dataclass(frozen=True)
class TokenizedLines:
    """A chunk of lines, with a row of tokens for each line that has the common or combined layout."""

    text: Bytes
    line_offsets: Ints  # the offset in `text` of every line, and of the padding
    numbers: Ints  # by NUMERIC_FIELDS and row
    codes: dict[str, Codes]  # for each of the layout's TEXT_FIELDS, each row's index into its `spans`
    spans: dict[str, Spans]  # the start and end of each distinct value

    def __len__(self) -> int:
        return len(self.line_offsets) - 1

    def get_numeric_columns(self) -> pl.DataFrame:
        return pl.DataFrame(dict(zip(NUMERIC_FIELDS, self.numbers, strict=True)))

    def get_distinct_values(self, field: str) -> pl.Series:
        return self._decode_slices(*self.spans[field].T.astype(np.int64, order="C"))

    def get_remaining_lines(self, parsed_numbers: pl.Series) -> pl.Series:
        """Return the text of every line, with null at `parsed_numbers`."""
        indices = np.delete(np.arange(len(self)), parsed_numbers.to_numpy())
        texts = self._decode_slices(self.line_offsets[indices], self.line_offsets[indices + 1] - 1)
        lines = pl.Series("line", dtype=pl.String).clear(len(self))
        return lines.scatter(indices, texts) if len(indices) else lines

    def _decode_slices(self, starts: Ints, ends: Ints) -> pl.Series:
        output = np.empty(int((ends - starts).sum()) + len(starts), np.uint8)
        _join_slices(self.text, starts, ends, output)
        return split_lines([output.tobytes()]).head(len(starts))


def tokenize_lines(blocks: list[bytes], with_headers: bool, max_line_length: int) -> TokenizedLines | None:
    """Tokenize `blocks` as combined lines if `with_headers`, else as common lines.

    Return None unless most lines have that layout and their distinct values fit in MAX_VALUES.
    """
    text = np.frombuffer(b"\n".join([*blocks, PADDING]), np.uint8)
    fields = TEXT_FIELDS if with_headers else TEXT_FIELDS[:COMMON_FIELD_COUNT]
    # NumPy gives large arrays huge pages, so each row of an oversized one would cost a page fault of 2 MB.
    max_line_count = min(_count_newlines(text), len(text) // MIN_LINE_LENGTH) + 2
    line_offsets, numbers = (
        np.empty(max_line_count, np.int64),
        np.empty((len(NUMERIC_FIELDS), max_line_count), np.int64),
    )
    codes, spans = (
        np.empty((len(fields), max_line_count), np.uint32),
        np.empty((len(fields), min(max_line_count, MAX_VALUES), 2), np.int32),
    )
    value_counts, seeds = np.zeros(len(fields), np.int64), np.frombuffer(secrets.token_bytes(16), np.uint64)
    scratch = np.zeros(SLOT_COUNT, np.uint64), np.empty(6, np.int64)
    line_count, row_count = _scan_lines(
        text, max_line_length, MAX_VALUES, seeds, line_offsets, numbers, codes, spans, value_counts, *scratch
    )
    if line_offsets[line_count] < len(text) - len(PADDING) or row_count * 2 <= line_count:
        return None
    return TokenizedLines(
        text,
        line_offsets[: line_count + 1],
        numbers[:, :row_count],
        {field: codes[index, :row_count] for index, field in enumerate(fields)},
        {field: spans[index, : value_counts[index]] for index, field in enumerate(fields)},
    )


@kernel
def _count_newlines(text: Bytes) -> int:
    count = 0
    for offset in range(0, len(text) - BLOCK_BYTES + 1, BLOCK_BYTES):
        newlines = match_byte(text, offset, NEWLINE)
        while newlines:
            count, newlines = count + 1, newlines & newlines - np.uint64(1)
    return count


@kernel
def _scan_lines(
    text: Bytes,
    max_line_length: int,
    max_values: int,
    seeds: Words,
    line_offsets: Ints,
    numbers: Ints,
    codes: Codes,
    spans: Spans,
    value_counts: Ints,
    slots: Words,
    quote_offsets: Ints,
) -> tuple[int, int]:
    """Fill the arrays from `line_offsets` to `value_counts`, and return the counts of lines and rows.

    `slots` is a hash table with linear probing. An entry is a value's hash with its code plus 1 in place of
    the bits of CODE_MASK, which select its first slot.
    """
    # With a literal 0, Numba would compile each callee twice.
    start = line_count = row_count = value_count = int(np.int64(0))
    while (
        start < len(text) - len(PADDING)
        and line_count < len(line_offsets) - 1
        and value_count < max_values - len(codes)
    ):
        end, quote_count, has_escapes = _find_quotes(text, start, quote_offsets)
        if (
            (quote_count == 2 if len(codes) == COMMON_FIELD_COUNT else quote_count >= 6)
            and not has_escapes
            and end - start <= max_line_length
            and _parse_fixed_fields(text, start, end, quote_count, quote_offsets, numbers[:, row_count])
        ):
            time_start = quote_offsets[0] - TIMESTAMP_LENGTH
            request, referrer, agent = quote_offsets[0] + 1, quote_offsets[2] + 1, quote_offsets[4] + 1
            hour_end, tail = time_start + HOUR_PREFIX_LENGTH, quote_offsets[5] + 1
            field_starts = (start, time_start, request, referrer, agent, tail)
            field_ends = (time_start, hour_end, quote_offsets[1], quote_offsets[3], quote_offsets[5], end)
            for field in range(len(codes)):
                digest = _hash_slice(
                    text, field_starts[field], field_ends[field], seeds[0] + np.uint64(field), seeds[1]
                )
                slot = _find_slot(slots, digest)
                if not slots[slot]:
                    spans[field, value_counts[field], 0] = field_starts[field]
                    spans[field, value_counts[field], 1] = field_ends[field]
                    value_counts[field] += 1
                    slots[slot], value_count = digest & ~CODE_MASK | np.uint64(value_counts[field]), value_count + 1
                codes[field, row_count] = (slots[slot] & CODE_MASK) - np.uint64(1)
            numbers[NUMBER, row_count] = line_count
            row_count += 1
        line_offsets[line_count], start = start, end + 1
        line_count += 1
    line_offsets[line_count] = start
    return line_count, row_count


@kernel
def _find_quotes(text: Bytes, offset: int, quote_offsets: Ints) -> tuple[int, int, bool]:
    """Fill `quote_offsets` for the line at `offset`. Return its end, its quote count, and whether one is escaped."""
    quote_count, has_escapes = 0, False
    while True:
        newlines = match_byte(text, offset, NEWLINE)
        quotes = match_byte(text, offset, QUOTE) & (newlines ^ newlines - np.uint64(1))
        while quotes:
            quote = offset + count_trailing_zeros(quotes)
            if quote_count < len(quote_offsets):
                quote_offsets[quote_count] = quote
            has_escapes |= text[quote - 1] == BACKSLASH
            quote_count, quotes = quote_count + 1, quotes & quotes - np.uint64(1)
        if newlines:
            return offset + count_trailing_zeros(newlines), quote_count, has_escapes
        offset += BLOCK_BYTES


@kernel
def _parse_fixed_fields(text: Bytes, start: int, end: int, quote_count: int, quote_offsets: Ints, row: Ints) -> bool:
    """Write the line's SECONDS, STATUS and SIZE to `row`. Return whether they and the separators are valid."""
    if quote_count > 2:
        end = quote_offsets[2] - 1
        if text[end] != SPACE or quote_offsets[4] != quote_offsets[3] + 2 or text[quote_offsets[3] + 1] != SPACE:
            return False
    status_start, size_start, clock = (
        quote_offsets[1] + len('" '),
        quote_offsets[1] + len('" 200 '),
        quote_offsets[0] - len(":30:17 +0200] "),
    )
    if (
        quote_offsets[0] - TIMESTAMP_LENGTH <= start
        or not 0 < end - size_start < 19
        or text[status_start - 1] != SPACE
        or text[size_start - 1] != SPACE
    ):
        return False
    if text[quote_offsets[0] - TIMESTAMP_LENGTH] != SPACE:  # or the field boundary could split a UTF-8 character
        return False
    minute, second = _parse_integer(text, clock + 1, clock + 3), _parse_integer(text, clock + 4, clock + 6)
    sign, zone = text[clock + 7], _parse_integer(text, clock + 8, clock + 12)
    utc_offset = zone // 100 * 3600 + zone % 100 * 60
    row[SECONDS] = minute * 60 + second + (utc_offset if sign == DASH else -utc_offset)
    row[STATUS], row[SIZE] = _parse_integer(text, status_start, size_start - 1), _parse_integer(text, size_start, end)
    return bool(
        (
            text[clock] == text[clock + 3] == COLON
            and text[clock + 6] == text[clock + 13] == SPACE
            and text[clock + 12] == CLOSE_BRACKET
        )
        and (0 <= minute < 60 and 0 <= second < 60 and 0 <= zone <= 1400 and zone % 100 < 60)
        and (sign == PLUS) | (sign == DASH)
        and row[STATUS] >= 100
        and (row[SIZE] != NOT_A_NUMBER or (end - size_start == 1 and text[size_start] == DASH))
    )


@kernel
def _parse_integer(text: Bytes, start: int, end: int) -> int:
    number = 0
    for offset in range(start, end):
        if not ZERO <= text[offset] <= ZERO + 9:
            return NOT_A_NUMBER
        number = number * 10 + text[offset] - ZERO
    return number


@kernel
def _hash_slice(text: Bytes, start: int, end: int, digest: np.uint64, seed: np.uint64) -> np.uint64:
    """Return the hash that identifies the text. `digest` and `seed` are random, so no collision can be crafted."""
    length = end - start
    while end - start > 16:
        digest = multiply_folded(load_word(text, start) ^ digest, load_word(text, start + 8) ^ seed)
        start += 16
    first_word, last_word = _load_prefix(text, start, end - start), _load_prefix(text, start + 8, end - start - 8)
    digest = multiply_folded(first_word ^ digest, last_word ^ seed)
    return np.uint64(multiply_folded(digest ^ np.uint64(length), seed))


@kernel
def _load_prefix(text: Bytes, offset: int, byte_count: int) -> np.uint64:
    """Return the little-endian word at `offset`, with zeros after its first `byte_count` bytes."""
    half_shift = np.uint64(4 * min(max(byte_count, 0), 8))  # one shift by 64 bits would be undefined
    return np.uint64(load_word(text, offset) & (np.uint64(1) << half_shift << half_shift) - np.uint64(1))


@kernel
def _find_slot(slots: Words, digest: np.uint64) -> np.uint64:
    """Return the index of the entry of `digest`, or else of the empty one that it should get."""
    slot = digest & CODE_MASK
    while slots[slot] and (slots[slot] ^ digest) > CODE_MASK:
        slot = slot + np.uint64(1) & CODE_MASK
    return slot


@kernel
def _join_slices(text: Bytes, starts: Ints, ends: Ints, output: Bytes) -> None:
    """Copy the slices of `text` to `output`, each followed by a newline."""
    offset = 0
    for index in range(len(starts)):
        start, length = starts[index], ends[index] - starts[index]
        for step in range(length):
            output[np.uint64(offset + step)] = text[np.uint64(start + step)]
        offset += length + 1
        output[offset - 1] = NEWLINE
