"""Unverified sessions are assigned to profiles, but create neither profiles nor change points."""

from dataclasses import replace

import numpy as np
import pytest

from tests.profiles.synthetic_site import (
    DAY_SECONDS,
    SECTIONS,
    START_TIME,
    Visit,
    build_sessions,
    generate_visits,
    get_kinds,
    get_planted_route,
)
from webmine.core.profiles.change_points import find_change_points, find_confirmed_change_points
from webmine.core.profiles.labels import UNASSIGNED
from webmine.core.profiles.miner import mine_profiles
from webmine.core.profiles.parameters import ProfileParameters

DEFAULTS = ProfileParameters()
UNVERIFIED = "unverified"  # a kind of visit


def generate_unverified_visits(route, day, count=400):
    first_start = START_TIME + day * DAY_SECONDS
    return [Visit(first_start + 60 * index, UNVERIFIED, route, [20] * (len(route) - 1)) for index in range(count)]


def build_flagged_sessions(visits):
    sessions = build_sessions(visits)
    return replace(sessions, attributes=sessions.attributes.with_columns(unverified=get_kinds(visits) == UNVERIFIED))


def list_profiles(result):
    return sorted((profile.route, profile.names) for profile in result.profiles)


@pytest.mark.parametrize("parameters", [DEFAULTS, ProfileParameters(rounds=0)])
def test_unverified_sessions_change_no_profile(parameters):
    human_visits = generate_visits()
    route = [get_planted_route(kind)[-1] for kind in SECTIONS]
    visits = sorted(human_visits + generate_unverified_visits(route, day=4))
    expected = mine_profiles(build_flagged_sessions(human_visits), parameters)
    actual = mine_profiles(build_flagged_sessions(visits), parameters)
    assert list_profiles(actual) == list_profiles(expected)
    assert actual.cells.drop("profile").equals(expected.cells.drop("profile"))
    assert route in [profile.route for profile in mine_profiles(build_sessions(visits), parameters).profiles]


def test_unverified_sessions_join_the_profile_that_they_fit():
    visits = sorted(generate_visits() + generate_unverified_visits(get_planted_route("docs"), day=4))
    result = mine_profiles(build_flagged_sessions(visits), DEFAULTS)
    assert set(result.labels[get_kinds(visits) == UNVERIFIED]) == {0}
    assert result.profiles[0].route == get_planted_route("docs")
    assert result.profiles[0].session_count == np.count_nonzero(result.labels == 0)


def test_only_unverified_sessions_give_no_profile():
    result = mine_profiles(build_flagged_sessions(generate_unverified_visits(["/a", "/b"], day=0)), DEFAULTS)
    assert (result.profiles, result.labels.tolist()) == ([], [UNASSIGNED] * 400)


@pytest.mark.parametrize("is_relabelled", [False, True])
def test_resumed_stream_equals_a_single_pass(is_relabelled):
    visits = sorted(generate_visits() + generate_unverified_visits(get_planted_route("docs"), day=2))
    old_sessions = build_sessions(visits[:1400]) if is_relabelled else build_flagged_sessions(visits[:1400])
    sessions = build_flagged_sessions(visits)
    actual = mine_profiles(sessions, DEFAULTS, mine_profiles(old_sessions, DEFAULTS).state)
    expected = mine_profiles(sessions, DEFAULTS)
    assert (actual.resumed_at > 0, expected.resumed_at) == (not is_relabelled, 0)
    assert (actual.profiles, actual.labels.tolist()) == (expected.profiles, expected.labels.tolist())
    assert actual.cells.equals(expected.cells)


def test_change_point_needs_verified_sessions():
    human_visits = generate_visits(3000, days=range(20), active_days={"shop": range(12, 20)})
    visits = sorted(human_visits + generate_unverified_visits(["/a"], day=6, count=900))
    sessions, kinds = build_flagged_sessions(visits), get_kinds(visits)
    labels = np.select([kinds == "shop", np.isin(kinds, ["docs", UNVERIFIED])], [0, 1], UNASSIGNED)
    all_points = find_change_points(sessions.attributes["start"], labels)
    assert (1, "surged") in [(point.profile, point.kind) for point in all_points]
    assert [(point.profile, point.kind) for point in find_confirmed_change_points(sessions, labels)] == [(0, "emerged")]
    assert find_confirmed_change_points(sessions.take(kinds == UNVERIFIED), labels[kinds == UNVERIFIED]) == []
