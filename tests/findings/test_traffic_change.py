"""Movers add up to the change in sessions, and shifts are found on their dates and nowhere else."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from webmine.core.findings.movers import compute_day_coverage, describe_movers, find_movers
from webmine.core.findings.shifts import detect_level_shifts, find_shifts

FIRST_DAY = date(2026, 3, 2)


def build_side(source_counts, first_visitor=0):
    sources = [source for source, count in source_counts.items() for _ in range(count)]
    visitor = pl.int_range(pl.len()) + first_visitor
    return pl.DataFrame({"source": sources}).with_columns(visitor=visitor, landing=(visitor % 25).cast(pl.String))


def describe_change(before_counts, after_counts, scale=1):
    return describe_movers(find_movers(build_side(before_counts), build_side(after_counts, 10**6), scale))


def sample_counts(seed, levels):
    """Return noisy daily counts around `levels` with quiet weekends, and their weekdays."""
    rng, weekdays = np.random.default_rng(seed), np.arange(len(levels)) % 7
    means = np.asarray(levels) * np.where(weekdays > 4, 0.5, 1) * rng.lognormal(0, 0.08, len(levels))
    return rng.poisson(means).astype(float), weekdays


def list_positions(counts, weekdays):
    return [shift.position for shift in detect_level_shifts(counts, weekdays, 1.15, 2)]


def build_start_times(hourly_counts):
    start = datetime.combine(FIRST_DAY, datetime.min.time(), UTC)
    return pl.Series([start + timedelta(hours=hour) for hour, count in enumerate(hourly_counts) for _ in range(count)])


@pytest.mark.parametrize("scale", [1, 0.37])
def test_each_dimension_adds_up_to_the_total(scale):
    before, after = build_side({f"site-{n}": 7 * n for n in range(30)}), build_side({"site-3": 900, "new": 41})
    sums = find_movers(before, after, scale).group_by("dimension").agg(pl.sum("before", "after", "change"))
    assert sums.drop("dimension").rows() == [(len(before), 941, 941 - round(len(before) * scale))] * 3


def test_description_names_only_what_moved():
    assert describe_change({"Google": 600, "Bing": 400}, {"Google": 385, "Bing": 395}) == (
        "Sessions fell by 22%, from 1,000 to 780. By source, Google lost 215. No single landing page accounts for it."
    )
    assert "No single source or landing page" in describe_change(
        {"Google": 600, "Bing": 400}, {"Google": 300, "Bing": 200}
    )
    assert describe_change({"Google": 9}, {"Google": 7}) == "Sessions fell by 22%, from 9 to 7, which may be chance."
    assert "Bing gained 300, Google lost 300" in describe_change(
        {"Google": 700, "Bing": 100}, {"Google": 400, "Bing": 400}
    )
    assert describe_change({"Google": 700}, {"Google": 400}, scale=4 / 7) == (
        "Sessions held steady per logged day. "
        "There were 400, against 700 in a period with logs for more time, so changes are scaled."
    )


def test_one_busy_visitor_is_no_mover():
    after = build_side({"Google": 200, "Monitor": 80}, 1000)
    after = after.with_columns(visitor=pl.when(source="Monitor").then(-1).otherwise("visitor"))
    assert not find_movers(build_side({"Google": 200}), after)["significant"].any()


def test_partial_last_day_has_its_share_of_coverage():
    days = [FIRST_DAY + timedelta(days=index) for index in range(4)]
    start_times = build_start_times([5] * (3 * 24 + 6))
    coverage = compute_day_coverage(start_times, days, days[0], start_times.max())
    assert coverage["coverage"].to_list() == [1, 1, 1, 0.25]


@pytest.mark.parametrize("seed", range(5))
def test_shifts_are_found_on_their_days(seed):
    assert list_positions(*sample_counts(seed, [400] * 23 + [240] * 21 + [600] * 16)) == [23, 44]


@pytest.mark.parametrize("levels", [[3] * 60, [400] * 60, [400] * 30 + [4000] + [400] * 29, [0] * 20])
def test_weekends_noise_and_spikes_are_no_shifts(levels):
    assert [position for seed in range(5) for position in list_positions(*sample_counts(seed, levels))] == []


def test_days_without_logs_are_no_shift():
    start_times = build_start_times([4] * 240 + [0] * 120 + [4] * 240)
    sessions = pl.DataFrame({"start": start_times}).with_columns(source=pl.lit("Google"), landing=pl.lit("/"))
    days = start_times.dt.date().unique().sort().to_list()
    assert find_shifts(sessions, compute_day_coverage(start_times, days, days[0], start_times.max())).is_empty()
