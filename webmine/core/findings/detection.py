"""Run every detector that needs no profiles."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from webmine.core.findings.bandwidth import find_heavy_bots, find_heavy_images
from webmine.core.findings.crawler_errors import find_crawled_broken_links
from webmine.core.findings.dead_ends import find_dead_ends
from webmine.core.findings.errors import find_broken_links, find_missing_assets
from webmine.core.findings.exposure import find_exposures
from webmine.core.findings.finding import Finding, FindingKind, build_finding_table
from webmine.core.findings.form_spam import find_form_spam
from webmine.core.findings.gone_pages import find_gone_pages
from webmine.core.findings.harm import has_stopped
from webmine.core.findings.keys import compute_key, normalize_page
from webmine.core.findings.logins import find_login_attacks
from webmine.core.findings.loops import find_loops
from webmine.core.findings.missing_files import find_missing_downloads, find_missing_standard_files
from webmine.core.findings.page_views import build_view_frame
from webmine.core.findings.server_errors import find_server_errors
from webmine.core.findings.shortcuts import find_shortcuts
from webmine.core.rollups.daily import Rollups
from webmine.core.segments.segment import Segment
from webmine.core.sessions.dataset import Sessions
from webmine.core.sessions.queries import select_failures

REQUEST_DETECTORS = (
    find_heavy_bots,
    find_heavy_images,
    find_login_attacks,
    find_form_spam,
    find_exposures,
    find_server_errors,
    find_gone_pages,
)


def detect_findings(sessions: Sessions, ungrouped: Sessions, request_findings: Sequence[Finding] = ()) -> pl.DataFrame:
    """Return a FINDING_SCHEMA frame. `ungrouped` is `sessions` without page groups, and with only its own failures.

    A finding counts all sessions, but is reported only if it is also detected in the verified sessions.
    `request_findings` come from the request rollups, and are ranked together with the others.
    """
    findings = _run_detectors(sessions, ungrouped)
    if findings and not sessions.verified_mask.all():
        verified = ungrouped.take_verified()
        verified = replace(verified, failures=select_failures(verified, (None, None)))
        verified_keys = set().union(*map(_get_keys, _run_detectors(sessions.take_verified(), verified)))
        findings = [finding for finding in findings if _get_keys(finding) & verified_keys]
    findings = [finding for finding in findings if not _is_explained(finding, request_findings)]
    reported_keys = set().union(*map(_get_keys, findings))
    new_findings = [finding for finding in request_findings if not _get_keys(finding) & reported_keys]
    return build_finding_table([*findings, *new_findings])


def detect_request_findings(rollups: Rollups, session_count: int) -> list[Finding]:
    findings = [finding for detector in REQUEST_DETECTORS for finding in detector(rollups)]
    links = [*find_crawled_broken_links(rollups.urls, session_count), *find_missing_downloads(rollups)]
    unexplained_links = [finding for finding in links if not _is_explained(finding, findings)]
    return [*findings, *unexplained_links, *find_missing_standard_files(rollups)]


def _get_keys(finding: Finding) -> set[str]:
    """The members of a group can differ between sets of sessions, so each has its own key."""
    return {compute_key(finding.kind, subject) for subject in finding.member_subjects}


def _is_explained(finding: Finding, request_findings: Sequence[Finding]) -> bool:
    """A link to a page that is gone, or that has server errors, has the same cause as that finding."""
    causes = (other for other in request_findings if other.kind in (FindingKind.PAGE_GONE, FindingKind.SERVER_ERRORS))
    failing_urls = {normalize_page(url) for other in causes for url in other.members or other.pages}
    return finding.kind is FindingKind.BROKEN_LINK and failing_urls.issuperset(map(normalize_page, finding.members))


def _run_detectors(sessions: Sessions, ungrouped: Sessions) -> list[Finding]:
    if not len(sessions):
        return []
    views = build_view_frame(sessions)
    route_findings = [*find_shortcuts(sessions, views), *find_loops(sessions, views)]
    broken_links = list(find_broken_links(ungrouped))
    # An exit after a detour or a loop is explained by that finding, and must not also make a dead end.
    explained_mask = np.zeros(len(sessions), np.bool_)
    for finding in route_findings:
        explained_mask |= Segment.from_mapping(finding.impact.filters).compute_mask(sessions)
    # A page whose link fails has that finding, until it is resolved.
    referrers = {link.pages[0] for link in broken_links if not has_stopped(link.impact.activity)}
    dead_ends = [row for row in find_dead_ends(sessions, views, explained_mask) if row.pages[0] not in referrers]
    return [*route_findings, *broken_links, *find_missing_assets(ungrouped), *dead_ends]
