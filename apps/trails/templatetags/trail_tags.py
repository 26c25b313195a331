"""The tabs of the trails pages, and a percentage filter."""

from django import template

from apps.sites.models import Site
from apps.ui.links import build_site_url
from apps.ui.templatetags.site_frame import Link

register = template.Library()

TABS = {
    "Explore": "trails:trails",
    "Top paths": "trails:paths",
    "From or to a page": "trails:flow",
}
SECONDARY_TABS = {"Prefetch": "trails:prefetch", "Markov order": "trails:memory", "Saved runs": "trails:runs"}


@register.simple_tag(takes_context=True, name="trail_tabs")
def build_trail_tabs(context: template.RequestContext, site: Site) -> dict[str, list[Link]]:
    """Return the primary and secondary tabs. The current one has the longest URL that prefixes the request's path."""
    urls = {label: build_site_url(context.request, name, site.pk) for label, name in (TABS | SECONDARY_TABS).items()}
    matching_urls = [url for url in urls.values() if context.request.path.startswith(url.partition("?")[0])]
    links = [Link(label, url, url == max(matching_urls, key=len)) for label, url in urls.items()]
    return {"primary": links[: len(TABS)], "secondary": links[len(TABS) :]}


@register.filter("precise_percent")
def format_precise_percent(share: float) -> str:
    """Format `share` with one decimal, for values that may differ by less than a percentage point."""
    return f"{share:.1%}"
