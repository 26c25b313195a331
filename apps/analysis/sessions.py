"""Loading the sessions of a segment, at a cost that follows its period."""

import re
from bisect import bisect_right
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from itertools import accumulate

import numpy as np
import polars as pl
from django.http import Http404
from numpy.typing import NDArray

from apps.analysis.cache import cached, get_snapshot
from apps.analysis.loading import load_period
from apps.analysis.profiles import ProfileRun, require_profile_result
from apps.sites.models import Site
from webmine.core.segments.segment import Segment
from webmine.core.sessions.dataset import Sessions
from webmine.core.sessions.ids import compute_session_ids, get_start_time, match_visitor

ALL_SESSIONS = Segment()


@cached
def load_sessions(site: Site, segment: Segment = ALL_SESSIONS) -> Sessions:
    """If an import has ended since `site` was read, `site` is refreshed to the version of the sessions returned."""
    return _decode_texts(site, segment, load_encoded_sessions(site, segment))


@cached
def load_ungrouped_sessions(site: Site, segment: Segment) -> Sessions:
    """Return the sessions of `load_sessions`, with each page under its own name."""
    return _decode_texts(site, segment, _select_sessions(site, segment, "page"))


@cached
def load_encoded_sessions(site: Site, segment: Segment) -> Sessions:
    """`load_sessions` without `Sessions.decode_texts`, for analyses that read no text attribute, or only a few."""
    return _select_sessions(site, segment, segment.by)


def _decode_texts(site: Site, segment: Segment, sessions: Sessions) -> Sessions:
    if segment.filters:
        return sessions.decode_texts()
    return replace(sessions, attributes=_decode_period(site, segment.since, segment.until, sessions=sessions))


@cached
def _decode_period(site: Site, since: date | None, until: date | None, *, sessions: Sessions) -> pl.DataFrame:
    """All groupings of a period's pages share these attributes."""
    return sessions.decode_texts().attributes


def _select_sessions(site: Site, segment: Segment, by: str) -> Sessions:
    mask = compute_segment_mask(site, segment)
    mask_version = site.data_version
    sessions = load_period(site, segment.since, segment.until, by)
    if site.data_version != mask_version:  # the mask was cached, and loading the period refreshed `site`
        return _select_sessions(site, segment, by)
    return sessions if mask.all() else sessions.take(mask)


@cached
def compute_segment_mask(site: Site, segment: Segment) -> NDArray[np.bool_]:
    """Return which sessions of the period of `segment` match its filters."""
    profile_run = ProfileRun(require_profile_result(site)) if segment.has_profile_filter else None
    # Ungrouped first: loading them may refresh `site`, and the grouped sessions must be of the same version.
    ungrouped, sessions = (load_period(site, segment.since, segment.until, by) for by in ("page", segment.by))

    def match_profile(profile: str) -> NDArray[np.bool_]:
        assert profile_run
        return np.asarray(profile_run.get_labels(sessions) == profile_run.parse_label(profile))

    return replace(segment, since=None, until=None).compute_mask(sessions, ungrouped, match_profile)


def get_session_or_404(site: Site, key: str, by: str) -> Sessions:
    """`key` is a session id. Bookmarked URLs may have `VISITOR-START` or a session's number instead."""
    try:
        if match := re.fullmatch(r"([0-9a-f]{1,16})-(\w+)", key):
            start = datetime.strptime(match[2], "%Y%m%dT%H%M%S%f").replace(tzinfo=UTC)
            session_id = compute_session_ids(
                np.array([int(start.timestamp())]), np.array([int(match[1], 16)], np.uint64)
            )[0]
        elif 0 <= (session_id := int(key)) < site.session_count:
            session_id = _find_id_by_number(site, session_id)
        session = _find_session(site, int(np.int64(session_id)), by)
    except ValueError, OverflowError:
        raise Http404 from None
    if session is None:
        raise Http404
    return session.decode_texts()


def _find_id_by_number(site: Site, number: int) -> int:
    """Loads only the day of that session, or all time if it is from a sequence file."""
    blocks = get_snapshot(site).blocks
    index = bisect_right(list(accumulate(block.session_count for block in blocks)), number)
    day = blocks[index].day if index < len(blocks) else None
    ids = load_period(site, day, day, "page").attributes.filter(number=number)["id"]
    if ids.is_empty():  # an undo has ended since the request began
        raise Http404
    return int(ids[0])


def _find_session(site: Site, session_id: int, by: str) -> Sessions | None:
    """Return the one session with `session_id`.

    An older log can move a session's start, and so its id. The result is then the session of the same visitor that
    is in progress at the former start.
    """
    if session_id < 0:
        sessions = load_period(site, None, None, by)
        indices = np.flatnonzero(sessions.attributes["id"] == session_id)
        return sessions.take(indices) if len(indices) else None
    start_time = get_start_time(session_id)
    for day in (start_time.date(), start_time.date() - timedelta(days=1)):
        sessions = load_period(site, day, day, by)
        ids = sessions.attributes["id"].to_numpy()
        if (ids == session_id).any():
            return sessions.take(ids == session_id)
        for index in np.flatnonzero(match_visitor(ids, session_id) & (ids < session_id)):
            session = sessions.take(np.array([index]))
            duration = timedelta(seconds=int(session.dwell_seconds[:-1].sum()))
            if get_start_time(int(ids[index])) + duration >= start_time:
                return session
    return None
