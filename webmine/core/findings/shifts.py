"""Find the dates on which the daily sessions of a site, a source or a landing page moved to a new level.

Each series is fitted with a quasi-Poisson model: a level for each interval between shifts, times a factor for each
weekday. Shifts are added greedily, and then removed again unless they are significant, large and abrupt.
"""

from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from polars import col
from scipy.special import fdtrc, xlogy

from webmine.core.findings.movers import DIRECT_NAME, TOTAL
from webmine.core.findings.significance import FAMILYWISE_ERROR_RATE, FloatArray
from webmine.core.segments.segment import NO_VALUE

MIN_DAYS = 12  # with fewer, a shift cannot be told from the weekdays
MIN_INTERVAL_DAYS = 3
MIN_COVERAGE = 0.9  # of a day, for it to be used
MAX_SHIFTS_PER_SERIES = 8
MAX_SERIES_PER_DIMENSION = 10
MIN_TOTAL_RATIO, MIN_PART_RATIO = 1.15, 1.5  # of the two levels, for all sessions and for one source or page
MIN_PART_SHARE = 0.05  # of the site's daily sessions, for the shift of one source or page
MIN_CAUSE_SHARE = 0.3  # of a shift, for a source or a page to be named as its cause
SPIKE_RATIO = 2  # to the median of the surrounding week
MAX_WINDOW_DAYS = 14  # on either side of a shift, for its figures
FIT_ITERATIONS = 10

SHIFT_SCHEMA = pl.Schema(
    {
        "day": pl.Date(),  # the first of the new level
        "sentence": pl.String(),
        "before_per_day": pl.Float64(),  # all sessions, from `since`
        "after_per_day": pl.Float64(),  # all sessions, up to `until`
        "source": pl.String(),  # null if none accounts for MIN_CAUSE_SHARE
        "landing": pl.String(),
        "since": pl.Date(),
        "until": pl.Date(),
    }
)


class Shift(NamedTuple):
    """Indices into a series: the levels are those of `start:position` and `position:stop`."""

    start: int
    position: int
    stop: int


class Series(NamedTuple):
    dimension: str
    name: str
    counts: FloatArray  # per day

    def compute_levels(self, shift: Shift) -> tuple[float, float]:
        before, after = self.counts[shift.start : shift.position], self.counts[shift.position : shift.stop]
        return float(before.mean()), float(after.mean())

    def compute_change(self, shift: Shift) -> float:
        before, after = self.compute_levels(shift)
        return after - before

    def compute_ratio(self, shift: Shift) -> float:
        """Return the higher level over the lower one, which is taken to be at least 1."""
        low, high = sorted(self.compute_levels(shift))
        return high / max(low, 1)


def find_shifts(sessions: pl.DataFrame, coverage: pl.DataFrame) -> pl.DataFrame:
    """Return a SHIFT_SCHEMA frame with one row per date, latest first.

    `sessions` is from `build_dimension_frame`, and `coverage` from `compute_day_coverage`. A day without logs is
    skipped, so a gap is no shift.
    """
    days = coverage.filter(col("coverage") >= MIN_COVERAGE)["day"]
    if len(days) < MIN_DAYS or sessions.is_empty():
        return SHIFT_SCHEMA.to_frame()
    all_series, weekdays = _count_series(sessions, days), days.dt.weekday().to_numpy() - 1
    shifts = [(series, shift) for series in all_series for shift in _detect_large_shifts(series, all_series, weekdays)]
    rows: dict[int, tuple[object, ...]] = {}
    for series, shift in shifts:
        # A source or a page has less noise than the total that it moves, so it dates their shift better.
        nearby = [
            (other_series.compute_ratio(other), other)
            for other_series, other in shifts
            if abs(other.position - shift.position) < MIN_INTERVAL_DAYS
            and (other_series.compute_change(other) > 0) == (series.compute_change(shift) > 0)
        ]
        position = max(nearby)[1].position if series.dimension == TOTAL else shift.position
        if all(abs(position - other_position) >= MIN_INTERVAL_DAYS for other_position in rows):
            start, stop = position - shift.position + shift.start, position - shift.position + shift.stop
            window = Shift(max(start, 0), position, min(stop, len(days)))
            rows[position] = _build_row(window, series, all_series, days.to_list())
    return pl.DataFrame(list(rows.values()), SHIFT_SCHEMA, orient="row").sort("day", descending=True)


def _detect_large_shifts(series: Series, all_series: list[Series], weekdays: NDArray[np.integer]) -> list[Shift]:
    total = all_series[0]
    if (series.counts <= MIN_PART_SHARE * total.counts).all():
        return []
    min_ratio, test_count = (MIN_TOTAL_RATIO, 2) if series is total else (MIN_PART_RATIO, 2 * len(all_series))
    return [
        shift
        for shift in detect_level_shifts(series.counts, weekdays, min_ratio, test_count)
        if abs(series.compute_change(shift)) >= MIN_PART_SHARE * max(total.compute_levels(shift))
    ]


def detect_level_shifts(
    counts: FloatArray, weekdays: NDArray[np.integer], min_ratio: float, test_count: int
) -> list[Shift]:
    """Return the shifts of daily `counts`. `test_count` is the number of series that share the error rate."""
    medians = np.median(sliding_window_view(np.pad(counts, 3, "reflect"), 7), axis=1)
    day_indices = np.flatnonzero(counts <= SPIKE_RATIO * medians + 4 * np.sqrt(medians + 1))
    model = _LevelModel(counts[day_indices], weekdays[day_indices])
    positions: list[int] = []
    for _ in range(min(MAX_SHIFTS_PER_SERIES, len(day_indices) // 6)):
        positions = model.add_best_position(positions)
    while positions:
        for position in positions:
            positions = model.add_best_position([other for other in positions if other != position], position)
        p_values = [model.compute_p_value(positions, position, min_ratio) for position in positions]
        if max(p_values) * len(counts) * test_count <= FAMILYWISE_ERROR_RATE:
            break
        del positions[int(np.argmax(p_values))]
    edges = [0, *day_indices[positions].tolist(), len(counts)]
    return [
        Shift(position - _round_to_weeks(position - start), position, position + _round_to_weeks(stop - position))
        for start, position, stop in zip(edges, edges[1:], edges[2:], strict=False)
    ]


class _LevelModel:
    """`positions` are the sorted indices at which a new level starts."""

    def __init__(self, counts: FloatArray, weekdays: NDArray[np.integer]) -> None:
        self.counts, self.weekdays = counts, weekdays

    def fit_model(self, positions: list[int]) -> tuple[FloatArray, FloatArray]:
        """Return each day's level and weekday factor, by iterative proportional fitting."""
        intervals = np.searchsorted(positions, np.arange(len(self.counts)), side="right")
        factors = np.ones(len(self.counts))
        for _ in range(FIT_ITERATIONS):
            levels = self._compute_ratios(intervals, factors)
            factors = self._compute_ratios(self.weekdays, levels)
        return levels, factors

    def add_best_position(self, positions: list[int], current: int | None = None) -> list[int]:
        """Add the position that gains the most likelihood. `current` is one that it replaces."""
        factors = self.fit_model(sorted([*positions, current]) if current else positions)[1]
        count_sums, factor_sums = np.cumsum([0, *self.counts]), np.cumsum([0, *factors])

        def compute_likelihood(start: int | NDArray[np.int64], stop: int | NDArray[np.int64]) -> FloatArray:
            count = count_sums[stop] - count_sums[start]
            return np.asarray(xlogy(count, count / (factor_sums[stop] - factor_sums[start])))

        gains = np.full(len(self.counts), -np.inf)
        for start, stop in zip([0, *positions], [*positions, len(self.counts)], strict=True):
            splits = np.arange(start + MIN_INTERVAL_DAYS, stop - MIN_INTERVAL_DAYS + 1)
            likelihoods = compute_likelihood(start, splits) + compute_likelihood(splits, stop)
            gains[splits] = likelihoods - compute_likelihood(start, stop)
        return sorted([*positions, int(gains.argmax())]) if np.isfinite(gains.max()) else positions

    def compute_p_value(self, positions: list[int], position: int, min_ratio: float) -> float:
        """F-test `position`, one of `positions`. Add 1 if its shift is below `min_ratio` or is gradual."""
        levels, factors = self.fit_model(positions)
        means, null_means = (
            levels * factors,
            np.multiply(*self.fit_model([other for other in positions if other != position])),
        )
        degrees = max(len(self.counts) - 7 - len(positions), 1)
        dispersion = max(1, ((self.counts - means) ** 2 / np.maximum(means, 0.5)).sum() / degrees)
        deviance = 2 * xlogy(self.counts, means / null_means).sum()
        sides = slice(position - MIN_INTERVAL_DAYS, position), slice(position, position + MIN_INTERVAL_DAYS)
        near_before, near_after = (self.counts[side].sum() / factors[side].sum() for side in sides)
        low, high = sorted(levels[position - 1 : position + 1])
        step = levels[position] - levels[position - 1]
        is_shift = high > min_ratio * low and (near_after - near_before) / step >= 0.5
        return float(fdtrc(1, degrees, max(deviance, 0) / dispersion)) + (not is_shift)

    def _compute_ratios(self, groups: NDArray[np.integer], weights: FloatArray) -> FloatArray:
        ratios = np.bincount(groups, self.counts) / np.maximum(np.bincount(groups, weights), 1e-12)
        return np.asarray(np.maximum(ratios, 1e-6)[groups])


def _round_to_weeks(day_count: int) -> int:
    return min(day_count - day_count % 7 or day_count, MAX_WINDOW_DAYS)


def _count_series(sessions: pl.DataFrame, days: pl.Series) -> list[Series]:
    """Return the series of all sessions, and then those of the largest sources and landing pages."""
    sessions = sessions.with_columns(day=col("start").dt.date(), total=pl.lit("Sessions"))
    all_series = []
    for dimension in (TOTAL, "source", "landing"):
        counts = sessions.group_by("day", name=dimension).len()
        names = counts.group_by("name").agg(pl.sum("len")).sort("len", "name", descending=[True, False])["name"]
        names = names.head(MAX_SERIES_PER_DIMENSION)
        counts = counts.filter(col("name").is_in(names.implode()))
        for name in names:
            daily = days.to_frame().join(counts.filter(name=name), on="day", how="left", maintain_order="left")
            values = daily["len"].fill_null(0).cast(pl.Float64).to_numpy()
            all_series.append(Series(dimension, DIRECT_NAME if name == NO_VALUE else name, values))
    return all_series


def _build_row(shift: Shift, series: Series, all_series: list[Series], days: list[date]) -> tuple[object, ...]:
    before, after = series.compute_levels(shift)
    subject = {TOTAL: "Sessions", "source": f"Sessions from {series.name}", "landing": f"Landings on {series.name}"}
    verb = "rose" if after > before else "fell"
    sentence = f"{subject[series.dimension]} {verb} from {before:,.0f} to {after:,.0f} a day."
    causes: dict[str, str] = {series.dimension: series.name}
    for dimension, label in (("source", "Source"), ("landing", "Landing page")):
        candidates = [other for other in all_series if other.dimension == dimension]
        cause = max(candidates, key=lambda other: other.compute_change(shift) * (after - before))
        share = cause.compute_change(shift) / (after - before or 1)
        # A value that only kept its share of all sessions explains nothing.
        prior_share = cause.compute_levels(shift)[0] / max(all_series[0].compute_levels(shift)[0], 1)
        if dimension not in causes and share >= max(MIN_CAUSE_SHARE, prior_share + 0.1):
            causes[dimension] = cause.name
            sentence += f" {label} {cause.name} accounts for {min(share, 1):.0%} of that."
    day, since, until = days[shift.position], days[shift.start], days[shift.stop - 1]
    levels = (round(level, 1) for level in all_series[0].compute_levels(shift))
    return day, sentence, *levels, causes.get("source"), causes.get("landing"), since, until
