"""The sentences that open a report and the weekly e-mail."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from apps.traffic.summary import TrafficSummary
from apps.ui.templatetags.formatting import format_count, format_percent, format_quantity
from webmine.core.sessions.totals import SessionTotals

MAX_DESCRIBED_GOALS = 3


def describe_totals(totals: SessionTotals) -> str:
    visitors = f" by {format_quantity(totals.visitors, 'visitor')}" if totals.visitors else ""
    return f"There {'was' if totals.sessions == 1 else 'were'} {format_quantity(totals.sessions, 'session')}{visitors}."


def describe_top_source(sources: pl.DataFrame, session_count: int) -> str:
    """`sources` is the table of that name."""
    rows = sources.drop_nulls("source").sort("sessions", descending=True, maintain_order=True)
    if rows.is_empty():
        return ""
    share = format_percent(rows["sessions"][0] / session_count)
    return f"The top referrer was {rows['source'][0]}, with {share} of sessions."


def describe_goals(goals: Sequence[dict[str, Any]], previous_counts: dict[str, int]) -> list[str]:
    """`goals` are rows of that table. `previous_counts` has the previous period's conversions by goal name."""
    sentences = []
    for goal in goals[:MAX_DESCRIBED_GOALS]:
        previous_count = previous_counts.get(goal["name"])
        comparison = "" if previous_count is None else f", against {format_count(previous_count)} in the period before"
        conversions = f"{format_quantity(goal['reached'], 'session')} ({format_percent(goal['rate'])})"
        sentences.append(f"{conversions} reached the goal “{goal['name']}”{comparison}.")
    return sentences


def describe_bots(summary: TrafficSummary) -> str:
    if not summary.bot_share:
        return ""
    return f"Bots made {format_percent(summary.bot_share)} of the site’s requests, and are not counted as sessions."
