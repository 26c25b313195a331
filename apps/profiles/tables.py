"""Table definitions for profiles."""

from dataclasses import dataclass

import polars as pl

from apps.analysis.assignments import load_assignments
from apps.analysis.tables import Column, TableData, TableDefinition, register_table
from apps.sites.models import Site
from apps.sites.permissions import Scope
from webmine.core.base.parameters import Parameters, define_setting
from webmine.core.profiles.timeline import STEP_DURATIONS
from webmine.core.segments.segment import Segment


@dataclass(frozen=True)
class TimelineTableParameters(Parameters):
    step: str = define_setting("day", "Step", "The time span of one row.", choices=tuple(STEP_DURATIONS))


def _load_profiles(site: Site, segment: Segment) -> pl.DataFrame:
    return load_assignments(site).build_profile_table(segment)


def _load_timeline(site: Site, segment: Segment, parameters: TimelineTableParameters) -> pl.DataFrame:
    return load_assignments(site).build_timeline(segment, parameters.step)


def _load_assignments(site: Site, segment: Segment) -> TableData:
    return load_assignments(site).build_assignment_table(segment)


PROFILE_TABLE = register_table(
    TableDefinition(
        "profiles",
        "The kinds of visit, largest first.",
        _load_profiles,
        [
            Column("name", "Profile"),
            Column("route", "Typical path", "route", help="The observed path that is most similar to all others."),
            Column("sessions", "Sessions", "bar"),
            Column("share", "Share", "percent"),
            Column("visitors", "Visitors", "count"),
            Column("pages", "Pages", "number", help="The mean per session."),
            Column("bounce_rate", "Bounce rate", "percent", help="The share of sessions with one page."),
            Column(
                "seconds",
                "Time without bounces",
                "duration",
                help="The median, from first page to last, of sessions with several pages. A bounce has no duration.",
            ),
            Column(
                "stability",
                "Stability",
                "percent",
                help="How much of the profile recurs when the visitors are resampled. Under 60%, it is not reported.",
            ),
            Column("behaviour", "Behaviour"),
        ],
        position=80,
        default_sort="-sessions",
    )
)
register_table(
    TableDefinition(
        "timeline",
        "The sessions of each profile over time.",
        _load_timeline,
        position=90,
        parameter_types=(Segment, TimelineTableParameters),
    )
)
register_table(
    TableDefinition(
        "assignments",
        "Every session, with its profile.",
        _load_assignments,
        position=310,
        scope=Scope.SESSIONS,
        has_session_rows=True,
    )
)
