"""The definitions of the tables `paths` and `trails`."""

import polars as pl

from apps.analysis.results import Caller, current_caller, require_result
from apps.analysis.tables import Column, TableDefinition, register_table
from apps.sites.models import Site
from apps.trails.analyses import LARGE_SEARCH, get_index, load_trails
from apps.trails.paths import load_paths
from webmine.core.base import limits
from webmine.core.segments.segment import Segment
from webmine.core.trails.parameters import PathParameters, TrailFilter, TrailParameters


def _load_trails(site: Site, segment: Segment, parameters: TrailParameters, trail_filter: TrailFilter) -> pl.DataFrame:
    """A web process searches up to MAX_INTERACTIVE_TRAILS, and leaves a larger search to a worker."""
    from webmine.core.trails.filtering import filter_trails
    from webmine.core.trails.search import TooManyTrailsError

    index = get_index(site, segment, parameters.order)
    if current_caller.get() is Caller.PROCESS:
        trails = index.mine_trails(parameters)
    else:
        try:
            trails = index.mine_trails(parameters, limits.MAX_INTERACTIVE_TRAILS)
        except TooManyTrailsError:
            trails = load_trails(require_result(LARGE_SEARCH, site, segment, parameters))
    return filter_trails(trails, trail_filter).trails.build_table(trail_filter.rank)


PATH_TABLE = register_table(
    TableDefinition(
        "paths",
        "The routes of two pages or more that most sessions took, without repeating one another.",
        load_paths,
        [
            Column("path", "Path", "route"),
            Column("sessions", "Sessions", "bar"),
            Column("visitors", "Visitors", "count"),
            Column("share", "Share", "percent", help="Of all sessions."),
            Column("exits", "Then left", "count", help="The sessions that end with this path."),
        ],
        position=69,
        parameter_types=(Segment, PathParameters),
    )
)
TRAIL_TABLE = register_table(
    TableDefinition(
        "trails",
        "The likeliest routes.",
        _load_trails,
        [
            Column("trail", "Trail", "route"),
            Column("probability", "Probability", "percent", help="By the chain: π of the first page times each step."),
            Column("observed", "Sessions", "bar"),
            Column("visitors", "Visitors", "count"),
            Column("length", "Pages", "count"),
            Column("lift", "Lift", "number", help="How many times likelier its steps were than by popularity alone."),
        ],
        position=70,
        parameter_types=(Segment, TrailParameters, TrailFilter),
    )
)
