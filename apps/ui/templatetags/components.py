"""Template tags for paths, charts and the form fields of `Parameters` classes."""

import json
from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

from django import template
from django.core.serializers.json import DjangoJSONEncoder

from webmine.core.base.parameters import Parameters, Setting
from webmine.core.base.routes import ROUTE_SEPARATOR

register = template.Library()

WIDGETS = {bool: "checkbox", tuple: "textarea", str: "text", date: "date", int: "integer"}


class Field(NamedTuple):
    setting: Setting
    value: Any
    error: str = ""

    @property
    def widget(self) -> str:
        if self.setting.metadata.choices:
            return "select"
        return WIDGETS.get(self.setting.value_type, "number")


@register.inclusion_tag("ui/route.html", name="route")
def render_route(pages: str | Sequence[str] | None, max_pages: int = 8) -> dict[str, Any]:
    """Render `pages` as chips. If there are more than `max_pages`, only the first ones and the last are shown."""
    names = pages.split(ROUTE_SEPARATOR) if isinstance(pages, str) else list(pages or [])
    if len(names) <= max_pages:
        return {"pages": names}
    return {"pages": names[: max_pages - 2], "omitted_count": len(names) - max_pages + 1, "last_page": names[-1]}


@register.inclusion_tag("ui/chart.html", name="chart")
def render_chart(figure: Any, label: str) -> dict[str, Any]:
    """Render `figure`, a Plotly figure or its dictionary. `label` is its accessible name."""
    figure_json = json.dumps(figure, cls=DjangoJSONEncoder) if isinstance(figure, dict) else figure.to_json()
    return {"figure": figure, "figure_json": figure_json, "label": label}


@register.inclusion_tag("ui/fields.html", name="fields")
def render_fields(parameters: Parameters, only: str = "", skip: str = "", unset: str = "Any") -> dict[str, Any]:
    """Render inputs that `Parameters.from_mapping` can parse. `only` and `skip` are space-separated setting names.

    `unset` labels the empty option of a select. A text input suggests the values of the datalist `choices-NAME`.
    """
    fields = [
        Field(setting, getattr(parameters, setting.name))
        for setting in parameters.get_settings()
        if (not only or setting.name in only.split()) and setting.name not in skip.split()
    ]
    advanced_fields = [field for field in fields if field.setting.metadata.advanced and not only]
    return {
        "basic_fields": [field for field in fields if field not in advanced_fields],
        "advanced_fields": advanced_fields,
        "empty_label": unset,
        "has_advanced_values": any(field.value != field.setting.default for field in advanced_fields),
    }


@register.filter("lookup")
def get_item(mapping: dict[str, Any], key: str) -> Any:
    return mapping.get(key)
