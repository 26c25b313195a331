"""No finding or change is based on unverified sessions alone."""

from dataclasses import replace

import numpy as np
import pytest

from tests.findings.synthetic_site import (
    NEW_ROUTE,
    build_hits,
    build_sessions,
    generate_visits,
    generate_visits_with_route,
)
from tests.sessions.synthetic_traffic import sessionize_hits
from webmine.core.findings.changes import find_changes
from webmine.core.findings.detection import detect_findings


def mark_unverified(sessions, mask):
    return replace(sessions, attributes=sessions.attributes.with_columns(unverified=np.asarray(mask)))


def list_findings(sessions):
    return detect_findings(sessions, sessions).select("kind", "pages", "sessions").rows()


def list_changes(sessions, after_mask):
    return find_changes(sessions, after_mask).select("trail", "before", "after").rows()


@pytest.mark.parametrize("kind", ["shortcut", "loop", "dead_end", "broken_link", "missing_asset"])
def test_a_finding_needs_verified_sessions_and_counts_all(kind):
    sessions = sessionize_hits(build_hits(generate_visits(1500, seed=1, plant=[kind], share=0.06))).sessions
    [finding] = list_findings(sessions)
    if kind in ("broken_link", "missing_asset"):
        affected_mask = sessions.attributes["number"].is_in(
            sessions.failures.filter(page=finding[1][-1])["number"].implode()
        )
    else:
        affected_mask = sessions.contains_route(finding[1])
    assert list_findings(mark_unverified(sessions, affected_mask)) == []
    assert list_findings(mark_unverified(sessions, np.ones(len(sessions), bool))) == []
    assert list_findings(mark_unverified(sessions, np.arange(len(sessions)) % 5 == 0)) == [finding]


def test_a_change_needs_verified_sessions_and_counts_all():
    sessions = build_sessions(generate_visits_with_route(1500, 1, 0) + generate_visits_with_route(1500, 2, 0.3))
    after_mask = np.arange(len(sessions)) >= 1500
    [change] = list_changes(sessions, after_mask)
    assert change[0] == NEW_ROUTE
    # Nor are the shares that fall only because NEW_ROUTE rises reported.
    assert list_changes(mark_unverified(sessions, sessions.contains_route(NEW_ROUTE)), after_mask) == []
    assert list_changes(mark_unverified(sessions, np.arange(len(sessions)) % 5 == 0), after_mask) == [change]
    assert list_changes(mark_unverified(sessions, after_mask), after_mask) == []
    assert list_changes(mark_unverified(sessions, np.ones_like(after_mask)), after_mask) == []
