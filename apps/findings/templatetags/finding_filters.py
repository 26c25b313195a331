"""Template filters that format findings and changes."""

import re

from django import template
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from apps.ui.templatetags.formatting import format_percent
from webmine.core.findings.finding import FindingKind

register = template.Library()


@register.filter
def format_kind(kind: str) -> str:
    return FindingKind(kind).label


@register.filter
def highlight_pages(sentence: str, pages: list[str]) -> SafeString:
    """Wrap each of `pages` in `sentence` in a <bdi> element, so that a right-to-left name cannot reorder the text."""
    name_pattern = "|".join(re.escape(page) for page in sorted(pages, key=len, reverse=True))
    parts = re.split(rf"(?<!\S)({name_pattern})(?=[,.]?(?:\s|$))", sentence) if pages else [sentence]
    fragments = (
        format_html('<bdi class="page-name">{}</bdi>', part) if index % 2 else part for index, part in enumerate(parts)
    )
    return format_html_join("", "{}", ([fragment] for fragment in fragments))


@register.filter
def format_change(current: float | None, previous: float | None) -> str:
    """Format the relative change as `+12%` or `−3%`, or as `×2.5` if `current` is at least twice `previous`."""
    if current is None or not previous:
        return "new" if current else ""
    if current >= 2 * previous:
        return f"×{current / previous:,.1f}"
    change = round(current / previous - 1, 3)
    return f"{'+' if change > 0 else '−' if change else '±'}{format_percent(abs(change))}"
