"""The parser options of a site, for logs whose format cannot be detected."""

from dataclasses import dataclass

from webmine.core.base.parameters import Parameters, define_setting
from webmine.core.logs.constants import DAY_FIRST, MONTH_FIRST

_COLUMN_HELP = "Its name in the header, or its number from 1."


@dataclass(frozen=True)
class ParserOptions(Parameters):
    log_format: str = define_setting(
        "",
        "Custom format",
        "Paste the server's LogFormat (Apache) or log_format (nginx) line. Known formats need none.",
    )
    visitor_column: str = define_setting(
        "", "Visitor column", f"The table column that identifies the visitor. {_COLUMN_HELP}"
    )
    time_column: str = define_setting("", "Time column", f"The column with the timestamp. {_COLUMN_HELP}")
    page_column: str = define_setting("", "Page column", f"The column with the URL or path. {_COLUMN_HELP}")
    dates: str | None = define_setting(
        None,
        "Order of dates",
        "How to read a date such as 01/02/2026, if no other date in the file determines the order.",
        choices=(DAY_FIRST, MONTH_FIRST),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.log_format:
            # Imported here because it loads Polars, which `webmine --help` must not do.
            from webmine.core.logs.formats.custom import compile_custom_formats

            compile_custom_formats(self.log_format)

    @property
    def column_overrides(self) -> dict[str, str]:
        """The configured column names or numbers, by field."""
        overrides = {"visitor": self.visitor_column, "time": self.time_column, "url": self.page_column}
        return {field: column for field, column in overrides.items() if column}
