"""Weighting failed requests by their client, for the findings about server errors and about gone pages."""

import polars as pl

from webmine.core.findings.finding import Impact
from webmine.core.findings.harm import build_activity, sum_by_day
from webmine.core.rollups.daily import HUMAN, Rollups

BOT_WEIGHT = 0.1  # of a bot's request in a finding's harm, relative to a person's
MAX_MEMBERS = 200

c = pl.col
IS_HUMAN = c("category") == HUMAN
HUMAN_REQUESTS = c("requests") * IS_HUMAN
WEIGHTED_REQUESTS = c("requests") * pl.when(IS_HUMAN).then(1).otherwise(BOT_WEIGHT)


def build_failure_impact(failures: pl.DataFrame, rollups: Rollups) -> Impact:
    """The total leaves out assets, so that harm is comparable with that of findings about sessions."""
    documents = rollups.urls.select("day", "category", c("requests") * c("kind").is_in(["page", "download"]))
    totals = sum_by_day(documents, WEIGHTED_REQUESTS, "total")
    activity = build_activity(sum_by_day(failures, WEIGHTED_REQUESTS), totals)
    last_seen, request_count = failures.select(pl.max("last_seen"), pl.sum("requests")).row(0)
    return Impact(activity, last_seen, request_count=request_count)
