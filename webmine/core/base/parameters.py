"""Settings as frozen dataclasses, whose defaults, ranges and help feed forms, the command line and the docs alike."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from types import NoneType, UnionType
from typing import Any, Self, get_args, get_origin

from webmine.core.base.errors import UserError

BOOLEANS = dict.fromkeys(("true", "1", "on", "yes"), True) | dict.fromkeys(("false", "0", "off", "no", ""), False)


@dataclass(frozen=True)
class SettingMetadata:
    """The label, help text and valid values of a setting. `low` and `high` are inclusive."""

    label: str
    help: str
    low: float | None = None
    high: float | None = None
    choices: tuple[str, ...] = ()
    advanced: bool = False


@dataclass(frozen=True)
class Setting:
    """One field of a `Parameters` class. `value_type` is bool, int, float, Decimal, date, str or tuple (of str)."""

    name: str
    value_type: type
    default: Any
    metadata: SettingMetadata

    def parse_value(self, value: Any) -> Any:
        """Convert `value`, from a form, a URL, the command line or stored JSON, to `value_type`."""
        if self.value_type is tuple:
            items = value.splitlines() if isinstance(value, str) else value
            return tuple(item.strip() for item in items if item.strip())
        if isinstance(value, list):  # a repeated parameter, such as a checkbox after its hidden input
            value = value[-1] if value else None
        if self.value_type is bool:
            if (text := str(value or "").strip().lower()) not in BOOLEANS:
                raise UserError(f"{self.metadata.label} must be true or false, not “{value}”.", field=self.name)
            return BOOLEANS[text]
        if value in (None, ""):
            return self.default
        try:
            return (date.fromisoformat if self.value_type is date else self.value_type)(str(value).strip())
        except ValueError, ArithmeticError:
            expected = {int: "a whole number", date: "a day, such as 2026-01-31"}.get(self.value_type, "a number")
            raise UserError(f"{self.metadata.label} must be {expected}, not “{value}”.", field=self.name) from None

    def validate_value(self, value: Any) -> None:
        """Raise UserError if `value` is outside the choices or the range. None is always valid."""
        if value is None:
            return
        label, choices, low, high = self.metadata.label, self.metadata.choices, self.metadata.low, self.metadata.high
        if choices and value not in choices:
            raise UserError(f"{label} must be one of {', '.join(choices)}, not “{value}”.", field=self.name)
        if low is not None and high is not None and not _is_in_range(value, low, high):
            raise UserError(f"{label} must be from {low:g} to {high:g}, not {value}.", field=self.name)


def define_setting(default: Any, label: str, help: str, **options: Any) -> Any:
    """Declare a field of a `Parameters` class. `options` are the other fields of `SettingMetadata`.

    A `default` of None means that the value is unset, or is derived from the data.
    """
    return dataclasses.field(default=default, metadata={"setting": SettingMetadata(label, help, **options)})


@dataclass(frozen=True)
class Parameters:
    """Base class for a set of settings. Instances are validated on construction."""

    def __post_init__(self) -> None:
        for setting in self.get_settings():
            setting.validate_value(getattr(self, setting.name))

    @classmethod
    def get_settings(cls) -> list[Setting]:
        return [
            Setting(field.name, _get_value_type(field.type), field.default, field.metadata["setting"])
            for field in dataclasses.fields(cls)
            if "setting" in field.metadata
        ]

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Parse a query string, command-line arguments or stored JSON.

        A setting that is not in `values` gets its default, and an unknown key is ignored.
        """
        settings = (setting for setting in cls.get_settings() if setting.name in values)
        return cls(**{setting.name: setting.parse_value(values[setting.name]) for setting in settings})

    @classmethod
    def from_mapping_strict(cls, values: Mapping[str, Any]) -> Self:
        """As `from_mapping`, but raise UserError for an unknown key."""
        validate_setting_names(values, cls.get_settings())
        return cls.from_mapping(values)

    def to_dict(self) -> dict[str, Any]:
        """Return JSON-compatible values for `from_mapping`. A Decimal becomes a string, which preserves its digits."""
        converters = {Decimal: str, date: str, tuple: list}
        return {
            name: converters[type(value)](value) if type(value) in converters else value
            for name, value in vars(self).items()
        }

    def get_overrides(self) -> dict[str, Any]:
        """Return the items of `to_dict` that differ from their defaults."""
        values = self.to_dict()
        return {
            setting.name: values[setting.name]
            for setting in self.get_settings()
            if getattr(self, setting.name) != setting.default
        }


def validate_setting_names(values: Mapping[str, Any], settings: list[Setting]) -> None:
    """Raise UserError for a key of `values` that is not in `settings`.

    Otherwise a misspelt filter would silently select all sessions.
    """
    valid_names = [setting.name for setting in settings]
    for name in values:
        if name not in valid_names:
            raise UserError(f"There is no setting “{name}”. Valid settings: {', '.join(valid_names) or 'none'}.")


def group_values(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Return `pairs` as a mapping for `from_mapping`, in which a repeated name has a list of values."""
    groups: dict[str, list[str]] = {}
    for name, value in pairs:
        groups.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in groups.items()}


def _is_in_range(value: float | Decimal, low: float, high: float) -> bool:
    try:
        number = float(value)
    except ValueError, OverflowError:
        return False
    return math.isfinite(number) and low <= number <= high


def _get_value_type(annotation: Any) -> type:
    """Return the class of `annotation`, without `| None` and type arguments."""
    if isinstance(annotation, UnionType):
        annotation = next(member for member in get_args(annotation) if member is not NoneType)
    value_type: type = get_origin(annotation) or annotation
    return value_type
