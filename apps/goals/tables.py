"""The list of goals, and the tables of one goal: its funnel, daily rates and breakdowns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from apps.analysis.assignments import load_assignments
from apps.analysis.cache import cached, cached_on_disk
from apps.analysis.profiles import NO_PROFILE, NO_PROFILE_NAME
from apps.analysis.sessions import load_sessions, load_ungrouped_sessions
from apps.analysis.tables import Column, TableDefinition, register_table
from apps.goals.services import normalize_steps
from apps.sites.models import Site
from apps.traffic.tables import DIMENSION_COLUMNS
from webmine.core.base.errors import UserError
from webmine.core.base.parameters import Parameters, define_setting
from webmine.core.goals.absorption import compute_conversion_probabilities
from webmine.core.goals.conversions import (
    build_funnel_table,
    compute_daily_rates,
    compute_overall_rate,
    compute_rates_by_dimension,
    compute_rates_by_group,
)
from webmine.core.goals.paths import build_conversion_path_table, build_drop_off_table
from webmine.core.profiles.labels import UNASSIGNED
from webmine.core.segments.segment import Segment
from webmine.core.segments.steps import StepProgress, match_steps, parse_steps
from webmine.core.sessions.dataset import Sessions
from webmine.core.traffic.sources import DIMENSIONS

GOAL_LIST_SCHEMA = pl.Schema(
    {
        "goal": pl.Int64(),
        "name": pl.String(),
        "steps": pl.String(),
        "sessions": pl.Int64(),
        "reached": pl.Int64(),
        "visitors": pl.Int64(),
        "rate": pl.Float64(),
        "low": pl.Float64(),
        "high": pl.Float64(),
    }
)
# The tables that depend only on the sessions and their progress, by name.
TABLE_BUILDERS: dict[str, Callable[[Sessions, StepProgress], pl.DataFrame]] = {
    **{dimension: partial(compute_rates_by_dimension, dimension=dimension) for dimension in DIMENSIONS},
    "days": compute_daily_rates,
    "routes": build_conversion_path_table,
    "exits": build_drop_off_table,
    "chances": compute_conversion_probabilities,
}
CONVERSION_COLUMNS = [
    Column("reached", "Conversions", "bar"),
    Column("rate", "Conversion rate", "percent"),
    Column("low", "95% interval", "percent", help="Wilson score interval of the rate", template="goals/interval.html"),
]
RATE_COLUMNS = [Column("sessions", "Sessions", "count"), *CONVERSION_COLUMNS]
# The tabs of a goal's page. The keys are those of BREAKDOWN_TABLES, and the values of the query parameter `show`.
BREAKDOWN_LABELS = {
    "routes": "Conversion paths",
    "exits": "Drop-off pages",
    "chances": "Conversion probability",
    "profiles": "Profiles",
    "channels": "Channels",
    "sources": "Referrers",
    "campaigns": "Campaigns",
    "landings": "Landing pages",
    "devices": "Devices",
    "browsers": "Browsers",
    "systems": "Systems",
    "countries": "Countries",
    "site-searches": "Site search",
}


@dataclass(frozen=True)
class GoalChoice(Parameters):
    goal: str | None = define_setting(None, "Goal", "The name or the id of one of the site's goals.")
    steps: str | None = define_setting(None, "Steps", "Steps instead of a goal, such as /cart > (post) /checkout.")

    def resolve_steps(self, site: Site) -> str:
        """Return the normalized `steps`, or the steps of `goal`. A name takes precedence over an id."""
        if bool(self.goal) == bool(self.steps):
            raise UserError("Give either “goal”, the name of a goal, or “steps”.")
        if self.steps:
            return normalize_steps(self.steps)
        goals = site.goals.all()
        steps_by_goal = {str(goal.pk): goal.steps for goal in goals} | {goal.name: goal.steps for goal in goals}
        if self.goal is None or self.goal not in steps_by_goal:
            raise UserError(f"There is no goal “{self.goal}”. There are: {', '.join(map(str, goals)) or 'none'}.")
        return steps_by_goal[self.goal]


@cached_on_disk
def load_conversion_rate(site: Site, segment: Segment, steps: str) -> dict[str, float]:
    return compute_overall_rate(*_load_progress(site, segment, steps)).row(0, named=True)


def _load_goal_list(site: Site, segment: Segment) -> pl.DataFrame:
    rows = [
        {"goal": goal.pk, "name": goal.name, "steps": goal.steps, **load_conversion_rate(site, segment, goal.steps)}
        for goal in site.goals.all()
    ]
    return pl.DataFrame(rows, GOAL_LIST_SCHEMA)


def _load_goal_table(name: str, site: Site, segment: Segment, choice: GoalChoice) -> pl.DataFrame:
    steps = choice.resolve_steps(site)
    if name == "profiles":  # not cached, since the owner can rename and merge profiles at any time
        return _compute_rates_by_profile(site, *_load_progress(site, segment, steps))
    return _load_cached_table(site, segment, steps, name)


@cached_on_disk
def _load_cached_table(site: Site, segment: Segment, steps: str, name: str) -> pl.DataFrame:
    sessions, progress = _load_progress(site, segment, steps)
    if name == "funnel":
        return build_funnel_table(parse_steps(steps), progress)
    return TABLE_BUILDERS[name](sessions, progress)


@cached
def _load_progress(site: Site, segment: Segment, steps: str) -> tuple[Sessions, StepProgress]:
    """Return the sessions of `segment` and their progress through `steps`, which match ungrouped page names."""
    return load_sessions(site, segment), match_steps(load_ungrouped_sessions(site, segment), parse_steps(steps))


def _compute_rates_by_profile(site: Site, sessions: Sessions, progress: StepProgress) -> pl.DataFrame:
    assignments = load_assignments(site)
    rates = compute_rates_by_group(pl.DataFrame({"profile": assignments.get_labels(sessions)}), progress)
    names = {number: profile.name for number, profile in assignments.profiles.items()} | {UNASSIGNED: NO_PROFILE_NAME}
    return rates.select(
        pl.col("profile").cast(pl.String).replace(str(UNASSIGNED), NO_PROFILE),
        pl.col("profile").replace_strict(names, return_dtype=pl.String).alias("name"),
        pl.exclude("profile"),
    )


def _register_goal_table(
    name: str, description: str, columns: Sequence[Column], default_sort: str = "-sessions"
) -> TableDefinition:
    return register_table(
        TableDefinition(
            f"goal-{name}",
            description,
            partial(_load_goal_table, name),
            columns,
            position=210,
            default_sort=default_sort,
            parameter_types=(Segment, GoalChoice),
        )
    )


GOAL_TABLE = register_table(
    TableDefinition(
        "goals",
        "Each goal's rate.",
        _load_goal_list,
        [Column("name", "Goal"), Column("steps", "Steps", "route"), *CONVERSION_COLUMNS],
        position=200,
    )
)
FUNNEL_TABLE = _register_goal_table(
    "funnel",
    "The sessions that took each of the goal's steps.",
    [
        Column("step", "Step"),
        Column("target", "Page", "route"),
        Column("sessions", "Sessions", "bar"),
        Column("of_previous", "Step conversion", "percent", help="From the previous step, or from all sessions"),
        Column("lost", "Drop-off", "count", help="Sessions lost before this step"),
        Column("of_first", "From first step", "percent"),
    ],
    default_sort="step",
)
DAILY_RATE_TABLE = _register_goal_table("days", "The goal's rate on each day.", [], default_sort="")
BREAKDOWN_TABLES = {
    "routes": _register_goal_table(
        "routes",
        "The last steps before the goal. Each session that reached it is in one row.",
        [
            Column("via", "Path", "route"),
            Column("sessions", "Sessions", "bar"),
            Column("share", "Share", "percent"),
            Column("visitors", "Visitors", "count"),
        ],
    ),
    "exits": _register_goal_table(
        "exits",
        "The last page of each session that did not reach the goal.",
        [
            Column("page", "Exit page", "route"),
            Column("sessions", "Sessions", "bar"),
            Column("share", "Share", "percent"),
            Column("single_page", "Bounces", "count", help="Sessions that viewed only this page"),
        ],
    ),
    "chances": _register_goal_table(
        "chances",
        "How likely a visitor on each page is to reach the goal before leaving, if every step depends only on the "
        "page at hand. Where that differs from what was observed, it matters how they came to the page.",
        [
            Column("page", "Page", "route"),
            Column("views", "Views", "bar", help="Before the conversion, or in sessions without one"),
            Column("chance", "Probability", "percent", help="From the absorbing Markov chain"),
            Column("observed", "Observed", "percent", help="Share of these views that a conversion followed"),
        ],
        default_sort="-views",
    ),
    "profiles": _register_goal_table(
        "profiles", "The rate for each kind of visit.", [Column("name", "Profile"), *RATE_COLUMNS]
    ),
    **{
        dimension: _register_goal_table(dimension, description, [*DIMENSION_COLUMNS[dimension], *RATE_COLUMNS])
        for dimension, description in (
            ("channels", "The rate for each channel."),
            ("sources", "The rate for each engine and referring site."),
            ("campaigns", "The rate for each campaign."),
            ("landings", "The rate for each first page."),
            ("devices", "The rate for each kind of device."),
            ("browsers", "The rate for each browser."),
            ("systems", "The rate for each operating system."),
            ("countries", "The rate for each country."),
            ("site-searches", "The rate for each term in the site's own search that several visitors share."),
        )
    },
}
