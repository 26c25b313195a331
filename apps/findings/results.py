"""Load a site's findings: the stored result, plus profile changes and dismissals."""

import polars as pl

from apps.analysis.assignments import ProfileAssignments, load_assignments
from apps.analysis.cache import cached_on_disk
from apps.analysis.profiles import get_profile_result
from apps.analysis.results import find_result, get_result, read_frame, require_result
from apps.analysis.sessions import ALL_SESSIONS, load_sessions
from apps.findings.analyses import FINDINGS
from apps.findings.dismissals import compute_dismissed_mask
from apps.jobs.models import Job
from apps.sites.models import Site
from webmine.core.base.parameters import Parameters
from webmine.core.findings.exposure import PRIVATE_PATH
from webmine.core.findings.finding import (
    FINDING_SCHEMA,
    INTERNAL_COLUMNS,
    build_finding_table,
    sort_findings,
)
from webmine.core.findings.profile_changes import ProfileDescription, find_profile_changes
from webmine.core.segments.segment import Segment


def get_pending_findings_job(site: Site, segment: Segment) -> Job | None:
    outcome = get_result(FINDINGS, site, segment, Parameters())
    return outcome if isinstance(outcome, Job) else None


def get_pending_profile_job(site: Site, segment: Segment) -> Job | None:
    """Return the job that must finish before the profile changes of `segment` are available, if any."""
    outcome = get_profile_result(site) if _supports_profile_changes(site, segment) else None
    return outcome if isinstance(outcome, Job) else None


def has_stored_findings(site: Site, segment: Segment) -> bool:
    return find_result(FINDINGS, site, segment, Parameters()) is not None


def load_findings(site: Site, segment: Segment = ALL_SESSIONS) -> pl.DataFrame:
    """Return a FINDING_SCHEMA frame, without the dismissed findings and INTERNAL_COLUMNS. Resolved ones are last."""
    return load_all_findings(site, segment).filter(~pl.col("dismissed")).drop("dismissed", *INTERNAL_COLUMNS)


def load_all_findings(site: Site, segment: Segment, with_profiles: bool = True) -> pl.DataFrame:
    """Return a FINDING_SCHEMA frame with an additional Boolean column, `dismissed`."""
    findings = read_frame(require_result(FINDINGS, site, segment, Parameters()), FINDING_SCHEMA)
    if site.is_read_by_guest:  # a share link may be public
        findings = findings.filter(~pl.col("pages").list.eval(pl.element().str.contains(PRIVATE_PATH)).list.any())
    if with_profiles and _supports_profile_changes(site, segment):
        findings = sort_findings(pl.concat([findings, _load_profile_changes(site, segment)]))
    queries = [
        query and segment.narrow(**Segment.from_query(query).get_overrides()).to_query()
        for query in findings["segment"]
    ]
    return findings.with_columns(
        segment=pl.Series(queries, dtype=pl.String), dismissed=compute_dismissed_mask(site, findings)
    )


def _supports_profile_changes(site: Site, segment: Segment) -> bool:
    """Change points need timestamps, and a segment that is not already limited to one profile."""
    return site.first_day is not None and not segment.has_profile_filter


def _load_profile_changes(site: Site, segment: Segment) -> pl.DataFrame:
    assignments = load_assignments(site)
    # The owner can rename, hide and merge the profiles of one result, so those edits are part of the cache key.
    profile_states = tuple(
        (number, profile.name, len(assignments.snapshots_by_profile[number]))
        for number, profile in assignments.visible_profiles.items()
    )
    return _compute_profile_changes(site, segment, (assignments.cache_key, profile_states), assignments=assignments)


@cached_on_disk
def _compute_profile_changes(
    site: Site, segment: Segment, cache_key: object, *, assignments: ProfileAssignments
) -> pl.DataFrame:
    sessions = load_sessions(site, segment)
    profiles = {
        number: ProfileDescription(profile.name, assignments.snapshots_by_profile[number][0].route)
        for number, profile in assignments.visible_profiles.items()
    }
    labels, change_points = assignments.get_labels(sessions), assignments.find_change_points(segment)
    return build_finding_table(find_profile_changes(sessions, labels, change_points, profiles))
