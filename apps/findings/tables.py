"""The tables of findings, changes and errors."""

import polars as pl

from apps.analysis.cache import cached_on_disk
from apps.analysis.periods import find_compared_periods
from apps.analysis.tables import Column, TableData, TableDefinition, register_table
from apps.findings.analyses import load_sessions_with_failures
from apps.findings.comparison import Comparison
from apps.findings.movers import load_movers, load_shifts
from apps.findings.results import load_findings
from apps.findings.sides import ComparisonSides
from apps.sites.models import Site
from webmine.core.findings.movers import MOVER_SCHEMA
from webmine.core.segments.segment import Segment


def _load_changes(site: Site, segment: Segment, sides: ComparisonSides) -> TableData:
    comparison = Comparison(site, *sides.get_segments(site, segment))
    return TableData(comparison.table, warnings=comparison.warnings)


def _load_movers(site: Site, segment: Segment, sides: ComparisonSides) -> TableData:
    if not (sides.get_overrides() or find_compared_periods(site, segment)):
        return TableData(MOVER_SCHEMA.to_frame(), warnings=["The logs have no period before this one."])
    return TableData(load_movers(site, *sides.get_segments(site, segment), with_profiles=True))


@cached_on_disk
def _load_errors(site: Site, segment: Segment) -> pl.DataFrame:
    from webmine.core.findings.errors import build_error_table

    return build_error_table(load_sessions_with_failures(site, segment).failures)


FINDING_TABLE = register_table(
    TableDefinition(
        "findings",
        "What to fix, the most harmful first. Resolved findings come last.",
        load_findings,
        [
            Column("sentence", "Finding", "route", template="findings/finding.html"),
            Column("listed_sessions", "Sessions", "count", template="findings/session_count.html"),
            Column(
                "harm",
                "Harm",
                "number",
                template="findings/harm.html",
                help="Severity times the recent share of traffic. 100: the site fails for everyone",
            ),
            Column("last_seen", "Last seen", "day"),
        ],
        position=40,
    )
)
CHANGE_TABLE = register_table(
    TableDefinition(
        "changes",
        "The paths whose share of sessions differs from the previous period, or between two segments.",
        _load_changes,
        [
            Column("trail", "Path", "route", template="findings/change_trail.html"),
            Column("before", "Before", "count", help="Sessions that contain the path"),
            Column("after", "After", "count", help="Sessions that contain the path"),
            Column("change", "Share of sessions", "number", template="findings/change_size.html"),
            Column(
                "q_value",
                "q",
                "number",
                template="findings/q_value.html",
                help="The lowest false discovery rate at which this row is reported",
            ),
        ],
        position=50,
        parameter_types=(Segment, ComparisonSides),
    )
)
MOVER_TABLE = register_table(
    TableDefinition(
        "movers",
        "The sources, landing pages and profiles that gained and lost sessions since the previous period.",
        _load_movers,
        [
            Column("dimension", "Dimension"),
            Column("name", "Name"),
            Column("before", "Before", "count"),
            Column(
                "expected", "Scaled", "count", help="Before, scaled to the time that the second period’s logs cover"
            ),
            Column("after", "After", "count"),
            Column(
                "change",
                "Change",
                "count",
                template="findings/mover_change.html",
                help="In sessions. Grey if it is within chance",
            ),
        ],
        position=52,
        parameter_types=(Segment, ComparisonSides),
    )
)
SHIFT_TABLE = register_table(
    TableDefinition(
        "shifts",
        "The dates on which daily sessions moved to a new level, in all or for one source or landing page.",
        load_shifts,
        [Column("day", "From", "day"), Column("sentence", "Shift")],
        position=54,
    )
)
ERROR_TABLE = register_table(
    TableDefinition(
        "errors",
        "The URLs that failed for human visitors.",
        _load_errors,
        [
            Column("address", "URL", "page"),
            Column("status", "Status"),
            Column("referrer", "Top referrer"),
            Column("sessions", "Visits", "bar", help="Sessions, and visits that viewed no page"),
            Column("listed_sessions", "Sessions", "count", template="findings/session_count.html"),
            Column("last_seen", "Last seen (UTC)", "time"),
        ],
        position=60,
        default_sort="-sessions",
    )
)
