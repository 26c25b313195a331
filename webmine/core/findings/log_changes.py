"""Detect differences in how two periods were logged, which can look like a change in visitor behaviour."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from webmine.core.sessions.quality import DayRange

MIN_DENOMINATOR = 20  # for a share to be compared
MIN_SHARE_CHANGE = 0.3

# The numerator and denominator (keys of `LogStatistics.counts`) and the description of each compared share.
SHARES = (
    (
        "loaders",
        "people",
        "people who load styles, scripts or images from this server, as changes with a CDN or a cache,",
    ),
    ("shared_address_visitors", "people", "people at addresses that several browsers share, as behind a proxy,"),
    ("clients_without_agent", "clients", "visitors with no user agent in the logs"),
    ("with_host", "people", "people whose requests name a host"),
    ("zoneless", "people", "people whose times name no zone"),
    ("bot_requests", "requests", "requests by bots, some of which may pass for people,"),
    ("referred", "sessions", "sessions with a referrer"),
)


@dataclass(frozen=True)
class LogStatistics:
    """Statistics of one period's logs."""

    missing_ranges: tuple[DayRange, ...]  # days with no request
    formats: frozenset[str]
    counts: Counter[str]  # keyed as in SHARES


def describe_log_changes(before: LogStatistics, after: LogStatistics) -> Iterator[str]:
    """Yield a warning for missing days, a change of format, and each share that moved by MIN_SHARE_CHANGE."""
    for ordinal, period in (("first", before), ("second", after)):
        if missing_count := sum(day_range.day_count for day_range in period.missing_ranges):
            suffix = f" and {missing_count - 1:,} more of its days" if missing_count > 1 else ""
            yield f"The {ordinal} period has no logs for {period.missing_ranges[0].first}{suffix}."
    if before.formats and after.formats and before.formats != after.formats:
        old_formats, new_formats = (" and ".join(sorted(period.formats)) for period in (before, after))
        yield f"The format of the logs changed, from {old_formats} to {new_formats}."
    for numerator, denominator, description in SHARES:
        if min(before.counts[denominator], after.counts[denominator]) >= MIN_DENOMINATOR:
            old_share, new_share = (period.counts[numerator] / period.counts[denominator] for period in (before, after))
            if abs(new_share - old_share) >= MIN_SHARE_CHANGE:
                yield f"The share of {description} went from {old_share:.0%} to {new_share:.0%}."
