"""Formatting values for sentences."""

from datetime import date


def format_bytes(byte_count: float) -> str:
    """Use the units of Django's `filesizeformat`, as the pages do."""
    for unit in ("bytes", "KB", "MB", "GB"):
        if byte_count < 1024:
            return f"{byte_count:,.{0 if unit == 'bytes' else 1}f} {unit}"
        byte_count /= 1024
    return f"{byte_count:,.1f} TB"


def format_day(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


def format_quantity(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,.0f} {singular if count == 1 else plural or singular + 's'}"


def format_pages(pages: list[str], noun: str = "pages") -> str:
    return " and ".join(pages) if len(pages) <= 2 else f"{pages[0]} and {len(pages) - 1:,} other {noun}"
