"""The API's response schemas, and the OpenAPI description of its query parameters."""

from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from ninja import Field, Schema

from webmine.core.base.parameters import Setting

OPENAPI_TYPES: dict[type, dict[str, str]] = {
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    Decimal: {"type": "number"},
    date: {"type": "string", "format": "date"},
}


class ErrorResponse(Schema):
    detail: str


ERROR_RESPONSES = {frozenset({400, 401, 403, 404}): ErrorResponse}


class SiteResponse(Schema):
    id: int
    name: str
    sessions: int = Field(validation_alias="session_count")
    pages: int = Field(validation_alias="page_count")
    first_day: date | None
    last_day: date | None
    version: int = Field(validation_alias="data_version", description="Incremented whenever the sessions change.")


class ImportResponse(Schema):
    id: int
    created: datetime
    state: str = Field(description="queued, running, done or failed")
    progress: float = Field(description="From 0 to 1.")
    error: str
    counts: dict[str, int] | None = Field(description="Once it is done, the output of `webmine import --json`.")


class TableResponse(Schema):
    total: int = Field(description="The number of rows in the whole table.")
    version: int = Field(description="The site's version. If it changes between two pages of a table, start again.")
    warnings: list[str] = Field(description="Caveats, such as a change in the logs themselves.")
    columns: list[str]
    rows: list[dict[str, Any]]


def build_openapi_extra(settings: Sequence[Setting], *media_types: str) -> dict[Any, Any]:
    """Describe `settings` as an operation's query parameters, and `media_types` as its non-JSON responses."""
    content = {media_type: {"schema": {"type": "string"}} for media_type in media_types}
    return {
        "parameters": [_describe_parameter(setting) for setting in settings],
        "responses": {200: {"description": "OK", "content": content}},
    }


def _describe_parameter(setting: Setting) -> dict[str, Any]:
    metadata = setting.metadata
    constraints = {
        "enum": list(metadata.choices) or None,
        "minimum": metadata.low,
        "maximum": metadata.high,
        "default": float(setting.default) if isinstance(setting.default, Decimal) else setting.default,
    }
    type_schema = OPENAPI_TYPES.get(setting.value_type, {"type": "string"})
    schema = type_schema | {key: value for key, value in constraints.items() if value is not None}
    return {"in": "query", "name": setting.name, "description": f"{metadata.label}. {metadata.help}", "schema": schema}
