"""The forms of the changes page. The sides are in the URL, so the page itself reports their invalid values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, NamedTuple

from apps.analysis.profiles import get_profile_names
from apps.sites.models import Site
from apps.ui.templatetags.components import Field
from apps.ui.templatetags.formatting import format_day
from webmine.core.base.errors import UserError
from webmine.core.base.parameters import Parameters, define_setting
from webmine.core.segments.segment import Segment

PERIOD_SETTINGS = ("since", "until")
FILTER_SETTINGS = ("channel", "source", "campaign", "landing", "through", "device", "visitors", "verification")


@dataclass(frozen=True)
class MarkedDateForm(Parameters):
    day: date | None = define_setting(None, "Day", "The first day (UTC) after the change.")
    name: str = define_setting("", "What changed", "Such as “new checkout”.")


class SideForm(NamedTuple):
    """The inputs of one side of a comparison. `segment` is None if they are invalid."""

    name: str
    segment: Segment | None
    description: str
    has_filters: bool
    period_fields: list[Field]
    filter_fields: list[Field]

    @property
    def has_errors(self) -> bool:
        return any(field.error for field in self.period_fields + self.filter_fields)


def _parse_fields(query: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the value of each setting, and the message of each invalid one. Of a list, the first value is used."""
    values, errors = {}, {}
    for setting in Segment.get_settings():
        value = query.get(setting.name)
        value = value[0] if isinstance(value, list) else value
        try:
            values[setting.name] = getattr(Segment.from_mapping({setting.name: value}), setting.name)
        except UserError as error:
            values[setting.name], errors[setting.name] = None if setting.value_type is date else value, str(error)
    return values, errors


def build_side_form(side: str, query: Mapping[str, Any], site: Site) -> SideForm:
    """`query` has the settings of a Segment, without the prefix of `side`."""
    values, errors = _parse_fields(query)
    segment = None
    try:
        segment = Segment.from_mapping(query)
    except UserError as error:
        errors = errors or {"until": str(error)}  # each field is valid by itself, as in a reversed period
    fields = {
        setting.name: Field(replace(setting, name=f"{side}.{setting.name}"), value, errors.get(setting.name, ""))
        for setting in Segment.get_settings()
        if (value := values[setting.name]) != setting.default or setting.name in (*PERIOD_SETTINGS, *FILTER_SETTINGS)
    }
    period_fields = [fields.pop(name) for name in PERIOD_SETTINGS]
    has_filters = any(field.value != field.setting.default for field in fields.values())
    description = _describe_segment(segment, site) if segment else ""
    return SideForm(side, segment, description, has_filters, period_fields, list(fields.values()))


def _describe_segment(segment: Segment, site: Site) -> str:
    profile_names = get_profile_names(site) if segment.has_profile_filter else {}
    filters = [f"{label}: {text}" for label, text in segment.describe_filters(profile_names).values()]
    period = f"{format_day(segment.since or site.first_day)} – {format_day(segment.until or site.last_day)}"
    return " · ".join([period, *filters] if site.first_day else filters)
