"""Split a change in the number of sessions into the sources, landing pages and profiles that gained and lost."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime

import polars as pl
from polars import col

from webmine.core.segments.segment import NO_VALUE
from webmine.core.sessions.dataset import Sessions

MAX_MOVERS = 10  # of one dimension; the other values share a row
MIN_Z_SCORE = 3.3  # p = 0.001, as the values with the largest changes are selected from many
MAX_VARIANCE_SESSIONS = 100_000
MIN_RELATIVE_CHANGE = 0.05
MAX_NAMED_MOVERS = 3  # of one dimension, in a sentence
MIN_NAMED_SHARE = 0.2  # of the largest change of its dimension, or of the net change
MIN_MISSING_SESSIONS = 10  # expected in the unlogged hours of the first day, for it to count as partial
SCALE_TOLERANCE = 0.02
TOTAL, OTHER_NAME, DIRECT_NAME = "total", "(other)", "(direct)"
DIMENSION_LABELS = {"source": "Source", "landing": "Landing page", "profile": "Profile"}

MOVER_SCHEMA = pl.Schema(
    {
        "dimension": pl.String(),  # TOTAL, or the name of a Segment filter
        "name": pl.String(),
        "before": pl.Int64(),
        "after": pl.Int64(),
        "change": pl.Int64(),  # `after` minus `expected`
        "expected": pl.Int64(),  # `before`, scaled to the logged days of the second period
        "significant": pl.Boolean(),  # whether the count changed by more than chance
        "share_changed": pl.Boolean(),  # whether its share of all sessions did
        "value": pl.String(),  # of the filter; null for the total and the other values
    }
)


def build_dimension_frame(sessions: Sessions) -> pl.DataFrame:
    """Return each session's `start`, `visitor`, and values of the filters `source`, `landing` and `verification`."""
    return sessions.attributes.select(
        "start",
        "visitor",
        source=col("source").fill_null(NO_VALUE),
        landing=sessions.page_names.gather(sessions.page_ids[sessions.offsets[:-1]]),
        verification=pl.when("unverified").then(pl.lit("unverified")),
    )


def compute_day_coverage(
    start_times: pl.Series, logged_days: Sequence[date], first_day: date, end_time: datetime
) -> pl.DataFrame:
    """Return `day` and `coverage`: the share of a usual day's sessions that start in the hours that the logs cover.

    Only `first_day` and the day of `end_time`, the bounds of all logs, can be partial. `start_times` are of all
    sessions of the days.
    """
    starts = pl.DataFrame({"day": start_times.dt.date(), "time": start_times.dt.time()}).drop_nulls()
    usual = starts.filter(~col("day").is_in([first_day, end_time.date()]))
    first_time = pl.lit(starts.filter(day=first_day)["time"].min(), pl.Time)
    unlogged_times = {first_day: col("time") < first_time, end_time.date(): col("time") > end_time.time()}
    coverage = dict.fromkeys(sorted(logged_days), 1.0)
    for day in coverage.keys() & unlogged_times.keys():
        # The start of the logs is estimated from their first session, whereas `end_time` is exact.
        min_count = 0 if day == end_time.date() else MIN_MISSING_SESSIONS * usual["day"].n_unique()
        if (missing_count := len(usual.filter(unlogged_times[day]))) > min_count:
            coverage[day] = 1 - missing_count / len(usual)
    return pl.DataFrame(list(coverage.items()), {"day": pl.Date, "coverage": pl.Float64}, orient="row")


def find_movers(
    before: pl.DataFrame, after: pl.DataFrame, scale: float = 1, names: Mapping[str, Mapping[str, str]] = {}
) -> pl.DataFrame:
    """Return a MOVER_SCHEMA frame. The rows of each of DIMENSION_LABELS add up to the first row, the total.

    `before` and `after` are from `build_dimension_frame`, and may have a `profile` column. `scale` is the ratio of
    their logged days, `after` to `before`. `names` has the display names of values, by dimension.
    """
    scale = 1 if abs(scale - 1) <= SCALE_TOLERANCE else scale
    sessions = pl.concat([before.with_columns(is_after=False), after.with_columns(is_after=True)])
    growth = len(after) / max(len(before), 1)
    total = _count_values(sessions.select("visitor", "is_after", value=0), scale, growth)
    frames = [total.with_columns(dimension=pl.lit(TOTAL), name=pl.lit("All sessions"), value=None)]
    for dimension in (name for name in (*DIMENSION_LABELS, "verification") if name in sessions.columns):
        rows = _count_values(sessions.select("visitor", "is_after", value=dimension), scale, growth)
        rows = rows.with_columns(name=col("value").replace({NO_VALUE: DIRECT_NAME, **names.get(dimension, {})}))
        counts = {
            name: int(total[name].sum()) - int(rows[name].sum()) for name in ("before", "after", "change", "expected")
        }
        if dimension in DIMENSION_LABELS and (counts["before"] or counts["after"]):
            other = pl.DataFrame([counts | {"name": OTHER_NAME, "significant": False, "share_changed": False}])
            rows = pl.concat([rows, other], how="diagonal_relaxed")
        frames.append(rows.with_columns(dimension=pl.lit(dimension)))
    return pl.concat(frame.select(MOVER_SCHEMA.names()).cast(MOVER_SCHEMA) for frame in frames)


def describe_movers(movers: pl.DataFrame) -> str:
    """Return a few sentences on the total of a MOVER_SCHEMA frame, and on the values that account for its change."""
    if movers.is_empty():
        return ""
    total = movers.row(0, named=True)
    before, after, change, expected = (total[name] for name in ("before", "after", "change", "expected"))
    is_scaled, verb = expected != before, "rose" if change > 0 else "fell"
    size = f" by {abs(change) / expected:.0%}" if expected else ""
    counts = " per logged day" if is_scaled else f", from {before:,} to {after:,}"
    if total["significant"]:
        sentences = [f"Sessions {verb}{size}{counts}."]
    elif abs(change) <= MIN_RELATIVE_CHANGE * expected:
        sentences = [f"Sessions held steady{counts}."]
    else:
        sentences = [f"Sessions {verb}{size}{counts}, which may be chance."]
    if is_scaled:
        time = "less" if expected > before else "more"
        sentences.append(
            f"There were {after:,}, against {before:,} in a period with logs for {time} time, so changes are scaled."
        )
    sentences += _describe_dimensions(movers, change if total["significant"] else 0)
    unverified_change = movers.filter(dimension="verification")["change"].sum()
    if total["significant"] and unverified_change / change > 0.5:
        sentences.append("Most of the change is in unverified sessions, which may be bots.")
    return " ".join(sentences)


def _count_values(sessions: pl.DataFrame, scale: float, growth: float) -> pl.DataFrame:
    """Count the sessions of the MAX_MOVERS values that changed most. `growth` is the ratio of all sessions.

    The variance is clustered by visitor. It is estimated from a sample of visitors if `sessions` are many.
    """
    before, after = col("before"), col("after")

    def count_sides(rows: pl.DataFrame, *keys: str) -> pl.DataFrame:
        counts = rows.group_by(keys).agg(pl.len(), after=col("is_after").sum().cast(pl.Int64))
        return counts.select(*keys, after, before=col("len") - after)

    def has_different_rate(ratio: float, clustered_variance: str, variance_factor: pl.Expr | float = 1) -> pl.Expr:
        """Test after = ratio × before, with a variance of at least that of independent sessions."""
        difference = (after - ratio * before).abs()
        variance = pl.max_horizontal(col(clustered_variance) * stride, ratio * (before + after)) * variance_factor
        return (difference >= MIN_RELATIVE_CHANGE * ratio * before) & (difference**2 > MIN_Z_SCORE**2 * variance)

    expected = (before * scale).round().cast(pl.Int64)
    counts = count_sides(sessions, "value").drop_nulls("value").with_columns(expected=expected, change=after - expected)
    counts = counts.sort(-col("change").abs(), "value").head(MAX_MOVERS)
    stride = len(sessions) // MAX_VARIANCE_SESSIONS + 1
    visitors = count_sides(sessions.filter(col("visitor") % stride == 0), "value", "visitor")
    variances = visitors.group_by("value").agg(
        count_variance=((after - scale * before) ** 2).sum(), share_variance=((after - growth * before) ** 2).sum()
    )
    other_share = 1 - (before + after) / max(len(sessions), 1)  # a share has a binomial variance
    return counts.join(variances, on="value", how="left", maintain_order="left").with_columns(
        significant=has_different_rate(scale, "count_variance"),
        share_changed=has_different_rate(growth, "share_variance", other_share),
    )


def _describe_dimensions(movers: pl.DataFrame, net_change: int) -> Iterator[str]:
    even_labels = []
    for dimension, label in DIMENSION_LABELS.items():
        rows = movers.filter(dimension=dimension)
        min_change = MIN_NAMED_SHARE * pl.max_horizontal(col("change").abs().max(), abs(net_change))
        named = rows.filter("significant", col("change").abs() >= min_change).head(MAX_NAMED_MOVERS)
        if rows["share_changed"].any() and len(named):
            parts = (
                f"{name} {'gained' if change > 0 else 'lost'} {abs(change):,}"
                for name, change in named.select("name", "change").iter_rows()
            )
            yield f"By {label.lower()}, {', '.join(parts)}."
        elif len(rows) > 1:
            even_labels.append(label.lower())
    if net_change and even_labels:
        yield f"No single {' or '.join(even_labels)} accounts for it."
