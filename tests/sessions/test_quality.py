"""Data-quality notes from per-day counts."""

from datetime import date

import pytest

from webmine.core.classification.rules import Rules
from webmine.core.classification.site_settings import InferredSiteSettings
from webmine.core.sessions.quality import assess_quality, build_quality_table

CLEAN = {"clients": 60, "people": 50, "views": 120, "loaders": 45, "walkers": 30}
PROXIED = CLEAN | {"shared_address_visitors": 40}
NO_AGENT = CLEAN | {"clients_without_agent": 60}


def get_march_day(number):
    return date(2026, 3, number)


def assess_days(counts_by_number, site_settings=None, zone="UTC", **period):
    daily_counts = {get_march_day(number): counts for number, counts in counts_by_number.items()}
    bounds = {name: get_march_day(number) for name, number in period.items()}
    return assess_quality(daily_counts, site_settings or InferredSiteSettings(), Rules(zone=zone), **bounds)


def get_rows(notes):
    return build_quality_table(notes).select("kind", "days").rows()


@pytest.mark.parametrize("days", [{}, {1: {}, 2: {}}, {1: {"people": 3}}, {1: CLEAN, 2: CLEAN}])
def test_clean_logs_and_absent_counts_give_no_note(days):
    assert assess_days(days) == []


def test_a_note_names_the_affected_days_of_the_period():
    days = {1: NO_AGENT, 2: NO_AGENT, 3: CLEAN, 4: NO_AGENT, 5: CLEAN}
    (note,) = assess_days(days)
    assert note.summary == "The logs have no user agent on 1 Mar 2026 – 2 Mar 2026, 4 Mar 2026."
    assert get_rows(assess_days(days, since=2, until=3)) == [("no_agent", "2026-03-02..2026-03-02")]
    assert [note.summary for note in assess_days(days, until=2)] == ["The logs have no user agent."]
    assert assess_days(days, since=5) == []


def test_a_summary_lists_the_last_ranges_and_the_table_all_of_them():
    (note,) = assess_days(dict.fromkeys([1, 4, 6, 8, 10], CLEAN))
    assert note.summary == "No request on 5 days: 5 Mar 2026, 7 Mar 2026, 9 Mar 2026 and 2 earlier days."
    assert len(build_quality_table([note])["days"].item().split()) == 4


@pytest.mark.parametrize(
    ("period", "expected"),
    [
        ({"since": 7, "until": 8}, [("missing_days", "2026-03-07..2026-03-08")]),
        ({"since": 10}, []),
        ({"since": 3, "until": 5}, [("incomplete_period", "2026-03-03..2026-03-04")]),
        ({"since": 10, "until": 12}, [("incomplete_period", "2026-03-11..2026-03-12")]),
        ({"since": 20, "until": 21}, [("incomplete_period", "2026-03-20..2026-03-21")]),
        ({"since": 1, "until": 2}, [("incomplete_period", "2026-03-01..2026-03-02")]),
    ],
)
def test_missing_days_are_clipped_to_the_period(period, expected):
    assert get_rows(assess_days({5: CLEAN, 10: CLEAN}, **period)) == expected


def test_the_widest_period_does_not_overflow():
    notes = assess_quality({get_march_day(1): CLEAN}, InferredSiteSettings(), Rules(), date.min, date.max)
    assert [note.kind for note in notes] == ["incomplete_period"] * 2


def test_a_quiet_day_neither_starts_nor_ends_a_range():
    quiet, quiet_proxied = {"people": 2, "views": 2}, {"people": 2, "views": 2, "shared_address_visitors": 2}
    assert assess_days({1: CLEAN, 2: quiet_proxied, 3: CLEAN}) == []
    assert get_rows(assess_days({1: PROXIED, 2: quiet, 3: PROXIED, 4: CLEAN})) == [("proxy", "2026-03-01..2026-03-03")]


def test_a_proxy_that_merges_everyone_into_one_visitor_is_reported():
    assert get_rows(assess_days({1: {"people": 1, "views": 500, "crowded_views": 500}})) == [("proxy", None)]


def test_untraced_navigation_needs_background_calls_and_few_second_pages():
    assert get_rows(assess_days({1: CLEAN | {"callers": 45, "walkers": 2}})) == [("untraced_navigation", None)]
    assert assess_days({1: CLEAN | {"callers": 45}}) == []
    assert assess_days({1: CLEAN | {"walkers": 2}}) == []


def test_the_zone_note_ends_once_a_zone_is_set():
    days = {1: CLEAN | {"zoneless": 1}}
    assert get_rows(assess_days(days)) == [("zone", None)]
    assert assess_days(days, zone="Europe/Paris") == []


def test_host_names_lose_their_control_characters():
    site_settings = InferredSiteSettings(main_hosts=("a.example", "b\x1b[2J.example"))
    (note,) = assess_days({1: CLEAN}, site_settings)
    assert note.impact.endswith("a.example, b[2J.example.")
    assert assess_days({1: CLEAN | {"with_host": 50}}, site_settings) == []


def test_an_asset_move_is_reported_only_in_periods_that_span_it():
    days = {1: CLEAN, 2: CLEAN | {"loaders": 0}, 3: CLEAN | {"loaders": 0}}
    assert get_rows(assess_days(days)) == [("assets", "2026-03-02..2026-03-02")]
    assert assess_days(days, since=2) == assess_days(days, until=1) == []


def test_one_unusual_day_is_no_asset_move():
    usual = CLEAN | {"loaders": 2}
    assert assess_days({1: usual, 2: usual, 3: {"people": 25, "loaders": 11}, 4: usual, 5: usual}) == []
