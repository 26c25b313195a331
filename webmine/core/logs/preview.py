"""Previewing how the first lines of a log are parsed."""

import io
from dataclasses import dataclass, field

import polars as pl

from webmine.core.base import limits
from webmine.core.logs.addresses import normalize_addresses
from webmine.core.logs.constants import EMPTY_VALUES
from webmine.core.logs.fields import resolve_fields
from webmine.core.logs.files import InputFile
from webmine.core.logs.formats.custom import compile_custom_formats
from webmine.core.logs.formats.tables import TABLE_FORMAT_NAME, split_header
from webmine.core.logs.options import ParserOptions
from webmine.core.logs.parser import ParsedSection
from webmine.core.logs.reader import DateOrderResolver
from webmine.core.logs.sections import SectionSplitter
from webmine.core.logs.streams import PeekableStream
from webmine.core.logs.text import TextReader
from webmine.core.logs.times import AmbiguousDateError

SAMPLE_NAME = "the sample"
MAX_LINES = 20
MAX_SAMPLE_CHARACTERS = 2 * limits.MAX_LINE_LENGTH - 1
PREVIEW_FIELDS = ("time", "client", "method", "host", "url", "status", "referrer", "agent")


@dataclass(frozen=True)
class PreviewLine:
    text: str
    format: str = ""  # the name of the format that parsed it
    skip_reason: str = ""  # set if no format parsed it
    fields: dict[str, str] = field(default_factory=dict)  # keyed by PREVIEW_FIELDS; empty for a skipped line


@dataclass(frozen=True)
class Preview:
    lines: list[PreviewLine]
    columns: list[str]  # a table's column names, as choices for the column options
    error: str = ""  # applies to the whole sample, such as an ambiguous date order


def build_preview(sample_text: str, options: ParserOptions) -> Preview:
    """Parse `sample_text` with `options`. The result is not redacted, so it must never be stored."""
    source = io.BytesIO(sample_text[:MAX_SAMPLE_CHARACTERS].encode(errors="replace"))
    text = TextReader(
        InputFile(
            SAMPLE_NAME,
            PeekableStream(SAMPLE_NAME, source, on_read=lambda _: None),
            get_progress=lambda: 1,
            estimate_total_bytes=lambda: 0,
        )
    )
    splitter, error_message = SectionSplitter(text, options), ""
    parsed_sections = [ParsedSection(section, compile_custom_formats(options.log_format)) for section in splitter]
    try:
        list(DateOrderResolver(SAMPLE_NAME, options.dates).resolve_sections(parsed_sections))
    except AmbiguousDateError as error:
        error_message = str(error)
    lines = [line for parsed_section in parsed_sections for line in _build_lines(parsed_section)]
    return Preview(lines[:MAX_LINES], splitter.column_names or _list_column_numbers(lines), error_message)


def _build_lines(parsed_section: ParsedSection) -> list[PreviewLine]:
    texts = parsed_section.section.lines.head(MAX_LINES).to_list()
    lines: dict[int, PreviewLine] = {}
    for reason, numbers in parsed_section.skipped_lines:
        lines |= {
            number: PreviewLine(texts[number], skip_reason=reason.label) for number in numbers if number < MAX_LINES
        }
    for format_name, requests in parsed_section.requests:
        for row in _format_requests(requests.filter(pl.col("number") < MAX_LINES)).iter_rows(named=True):
            fields = {name: row[name] for name in PREVIEW_FIELDS if row.get(name) not in (None, *EMPTY_VALUES)}
            lines[row["number"]] = PreviewLine(texts[row["number"]], format_name, fields=fields)
    return [lines[number] for number in sorted(lines)]


def _format_requests(requests: pl.DataFrame) -> pl.DataFrame:
    if requests.is_empty():
        return requests
    requests = resolve_fields(requests)
    zone = pl.when(~pl.col("local")).then(pl.lit(" UTC")).fill_null("")
    client = normalize_addresses(requests["client"].cast(pl.String))
    requests = requests.with_columns(
        time=pl.col("time").dt.to_string("%Y-%m-%d %H:%M:%S") + zone,
        client=pl.coalesce(pl.col("^visitor$").cast(pl.String), client),
    )
    return requests.select("number", *(pl.col(name).cast(pl.String) for name in PREVIEW_FIELDS if name in requests))


def _list_column_numbers(lines: list[PreviewLine]) -> list[str]:
    """Return the column numbers of a table without a header, or an empty list if `lines` are not a table."""
    widths = [len(split_header(line.text)[1]) for line in lines if line.format in ("", TABLE_FORMAT_NAME) and line.text]
    width = min(widths[-3:], default=0)
    return [str(number) for number in range(1, width + 1)] if width >= 3 else []
