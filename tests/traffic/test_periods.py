"""Parsing periods, and choosing the periods to compare."""

from datetime import date

import pytest

from webmine.core.base.errors import UserError
from webmine.core.segments.segment import Segment
from webmine.core.traffic.periods import get_latest_periods, get_periods_around, pair_with_previous_period, parse_period

LOG_RANGE = date(2026, 1, 1), date(2026, 1, 30)


def make_period(first_day, last_day):
    return Segment(since=date(2026, 1, first_day), until=date(2026, 1, last_day))


def test_parse_period():
    assert parse_period("2026-01-01..2026-01-30") == LOG_RANGE
    with pytest.raises(UserError, match="Invalid period"):
        parse_period("2026-01-01..")


def test_latest_periods_are_the_last_two_weeks():
    assert get_latest_periods(*LOG_RANGE) == (make_period(17, 23), make_period(24, 30))
    assert get_latest_periods(LOG_RANGE[0], LOG_RANGE[0]) is None


def test_periods_around_a_day_are_whole_weeks_if_possible():
    assert get_periods_around(date(2026, 1, 11), *LOG_RANGE) == (make_period(4, 10), make_period(11, 17))
    assert get_periods_around(date(2026, 1, 28), *LOG_RANGE) == (make_period(25, 27), make_period(28, 30))
    assert get_periods_around(LOG_RANGE[0], *LOG_RANGE) is None


def test_previous_period_must_be_within_the_logs():
    assert pair_with_previous_period(make_period(11, 20), *LOG_RANGE) == (make_period(1, 10), make_period(11, 20))
    previous, _ = pair_with_previous_period(make_period(10, 20), *LOG_RANGE)  # 9 of its 11 days have logs
    assert (previous.until - previous.since).days == 10
    assert pair_with_previous_period(make_period(9, 20), *LOG_RANGE) is None
