"""Detect 5xx responses, from the requests of all clients."""

from collections.abc import Iterator
from datetime import timedelta

import polars as pl

from webmine.core.base.formatting import format_day, format_quantity
from webmine.core.classification.declared_bots import Category
from webmine.core.findings.failed_requests import (
    HUMAN_REQUESTS,
    IS_HUMAN,
    MAX_MEMBERS,
    WEIGHTED_REQUESTS,
    build_failure_impact,
)
from webmine.core.findings.finding import MIN_VISITORS, SEVERITIES, DetailsLink, Finding, FindingKind
from webmine.core.findings.harm import build_activity, compute_recent_share, sum_by_day
from webmine.core.findings.url_rollups import FORM_PATH
from webmine.core.rollups.daily import IS_BOT, IS_SUCCESS, Rollups
from webmine.core.rollups.url_patterns import USER_PROBE_URL, match_urls

MIN_SERVER_ERRORS = 10
MIN_SERVER_ERROR_SHARE = 0.001  # of all requests, unless people met the errors at one URL
CRASH_STATUSES = (500, 502, 504)  # firewalls reject probes with the other 5xx statuses
MIN_MAIN_URL_SHARE = 0.1  # of the weighted errors, for a URL to be named
LATEST_PERIOD = timedelta(days=7)

c = pl.col


def find_server_errors(rollups: Rollups) -> Iterator[Finding]:
    """Yield one finding for the site, since most causes of 5xx responses affect many URLs."""
    all_errors = rollups.urls.filter(c("status") >= 500)
    if all_errors["requests"].sum() < MIN_VISITORS:
        return
    working_urls = rollups.urls.filter(IS_SUCCESS)["url"].unique()
    is_search_engine = c("category") == Category.SEARCH_ENGINE.value
    errors = all_errors.filter(
        c("status").is_in(CRASH_STATUSES)
        | c("url").is_in(working_urls.implode())
        | (IS_HUMAN & (c("referred_requests") > 0))
        | is_search_engine
        | c("day").is_in(_find_outage_days(rollups.totals).implode()),
        c("url").ne_missing(USER_PROBE_URL),
    )
    urls = _rank_failing_urls(errors, rollups.urls)
    error_count = int(errors["requests"].sum())
    min_count = max(MIN_SERVER_ERRORS, MIN_SERVER_ERROR_SHARE * int(rollups.totals["requests"].sum()))
    if error_count < min_count and not (urls["human_requests"] >= MIN_VISITORS).any():
        return
    yield _describe_server_errors(errors, urls, int(all_errors["requests"].sum()) - error_count, rollups)


def _find_outage_days(totals: pl.DataFrame) -> pl.Series:
    """Return the days on which most requests that were not by bots got a 5xx response."""
    error_count = (c("requests") * (c("status") >= 500)).sum()
    is_down = (error_count >= MIN_VISITORS) & (error_count * 2 > pl.sum("requests"))
    return totals.filter(~IS_BOT).filter(is_down.over("day"))["day"].unique()


def _rank_failing_urls(errors: pl.DataFrame, all_urls: pl.DataFrame) -> pl.DataFrame:
    """Return the most affected URLs of `errors`. One that is more often missing is left to the findings about 404s."""
    groups = errors.drop_nulls("url").group_by("url")
    urls = groups.agg(pl.sum("requests"), human_requests=HUMAN_REQUESTS.sum(), weight=WEIGHTED_REQUESTS.sum())
    responses = all_urls.filter(c("url").is_in(urls["url"].implode())).group_by("url")
    missing_count = c("requests").filter(c("status").is_in([404, 410])).sum()
    urls = urls.join(responses.agg(total_requests=pl.sum("requests"), missing_requests=missing_count), on="url")
    urls = urls.filter(c("missing_requests") <= c("requests")).cast({"url": pl.String})
    return urls.sort(-c("weight"), "url").head(MAX_MEMBERS)


def _describe_server_errors(errors: pl.DataFrame, urls: pl.DataFrame, ignored_count: int, rollups: Rollups) -> Finding:
    """`urls` are the most affected, in order. `ignored_count` is of the 5xx responses that are not in `errors`."""
    impact, submissions = build_failure_impact(errors, rollups), _count_form_submissions(rollups)
    share, human_count = compute_recent_share(impact.activity), errors.select(HUMAN_REQUESTS.sum()).item()
    failed_count, submission_count = submissions.select(pl.sum("count", "total").cast(pl.Int64)).row(0)
    detail = f"{human_count:,} of them from people"
    if failed_count >= MIN_VISITORS:
        share = max(share, compute_recent_share(submissions))
        detail = f"including {failed_count:,} of the {submission_count:,} forms that people submitted"
    statuses = errors.group_by("status").agg(pl.sum("requests")).sort(-c("requests"), "status")["status"].head(3)
    pages, evidence, advice = _describe_latest_errors(errors, rollups.urls)
    if ignored_count:
        evidence += f" Left out: {format_quantity(ignored_count, 'probe')} that a firewall seems to have rejected."
    return Finding(
        FindingKind.SERVER_ERRORS,
        pages,
        impact,
        f"{impact.request_count:,} requests failed with a server error ({', '.join(map(str, statuses))}), {detail}.",
        evidence,
        advice,
        ["site"],
        details=DetailsLink("health:health", {"health-urls.sort": "-server_errors"}),
        members=urls["url"].to_list(),
        harm=SEVERITIES[FindingKind.SERVER_ERRORS] * share,
    )


def _describe_latest_errors(errors: pl.DataFrame, all_urls: pl.DataFrame) -> tuple[list[str], str, str]:
    """Return the top URLs, the evidence and the advice for the last week with errors, so no old outage hides them."""
    rows, sentences = errors.filter(c("day") > pl.max("day") - LATEST_PERIOD), []
    if len(rows) < len(errors) and (latest_count := rows["requests"].sum()) >= MIN_VISITORS:
        sentences.append(f"Since {format_day(rows.select(pl.min('day')).item())}, there were {latest_count:,}.")
    else:
        rows = errors
    urls = _rank_failing_urls(rows, all_urls.filter(c("day") >= rows.select(pl.min("day")).item())).head(3)
    main_urls = urls.filter(c("weight") >= MIN_MAIN_URL_SHARE * rows.select(WEIGHTED_REQUESTS.sum()).item())
    rates = [
        f"{url} ({count:,} of its {format_quantity(total_count, 'request')})"
        for url, count, total_count in main_urls.select("url", "requests", "total_requests").iter_rows()
    ]
    if rates:
        sentences.append(f"Most affected: {', '.join(rates)}.")
    elif (url_count := rows["url"].drop_nulls().n_unique()) > 1:
        sentences.append(f"They are spread over {url_count:,} URLs, which suggests one cause, such as overload.")
    peak_day, peak_count = sum_by_day(rows, c("requests")).sort("count", "day").row(-1)
    advice = f"Look in the server’s error log for {format_day(peak_day)} (UTC), which had {peak_count:,} of them"
    return urls["url"].to_list(), " ".join(sentences), f"{advice}, and for {urls['url'][0]}." if rates else f"{advice}."


def _count_form_submissions(rollups: Rollups) -> pl.DataFrame:
    """Return the activity of server errors among people's posts to pages, and to the endpoints of forms."""
    posts = rollups.urls.filter(IS_HUMAN, method="POST")
    posts = posts.filter((c("kind") == "page") | match_urls(posts["url"], FORM_PATH))
    failures = sum_by_day(posts, c("requests") * (c("status") >= 500))
    return build_activity(failures, sum_by_day(posts, c("requests"), "total"))
