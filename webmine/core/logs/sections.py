"""Splitting a file into sections at its header lines, each of which declares the format of the following lines."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from webmine.core.base import limits
from webmine.core.base.threads import map_in_threads
from webmine.core.logs import fast_path, field_names, wrappers
from webmine.core.logs.formats import tables
from webmine.core.logs.formats.delimited import FIELDS_DIRECTIVE, DelimitedFormat, build_w3c_format
from webmine.core.logs.options import ParserOptions
from webmine.core.logs.text import TextChunk, TextReader, split_lines

MAX_TITLE_LINES = 50  # above a table's header
MAX_ROW_LINES = 200  # in one row with line breaks in its cells
INFERENCE_LINES = 500  # the lines whose values identify columns with unknown names
MAX_HEADER_CANDIDATES = 200  # distinct lines per chunk

_LINE = pl.col("line")
# Every request has a time and no header has one. The cheapest conditions come first, and null out most lines.
_NO_LEADING_DIGIT = pl.when((_LINE < "0") | (_LINE > ":")).then(_LINE)
_NO_COLON = pl.when(~_NO_LEADING_DIGIT.str.contains(":", literal=True) | (pl.col("row") < MAX_TITLE_LINES)).then(_LINE)
_NO_TIME = pl.when(~_NO_COLON.str.contains(r"[0-9][./:-][0-9]|[0-9]{5}")).then(_LINE)
_MAY_BE_HEADER = _LINE.str.contains(FIELDS_DIRECTIVE, literal=True) | _NO_TIME.str.contains(r"[\t;,|]")


@dataclass
class Section:
    """Consecutive lines of one file that can be parsed independently of the others."""

    lines: pl.Series
    header_format: DelimitedFormat | None = None
    header_rows: list[int] = field(default_factory=list)  # the indices of a table's header lines
    is_file_start: bool = False
    lacks_final_newline: bool = False  # its last line is the file's last, and has no newline
    is_truncated: bool = False  # and the compressed or archived data ends prematurely
    fast_path_requests: pl.DataFrame | None = None  # their lines are null in `lines`


class SectionSplitter:
    """Iterates over the sections of `text`, and tracks the header that is in effect."""

    def __init__(self, text: TextReader, options: ParserOptions) -> None:
        self.text, self.column_overrides = text, options.column_overrides
        self.has_format_options = bool(options.column_overrides or options.log_format)
        self.header_format: DelimitedFormat | None = None
        self.character_count = 0  # the `TextChunk.character_count` of the latest section
        # From the first line that most resembles a table's header, even if it lacks a required column.
        self.column_names: list[str] = []

    def __iter__(self) -> Iterator[Section]:
        open_row = None
        chunks = map_in_threads(self._try_fast_path, self.text.iter_chunks(limits.MAX_LINE_LENGTH))
        for chunk_index, (chunk, result) in enumerate(chunks):
            self.character_count, is_file_start = chunk.character_count, chunk_index == 0
            if result and not self._has_header(result.remaining_lines, is_file_start):
                yield Section(result.remaining_lines, is_file_start=is_file_start, fast_path_requests=result.requests)
                continue
            lines = split_lines(chunk.blocks) if open_row is None else pl.concat([open_row, split_lines(chunk.blocks)])
            sections = self._split_at_headers(lines, is_file_start)
            open_row = None if chunk.is_last else _pop_open_row(sections[-1])
            sections[-1].lacks_final_newline = chunk.lacks_final_newline
            sections[-1].is_truncated = chunk.lacks_final_newline and self.text.is_truncated
            yield from sections

    def _try_fast_path(self, chunk: TextChunk) -> tuple[TextChunk, fast_path.FastPathResult | None]:
        """This runs ahead on other threads, so the result is valid only if no header turns out to apply to `chunk`."""
        is_eligible = (
            not (self.has_format_options or chunk.lacks_final_newline)
            and self.text.input_file.estimate_total_bytes() >= fast_path.MIN_IMPORT_BYTES
        )
        return chunk, fast_path.parse_if_combined(chunk.blocks) if is_eligible else None

    def _has_header(self, lines: pl.Series, is_file_start: bool) -> bool:
        """Return whether a header is in effect, or is among `lines`."""
        return bool(self.header_format or (lines.count() and self._find_headers(lines, is_file_start)))

    def _split_at_headers(self, lines: pl.Series, is_file_start: bool) -> list[Section]:
        headers = self._find_headers(lines, is_file_start)
        if is_file_start and not headers and self.column_overrides:
            candidates = (
                tables.build_headerless_format(line, self.column_overrides)
                for line in _drop_long_lines(lines.head(MAX_TITLE_LINES))
            )
            self.header_format = max(filter(None, candidates), key=lambda table: table.min_column_count, default=None)
        if is_file_start and not headers and not self.header_format:
            headers = self._infer_header(lines)
        starts: list[tuple[int, DelimitedFormat | None]] = [(0, self.header_format)]
        for row, header in headers:
            if len(starts) == 1 and is_file_start and row < MAX_TITLE_LINES and self.header_format is None:
                starts[0] = (0, header)
            elif _get_layout(header) != _get_layout(self.header_format):
                starts.append((row, header))
            self.header_format = header
        ends = [row for row, _ in starts[1:]] + [len(lines)]
        sections = []
        for (start, header), end in zip(starts, ends, strict=True):
            header_lines = [lines[row] for row, _ in headers if start <= row < end] if _is_table(header) else []
            sections.append(_build_section(lines[start:end], header, set(header_lines), is_file_start and start == 0))
        return sections

    def _infer_header(self, lines: pl.Series) -> list[tuple[int, DelimitedFormat | None]]:
        """Return the index and format of the line with `column_names`, if the values below identify its columns."""
        head = _drop_long_lines(lines.head(INFERENCE_LINES)) if self.column_names else []
        for index, line in enumerate(head[:MAX_TITLE_LINES]):
            if tables.split_header(line)[1] == self.column_names:
                overrides = tables.infer_overrides(line, head[index + 1 :])
                return [(lines.index_of(line) or 0, tables.build_table_format(line, overrides))] if overrides else []
        return []

    def _find_headers(self, lines: pl.Series, is_file_start: bool) -> list[tuple[int, DelimitedFormat | None]]:
        """Return the index and format of each header in `lines`. A `#Fields` line of another kind of log has None."""
        rows = lines.to_frame().with_row_index("row").filter(_MAY_BE_HEADER)
        if rows.is_empty():
            return []
        formats: dict[str, DelimitedFormat | None] = {}
        for text in _drop_long_lines(rows["line"].unique(maintain_order=True).head(MAX_HEADER_CANDIDATES)):
            if FIELDS_DIRECTIVE in text:
                directive = text if text.startswith(FIELDS_DIRECTIVE) else wrappers.unwrap_line(text)
                formats |= {text: build_w3c_format(directive)} if directive.startswith(FIELDS_DIRECTIVE) else {}
            elif table := tables.build_table_format(text, self.column_overrides):
                formats[text] = table
                self.column_names = self.column_names if self.header_format else list(table.column_names)
            elif is_file_start:
                self.column_names = max(self.column_names, tables.split_header(text)[1], key=_score_header)
        return [(row, formats[text]) for row, text in rows.filter(_LINE.is_in(list(formats))).iter_rows()]


def _drop_long_lines(lines: pl.Series) -> list[str]:
    return [line for line in lines if len(line) <= limits.MAX_LINE_LENGTH]


def _score_header(column_names: list[str]) -> tuple[int, int]:
    """Return the numbers of known and of non-empty `column_names`."""
    return sum(field_names.find_field(name) is not None for name in column_names), sum(map(bool, column_names))


def _get_layout(header: DelimitedFormat | None) -> object:
    return header and (header.separator, header.column_names)


def _is_table(header: DelimitedFormat | None) -> bool:
    return header is not None and header.name == tables.TABLE_FORMAT_NAME


def _build_section(
    lines: pl.Series, header: DelimitedFormat | None, header_lines: set[str], is_file_start: bool
) -> Section:
    if header is None or not _is_table(header):
        return Section(lines, header, is_file_start=is_file_start)
    lines = tables.join_multiline_rows(lines, header)
    header_rows = lines.is_in(list(header_lines)).arg_true().to_list() if header_lines else []
    return Section(lines, header, header_rows, is_file_start)


def _pop_open_row(section: Section) -> pl.Series | None:
    """Remove and return the last lines of `section` if they start a row that may continue in the next chunk."""
    if not _is_table(section.header_format):
        return None
    last_lines = section.lines.tail(MAX_ROW_LINES)
    open_indices = tables.has_unbalanced_quotes(last_lines).arg_true()
    if open_indices.is_empty():
        return None
    open_row = last_lines[open_indices[0] :]
    section.lines = section.lines.head(len(section.lines) - len(open_row))
    return open_row.str.split("\n").explode()
