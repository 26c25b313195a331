"""Constants that several parsing modules share. This module does not import Polars, so the CLI can load it quickly."""

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"  # the orders of a numeric date such as 01/02/2026
EMPTY_VALUES = ["", "-"]  # what servers log for a field without a value
REDACTED = "…"  # replaces removed text in stored URLs, user agents and sample lines
