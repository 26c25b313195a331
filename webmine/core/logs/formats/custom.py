"""Compiling a custom format from Apache's `LogFormat` or nginx's `log_format` directive."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import polars as pl

from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.logs import field_names
from webmine.core.logs.addresses import ADDRESS_WITH_PORT
from webmine.core.logs.formats.base import RegexFormat

CUSTOM_FORMAT_NAME = "Own format"  # stored as the format of imported files
_APACHE_DIRECTIVE = re.compile(r"%[<>]?!?[0-9,]*(?:\{(?P<argument>[^}]*)\})?[<>]?(?P<letter>\^..|[A-Za-z%])")
_NGINX_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_QUOTED_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"' + r"|'((?:[^'\\]|\\.)*)'", re.DOTALL)
_APACHE_VARIABLES = {
    "h": "remote_host",
    "a": "remote_addr",
    "u": "remote_user",
    "r": "request",
    "s": "status",
    "b": "bytes",
}
_APACHE_VARIABLES |= {
    "B": "bytes",
    "O": "size",
    "m": "method",
    "U": "path",
    "q": "query",
    "v": "server_name",
    "V": "host",
    "D": "request_time_us",
}
_APACHE_DURATIONS = {"ms": "request_time_ms", "us": "request_time_us"}  # by the unit in `%{unit}T`
_APACHE_HEADER_PREFIXES = {"i": "http_", "o": "sent_http_", "C": "cookie_"}
_IGNORED_VARIABLES = ("content_type", "hostname")  # in nginx, the request's type and the machine's name
_FIELD_PATTERNS = {"status": "[-0-9]{1,3}", "size": "[-0-9]+", "method": "[A-Za-z_-]*"}
_DECODED_PATHS = ("uri", "document_uri", "path")  # logged with `%20` as a space
_FIELDS_WITH_SPACES = ("user", "referrer", "cookie", "content_type", None)


class TimeComponent(NamedTuple):
    name: str  # empty for a directive that the time does not depend on, such as the weekday
    pattern: str


# The strftime layout in Apache's `%{layout}t`
_TIME_NUMBER, _TIME_WORD = " ?[0-9]{1,2}", "[^ 0-9]+?"
_STRFTIME_SHORTHANDS = {"F": "%Y-%m-%d", "T": "%H:%M:%S", "R": "%H:%M", "D": "%m/%d/%y", "r": "%I:%M:%S %p"}
_STRFTIME_SHORTHANDS |= {
    "c": "%a %b %e %H:%M:%S %Y",
    "x": "%m/%d/%y",
    "X": "%H:%M:%S",
}  # in the C locale, which Apache runs in
_STRFTIME_LITERALS = {"%": "%", "t": "\t"}
_STRFTIME_COMPONENTS = {
    **dict.fromkeys("YG", TimeComponent("year", "[0-9]{4}")),
    **dict.fromkeys("yg", TimeComponent("short_year", "[0-9]{2}")),
    **dict.fromkeys("bBh", TimeComponent("month", _TIME_WORD)),
    **dict.fromkeys("de", TimeComponent("day", _TIME_NUMBER)),
    **dict.fromkeys("Hk", TimeComponent("hour", _TIME_NUMBER)),
    **dict.fromkeys("Il", TimeComponent("hour_12", _TIME_NUMBER)),
    **dict.fromkeys("pP", TimeComponent("meridiem", "[AaPp][Mm]")),
    "m": TimeComponent("month", _TIME_NUMBER),
    "M": TimeComponent("minute", _TIME_NUMBER),
    "S": TimeComponent("second", _TIME_NUMBER),
    "s": TimeComponent("epoch_seconds", "[0-9]{9,10}"),
    "z": TimeComponent("offset", "[+-][0-9]{2}:?[0-9]{2}"),
    "Z": TimeComponent("zone", "[A-Za-z]+|[+-][0-9]+"),
}
_TIME_KEYWORDS = {
    "sec": _STRFTIME_COMPONENTS["s"],
    "msec": TimeComponent("epoch", "[0-9]+"),
    "usec": TimeComponent("epoch", "[0-9]+"),
    "msec_frac": TimeComponent("fraction", "[0-9]{3}"),
    "usec_frac": TimeComponent("fraction", "[0-9]{6}"),
}
_STRFTIME_DIRECTIVE = re.compile(r"%[-_0^#]?[EO]?(.)")


@dataclass(frozen=True)
class Variable:
    name: str  # in nginx's naming
    space_count: int = 0  # the number of spaces that its value always contains
    component: TimeComponent | None = None  # if it is a part of the time in a `%{…}t` layout

    @property
    def field(self) -> tuple[str, int] | None:
        return None if self.name in _IGNORED_VARIABLES else field_names.find_field(self.name)


Part = str | Variable


@lru_cache(maxsize=32)
def compile_custom_formats(log_format: str) -> tuple[RegexFormat, ...]:
    """Return two formats for `log_format`: a fast one, and a slower one for lines with spaces inside fields.

    Raise UserError if `log_format` is too long or lacks a required field.
    """
    if not log_format.strip():
        return ()
    if len(log_format) > limits.MAX_CUSTOM_FORMAT_LENGTH:
        raise UserError(
            f"A custom format may have {limits.MAX_CUSTOM_FORMAT_LENGTH:,} characters at most. Paste only its line."
        )
    template = _extract_template(log_format)
    parts = _parse_nginx_template(template) if _NGINX_VARIABLE.search(template) else _parse_apache_template(template)
    fields = {f"v{index}": part.field for index, part in enumerate(parts) if isinstance(part, Variable)}
    sources = field_names.group_by_field(fields)
    components = {
        part.component.name: f"v{index}"
        for index, part in reversed(list(enumerate(parts)))
        if isinstance(part, Variable) and part.component
    }
    if (time := _build_time_text(components)) is not None:
        sources.setdefault("time", []).append("layout_time")
    if missing_fields := field_names.list_missing_fields(set(sources) - {"host"}):
        examples = {"visitor": "%h or $remote_addr", "time": "%t or $time_local", "page": "%r or $request"}
        requirements = " and ".join(f"the {label} ({examples[label]})" for label in missing_fields)
        raise UserError(
            f"The custom format must log {requirements}. Paste the server's whole LogFormat or log_format line."
        )
    postprocess = partial(_gather_fields, sources, time)
    return tuple(
        RegexFormat(CUSTOM_FORMAT_NAME, _build_line_pattern(parts, is_lenient), postprocess=postprocess)
        for is_lenient in (False, True)
    )


def _gather_fields(sources: dict[str, list[str]], time: pl.Expr | None, groups: pl.DataFrame) -> pl.DataFrame:
    return field_names.gather_fields(groups if time is None else groups.with_columns(layout_time=time), sources)


def _extract_template(log_format: str) -> str:
    """Return the format string of the directive `log_format`, without comments, quotes and escapes."""
    text = re.sub(r"\\\r?\n", "", re.sub(r"(?m)^\s*#.*$", "", log_format)).strip()
    if text.startswith(("log_format", "'")):  # nginx allows a comment after each string
        text = re.sub(
            rf"(?s){_QUOTED_STRING.pattern}|(?<!\S)#[^\n]*", lambda token: "" if token[0][0] == "#" else token[0], text
        )
    strings = [double or single for double, single in _QUOTED_STRING.findall(text)]
    if re.match(r"(?i)(?:LogFormat|CustomLog)\s", text):
        text = next((string for string in strings if _APACHE_DIRECTIVE.search(string)), "")
    elif text.startswith("log_format") or (not _QUOTED_STRING.sub("", text).strip("; \t\r\n") and text[0] == "'"):
        text = "".join(strings)
    elif re.fullmatch(r'"(?:[^"\\]|\\.)*"(?:\s+\w+)?', text):
        text = strings[0]
    return re.sub(r"""\\([t"'\\])""", lambda escape: "\t" if escape[1] == "t" else escape[1], text).removesuffix("\\n")


def _parse_nginx_template(template: str) -> list[Part]:
    template = re.sub(r"\$(?:document_)?uri\$is_args\$(?:args|query_string)\b", "$request_uri", template)
    parts: list[Part] = []
    for index, token in enumerate(_NGINX_VARIABLE.split(template)):
        if token and index % 3:
            parts.append(Variable(token, space_count={"time_local": 1}.get(token, 0)))
        elif token:
            parts.append(token)
    return parts


def _parse_apache_template(template: str) -> list[Part]:
    parts: list[Part] = []
    end = 0
    template = template.replace("%U%q", "%U")
    for match in _APACHE_DIRECTIVE.finditer(template):
        parts += [template[end : match.start()]] if match.start() > end else []
        end, argument, letter = match.end(), match["argument"], match["letter"]
        if letter == "t":
            parts += _parse_time_layout(argument)
        elif letter == "T":
            parts.append(Variable(_APACHE_DURATIONS.get(argument, "request_time")))
        elif letter in _APACHE_HEADER_PREFIXES:
            parts.append(Variable(f"{_APACHE_HEADER_PREFIXES[letter]}{argument}"))
        else:
            parts.append("%" if letter == "%" else Variable(_APACHE_VARIABLES.get(letter, "")))
    return [*parts, template[end:]] if template[end:] else parts


def _parse_time_layout(layout: str | None) -> list[Part]:
    """Return the parts of `%t` or `%{layout}t`. A format may have several, as in `%{%F %T}t.%{msec_frac}t`."""
    layout = re.sub("^(?:begin|end):?", "", layout or "")
    if not layout:
        return ["[", Variable("time_local", space_count=1), "]"]
    return [part if isinstance(part, str) else Variable("", component=part) for part in _parse_strftime_layout(layout)]


def _build_line_pattern(parts: list[Part], is_lenient: bool) -> str:
    patterns = []
    for index, part in enumerate(parts):
        if isinstance(part, str):
            patterns.append(_escape_literal(part))
        else:
            value = _build_value_pattern(part, parts[index + 1] if index + 1 < len(parts) else " ", is_lenient)
            patterns.append(f"(?P<v{index}>{value})" if part.field or part.component else f"(?:{value})")
    return "".join(patterns) + " *$"


def _escape_literal(text: str) -> str:
    return "".join(character if character.isalnum() else f"\\x{{{ord(character):x}}}" for character in text)


def _build_value_pattern(variable: Variable, next_part: Part, is_lenient: bool) -> str:
    """Return a regular expression for the value of `variable`, which extends to `next_part`."""
    if variable.component:
        return variable.component.pattern
    field = variable.field[0] if variable.field else None
    if field in _FIELD_PATTERNS:
        return _FIELD_PATTERNS[field]
    if isinstance(next_part, Variable):
        return "[^ /]*" if field == "host" else "[^ ]*?"
    word = f"[^{_escape_literal(next_part[0])}]*"
    if field == "client" and next_part[0] == ":":
        return f"{ADDRESS_WITH_PORT}|{word}"
    if next_part[0] != " ":
        return '[^"]*?' if is_lenient and next_part[0] != '"' else word
    if field == "request":
        return "[^ ]+(?: [^ ]+ HTTP/[0-9.]+)?"
    if field == "forwarded":
        return "[^ ,]*(?:, ?[^ ,]+)*"
    if is_lenient and field == "agent":
        return '[^"]*'
    may_have_spaces = field in _FIELDS_WITH_SPACES or variable.name in _DECODED_PATHS
    return '[^"]*?' if is_lenient and may_have_spaces else " +".join([word] * (variable.space_count + 1))


def _parse_strftime_layout(layout: str) -> list[str | TimeComponent]:
    """Split `layout` into literal text and components."""
    if layout in _TIME_KEYWORDS:
        return [_TIME_KEYWORDS[layout]]
    parts: list[str | TimeComponent] = []
    for index, token in enumerate(_STRFTIME_DIRECTIVE.split(layout)):
        if index % 2 == 0:
            parts += [token] if token else []
        elif token in _STRFTIME_SHORTHANDS:
            parts += _parse_strftime_layout(_STRFTIME_SHORTHANDS[token])
        else:
            parts.append(_STRFTIME_LITERALS.get(token) or _STRFTIME_COMPONENTS.get(token, TimeComponent("", "[^ ]+?")))
    return parts


def _build_time_text(columns: Mapping[str, str]) -> pl.Expr | None:
    """Return the time as unambiguous text for `parse_times`, or None if the components do not determine it.

    `columns` maps the name of each logged component to its column.
    """
    values = {name: pl.col(column).str.strip_chars() for name, column in columns.items()}
    if "short_year" in values:
        century = pl.when(values["short_year"] < "69").then(pl.lit("20")).otherwise(pl.lit("19"))  # the POSIX rule
        values.setdefault("year", century + values["short_year"])
    suffixes = ["." + values["fraction"]] if "fraction" in values else []
    if "hour" not in values and {"hour_12", "meridiem"} <= values.keys():
        values["hour"] = values["hour_12"]
        suffixes.append(" " + values["meridiem"])
    required = ("year", "month", "day", "hour", "minute")
    if values.keys() >= set(required):
        numbers = [*(values[name] for name in required), values.get("second", pl.lit("0"))]
        zones = [" " + values[name] for name in ("offset", "zone") if name in values]
        text = pl.format("{}-{}-{} {}:{}:{}", *(number.str.pad_start(2, "0") for number in numbers))
        return pl.concat_str(text, *suffixes, *zones[:1])
    if "epoch_seconds" in values:
        return pl.concat_str(values["epoch_seconds"], values.get("fraction", pl.lit("0")), separator=".")
    return values.get("epoch")
