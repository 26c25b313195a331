"""A site's recent periods, and the period that its default results cover."""

from datetime import date, datetime, timedelta
from typing import cast

from django.db.models import Max, Min, Sum

from apps.analysis.cache import cached
from apps.sites.models import Site
from apps.storage.loading import read_blocks
from webmine.core.base import limits
from webmine.core.base.blocks import unpack_blocks
from webmine.core.rollups.daily import TOTALS
from webmine.core.segments.segment import Segment
from webmine.core.traffic.periods import DAY, pair_with_previous_period

DEFAULT_DAY_COUNT = 30
LARGE_SITE_DAY_COUNTS = (DEFAULT_DAY_COUNT, 7, 1)


@cached
def load_log_bounds(site: Site) -> tuple[date | None, date | None]:
    """Return `site.first_day` and `site.last_day`, extended to the days that have requests but no session."""
    if not (site.first_day and site.last_day):
        return None, None
    bounds = site.days.aggregate(first=Min("day", default=site.first_day), last=Max("day", default=site.last_day))
    return min(bounds["first"], site.first_day), max(bounds["last"], site.last_day)


@cached
def load_last_compared_day(site: Site) -> date | None:
    """Return `site.last_day`, extended over the logged days that directly follow it, on which sessions fell to 0."""
    if (last_day := site.last_day) is None:
        return None
    later_days = set(site.days.filter(day__gt=last_day).values_list("day", flat=True))
    while last_day + DAY in later_days:
        last_day += DAY
    return last_day


@cached
def load_log_end(site: Site) -> datetime | None:
    """Return the time of the last request on the day of `load_last_compared_day`."""
    blocks = read_blocks(site.days.filter(day=load_last_compared_day(site) or date.max), "rollup_totals")
    return cast(datetime | None, unpack_blocks(list(filter(None, blocks)), TOTALS)["last_seen"].max())


def find_compared_periods(site: Site, segment: Segment) -> tuple[Segment, Segment] | None:
    """Return `segment` in the previous period and in its own, if the logs have both."""
    return pair_with_previous_period(segment, site.first_day, load_last_compared_day(site))


def get_recent_period(site: Site, day_count: int) -> dict[str, date]:
    """Return `since` and `until` of the last `day_count` days of the logs, or {} if the logs span no more days.

    The period ends on the last logged day rather than today, as logs are often old.
    """
    first_day, last_day = load_log_bounds(site)
    if not (first_day and last_day) or (last_day - first_day).days < day_count:
        return {}
    return _build_period(last_day, day_count)


def get_default_segment(site: Site) -> Segment:
    """Return the segment of the default results and pages: all time, or a recent period if `site` is large."""
    return _find_bounded_period(site) if site.session_count > limits.MAX_DEFAULT_SESSIONS else Segment()


def is_large_site(site: Site) -> bool:
    return get_default_segment(site).has_period


def get_overview_period(site: Site) -> dict[str, date]:
    """Return the period of a large site, else the last DEFAULT_DAY_COUNT days, or {} if those have no session."""
    if (segment := get_default_segment(site)).since and segment.until:
        return {"since": segment.since, "until": segment.until}
    period = get_recent_period(site, DEFAULT_DAY_COUNT)
    return period if period and site.last_day and period["since"] <= site.last_day else {}


@cached
def _find_bounded_period(site: Site) -> Segment:
    """Return the longest of LARGE_SITE_DAY_COUNTS that has at most MAX_DEFAULT_SESSIONS sessions, or the shortest.

    No period selects the sessions of a sequence file, so a site that has any stays on all time.
    """
    last_logged_day = load_log_bounds(site)[1]
    if not (site.last_day and last_logged_day) or site.session_blocks.filter(day=None).exists():
        return Segment()
    for day_count in LARGE_SITE_DAY_COUNTS:
        has_sessions = (last_logged_day - site.last_day).days < day_count
        period = _build_period(last_logged_day if has_sessions else site.last_day, day_count)
        totals = site.session_blocks.filter(day__gte=period["since"]).aggregate(count=Sum("session_count", default=0))
        if totals["count"] <= limits.MAX_DEFAULT_SESSIONS:
            break
    return Segment(since=period["since"], until=period["until"])


def _build_period(last_day: date, day_count: int) -> dict[str, date]:
    return {"since": last_day - timedelta(days=day_count - 1), "until": last_day}
