"""The two sides of a comparison: parsing them, and selecting their sessions."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from apps.analysis.cache import cached
from apps.analysis.periods import find_compared_periods, load_log_bounds
from apps.analysis.sessions import load_sessions
from apps.sites.models import Site
from webmine.core.base.errors import UserError
from webmine.core.base.parameters import Parameters, define_setting
from webmine.core.segments.segment import Segment
from webmine.core.sessions.dataset import Sessions
from webmine.core.traffic.periods import parse_period


@dataclass(frozen=True)
class ComparisonSides(Parameters):
    before: str | None = define_setting(None, "Before", "The first period, as 2026-01-01..2026-01-31.")
    after: str | None = define_setting(None, "After", "The second period.")
    before_segment: str | None = define_setting(None, "First segment", "Filters of the first side, as device=desktop.")
    after_segment: str | None = define_setting(None, "Second segment", "Those of the second. Join several with &.")

    def get_segments(self, site: Site, shared: Segment) -> tuple[Segment, Segment]:
        """If no side is set, the period of `shared` is compared with the previous one."""
        if self.get_overrides():
            before = _build_segment(shared, self.before, self.before_segment)
            return before, _build_segment(shared, self.after, self.after_segment)
        if periods := find_compared_periods(site, shared):
            return periods
        raise UserError("The logs have no period before this one. Give both sides, as with “before” and “after”.")


class SideMasks(NamedTuple):
    """Disjoint masks over `sessions`."""

    sessions: Sessions
    before: NDArray[np.bool_]
    after: NDArray[np.bool_]
    overlap_count: int  # sessions that match both segments
    segments: tuple[Segment, Segment]  # that select exactly the sessions of each mask


@cached
def split_sides(site: Site, before: Segment, after: Segment) -> SideMasks:
    """Sessions that match both segments count on the smaller side, so that a subset can be compared with the rest."""
    if before.by != after.by:
        raise UserError("Both sides must count pages in the same way.")
    since = min(before.since, after.since) if before.since and after.since else None
    until = max(before.until, after.until) if before.until and after.until else None
    sessions = load_sessions(site, Segment(since=since, until=until, by=before.by))
    before_mask = _compute_mask(site, before, sessions, "first")
    after_mask = _compute_mask(site, after, sessions, "second")
    overlap = before_mask & after_mask
    larger_mask = before_mask if before_mask.sum() >= after_mask.sum() else after_mask
    larger_mask &= ~overlap
    if not larger_mask.any():
        raise UserError("Both sides contain the same sessions. Choose two periods, or two segments, that differ.")
    segments = before, after
    if overlap.any():
        segments = (before.exclude(after), after) if larger_mask is before_mask else (before, after.exclude(before))
    return SideMasks(sessions, before_mask, after_mask, int(overlap.sum()), segments)


def _compute_mask(site: Site, segment: Segment, sessions: Sessions, side: str) -> NDArray[np.bool_]:
    numbers = load_sessions(site, segment).attributes["number"]
    mask = np.array(sessions.attributes["number"].is_in(numbers.implode()))
    if not mask.any():
        first_day, last_day = load_log_bounds(site)
        days = f" The logs run from {first_day} to {last_day}." if first_day else ""
        raise UserError(f"The {side} side has no sessions.{days}")
    return mask


def _build_segment(shared: Segment, period: str | None, filters: str | None) -> Segment:
    days: dict[str, Any] = {} if period is None else dict(zip(("since", "until"), parse_period(period), strict=True))
    side = Segment.from_query(filters or "")
    return replace(shared, **days).narrow(**side.get_overrides())
