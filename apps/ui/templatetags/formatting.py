"""Template filters that format numbers, durations and dates."""

from datetime import date

from django import template
from django.utils import dateformat

from webmine.core.base import formatting

register = template.Library()

UNKNOWN = "–"


@register.filter("count")
def format_count(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


@register.filter("number")
def format_number(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return format_count(value) if abs(value) >= 100 else f"{value:.3g}"


@register.filter("quantity")
def format_quantity(value: int | None, noun: str) -> str:
    """Format `value` with `noun` in the singular or plural: `1 session`, `1,200 sessions`."""
    return UNKNOWN if value is None else formatting.format_quantity(value, noun)


@register.filter("percent")
def format_percent(share: float | None) -> str:
    """Format `share` with two significant digits. Only exactly 0 and 1 become 0% and 100%."""
    if share is None:
        return UNKNOWN
    percentage = float(share) * 100
    if 0 < percentage < 0.001:
        return "<0.001%"
    if 99.5 <= percentage < 100:
        return ">99%"
    return f"{percentage:.0f}%" if abs(percentage) >= 10 else f"{percentage:.2g}%"


@register.filter("share_of")
def compute_share(count: float | None, total: float | None) -> float:
    return count / total if count and total else 0.0


@register.filter("duration")
def format_duration(seconds: float | None) -> str:
    if seconds is None or seconds < 0:
        return UNKNOWN
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h {minutes:02}m"
    return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


@register.filter("day")
def format_day(value: date | None) -> str:
    return formatting.format_day(value) if value else UNKNOWN


@register.filter("datetime")
def format_datetime(value: date | None) -> str:
    return dateformat.format(value, "j M Y, H:i") if value else UNKNOWN
