"""The tables of sessions, excluded visitors and data quality."""

from functools import partial

import polars as pl

from apps.analysis.cache import cached
from apps.analysis.sessions import load_sessions
from apps.analysis.tables import Column, TableData, TableDefinition, register_table
from apps.dashboard.bots import load_excluded_visitors
from apps.ingestion.quality import load_quality_notes
from apps.sites.models import Site
from apps.sites.permissions import Scope
from webmine.core.segments.segment import Segment
from webmine.core.sessions.quality import build_quality_table
from webmine.core.sessions.queries import add_route_column, build_session_rows


def _load_quality(site: Site, segment: Segment) -> pl.DataFrame:
    return build_quality_table(load_quality_notes(site, segment.since, segment.until))


@cached
def _load_sessions(site: Site, segment: Segment) -> TableData:
    sessions = load_sessions(site, segment)
    return TableData(build_session_rows(sessions), partial(add_route_column, sessions))


register_table(
    TableDefinition(
        "quality", "What the logs of the period cannot show, and how to fix it.", _load_quality, position=30
    )
)
SESSION_TABLE = register_table(
    TableDefinition(
        "sessions",
        "Every session, with its pages.",
        _load_sessions,
        [
            Column("start", "Start (UTC)", "time"),
            Column("pages", "Pages", "route"),
            Column("views", "Views", "count"),
            Column("seconds", "Time", "duration", help="From the first view to the last"),
            Column("source", "Source"),
            Column("device", "Device"),
            Column("unverified", "Verification", template="dashboard/verification.html"),
        ],
        position=300,
        default_sort="-start",
        has_session_rows=True,
        scope=Scope.SESSIONS,
    )
)
EXCLUDED_VISITOR_TABLE = register_table(
    TableDefinition(
        "programs",
        "Who was left out as a bot or as staff, and why, in all of the logs.",
        load_excluded_visitors,
        position=330,
        parameter_types=(),
        scope=Scope.SETUP,
    )
)
