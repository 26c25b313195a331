"""Change-point detection: when a profile emerged, surged, faded or came back.

A profile's share of the sessions is partitioned into constant-rate intervals. Time steps without any sessions are
ignored, so neither a gap in the logs nor a night without traffic counts as fading.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.profiles.labels import UNASSIGNED
from webmine.core.profiles.timeline import STEP_DURATIONS, build_timeline, list_timeline_steps
from webmine.core.sessions.dataset import Sessions

ChangeKind = Literal["emerged", "surged", "faded", "came back"]

BASE_PENALTY = 5.0  # the log-likelihood that a change point must gain, in addition to log(step count)
MIN_PRESENCE_RATIO = 1 / 12  # of the profile's median share; below it, the profile is absent
MIN_SURGE_RATIO = 2.5  # of both share and session rate, to those of the previous interval
MIN_INTERVAL_STEPS = 3  # of an absence, so that a weekend is none, and of the interval before a surge


@dataclass(frozen=True)
class ChangePoint:
    profile: int
    kind: ChangeKind
    time: datetime
    step: str  # the resolution of `time`
    share_before: float  # of all sessions, in the interval before `time`
    share_after: float
    session_count: int  # in the interval before `time` if the profile faded, otherwise in the interval after it


class Interval(NamedTuple):
    """Consecutive time steps in which a profile has a constant rate."""

    start_index: int
    step_count: int
    profile_sessions: int
    total_sessions: int

    @property
    def share(self) -> float:
        return self.profile_sessions / self.total_sessions


def find_confirmed_change_points(sessions: Sessions, labels: NDArray[np.integer]) -> list[ChangePoint]:
    """Return the change points of all `sessions` that the verified ones alone also have, at about the same time."""
    start_times, verified_mask = sessions.attributes["start"], sessions.verified_mask
    points = find_change_points(start_times, labels)
    if not points or verified_mask.all():
        return points
    verified_points = find_change_points(start_times.filter(verified_mask), labels[verified_mask])
    return [point for point in points if any(_is_same_change(point, other) for other in verified_points)]


def _is_same_change(point: ChangePoint, other: ChangePoint) -> bool:
    is_near = abs(point.time - other.time) < MIN_INTERVAL_STEPS * STEP_DURATIONS[point.step]
    return is_near and (point.profile, point.kind) == (other.profile, other.kind)


def find_change_points(start_times: pl.Series, labels: NDArray[np.integer]) -> list[ChangePoint]:
    """Return the change points in chronological order, by day, or by hour if the logs cover only a few days."""
    steps = list_timeline_steps(start_times)
    if not steps:
        return []
    step = "day" if steps[0] == "week" and "day" in steps else steps[0]
    timeline = build_timeline(start_times, labels, step)
    totals = timeline.group_by("time", maintain_order=True).agg(pl.sum("sessions"))
    points = []
    for (profile,), rows in timeline.filter(pl.col("profile") != UNASSIGNED).group_by("profile"):
        intervals = _partition_timeline(rows["sessions"].to_numpy(), totals["sessions"].to_numpy())
        for kind, before, after in _classify_changes(intervals):
            session_count = (before if kind == "faded" else after).profile_sessions
            time = totals["time"][after.start_index]
            points.append(ChangePoint(profile, kind, time, step, before.share, after.share, session_count))
    return sorted(points, key=lambda point: (point.time, point.profile))


def _partition_timeline(profile_counts: NDArray[np.int64], total_counts: NDArray[np.int64]) -> list[Interval]:
    """Return the partition with the highest penalized Poisson likelihood, by dynamic programming."""
    profile_sums, total_sums = np.cumsum([0, *profile_counts]), np.cumsum([0, *total_counts])
    penalty = BASE_PENALTY + np.log(len(profile_counts))
    best_scores, best_starts = np.zeros(len(profile_sums)), np.zeros(len(profile_sums), np.int64)
    for end in range(1, len(profile_sums)):
        counts, totals = profile_sums[end] - profile_sums[:end], total_sums[end] - total_sums[:end]
        scores = best_scores[:end] + counts * np.log(np.maximum(counts, 1) / totals) - penalty
        best_starts[end] = scores.argmax()
        best_scores[end] = scores[best_starts[end]]
    edges = [len(profile_counts)]
    while edges[0]:
        edges.insert(0, int(best_starts[edges[0]]))
    return [
        Interval(a, b - a, int(profile_sums[b] - profile_sums[a]), int(total_sums[b] - total_sums[a]))
        for a, b in pairwise(edges)
    ]


def _classify_changes(intervals: list[Interval]) -> Iterator[tuple[ChangeKind, Interval, Interval]]:
    """Yield the kind of each change, with the intervals before and after it."""
    phases = _group_by_presence(intervals)
    for index, ((was_present, earlier_phase), (_, later_phase)) in enumerate(pairwise(phases)):
        kind: ChangeKind = "faded" if was_present else "came back" if index else "emerged"
        yield kind, _merge_intervals(earlier_phase), _merge_intervals(later_phase)
    for is_present, phase in phases:
        for before, after in pairwise(phase):
            if is_present and _is_surge(before, after):
                yield "surged", before, after


def _group_by_presence(intervals: list[Interval]) -> list[tuple[bool, list[Interval]]]:
    """Group `intervals` into alternating phases of presence (True) and absence. A short absence counts as presence."""
    shares = [interval.share for interval in intervals]
    weights = [interval.profile_sessions for interval in intervals]
    min_share = MIN_PRESENCE_RATIO * np.quantile(shares, 0.5, weights=weights, method="inverted_cdf")
    phases: list[tuple[bool, list[Interval]]] = []
    for is_present, group in groupby(intervals, lambda interval: bool(interval.share >= min_share)):
        phase = list(group)
        min_step_count = 1 if not phases else 2 if phase[-1] == intervals[-1] else MIN_INTERVAL_STEPS
        is_present = is_present or _merge_intervals(phase).step_count < min_step_count
        if phases and phases[-1][0] == is_present:
            phases[-1][1].extend(phase)
        else:
            phases.append((is_present, phase))
    return phases


def _merge_intervals(intervals: list[Interval]) -> Interval:
    _, step_count, profile_sessions, total_sessions = map(sum, zip(*intervals, strict=True))
    return Interval(intervals[0].start_index, step_count, profile_sessions, total_sessions)


def _is_surge(before: Interval, after: Interval) -> bool:
    """A short interval `before` is no baseline: it is a dip, or the partial first day of a new profile."""
    min_rate = MIN_SURGE_RATIO * before.profile_sessions / before.step_count
    has_higher_rate = after.profile_sessions / after.step_count >= min_rate
    has_higher_share = after.share >= MIN_SURGE_RATIO * before.share
    return before.step_count >= MIN_INTERVAL_STEPS and has_higher_rate and has_higher_share
