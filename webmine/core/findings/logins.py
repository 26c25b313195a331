"""Detect password guessing at a site's log-in forms."""

from collections.abc import Iterator

import polars as pl
from polars import col

from webmine.core.base.formatting import format_day, format_quantity
from webmine.core.findings.finding import DetailsLink, Finding, FindingKind, Impact
from webmine.core.findings.harm import build_activity, has_flood_stopped, sum_by_day
from webmine.core.findings.url_rollups import rank_by_requests
from webmine.core.rollups.daily import Rollups
from webmine.core.rollups.logins import ADDRESS_COUNT, REFUSED_COUNT, select_attempts

MIN_DAILY_ATTEMPTS = 50  # on one day, by all attackers


def find_login_attacks(rollups: Rollups) -> Iterator[Finding]:
    attempts = select_attempts(rollups.logins)
    daily_counts = sum_by_day(attempts, col("requests")).sort("count", "day")
    if not len(attack_days := daily_counts.filter(col("count") >= MIN_DAILY_ATTEMPTS)):
        return
    pages = rank_by_requests(attempts.drop_nulls("url"), "url")[:2]
    totals = attempts.select(pl.sum("requests"), REFUSED_COUNT, ADDRESS_COUNT, pl.max("last_seen"))
    attempt_count, refused_count, address_count, last_seen = totals.row(0)
    peak_day, peak_count = attack_days.row(-1)
    advice = "Limit the rate of log-ins, and use strong passwords and a second factor."
    if any("xmlrpc" in page for page in pages):
        advice += " Turn off XML-RPC unless an app or a plugin needs it."
    activity = build_activity(attack_days, sum_by_day(rollups.totals, col("requests"), "total"))
    yield Finding(
        FindingKind.LOGIN_ATTACK,
        pages,
        Impact(activity, last_seen, request_count=attempt_count),
        f"Bots made {attempt_count:,} log-in attempts at {' and '.join(pages)}.",
        f"They came from {format_quantity(address_count, 'address', 'addresses')}, and the server refused "
        f"{f'{refused_count:,}' if refused_count else 'none'} with an error status. "
        f"The worst day was {format_day(peak_day)}, with {peak_count:,}. "
        f"Log-in URLs had {rollups.logins['requests'].sum():,} submissions in all.",
        advice,
        ["site"],
        details=DetailsLink("health:health", {"login-attempts.sort": "-requests"}),
        is_resolved=has_flood_stopped(activity),
    )
