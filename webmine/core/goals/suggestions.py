"""Suggest goals from a site's pages and actions, and check the targets of existing goals."""

from collections.abc import Sequence

import polars as pl

from webmine.core.segments.steps import Step
from webmine.core.sessions.dataset import Sessions
from webmine.core.trails.parameters import MIN_VISITORS

MAX_SUGGESTIONS = 6
# Common names of the page after a purchase or a sign-up.
CONFIRMATION_PAGE_PATTERN = (
    r"(?i)/(?:thanks|thank[-_]?you|success|confirm(?:ed|ation)|complete|order-received|welcome)(?:\.\w+)?/?$"
)
ROUTINE_ACTION_PATTERN = r"(?i)(?:log|sign)[-_]?(?:in|out)|admin|search"


def build_target_table(pages: pl.DataFrame, actions: pl.DataFrame) -> pl.DataFrame:
    """Return each `target` of the tables `pages` and `actions`, its `sessions`, and whether it is a `likely` goal."""
    sessions = pl.col("sessions").cast(pl.Int64)
    page_targets = pages.select(sessions, target="page", likely=pl.col("page").str.contains(CONFIRMATION_PAGE_PATTERN))
    action_targets = actions.select(
        sessions,
        target=pl.format("({}) {}", "action", "page"),
        likely=~pl.col("page").str.contains(ROUTINE_ACTION_PATTERN),
    )
    return pl.concat([page_targets, action_targets]).sort("likely", "sessions", descending=True, maintain_order=True)


def suggest_goals(targets: pl.DataFrame, existing_goals: Sequence[str]) -> pl.DataFrame:
    """Return the first likely `targets` that are not among the steps in `existing_goals`."""
    rows = targets.filter("likely", pl.col("sessions") >= MIN_VISITORS, ~pl.col("target").is_in(existing_goals))
    return rows.select("target", "sessions").head(MAX_SUGGESTIONS)


def find_unknown_targets(sessions: Sessions, steps: Sequence[Step]) -> list[str]:
    """Return the targets in `steps` that match nothing in `sessions`: typos, or pages that do not exist yet."""
    return [str(target) for step in steps for target in step if not target.match_events(sessions).any()]
