"""Assigning each line of a section to the format that parses it, or to a reason for skipping it."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import polars as pl

from webmine.core.base import limits
from webmine.core.base.outcomes import Reason
from webmine.core.logs import wrappers
from webmine.core.logs.fields import cast_fields
from webmine.core.logs.formats.base import LogFormat
from webmine.core.logs.formats.builtin import COMBINED, JSON_FORMATS, TEXT_FORMATS
from webmine.core.logs.sections import Section

MAX_TITLE_LINES = 5
SAMPLE_CHARACTERS = 2_000
MAX_TRUNCATED_SHARE = 0.02  # common lines that are more frequent than this are not truncated combined lines
NO_BREAK_SPACE = "\u00a0"  # occurs in lines copied from a web page or an e-mail

_LINE, _NUMBER = pl.col("line"), pl.col("number")
# A row whose first cell is a spreadsheet's error value, such as `#N/A` or `#REF!`, is not a comment.
_IS_COMMENT = _LINE.str.starts_with("#") & ~_LINE.str.contains("^#(?:N/A|[A-Z/0]+[!?])")
_EARLY_SKIP_CONDITIONS = {
    Reason.BLANK: _LINE == "",
    Reason.TOO_LONG: _LINE.str.len_bytes() > limits.MAX_LINE_LENGTH,
    Reason.HEADING: _IS_COMMENT,
}


class ParsedSection:
    """The requests and skipped lines of `section`. A line's `number` is its index in the section."""

    def __init__(self, section: Section, custom_formats: Sequence[LogFormat]) -> None:
        self.section = section
        # Pairs of a format name and its rows: `number` and the columns of `fields.cast_fields`.
        self.requests: list[tuple[str, pl.DataFrame]] = []
        self.skipped_lines: list[tuple[Reason, pl.Series]] = []  # line numbers by reason
        self._bad_time_numbers: list[pl.Series] = []
        if section.fast_path_requests is not None and len(section.fast_path_requests):
            self.requests.append((COMBINED.name, section.fast_path_requests))
        self._remaining = section.lines.to_frame("line").with_row_index("number").drop_nulls()
        if self._remaining.is_empty():
            return
        self._skip_non_data_lines()
        declared_formats = [*custom_formats, *filter(None, [section.header_format])]
        self._parse_layers(declared_formats)
        if self._remaining["line"].str.contains(NO_BREAK_SPACE, literal=True).any():
            self._remaining = self._remaining.with_columns(_LINE.str.replace_all(NO_BREAK_SPACE, " ", literal=True))
            self._parse_layers(declared_formats)
        self._drop_truncated_requests()
        self._skip_remaining_lines()

    def drop_future_requests(self) -> None:
        """Count requests dated over MAX_FUTURE_DAYS ahead as unreadable. Call it after the date order is resolved."""
        is_future = pl.col("time") > datetime.now(UTC) + timedelta(days=limits.MAX_FUTURE_DAYS)
        remaining = []
        for format_name, requests in self.requests:
            mask = requests.select(is_future).to_series()
            if mask.any():
                self.skipped_lines.append((Reason.FUTURE, requests["number"].filter(mask)))
                requests = requests.filter(~mask)
            if len(requests):
                remaining.append((format_name, requests))
        self.requests = remaining

    def _skip_non_data_lines(self) -> None:
        if self.section.header_rows:
            self._skip_lines(Reason.HEADING, _NUMBER.is_in(self.section.header_rows) & (_LINE != ""))
        if self.section.is_truncated:
            self._skip_lines(Reason.CUT_OFF, _NUMBER.eq(len(self.section.lines) - 1))
        self._skip_by_conditions(_EARLY_SKIP_CONDITIONS)

    def _parse_layers(self, declared_formats: list[LogFormat]) -> None:
        """Try `declared_formats` (custom and header) at each wrapper layer, then the built-in ones at the innermost."""
        for _ in range(wrappers.MAX_LAYERS):
            self._try_formats(declared_formats)
            inner_lines = wrappers.unwrap_layer(self._remaining) if len(self._remaining) else None
            if inner_lines is None:
                break
            self._remaining = wrappers.join_fragments(inner_lines) if "is_partial" in inner_lines else inner_lines
            if len(self._remaining) < len(inner_lines):
                fragments = inner_lines.join(self._remaining, "number", "anti")
                self.skipped_lines.append((Reason.CONTINUATION, fragments["number"]))
        if self._remaining.is_empty():
            return
        # The middle line only determines the order in which formats are tried.
        sample = self._remaining["line"][len(self._remaining) // 2][:SAMPLE_CHARACTERS]
        if sample.lstrip().startswith("{"):
            self._try_formats([*JSON_FORMATS, *TEXT_FORMATS])
            return
        likely_format = next((candidate for candidate in TEXT_FORMATS if re.search(candidate.signature, sample)), None)
        self._try_formats(sorted(TEXT_FORMATS, key=lambda candidate: candidate is not likely_format))
        if len(self._remaining) and self._remaining["line"].str.contains(r"^\s*\{").any():
            self._try_formats(JSON_FORMATS)

    def _try_formats(self, formats: Sequence[LogFormat]) -> None:
        for log_format in formats:
            if len(self._remaining) and len(fields := log_format.parse(self._remaining["line"])):
                self._add_requests(log_format.name, fields)

    def _add_requests(self, format_name: str, fields: pl.DataFrame) -> None:
        """Move the lines of `fields` from `_remaining` to `requests` or `skipped_lines`, unless they are invalid."""
        is_one_to_one = (
            len(fields) == len(self._remaining) and (fields["row"] == pl.int_range(len(fields), eager=True)).all()
        )
        lines = self._remaining if is_one_to_one else self._remaining[fields["row"]]
        if "skip_reason" in fields and fields["skip_reason"].count():
            is_skipped = fields["skip_reason"].is_not_null()
            skipped_rows = lines.select("number", fields["skip_reason"]).filter(is_skipped)
            self.skipped_lines += [
                (Reason[name], rows["number"])
                for (name,), rows in skipped_rows.group_by("skip_reason", maintain_order=True)
            ]
            self._remaining = self._remaining.filter(~_NUMBER.is_in(skipped_rows["number"].implode()))
            fields, lines = fields.filter(~is_skipped), lines.filter(~is_skipped)
            if fields.is_empty():
                return
        if "time" not in fields or fields["time"].has_nulls():
            prefix_times = lines["prefix_time"] if "prefix_time" in lines else pl.lit(None, pl.String)
            fields = fields.with_columns(time=pl.coalesce(pl.col("^time$"), prefix_times))
        requests = cast_fields(fields).hstack([lines["number"]])
        is_valid = requests.drop_in_place("is_valid")
        if requests["time"].has_nulls():
            self._bad_time_numbers.append(requests["number"].filter(is_valid & requests["time"].is_null()))
            is_valid &= requests["time"].is_not_null()
        if not is_valid.all():
            requests = requests.filter(is_valid)
        if is_one_to_one and len(requests) == len(self._remaining):
            self._remaining = self._remaining.clear()
        else:
            self._remaining = self._remaining.filter(~_NUMBER.is_in(requests["number"].implode()))
        if len(requests):
            self.requests.append((format_name, requests))

    def _drop_truncated_requests(self) -> None:
        """Skip truncated combined lines, which parse as common lines.

        Such a line has fewer parts than its predecessor, and is the file's last or is isolated among longer lines.
        """
        part_counts = [requests[["number", "part_count"]] for _, requests in self.requests if "part_count" in requests]
        if not part_counts or (lines := pl.concat(part_counts))["part_count"].min() == lines["part_count"].max():
            return
        part_count = pl.col("part_count")
        is_common = part_count == 0
        is_isolated = is_common & (part_count.shift(-1, fill_value=1) > 0) & (is_common.mean() <= MAX_TRUNCATED_SHARE)
        is_unterminated = _NUMBER.eq(len(self.section.lines) - 1) & self.section.lacks_final_newline
        is_truncated = (part_count < part_count.shift(1)) & (is_isolated | is_unterminated)
        truncated_numbers = lines.sort("number").filter(is_truncated)["number"]
        self.skipped_lines.append((Reason.CUT_OFF, truncated_numbers))
        filtered_requests = (
            (format_name, requests.filter(~_NUMBER.is_in(truncated_numbers.implode())))
            for format_name, requests in self.requests
        )
        self.requests = [(format_name, requests) for format_name, requests in filtered_requests if len(requests)]

    def _skip_remaining_lines(self) -> None:
        if self._remaining.is_empty():
            return
        first_request = min((requests["number"][0] for _, requests in self.requests), default=0)
        title_count = min(first_request, MAX_TITLE_LINES) if self.section.is_file_start else 0
        # Text above the first request is a title, unless it resembles a line fragment or an error message.
        is_title = (title_count > _NUMBER) & ~_LINE.str.contains(r'"|[0-9]:[0-9]{2}:[0-9]{2}')
        if self.section.is_file_start and self.section.header_rows:
            is_title = _NUMBER.lt(self.section.header_rows[0])
        conditions = {
            Reason.BLANK: _LINE.str.contains(r'^(?:[\s,;|]|"")*$'),
            Reason.HEADING: _IS_COMMENT | _LINE.str.starts_with("```") | is_title,
        }
        if self.section.lacks_final_newline and self.requests:
            conditions[Reason.CUT_OFF] = _NUMBER.eq(len(self.section.lines) - 1)
        if self._bad_time_numbers:
            conditions[Reason.BAD_TIME] = _NUMBER.is_in(pl.concat(self._bad_time_numbers).implode())
        self._skip_by_conditions(conditions | {Reason.NO_REQUEST: _LINE.is_not_null()})

    def _skip_by_conditions(self, conditions: dict[Reason, pl.Expr]) -> None:
        """Skip each remaining line for the first reason in `conditions` that it meets, if any."""
        has_matches = self._remaining.select(
            condition.any().alias(reason.name) for reason, condition in conditions.items()
        ).row(0)
        for (reason, condition), has_match in zip(conditions.items(), has_matches, strict=True):
            if has_match:
                self._skip_lines(reason, condition)

    def _skip_lines(self, reason: Reason, condition: pl.Expr) -> None:
        mask = self._remaining.select(condition).to_series()
        self.skipped_lines.append((reason, self._remaining["number"].filter(mask)))
        self._remaining = self._remaining.filter(~mask)
