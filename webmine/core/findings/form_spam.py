"""Detect comment, contact and sign-up forms that accept the posts of bots."""

from collections.abc import Iterator

import polars as pl
from polars import col

from webmine.core.base.formatting import format_pages
from webmine.core.findings.finding import DetailsLink, Finding, FindingKind, Impact
from webmine.core.findings.harm import build_activity, sum_by_day
from webmine.core.findings.url_rollups import FORM_PATH, rank_by_requests
from webmine.core.rollups.daily import IS_BOT, Rollups
from webmine.core.rollups.url_patterns import match_urls

ACCEPTED_STATUSES = [302, 303]  # a form redirects after a success, whereas any page answers a post with 200
MIN_POSTS, MIN_DAYS = 20, 2  # at one form
MIN_BOT_SHARE = 0.5  # of the form's accepted posts, since a few people are labelled as bots
MAX_FORMS = 20


def find_form_spam(rollups: Rollups) -> Iterator[Finding]:
    posts = rollups.urls.filter(method="POST", kind="page")
    accepted = posts.filter(match_urls(posts["url"], FORM_PATH), col("status").is_in(ACCEPTED_STATUSES))
    bot_count = col("requests").filter(IS_BOT).sum()
    is_spammed = (
        (bot_count >= MIN_POSTS)
        & (bot_count > MIN_BOT_SHARE * pl.sum("requests"))
        & (col("day").filter(IS_BOT).n_unique() >= MIN_DAYS)
    )
    accepted = accepted.cast({"url": pl.String}).filter(is_spammed.over("url"))
    if (spam := accepted.filter(IS_BOT)).is_empty():
        return
    forms = rank_by_requests(spam, "url")
    spam_count, day_count, last_seen = spam.select(pl.sum("requests"), pl.n_unique("day"), pl.max("last_seen")).row(0)
    activity = build_activity(sum_by_day(spam, col("requests")), sum_by_day(rollups.totals, col("requests"), "total"))
    yield Finding(
        FindingKind.FORM_SPAM,
        forms[:MAX_FORMS],
        Impact(activity, last_seen, request_count=spam_count),
        f"The site seems to have accepted {spam_count:,} posts by bots at {format_pages(forms, 'forms')}.",
        f"These posts came on {day_count:,} days, and got the redirect that follows a success. "
        f"Everyone else made {accepted['requests'].sum() - spam_count:,} such posts.",
        "Check what was published or sent. Add a spam filter, or close the form if nobody uses it.",
        ["site"],
        details=DetailsLink("health:health", {"health-urls.q": forms[0]}),
        members=forms[:MAX_FORMS],
    )
