"""A streamed zip of all of a site's tables."""

import io
import zipfile
from collections.abc import Iterator
from typing import Any

from django.utils import timezone
from django.utils.text import slugify

from apps.analysis.sessions import load_sessions
from apps.analysis.tables import TableDefinition, get_tables
from apps.goals.models import Goal
from apps.goals.tables import GoalChoice
from apps.sites.models import Site
from apps.sites.permissions import Scope
from webmine.core.base.csv_export import add_byte_order_mark
from webmine.core.base.errors import UserError
from webmine.core.segments.segment import Segment

README_NAME = "README.txt"
COMPRESSION_LEVEL = 1  # the fastest


class _StreamBuffer(io.RawIOBase):
    """An unseekable file, so that `zipfile` writes each member's size after its data."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []

    def write(self, chunk: Any) -> int:
        self.chunks.append(bytes(chunk))
        return len(chunk)

    def drain_bytes(self) -> bytes:
        chunks, self.chunks = self.chunks, []
        return b"".join(chunks)


def stream_zip(site: Site, segment: Segment, scope: Scope, with_bom: bool = False) -> Iterator[bytes]:
    """Return the chunks of a zip of the tables that `scope` can read. `with_bom` is for spreadsheets."""
    load_sessions(site, segment)  # raises for an invalid segment before the response starts
    return _generate_chunks(site, segment, scope, with_bom)


def is_goal_table(definition: TableDefinition) -> bool:
    """Return whether the table needs a `goal` or `steps` parameter."""
    return GoalChoice in definition.parameter_types


def _generate_chunks(site: Site, segment: Segment, scope: Scope, with_bom: bool) -> Iterator[bytes]:
    """A table that raises `UserError` is omitted, and the README gives the message."""
    readme_lines = [*describe_export(site, segment), ""]
    buffer = _StreamBuffer()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=COMPRESSION_LEVEL) as archive:
        for definition, goal in iterate_tables(site, scope):
            path, values = f"{definition.name}.csv", segment.get_overrides()
            if goal:
                directory = slugify(f"goal {goal.pk} {goal.name.replace('/', ' ')}")
                path, values = f"{directory}/{path.removeprefix('goal-')}", values | {"steps": goal.steps}
            warnings: list[str] = []
            try:
                chunks = definition.iter_csv(site, values, warnings.append)
            except UserError as error:
                readme_lines.append(f"{path} was left out: {error}")
                continue
            readme_lines.append(f"{path}: {definition.description}")
            readme_lines += [f"  Warning: {warning}" for warning in warnings]
            with archive.open(path, "w", force_zip64=True) as member:
                for text in add_byte_order_mark(chunks) if with_bom else chunks:
                    member.write(text.encode())
                    yield buffer.drain_bytes()
        archive.writestr(README_NAME, "\n".join([*readme_lines, ""]))
    yield buffer.drain_bytes()


def describe_export(site: Site, segment: Segment) -> list[str]:
    """Return a line on the site and the date, and one for each filter."""
    title = f"{site.name}, exported by webmine on {timezone.now():%Y-%m-%d}. Times are UTC."
    return [title, *(f"{name}: {value}" for name, value in segment.get_overrides().items())]


def iterate_tables(site: Site, scope: Scope) -> Iterator[tuple[TableDefinition, Goal | None]]:
    """Yield the tables that `scope` can read. A goal table is repeated for each goal."""
    tables = get_tables(scope).values()
    yield from ((definition, None) for definition in tables if not is_goal_table(definition))
    for goal in site.goals.all():
        yield from ((definition, goal) for definition in tables if is_goal_table(definition))
