"""Reading one log file of any format into typed requests and counts of the skipped lines."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import polars as pl

from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.base.outcomes import MAX_SAMPLE_LINES, LineCounts, Outcome, Reason
from webmine.core.base.threads import map_in_threads
from webmine.core.logs import field_names, line_redaction
from webmine.core.logs.constants import MONTH_FIRST
from webmine.core.logs.formats import tables
from webmine.core.logs.formats.custom import compile_custom_formats
from webmine.core.logs.options import ParserOptions
from webmine.core.logs.parser import ParsedSection
from webmine.core.logs.sections import SectionSplitter
from webmine.core.logs.text import TextReader
from webmine.core.logs.times import AmbiguousDateError

DEFAULT_OPTIONS = ParserOptions()
_UNSUPPORTED_FILE_TYPES = {
    b"PK\x03\x04": "it is a spreadsheet or a document. Save its table as CSV or .xlsx",
    b"\xd0\xcf\x11\xe0": "it is a spreadsheet or a document. Save its table as CSV or .xlsx",
    b"7z\xbc\xaf": "it is a 7z archive. Unpack it first",
    b"Rar!": "it is a RAR archive. Unpack it first",
}
_REASONS_WITHOUT_SAMPLES = (Reason.BLANK, Reason.CONTINUATION, Reason.FUTURE, Reason.EVENT, Reason.SUBREQUEST)
_NO_REQUEST = "no line of it is a request in a format that webmine knows"


class NotALogError(UserError):
    def __init__(self, file_name: str, reason: str = _NO_REQUEST) -> None:
        super().__init__(f"{file_name} is not an access log: {reason}.")
        self.reason = reason


@dataclass
class ParsedChunk:
    """The result of parsing one section."""

    requests: list[pl.DataFrame] = field(default_factory=list)  # with the columns of `fields.cast_fields`
    format_counts: Counter[str] = field(default_factory=Counter)
    line_counts: LineCounts = field(default_factory=LineCounts)  # of the skipped lines


def read_log(text: TextReader, options: ParserOptions = DEFAULT_OPTIONS) -> Iterator[ParsedChunk]:
    """Yield the parsed chunks of `text`.

    Raise NotALogError if no request occurs within MAX_PREAMBLE_LENGTH characters, and AmbiguousDateError at the
    end of the file if the date order is unknown.
    """
    input_file, splitter = text.input_file, SectionSplitter(text, options)
    if reason := _UNSUPPORTED_FILE_TYPES.get(input_file.stream.head[:4]):
        raise NotALogError(input_file.name, reason)
    parsed_sections = _require_requests(splitter, _parse_in_parallel(splitter, options))
    return map(_build_chunk, DateOrderResolver(input_file.name, options.dates).resolve_sections(parsed_sections))


def describe_encoding_errors(line_counts: LineCounts) -> str:
    """Return the note for a file with rows that are not valid UTF-8, or an empty string."""
    if not (row_count := line_counts.by_reason[Reason.BAD_ENCODING.name]):
        return ""
    return (
        f"The file's encoding is not UTF-8, so {row_count:,} of its rows could not be read. "
        "Save it as “CSV UTF-8” and import it again to add them."
    )


def _parse_in_parallel(splitter: SectionSplitter, options: ParserOptions) -> Iterator[tuple[ParsedSection, int]]:
    """Yield each parsed section in file order, with the number of characters up to its end."""
    custom_formats = compile_custom_formats(options.log_format)
    sections_with_offsets = ((section, splitter.character_count) for section in splitter)
    return map_in_threads(lambda item: (ParsedSection(item[0], custom_formats), item[1]), sections_with_offsets)


def _require_requests(
    splitter: SectionSplitter, results: Iterable[tuple[ParsedSection, int]]
) -> Iterator[ParsedSection]:
    """Yield the sections of `results`, and raise NotALogError if they contain no request."""
    has_requests, reasons = False, set()
    for parsed_section, character_count in results:
        has_requests |= bool(parsed_section.requests)
        reasons |= {reason for reason, numbers in parsed_section.skipped_lines if len(numbers)}
        if not has_requests and character_count >= limits.MAX_PREAMBLE_LENGTH:
            raise NotALogError(splitter.text.input_file.name, _explain_rejection(splitter, reasons))
        yield parsed_section
    if not has_requests and any(reason.outcome is Outcome.UNREADABLE or reason is Reason.EVENT for reason in reasons):
        raise NotALogError(splitter.text.input_file.name, _explain_rejection(splitter, reasons))


def _explain_rejection(splitter: SectionSplitter, reasons: set[Reason]) -> str:
    if Reason.BAD_ENCODING in reasons:
        return "its encoding is not UTF-8. Save it as “CSV UTF-8”"
    if Reason.BAD_TIME in reasons:
        return "its times cannot be read. Each needs a day, a year and a time of day"
    if Reason.EVENT in reasons:
        return "none of its events is a page view. If they all are, name them “page_view” or remove the event column"
    missing_fields = field_names.list_missing_fields(
        tables.find_field_indices(splitter.column_names, splitter.column_overrides)
    )
    if len(missing_fields) == 1:
        return f"as a table, it has no column with a usual name for the {missing_fields[0]}. Pick its columns"
    if splitter.header_format is not None:
        return "no row under its header has a visitor, a time and a page in the header's columns"
    return _NO_REQUEST


def _build_chunk(parsed_section: ParsedSection) -> ParsedChunk:
    chunk = ParsedChunk()
    for format_name, requests in parsed_section.requests:
        chunk.requests.append(requests)
        chunk.format_counts[format_name] += len(requests)
    for reason, numbers in parsed_section.skipped_lines:
        sample_numbers = [] if reason in _REASONS_WITHOUT_SAMPLES else numbers.head(MAX_SAMPLE_LINES).to_list()
        lines = (parsed_section.section.lines[number] for number in sample_numbers)
        samples = [line_redaction.redact_line(line, is_heading=reason is Reason.HEADING) for line in lines]
        chunk.line_counts.add(reason.name, len(numbers), samples)
    return chunk


class DateOrderResolver:
    """Determines for a whole file whether a date such as 01/02/2026 has the day or the month first.

    A date that is valid in only one order takes precedence over `configured_order`.
    """

    def __init__(self, file_name: str, configured_order: str | None) -> None:
        self.file_name, self.configured_order = file_name, configured_order
        self.observed_orders: set[str] = set()
        self.applied_orders: set[str] = set()
        self.ambiguous_example = ""

    def resolve_sections(self, parsed_sections: Iterable[ParsedSection]) -> Iterator[ParsedSection]:
        """Yield `parsed_sections` with the order applied, buffering them while it is unknown.

        Raise AmbiguousDateError at the end if the order is still unknown, or if a later date contradicts it.
        """
        buffer: list[ParsedSection] = []
        for parsed_section in parsed_sections:
            for _, requests in parsed_section.requests:
                self._record_evidence(requests)
            buffer.append(parsed_section)
            order = next(iter(self.observed_orders)) if len(self.observed_orders) == 1 else self.configured_order
            if order or not self.ambiguous_example:
                for section in buffer:
                    section.requests = [
                        (name, self._apply_order(requests, order)) for name, requests in section.requests
                    ]
                    section.drop_future_requests()
                yield from buffer
                buffer = []
        has_conflict = (
            self.applied_orders - self.observed_orders
            if len(self.observed_orders) == 1
            else self.observed_orders and self.applied_orders - {self.configured_order}
        )
        if buffer or has_conflict:
            raise AmbiguousDateError(self.file_name, self.ambiguous_example)

    def _record_evidence(self, requests: pl.DataFrame) -> None:
        if "order" in requests:
            self.observed_orders |= set(requests["order"].drop_nulls().unique())
        if "ambiguous_text" in requests and not self.ambiguous_example:
            self.ambiguous_example = next(iter(requests["ambiguous_text"].drop_nulls()), "")

    def _apply_order(self, requests: pl.DataFrame, order: str | None) -> pl.DataFrame:
        if "month_first_time" in requests and order:
            self.applied_orders.add(order)
            if order == MONTH_FIRST:
                requests = requests.with_columns(time=pl.coalesce("month_first_time", "time"))
        temporary_columns = [name for name in ("order", "month_first_time", "ambiguous_text") if name in requests]
        return requests.drop(temporary_columns) if temporary_columns else requests
