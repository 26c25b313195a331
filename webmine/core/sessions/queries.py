"""Queries on individual sessions: the session list, text search, a session's timeline, and failed requests."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from heapq import merge
from operator import attrgetter

import numpy as np
import polars as pl

from webmine.core.classification.navigation.page_views import EVIDENCE
from webmine.core.classification.visitor_lists import VISITOR_ID
from webmine.core.sessions.dataset import TEXT_ATTRIBUTES, UNKNOWN_SECONDS, Sessions

# The referrer of a row of `Sessions.failures`: a page name, or the host and path of an external page.
FAILURE_REFERRER = pl.coalesce(pl.col("origin") + pl.col("cited").fill_null(""), "cited")
_LAST_COLUMNS = ("id", "browser", "system", "country")  # scripts may read the other columns by position


@dataclass(frozen=True)
class TimelineEvent:
    """A page view, or if `action` is set, a download, a post or the first "failure" of a URL."""

    time: datetime | None
    page: str
    seconds: int | None = None
    clicked: bool = True
    action: str = ""
    evidence: str = ""  # a member of EVIDENCE for an inferred view; otherwise empty
    status: int | None = None  # of a failure


def build_session_rows(sessions: Sessions) -> pl.DataFrame:
    """Return each session's attributes, `views` and duration in `seconds`, and its index in `sessions` as `index`.

    Routes are far more expensive, so `add_route_column` adds them only to the rows that are output.
    """
    known_seconds = np.maximum(sessions.dwell_seconds, 0)
    durations = pl.Series(np.add.reduceat(known_seconds, sessions.offsets[:-1], dtype=np.int32), dtype=pl.Int64)
    has_duration = pl.col("start").is_not_null() & (pl.col("views") > 1)
    rows = sessions.attributes.with_row_index("index").with_columns(views=pl.Series(sessions.lengths))
    return rows.with_columns(seconds=pl.when(has_duration).then(durations))


def add_route_column(sessions: Sessions, rows: pl.DataFrame) -> pl.DataFrame:
    """Replace the index column in `rows` of `build_session_rows` with `pages`, the session's route."""
    routes = sessions.take(rows["index"].to_numpy().astype(np.int64)).format_routes()
    return rows.select(
        "start",
        routes.alias("pages"),
        pl.exclude("start", "index", *_LAST_COLUMNS),
        pl.selectors.by_name(*_LAST_COLUMNS, require_all=False),
    )


def search_sessions(sessions: Sessions, text: str) -> pl.Series:
    """Return a mask of the sessions with `text` in a page or one of TEXT_ATTRIBUTES, or as visitor id."""

    def contains_text(values: pl.Series) -> pl.Series:
        return values.str.contains(f"(?i){pl.escape_regex(text)}").fill_null(False)

    view_mask = contains_text(sessions.page_names).to_numpy()[sessions.page_ids]
    cumulative_matches = np.concatenate([[0], np.cumsum(view_mask)])
    mask = pl.Series(np.diff(cumulative_matches[sessions.offsets]) > 0)
    for column in TEXT_ATTRIBUTES:
        mask |= contains_text(sessions.attributes[column])
    if VISITOR_ID.fullmatch(text.lower()):
        mask |= sessions.attributes["visitor"] == pl.Series([int(text, 16)], dtype=pl.UInt64)
    return mask


def build_session_timeline(sessions: Sessions, index: int) -> list[TimelineEvent]:
    """Return the views, actions and failures of the session at `index`, in order."""
    session = sessions.take(np.array([index]))
    time = session.attributes["start"][0]
    actions = sessions.actions.filter(number=session.attributes["number"][0]).sort("time")

    def get_actions_after(view_count: int) -> list[TimelineEvent]:
        rows = actions.filter(after=view_count).select("time", "page", "action") if len(actions) else actions
        return [TimelineEvent(**row) for row in rows.iter_rows(named=True)]

    events = get_actions_after(0)
    views = zip(
        session.page_names.gather(session.page_ids),
        session.dwell_seconds.tolist(),
        session.clicked_mask.tolist(),
        np.where(session.inferred_mask, EVIDENCE.categories.gather(session.evidence), "").tolist(),
        strict=True,
    )
    for view_count, (page, seconds, is_clicked, evidence) in enumerate(views, 1):
        view = TimelineEvent(time, page, None if seconds == UNKNOWN_SECONDS else seconds, is_clicked, evidence=evidence)
        events += [view, *get_actions_after(view_count)]
        time = time and time + timedelta(seconds=max(seconds, 0))
    failures = sessions.failures.filter(number=session.attributes["number"][0]).sort("time", "page")
    rows = failures.unique("page", keep="first", maintain_order=True).select("time", "page", "status").to_dicts()
    failure_events = [TimelineEvent(action="failure", **row) for row in rows]
    return list(merge(events, failure_events, key=attrgetter("time"))) if rows else events


def select_failures(sessions: Sessions, period: tuple[date | None, date | None] | None) -> pl.DataFrame:
    """Return the failed requests of `sessions`, and those within `period` (inclusive) that are in no session."""
    is_selected = pl.col("number").is_in(sessions.attributes["number"].implode())
    if period:
        first_day, last_day = period
        is_in_period = pl.col("time").dt.date().is_between(first_day or date.min, last_day or date.max)
        is_selected |= pl.col("number").is_null() & is_in_period
    return sessions.failures.filter(is_selected)
