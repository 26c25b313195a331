"""Findings and changes as stored results."""

from dataclasses import replace
from typing import TYPE_CHECKING

from apps.analysis.base import Analysis, AnalysisOutput, ProgressCallback, register_analysis
from apps.analysis.sessions import load_sessions, load_ungrouped_sessions
from apps.findings.sides import split_sides
from apps.sites.models import Site
from webmine.core.base.parameters import Parameters
from webmine.core.segments.segment import Segment
from webmine.core.sessions.dataset import Sessions
from webmine.core.sessions.queries import select_failures

if TYPE_CHECKING:
    from webmine.core.findings.finding import Finding

MAX_CHEAP_VIEWS = 300_000  # about half a second


class FindingAnalysis(Analysis[Parameters]):
    """The findings that need no profiles."""

    name = "findings"
    parameter_type = Parameters

    def is_cheap(self, site: Site, segment: Segment, parameters: Parameters) -> bool:
        return len(load_sessions(site, segment).page_ids) <= MAX_CHEAP_VIEWS

    def compute(self, site: Site, segment: Segment, parameters: Parameters, report: ProgressCallback) -> AnalysisOutput:
        from webmine.core.findings.detection import detect_findings

        report(0.1, "Looking for findings")
        sessions, ungrouped = load_sessions(site, segment), load_sessions_with_failures(site, segment)
        request_findings = [] if segment.filters else _detect_request_findings(site, segment, sessions)
        findings = detect_findings(sessions, ungrouped, request_findings)
        return AnalysisOutput([findings], {})


class ChangeAnalysis(Analysis[Segment]):
    """`segment` is the first side and `parameters` the second."""

    name = "changes"
    parameter_type = Segment
    refreshes_after_import = False

    def is_cheap(self, site: Site, segment: Segment, parameters: Segment) -> bool:
        sides = split_sides(site, segment, parameters)
        return int(sides.sessions.lengths[sides.before | sides.after].sum()) <= MAX_CHEAP_VIEWS

    def compute(self, site: Site, segment: Segment, parameters: Segment, report: ProgressCallback) -> AnalysisOutput:
        from webmine.core.findings.changes import find_changes

        report(0.1, "Comparing")
        sides = split_sides(site, segment, parameters)
        mask = sides.before | sides.after
        return AnalysisOutput([find_changes(sides.sessions.take(mask), sides.after[mask])], {})


FINDINGS = register_analysis(FindingAnalysis())
CHANGES = register_analysis(ChangeAnalysis())


def load_sessions_with_failures(site: Site, segment: Segment) -> Sessions:
    """Return the sessions of `segment` with ungrouped page names, as errors use those, and with only their errors."""
    sessions = load_ungrouped_sessions(site, segment)
    period = None if segment.filters else (segment.since, segment.until)
    return replace(sessions, failures=select_failures(sessions, period))


def _detect_request_findings(site: Site, period: Segment, sessions: Sessions) -> list[Finding]:
    """Requests belong to no session, so these findings exist only for a segment without filters."""
    from apps.rollups.loading import load_rollups
    from webmine.core.findings.detection import detect_request_findings

    return detect_request_findings(load_rollups(site, period), len(sessions))
