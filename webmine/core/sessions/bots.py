"""The visitors that are excluded from each day's sessions, or are unverified, and why."""

from collections.abc import Sequence
from io import BytesIO

import polars as pl

from webmine.core.base.blocks import Block, unpack_blocks
from webmine.core.base.frames import map_distinct
from webmine.core.base.outcomes import Reason
from webmine.core.classification.declared_bots import identify_bot
from webmine.core.classification.request_attributes import REASON, to_reason_literal
from webmine.core.classification.visitor_lists import format_agent_entry, format_visitor_id
from webmine.core.classification.visits import VISITS

UNVERIFIED_REASON = "Unverified: counted, but may be a bot"
VISITOR_LABELS = pl.Schema(
    {
        **{name: VISITS[name] for name in ("day", "visitor", "agent", "landing", "requests", "bytes")},
        "label": REASON,
        "is_unverified": pl.Boolean(),
        "explanation": pl.Categorical(),
    }
)
_IDENTITY = pl.Schema({"bot": pl.String(), "category": pl.String()})

c = pl.col


def select_visitor_labels(visits: pl.DataFrame) -> pl.DataFrame:
    """Return the labelled, denylisted and unverified `visits`, and with no `visitor`, the declared bots by agent."""
    is_denylisted = c("declared") & c("denylisted")
    declared_totals = (
        visits.filter("declared", ~c("denylisted")).group_by("day", "agent").agg(pl.sum("requests", "bytes"))
    )
    individual_labels = visits.with_columns(
        label=pl.when(is_denylisted).then(to_reason_literal(Reason.NAMED)).otherwise("label")
    )
    individual_labels = individual_labels.filter(c("label").is_not_null() | c("is_unverified")).select(*VISITOR_LABELS)
    labels = pl.concat(
        [individual_labels, declared_totals.with_columns(label=to_reason_literal(Reason.DECLARED))], how="diagonal"
    )
    return labels.sort("day", "visitor", "label")


def unpack_visitor_labels(blocks: Sequence[Block]) -> pl.DataFrame:
    """Return the rows of `blocks` as in VISITOR_LABELS, with `label` as text.

    Until a site's upgrade is done, its blocks have the columns and the reasons of an earlier release.
    """
    try:
        labels = unpack_blocks(blocks, VISITOR_LABELS).with_columns(c("label").cast(pl.String))
        if labels.select((c("label").is_not_null() | c("is_unverified").fill_null(False)).all()).item():
            return labels
    except pl.exceptions.PolarsError:  # `label` is an Enum with other categories
        pass
    schema = pl.Schema({**VISITOR_LABELS, "label": pl.String()})
    frames = (pl.read_parquet(BytesIO(block)).rename({"verdict": "label"}, strict=False) for block in blocks)
    typed_frames = (frame.select(c(name).cast(schema[name]) for name in schema if name in frame) for frame in frames)
    return pl.concat([schema.to_frame(), *typed_frames], how="diagonal")


def summarize_visitors(labels: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each visitor or declared agent in `labels` and each of its reasons, the busiest first.

    `who` is the visitor's id or the agent. `entry` is the line of a visitor list that matches exactly this row.
    """
    rows = labels.group_by("visitor", c("agent").cast(pl.String), "label").agg(
        pl.sum("requests"),
        _sum_bytes(),
        c("explanation").cast(pl.String).sort_by("day").drop_nulls().last(),
        first=pl.min("day"),
        last=pl.max("day"),
        landing=c("landing").cast(pl.String).min(),
    )
    visitor_ids = [None if visitor is None else format_visitor_id(visitor) for visitor in rows["visitor"]]
    rows = rows.with_columns(
        visitor_id=pl.Series(visitor_ids, dtype=pl.String),
        declared_agent=pl.when(c("label") == Reason.DECLARED.name).then("agent"),
    )
    reasons = {reason.name: reason.label for reason in Reason}
    return rows.select(
        pl.coalesce("visitor_id", "agent").alias("who"),
        "agent",
        c("label").replace(reasons).fill_null(UNVERIFIED_REASON).alias("reason"),
        *("requests", "first", "last", "landing"),
        c("visitor").is_null().alias("declared"),
        *map_distinct(rows["declared_agent"], _identify_bots),
        *("bytes", "explanation"),
        entry=pl.coalesce("visitor_id", pl.lit(map_distinct(rows["declared_agent"], _format_entries).to_series())),
        unverified=c("label").is_null(),
    ).sort("requests", "who", "agent", "reason", descending=[True, False, False, False])


def _sum_bytes() -> pl.Expr:
    """Null where no row has `bytes`, as in the blocks of an earlier release."""
    return pl.when(c("bytes").count() > 0).then(pl.sum("bytes")).alias("bytes")


def _identify_bots(agents: pl.Series) -> pl.DataFrame:
    rows = [(None, None) if agent is None else tuple(map(str, identify_bot(agent))) for agent in agents]
    return pl.DataFrame(rows, _IDENTITY, orient="row")


def _format_entries(agents: pl.Series) -> pl.DataFrame:
    return pl.Series([agent and format_agent_entry(agent) for agent in agents], dtype=pl.String).to_frame()
