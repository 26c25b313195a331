"""Template tags for the navigation of the profile pages."""

from django import template

from apps.ui.links import build_current_url, build_site_url
from apps.ui.templatetags.site_frame import Link
from webmine.charts.colours import get_series_colour

register = template.Library()
register.filter("series_colour", get_series_colour)

SECTION_LABELS = {"network": "Network", "runs": "Settings and runs"}  # by URL name


@register.simple_tag(takes_context=True, name="profile_sections")
def build_section_links(context: template.RequestContext) -> list[Link]:
    request, site = context.request, context["site"]
    current_name = request.resolver_match.url_name if request.resolver_match else ""
    links = []
    for name, label in SECTION_LABELS.items():
        if name != "runs" or context["is_owner"]():
            run_id = None if name == "runs" else request.GET.get("run")
            url = build_site_url(request, f"profiles:{name}", site.pk, run=run_id)
            links.append(Link(label, url, name == current_name))
    return links


@register.simple_tag(takes_context=True, name="switch_links")
def build_switch_links(
    context: template.RequestContext, parameter: str, selected_value: str, labels: dict[str, str]
) -> list[Link]:
    """Return a link for each value of the query `parameter`. `labels` maps values to link texts."""
    return [
        Link(label, build_current_url(context.request, {parameter: value}), value == selected_value)
        for value, label in labels.items()
    ]
