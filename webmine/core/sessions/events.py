"""Sessionizing the views and actions of humans.

Sessions are stored as their events, reloads included, so that a later import can sessionize them again.
"""

from datetime import timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.base.frames import gather_and_release, map_distinct
from webmine.core.base.groups import arg_sort_groups
from webmine.core.base.outcomes import Reason
from webmine.core.classification.agents import DEVICE
from webmine.core.classification.batch import Classification
from webmine.core.classification.navigation.page_views import EVIDENCE
from webmine.core.classification.rules import Rules
from webmine.core.classification.url_kinds import RENDERING_KINDS
from webmine.core.logs.hashing import hash_values
from webmine.core.sessions.browsers import BROWSER_COLUMNS, identify_browsers
from webmine.core.sessions.dataset import ACTION_TYPE
from webmine.core.sessions.media import find_opened_media
from webmine.core.sessions.searches import extract_engine_terms

FAILURE_TYPES = ["error", "missing"]  # a failed page or download, and a failed asset
EVENT_TYPE = pl.Enum([*ACTION_TYPE.categories, *FAILURE_TYPES])
EVENTS = pl.Schema(
    {
        "day": pl.Date(),  # of the stored request
        "visitor": pl.UInt64(),
        "client": pl.UInt32(),  # among the browsers that share the visitor's address and agent
        "is_unverified": pl.Boolean(),  # true if the visitor may be a bot; else false or null
        "time": pl.Datetime("us", "UTC"),
        "sequence": pl.UInt32(),  # orders a client's views with one timestamp
        "action": EVENT_TYPE,  # null for a view
        "status": pl.Int16(),
        "host": pl.Categorical(),
        "page": pl.Categorical(),
        "key": pl.Categorical(),
        "query": pl.Categorical(),
        "origin": pl.Categorical(),  # the referrer's host
        "cited": pl.Categorical(),  # the key of the referrer's page
        "has_referrer": pl.Boolean(),  # false if the log has no such field
        "device": DEVICE,
        **BROWSER_COLUMNS,  # of a view
        "country": pl.Categorical(),
        "search_term": pl.Categorical(),  # of a view's referrer
        "evidence": EVIDENCE,
        "is_return": pl.Boolean(),
        "opens_session": pl.Boolean(),  # false for an inferred view that counts only after another view
    }
)
SESSION_EVENTS = pl.Schema({**EVENTS, "first": pl.Boolean(), "counts": pl.Boolean(), "clicked": pl.Boolean()})
QUERY_REWRITE_TIME = timedelta(seconds=2)
_CLIENT = ["visitor", "client"]
_MARKING_COLUMNS = ["opens_session", "key", "query", "host", "evidence", "is_return"]
_MARKS = ["first", "start", "counts", "clicked"]
_ORDER_IN_INSTANT = pl.col("day").cast(pl.Int64) * 2**32 + pl.col("sequence")

c = pl.col


def collect_events(classification: Classification) -> pl.DataFrame:
    """Return the views, actions and failures of humans, as in EVENTS."""
    reason, status, kind, is_get = c("reason"), c("status"), c("kind"), c("method") == "GET"
    has_failed = is_get & reason.is_in([Reason.NOT_FOUND.name, Reason.SERVER_ERROR.name])
    has_failed &= ~(c("is_prefetch") | c("is_data"))
    is_opened = pl.int_range(pl.len(), dtype=pl.UInt32).is_in(find_opened_media(classification.requests).implode())
    tests = {
        "post": (c("method") == "POST") & (kind == "page") & reason.is_in([Reason.POST.name, Reason.REDIRECT.name]),
        "download": is_get & (reason == Reason.DOWNLOAD.name) & (status == 200) | is_opened,
        "error": has_failed & kind.is_in(["page", "download", "file"]),
        "missing": has_failed & kind.is_in(RENDERING_KINDS),
    }
    action = pl.coalesce(pl.when(test).then(pl.lit(name, EVENT_TYPE)) for name, test in tests.items())
    actions = (
        classification.requests.lazy()
        .with_columns(action=action, origin="referrer_host", cited="referrer_key")
        .filter("by_human", c("action").is_not_null())
        .select(pl.selectors.by_name(*EVENTS, require_all=False).exclude("browser"))  # in requests, that is a hash
    )
    views = classification.views
    views = views.drop("agent", "origin_query").with_columns(
        *map_distinct(views["agent"], identify_browsers),
        search_term=extract_engine_terms(views["origin"], views["origin_query"]),
    )
    return pl.concat([EVENTS.to_frame(), views, actions.collect()], how="diagonal")


def sessionize(events: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    """Return `events` in order of session and then of time, with these columns added.

    `start`: when its session began. An event outside any session has its own time here.
    `first`: the view that opens a session.
    `counts`: false for a reload, and for an event outside any session.
    `clicked`: false for a view that came by the back button or another tab.
    """
    idle_time = timedelta(minutes=rules.idle_minutes)
    # Each sort copies its frame, so it gets only the columns that later steps need, and `row` to gather the others.
    events = events.with_row_index("row")
    order = arg_sort_groups(events, *_CLIENT, "time", _ORDER_IN_INSTANT)
    order = order.filter(events["action"].is_null().rechunk()[order])
    views = gather_and_release(events.select("row", *_CLIENT, "time", *_MARKING_COLUMNS), order)
    views, unattached = _split_unattached(views, idle_time)
    views = _mark_sessions(views, idle_time, rules).select("row", *_CLIENT, "time", "key", *_MARKS)
    views = _sort_sessions(views).with_row_index("position")
    actions = events.filter(c("action").is_not_null()).sort("time", "visitor", "page", "action", "status", "cited")
    preceding_views = views.select(*_CLIENT, "time", "start", "position").join(actions, on="visitor", how="semi")
    actions = actions.join_asof(
        preceding_views.sort("time", "position"), on="time", by=_CLIENT, tolerance=idle_time, check_sortedness=False
    )
    other_events = pl.concat([actions, unattached], how="diagonal").with_columns(
        c("start").fill_null(c("time")), first=False, counts=c("start").is_not_null(), clicked=True
    )
    marks = pl.concat(rows.select("row", "position", *_MARKS) for rows in (views, other_events))
    del views
    marks = marks.sort("position", maintain_order=True)
    events = events.drop("row")
    return gather_and_release(events, marks["row"]).hstack(marks.select(_MARKS))


def _differs_from_previous(*columns: str) -> pl.Expr:
    return pl.any_horizontal(c(column).ne_missing(c(column).shift()) for column in columns)


def _split_unattached(views: pl.DataFrame, idle_time: timedelta) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Split off the views that neither open a session nor continue one. A later import may attach them to one."""
    continues = ~_differs_from_previous(*_CLIENT) & (c("time").diff() <= idle_time) & c("opens_session").shift()
    is_attached = views.select(c("opens_session") | continues.fill_null(False))[:, 0]
    return views.filter(is_attached), views.filter(~is_attached).sort("visitor", maintain_order=True)


def _mark_sessions(views: pl.DataFrame, idle_time: timedelta, rules: Rules) -> pl.DataFrame:
    views = views.with_columns(first=_differs_from_previous(*_CLIENT) | (c("time").diff() > idle_time))
    is_reload = ~_differs_from_previous("key", "query", "host") & rules.merge_reloads
    # Views are detected day by day, so after midnight the page on screen is inferred once more.
    is_restated = c("evidence") > "script"
    # A page that rewrites its own query on loading is reported twice.
    is_restated |= (
        (c("evidence") == "script") & (c("time").diff() <= QUERY_REWRITE_TIME) & _differs_from_previous("query")
    )
    return views.with_columns(
        start=pl.when("first").then("time").forward_fill(),
        counts=c("first") | ~(is_reload | (is_restated & ~_differs_from_previous("key"))),
        clicked=c("first") | ~_differs_from_previous("key") | ~c("is_return"),
    )


def _sort_sessions(views: pl.DataFrame) -> pl.DataFrame:
    """Order sessions by start, and those of one instant by a checksum of their pages and times.

    Visitor ids order only equal sessions: they differ with a site's key, and so would its profiles.
    """
    offsets = np.flatnonzero(views["first"].to_numpy())
    landings = views.select("start", "visitor")[offsets]
    landings = landings.with_columns(checksum=np.add.reduceat(_hash_views(views), offsets))
    order = landings.select(pl.arg_sort_by("start", "checksum", "visitor", maintain_order=True)).to_series().to_numpy()
    lengths = np.diff(offsets, append=len(views))[order]
    indices = np.repeat((offsets[order] - (np.cumsum(lengths) - lengths)).astype(np.int32), lengths)
    indices += np.arange(len(views), dtype=np.int32)
    return views.drop("key")[pl.Series(indices)]


def _hash_views(views: pl.DataFrame) -> NDArray[np.uint64]:
    """Return a stable hash of each view's page and time."""
    hashes = views["time"].dt.epoch("us").to_numpy().astype(np.uint64) * 2 + 1
    hashes *= map_distinct(views["key"], lambda keys: hash_values(keys.to_list(), b"").to_frame())[:, 0].to_numpy()
    return hashes
