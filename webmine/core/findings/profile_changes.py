"""Detect profiles that emerged or faded."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webmine.core.findings.finding import MIN_VISITORS, SEVERITIES, Finding, FindingKind, Impact
from webmine.core.profiles.change_points import ChangePoint
from webmine.core.sessions.dataset import Sessions

MAX_OPEN_AGE = timedelta(days=28)  # an older change is the site's normal state


class ProfileDescription(NamedTuple):
    name: str
    route: list[str]


def find_profile_changes(
    sessions: Sessions,
    labels: NDArray[np.int32],
    change_points: Sequence[ChangePoint],
    profiles: Mapping[int, ProfileDescription],
) -> Iterator[Finding]:
    """Yield one finding per profile, for its latest change point other than a surge.

    `labels` has each session's profile number, which is also the key of `profiles`.
    """
    for number, profile in profiles.items():
        points = [point for point in change_points if point.profile == number and point.kind != "surged"]
        if points:
            impact = Impact.from_mask(sessions, labels == number, profile=str(number))
            if impact.visitor_count >= MIN_VISITORS:
                yield _build_finding(profile, impact, points, sessions.attributes["start"][-1] - points[-1].time)


def _build_finding(profile: ProfileDescription, impact: Impact, points: list[ChangePoint], age: timedelta) -> Finding:
    """`age` is the time from the last of `points` to the last session."""
    last = points[-1]
    history = " and ".join(f"{point.kind} {_format_time(point)}" for point in points[-2:])
    if last.kind == "faded":
        advice = "Check whether a link or a source was lost, or a season ended."
    else:
        advice = "See where these visitors come from, and whether they find what they want."
    return Finding(
        FindingKind.PROFILE_CHANGE,
        profile.route,
        impact,
        f"The profile “{profile.name}”, with {impact.session_count:,} sessions, {history}.",
        f"Its share of all sessions went from {last.share_before:.1%} to {last.share_after:.1%} {_format_time(last)}.",
        advice,
        subject=[str(last.profile), last.kind, f"{last.time:%Y-%m}"],
        harm=SEVERITIES[FindingKind.PROFILE_CHANGE] * abs(last.share_after - last.share_before),
        is_resolved=age > MAX_OPEN_AGE,
    )


def _format_time(point: ChangePoint) -> str:
    day = f"on {point.time.day} {point.time:%b %Y}"
    return f"{day} at {point.time:%H:%M}" if point.step == "hour" else day
