"""The interface of all formats, and the format type that is defined by a regular expression."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import polars as pl


class LogFormat(Protocol):
    @property
    def name(self) -> str: ...

    def parse(self, lines: pl.Series) -> pl.DataFrame:
        """Return a row for each line in this format: its index in `lines` as `row`, and its fields as text."""


@dataclass(frozen=True)
class RegexFormat:
    """A text format defined by `pattern`, a regular expression whose groups are named after fields.

    Matching is ten times as fast if the pattern is deterministic at each character: prefer `[^ ]+ ` to `.+ `.
    """

    name: str
    pattern: str
    sample: str = ""
    postprocess: Callable[[pl.DataFrame], pl.DataFrame] = lambda fields: fields
    marker: str = ""  # if `pattern` also matches other logs: a regular expression that some line must contain

    @property
    def signature(self) -> str:
        return self.marker or f"^{self.pattern}"

    def parse(self, lines: pl.Series) -> pl.DataFrame:
        if self.marker and not lines.str.contains(self.marker).any():
            return pl.DataFrame()
        groups = normalize_escaped_quotes(lines).str.extract_groups(f"^(?P<matched>){self.pattern}").struct.unnest()
        fields = groups.with_row_index("row").drop_nulls("matched").drop("matched")
        return self.postprocess(fields) if len(fields) else fields


def normalize_escaped_quotes(lines: pl.Series) -> pl.Series:
    """Rewrite Apache's escaped quotes as nginx's hex escapes, so that every remaining quote delimits a field."""
    if not lines.str.contains('\\"', literal=True).any():
        return lines
    return lines.str.replace_many(["\\\\", '\\"'], ["\\\\", "\\x22"])
