"""Parse a period, and choose pairs of periods to compare. `first_day` and `last_day` are the bounds of the logs."""

from dataclasses import replace
from datetime import date, timedelta

from webmine.core.base.errors import UserError
from webmine.core.segments.segment import Segment

DAY = timedelta(days=1)
DAYS_PER_WEEK = 7
MAX_PERIOD_DAYS = 28
MIN_COMPARED_SHARE = 0.8  # of a period's days must have logs, or a comparison would not describe the period


def parse_period(text: str) -> tuple[date, date]:
    """Parse an inclusive range such as `2026-01-01..2026-01-31`, or a single day."""
    first, separator, last = text.partition("..")
    try:
        return date.fromisoformat(first.strip()), date.fromisoformat((last if separator else first).strip())
    except ValueError:
        raise UserError(f"Invalid period “{text}”. Give its first and last day, as 2026-01-01..2026-01-31.") from None


def get_periods_around(day: date, first_day: date, last_day: date) -> tuple[Segment, Segment] | None:
    """Return equally long periods before `day` and from `day` on; whole weeks if possible, since weekdays differ."""
    day_count = min((day - first_day).days, (last_day - day).days + 1, MAX_PERIOD_DAYS)
    if day_count < 1:
        return None
    length = DAY * (day_count - day_count % DAYS_PER_WEEK or day_count)
    return Segment(since=day - length, until=day - DAY), Segment(since=day, until=day + length - DAY)


def get_latest_periods(first_day: date | None, last_day: date | None) -> tuple[Segment, Segment] | None:
    """Return the last two weeks of the logs, or their two halves if they are shorter."""
    if first_day is None or last_day is None:
        return None
    day_count = min(DAYS_PER_WEEK, ((last_day - first_day).days + 1) // 2)
    return get_periods_around(last_day - DAY * (day_count - 1), first_day, last_day) if day_count else None


def pair_with_previous_period(
    segment: Segment, first_day: date | None, last_day: date | None
) -> tuple[Segment, Segment] | None:
    """Return `segment` in the previous period and in its own. Without `segment.since`, use the latest periods."""
    if first_day is None or last_day is None:
        return None
    since, until = segment.since, min(segment.until or last_day, last_day)
    if since is None:
        periods = get_latest_periods(first_day, until)
    elif since <= until and since - first_day >= MIN_COMPARED_SHARE * (until - since + DAY):
        periods = Segment(since=since - DAY - (until - since), until=since - DAY), Segment(since=since, until=until)
    else:
        periods = None
    if periods is None:
        return None
    before, after = (replace(segment, since=period.since, until=period.until) for period in periods)
    return before, after
