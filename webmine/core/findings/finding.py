"""The Finding record that every detector returns, and its table form."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from enum import StrEnum, auto
from typing import NamedTuple, Self
from urllib.parse import urlencode

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.base.routes import ROUTE_SEPARATOR
from webmine.core.findings.harm import build_activity, compute_recent_share, has_stopped
from webmine.core.findings.keys import compute_key, compute_legacy_keys
from webmine.core.segments.segment import Segment
from webmine.core.sessions.dataset import Sessions

MIN_VISITORS = 5  # below this count, nothing is reported as a pattern
OPEN, RESOLVED = "open", "resolved"

FINDING_SCHEMA = pl.Schema(
    {
        "kind": pl.String(),
        "pages": pl.List(pl.String),
        "sessions": pl.Int64(),  # includes the visits that viewed no page
        "visitors": pl.Int64(),
        "last_seen": pl.Datetime("ms", "UTC"),
        "sentence": pl.String(),
        "evidence": pl.String(),
        "advice": pl.String(),
        "segment": pl.String(),  # the query string that selects `listed_sessions`; empty if there are none
        "key": pl.String(),  # stable across imports; dismissals refer to it
        "status": pl.String(),  # OPEN or RESOLVED
        "harm": pl.Float64(),
        "listed_sessions": pl.Int64(),
        "requests": pl.Int64(),
        "bytes": pl.Int64(),
        "details_view": pl.String(),
        "details_query": pl.String(),
        "member_keys": pl.List(pl.List(pl.String)),  # per member: its key, then its legacy keys
    }
)
INTERNAL_COLUMNS = ["details_view", "details_query", "member_keys"]  # not exported


class FindingKind(StrEnum):
    SHORTCUT = auto()
    LOOP = auto()
    BROKEN_LINK = auto()
    MISSING_ASSET = auto()
    DEAD_END = auto()
    PROFILE_CHANGE = auto()
    HEAVY_BOT = auto()
    SERVER_ERRORS = auto()
    LOGIN_ATTACK = auto()
    EXPOSED_FILE = auto()
    PAGE_GONE = auto()
    EXPOSED_TOOL = auto()
    HEAVY_IMAGE = auto()
    FORM_SPAM = auto()

    @property
    def label(self) -> str:
        return self.replace("_", " ").capitalize()


# The harm of a finding that affects all of a site's traffic. 100 is a site that fails for everyone.
SEVERITIES = {
    FindingKind.EXPOSED_FILE: 100,
    FindingKind.SERVER_ERRORS: 100,
    FindingKind.PAGE_GONE: 100,
    FindingKind.BROKEN_LINK: 100,
    FindingKind.FORM_SPAM: 100,
    FindingKind.LOGIN_ATTACK: 30,
    FindingKind.LOOP: 30,
    FindingKind.EXPOSED_TOOL: 10,
    FindingKind.HEAVY_BOT: 10,
    FindingKind.MISSING_ASSET: 10,
    FindingKind.DEAD_END: 10,
    FindingKind.SHORTCUT: 5,
    FindingKind.HEAVY_IMAGE: 5,
    FindingKind.PROFILE_CHANGE: 1,
}


@dataclass(frozen=True, eq=False)
class Impact:
    """What a finding affects. A finding about requests leaves the session fields at their defaults."""

    activity: pl.DataFrame  # from `harm.build_activity`
    last_seen: datetime | None
    _: KW_ONLY
    session_count: int = 0
    sessionless_count: int = 0  # the part of `session_count` that viewed no page, and that no segment selects
    visitor_count: int = 0
    filters: Mapping[str, str] = field(default_factory=dict)  # the Segment settings that select the sessions
    request_count: int | None = None
    byte_count: int | None = None

    @classmethod
    def from_mask(cls, sessions: Sessions, mask: NDArray[np.bool_], **filters: str) -> Self:
        attributes = sessions.attributes.select("visitor", "start").filter(mask)
        visitor_count, last_seen = attributes.select(pl.n_unique("visitor"), pl.max("start")).row(0)
        activity = build_activity(
            attributes.select(day=pl.col("start").dt.date(), count=1), count_daily_sessions(sessions)
        )
        return cls(activity, last_seen, session_count=len(attributes), visitor_count=visitor_count, filters=filters)

    @classmethod
    def from_route(cls, sessions: Sessions, steps: list[str]) -> Self:
        route = ROUTE_SEPARATOR.join(steps)
        return cls.from_mask(sessions, Segment(through=route).compute_mask(sessions), through=route)


class DetailsLink(NamedTuple):
    """A page of the site with the evidence: its URL name, and the query parameters besides the period."""

    view_name: str
    query: Mapping[str, str] = {}


@dataclass(frozen=True)
class Finding:
    """`subject` identifies the finding within its `kind`. It feeds the key, so it must not depend on counts or dates.

    A finding that groups several URLs lists them as `members`. `legacy_subjects` are those of earlier versions.
    `is_resolved` and `harm` override the values that follow from `impact.activity`.
    """

    kind: FindingKind
    pages: list[str]
    impact: Impact
    sentence: str
    evidence: str
    advice: str
    subject: list[str]
    _: KW_ONLY
    details: DetailsLink | None = None
    members: Sequence[str] = ()
    legacy_subjects: Sequence[Sequence[str]] = ()
    is_resolved: bool | None = None
    harm: float | None = None

    @property
    def member_subjects(self) -> list[list[str]]:
        return [[member] for member in self.members] or [self.subject]

    def to_row(self) -> dict[str, object]:
        impact = self.impact
        is_resolved = has_stopped(impact.activity) if self.is_resolved is None else self.is_resolved
        harm = SEVERITIES[self.kind] * compute_recent_share(impact.activity) if self.harm is None else self.harm
        listed_count = impact.session_count - impact.sessionless_count
        return {
            "kind": self.kind.value,
            "pages": self.pages,
            "sessions": impact.session_count,
            "visitors": impact.visitor_count,
            "last_seen": impact.last_seen,
            "sentence": self.sentence,
            "evidence": self.evidence,
            "advice": self.advice,
            "segment": urlencode(impact.filters, safe="/") if listed_count else "",
            "key": compute_key(self.kind, self.subject),
            "status": RESOLVED if is_resolved else OPEN,
            "harm": float(f"{harm:.3g}"),
            "listed_sessions": listed_count,
            "requests": impact.request_count,
            "bytes": impact.byte_count,
            "details_view": self.details and self.details.view_name,
            "details_query": self.details and urlencode(self.details.query, safe="/"),
            "member_keys": self._list_member_keys(),
        }

    def _list_member_keys(self) -> list[list[str]]:
        member_keys = []
        for subject in self.member_subjects:
            legacy_subjects = [subject, *(other for other in self.legacy_subjects if other[-1] in subject)]
            legacy_keys = (key for other in legacy_subjects for key in compute_legacy_keys(self.kind, other))
            member_keys.append(list(dict.fromkeys([compute_key(self.kind, subject), *legacy_keys])))
        return member_keys


def count_daily_sessions(sessions: Sessions) -> pl.DataFrame:
    """Return the `totals` of `build_activity`. Sessions without a time are counted under a null day."""
    return sessions.attributes["start"].dt.date().rle().struct.unnest().select(day="value", total="len")


def build_finding_table(findings: Iterable[Finding]) -> pl.DataFrame:
    return sort_findings(pl.DataFrame([finding.to_row() for finding in findings], FINDING_SCHEMA))


def sort_findings(table: pl.DataFrame) -> pl.DataFrame:
    """Open findings come first, each part by descending harm."""
    return table.sort(pl.col("status") == RESOLVED, -pl.col("harm"), -pl.col("sessions"), "kind", "sentence")
