"""Data quality: what a site's logs cannot show, and how to fix it. Computed from per-day counts alone."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby, pairwise
from typing import NamedTuple

import polars as pl

from webmine.core.classification.rules import Rules
from webmine.core.classification.site_settings import InferredSiteSettings

MIN_SAMPLE_SIZE = 20  # visitors; a share of fewer is noise
MIN_ASSET_SHARE_CHANGE = 0.4
MAX_LISTED_RANGES = 3  # in a summary; `QualityNote.ranges` has all of them
ONE_DAY = timedelta(days=1)

CLIENT_ADDRESS_CONFIGURATION = """\
nginx:  set_real_ip_from PROXY_RANGE; real_ip_header X-Forwarded-For; real_ip_recursive on;
Apache: RemoteIPHeader X-Forwarded-For (with mod_remoteip, and %a in place of %h in LogFormat)"""
COMBINED_FORMAT_CONFIGURATION = """\
nginx:  access_log /var/log/nginx/access.log combined;
Apache: CustomLog ${APACHE_LOG_DIR}/access.log combined"""
REFERRER_POLICY_CONFIGURATION = """\
nginx:  add_header Referrer-Policy strict-origin-when-cross-origin;
Apache: Header set Referrer-Policy strict-origin-when-cross-origin"""
HOST_CONFIGURATION = """\
nginx:  put $host and a space at the start of log_format
Apache: CustomLog ${APACHE_LOG_DIR}/access.log vhost_combined"""

QUALITY_TABLE = pl.Schema(
    dict.fromkeys(("kind", "summary", "impact", "fix", "configuration", "days"), pl.String()),
)

type Counts = Counter[str]  # of `count_daily_visitors`; a key that was not stored reads as 0
type DailyCounts = Mapping[date, Counts]  # by ascending day
type Condition = Callable[[Counts], bool]


class DayRange(NamedTuple):
    """Both ends are inclusive."""

    first: date
    last: date

    @property
    def day_count(self) -> int:
        return (self.last - self.first).days + 1


class _Run(NamedTuple):
    """Consecutive logged days on which a condition has the same value, with their summed counts."""

    is_affected: bool
    days: DayRange
    counts: Counts


@dataclass(frozen=True)
class QualityNote:
    kind: str
    summary: str  # one line
    impact: str  # on the results
    fix: str
    configuration: str = ""  # for the web server
    ranges: tuple[DayRange, ...] = ()  # the affected days; empty if the note applies to the whole period
    change_day: date | None = None  # for a note on a change in the logs


def assess_quality(
    daily_counts: Mapping[date, Mapping[str, int]],
    site_settings: InferredSiteSettings,
    rules: Rules,
    since: date | None = None,
    until: date | None = None,
) -> list[QualityNote]:
    """Return the notes on the period from `since` to `until`, the most serious first.

    `daily_counts` has the counts of `count_daily_visitors` for every day with a request, also outside the period.
    """
    all_days = {day: Counter(daily_counts[day]) for day in sorted(daily_counts)}
    period = DayRange(since or date.min, until or date.max)
    days = {day: counts for day, counts in all_days.items() if period.first <= day <= period.last}
    return [
        *_check_period_bounds(list(all_days), since, until),
        *_check_missing_days(list(all_days), period),
        *_check_proxy(days),
        *_check_agents(days),
        *_check_referrers(days),
        *_check_navigation(days),
        *_check_hosts(days, site_settings),
        *_check_time_zone(days, rules),
        *_check_asset_moves(all_days, period),
    ]


def build_quality_table(notes: Iterable[QualityNote]) -> pl.DataFrame:
    """One row per note. `days` holds its ranges as `FIRST..LAST`, separated by spaces."""

    def format_days(note: QualityNote) -> str | None:
        ranges = [DayRange(note.change_day, note.change_day)] if note.change_day else note.ranges
        return " ".join(f"{first}..{last}" for first, last in ranges) or None

    rows = [(n.kind, n.summary, n.impact, n.fix, n.configuration or None, format_days(n)) for n in notes]
    return pl.DataFrame(rows, QUALITY_TABLE, orient="row")


def find_missing_ranges(logged_days: Sequence[date], period: DayRange) -> tuple[DayRange, ...]:
    """Return the days of `period` that are not in `logged_days`, which is ascending."""
    logged_ordinals = (day.toordinal() for day in logged_days if period.first <= day <= period.last)
    ordinals = [period.first.toordinal() - 1, *logged_ordinals, period.last.toordinal() + 1]
    return tuple(DayRange(date.fromordinal(a + 1), date.fromordinal(b - 1)) for a, b in pairwise(ordinals) if b - a > 1)


def has_untraced_navigation(counts: Counts) -> bool:
    """The script is not in use, and most browsers prefetch every link, or make calls but are seen on one page only."""
    is_single_page_app = counts["callers"] * 2 > counts["people"] > counts["walkers"] * 4
    return counts["scripted"] * 2 < counts["people"] and (
        is_single_page_app or counts["prefetchers"] * 2 > counts["people"]
    )


def _is_behind_proxy(counts: Counts) -> bool:
    """A CDN spreads visitors over many shared addresses. One proxy, with no agent logged, merges them into one."""
    return counts["shared_address_visitors"] * 2 > counts["people"] or counts["crowded_views"] * 2 > counts["views"]


def _check_period_bounds(logged_days: Sequence[date], since: date | None, until: date | None) -> Iterator[QualityNote]:
    def create_note(summary: str, fix: str, *ranges: DayRange) -> QualityNote:
        impact = "Totals are too low, and comparisons with other periods mislead."
        return QualityNote("incomplete_period", summary, impact, fix, ranges=ranges)

    if not logged_days:
        if since or until:
            yield create_note("No log with dates has been imported.", "Import the logs of this period.")
        return
    first, last = logged_days[0], logged_days[-1]
    if since and since < first:
        summary = f"The logs start on {_format_day(first)}, so this period is not complete."
        missing_range = DayRange(since, min(first - ONE_DAY, until or date.max))
        yield create_note(summary, "Import older logs, or choose a later period.", missing_range)
    if until and until > last:
        summary = f"The logs end on {_format_day(last)}, so this period is not complete."
        missing_range = DayRange(max(last + ONE_DAY, since or date.min), until)
        yield create_note(summary, "Check that new logs are being imported.", missing_range)


def _check_missing_days(logged_days: Sequence[date], period: DayRange) -> Iterator[QualityNote]:
    if not logged_days:
        return
    logged_range = DayRange(max(period.first, logged_days[0]), min(period.last, logged_days[-1]))
    if ranges := find_missing_ranges(logged_days, logged_range):
        day_count = sum(day_range.day_count for day_range in ranges)
        yield QualityNote(
            "missing_days",
            f"No request on {day_count:,} {'day' if day_count == 1 else 'days'}: {_format_ranges(ranges)}.",
            "Their logs are probably missing, so totals are too low and comparisons between periods mislead.",
            "Import the logs of those days, if you have them. Lines that are already stored are not counted twice.",
            ranges=ranges,
        )


def _check_proxy(days: DailyCounts) -> Iterator[QualityNote]:
    # Views are the sample where a proxy merges everyone into a few visitors.
    ranges = _find_affected_ranges(days, _is_behind_proxy, "people", fallback_sample_key="views")
    if ranges is not None:
        yield QualityNote(
            "proxy",
            f"A proxy or CDN seems to hide visitors’ addresses{_format_scope(ranges)}.",
            "Most traffic comes from addresses that several browsers share. Different people can merge into one "
            "session, one visit can split into several, and more bots pass for people.",
            "Have the server log the client’s address, or import the proxy’s or CDN’s own logs.",
            CLIENT_ADDRESS_CONFIGURATION,
            ranges,
        )


def _check_agents(days: DailyCounts) -> Iterator[QualityNote]:
    ranges = _find_majority_ranges(days, "clients_without_agent", "clients", min_sample_size=1)
    if ranges is not None:
        yield QualityNote(
            "no_agent",
            f"The logs have no user agent{_format_scope(ranges)}.",
            "Devices are unknown, people who share an address count as one visitor, and more bots pass for people.",
            "Log the User-Agent header, as the combined format does.",
            COMBINED_FORMAT_CONFIGURATION,
            ranges,
        )


def _check_referrers(days: DailyCounts) -> Iterator[QualityNote]:
    navigation_impact = "Steps by the back button, from the cache or by client-side navigation are missing from paths."
    ranges = _find_majority_ranges(days, "clients_without_referrer", "clients", min_sample_size=1)
    if ranges is not None:
        yield QualityNote(
            "no_referrer",
            f"The logs have no referrer{_format_scope(ranges)}.",
            f"Search engines and referring sites are unknown. {navigation_impact}",
            "Log the Referer header, as the combined format does.",
            COMBINED_FORMAT_CONFIGURATION,
            ranges,
        )
    ranges = _find_majority_ranges(days, "uncited_landings", "citable_landings", MIN_SAMPLE_SIZE)
    if ranges is not None:
        yield QualityNote(
            "origin_only_referrer",
            f"Referrers within the site do not name the page{_format_scope(ranges)}.",
            f"They hold only the origin, or nothing. {navigation_impact}",
            "Set the site’s Referrer-Policy, in its header or meta tag, to the browsers’ default. Other sites still "
            "see only the origin.",
            REFERRER_POLICY_CONFIGURATION,
            ranges,
        )


def _check_navigation(days: DailyCounts) -> Iterator[QualityNote]:
    ranges = _find_affected_ranges(days, has_untraced_navigation, "people")
    if ranges is not None:
        yield QualityNote(
            "untraced_navigation",
            f"Navigation within the site leaves little trace in the logs{_format_scope(ranges)}.",
            "The site seems to prefetch every link, or to change pages in the browser. Paths miss steps, and the "
            "bounce rate is too high.",
            "Add the optional script, from Rules → Script, to the site. For each page shown it requests a URL on the "
            "site’s own server, with no cookie and no third party.",
            ranges=ranges,
        )


def _check_hosts(days: DailyCounts, site_settings: InferredSiteSettings) -> Iterator[QualityNote]:
    total = _sum_counts(days.values())
    if len(site_settings.main_hosts) > 1 and total["with_host"] * 2 < total["people"]:
        # Host names come from referrers, and summaries are printed to terminals.
        hosts = "".join(filter(str.isprintable, ", ".join(site_settings.main_hosts)))
        yield QualityNote(
            "hosts",
            "The logs seem to mix several sites, and name no host.",
            f"Pages with the same path count as one. The sites are {hosts}.",
            "Log the host, or keep a log for each site.",
            HOST_CONFIGURATION,
        )


def _check_time_zone(days: DailyCounts, rules: Rules) -> Iterator[QualityNote]:
    if rules.zone == "UTC" and any(counts["zoneless"] for counts in days.values()):
        yield QualityNote(
            "zone",
            "Some times name no time zone, and were read as UTC.",
            "If they are local times, sessions are shown at the wrong hour, and some on the wrong day.",
            "Set the time zone under Rules.",
        )


def _check_asset_moves(all_days: DailyCounts, period: DayRange) -> Iterator[QualityNote]:
    """Yield a note for each day within `period` on which visitors stopped, or began, to load assets."""
    runs = _split_into_runs(all_days, lambda counts: counts["loaders"] * 10 < counts["people"], "people")
    large_runs = (run for run in runs if run.counts["people"] >= MIN_SAMPLE_SIZE)
    change_days = [b.days.first for a, b in pairwise(large_runs) if a.is_affected != b.is_affected]
    # Shares are over all days between two changes, as one run of a small site can be far from its usual share.
    intervals = groupby(all_days, lambda day: bisect_right(change_days, day))
    totals = (_sum_counts(all_days[day] for day in days) for _, days in intervals)
    shares = (total["loaders"] / max(total["people"], 1) for total in totals)
    for day, (share_before, share_after) in zip(change_days, pairwise(shares), strict=True):
        if abs(share_after - share_before) > MIN_ASSET_SHARE_CHANGE and period.first < day <= period.last:
            verb, direction = ("no longer load", "to") if share_after < share_before else ("load", "back from")
            yield QualityNote(
                "assets",
                f"From {_format_day(day)}, visitors {verb} styles, scripts and images from this server.",
                f"They probably moved {direction} a CDN. On days without them more bots pass for people, so figures "
                "from before and after that day differ.",
                "Compare periods on the same side of that day.",
                change_day=day,
            )


def _find_majority_ranges(
    days: DailyCounts, part_key: str, sample_key: str, min_sample_size: int
) -> tuple[DayRange, ...] | None:
    """As `_find_affected_ranges`, for the days on which `part_key` counts more than half of `sample_key`."""
    return _find_affected_ranges(
        days, lambda counts: counts[part_key] * 2 > counts[sample_key], sample_key, min_sample_size
    )


def _find_affected_ranges(
    days: DailyCounts,
    condition: Condition,
    sample_key: str,
    min_sample_size: int = MIN_SAMPLE_SIZE,
    fallback_sample_key: str | None = None,
) -> tuple[DayRange, ...] | None:
    """Return the ranges in which `condition` holds: None if there is none, and an empty tuple if it holds throughout.

    A run of days whose `sample_key` sums to less than `min_sample_size` neither starts nor ends a range. If all runs
    are that small, the period is tested as a whole, with `fallback_sample_key` as its sample if that is given.
    """
    runs = [run for run in _split_into_runs(days, condition, sample_key) if run.counts[sample_key] >= min_sample_size]
    if not runs:
        total = _sum_counts(days.values())
        return () if total[fallback_sample_key or sample_key] >= min_sample_size and condition(total) else None
    if all(run.is_affected for run in runs):
        return ()
    groups = (list(group) for is_affected, group in groupby(runs, lambda run: run.is_affected) if is_affected)
    return tuple(DayRange(group[0].days.first, group[-1].days.last) for group in groups) or None


def _split_into_runs(days: DailyCounts, condition: Condition, sample_key: str) -> Iterator[_Run]:
    """Days whose `sample_key` is 0 are no evidence, and do not end a run."""
    sampled_days = (day for day, counts in days.items() if counts[sample_key])
    for is_affected, group in groupby(sampled_days, lambda day: condition(days[day])):
        run_days = list(group)
        yield _Run(is_affected, DayRange(run_days[0], run_days[-1]), _sum_counts(days[day] for day in run_days))


def _sum_counts(all_counts: Iterable[Counts]) -> Counts:
    total: Counts = Counter()
    for counts in all_counts:
        total.update(counts)
    return total


def _format_scope(ranges: Sequence[DayRange]) -> str:
    return f" on {_format_ranges(ranges)}" if ranges else ""


def _format_ranges(ranges: Sequence[DayRange]) -> str:
    """List the last `MAX_LISTED_RANGES` ranges, and count the days of the others."""
    text = ", ".join(" – ".join(map(_format_day, dict.fromkeys(bounds))) for bounds in ranges[-MAX_LISTED_RANGES:])
    if earlier_count := sum(day_range.day_count for day_range in ranges[:-MAX_LISTED_RANGES]):
        return f"{text} and {earlier_count:,} earlier {'day' if earlier_count == 1 else 'days'}"
    return text


def _format_day(day: date) -> str:
    return f"{day.day} {day:%b %Y}"
