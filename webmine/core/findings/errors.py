"""Detect broken links and missing assets.

Every site gets background requests for URLs that do not exist. A failing URL is a finding only if it has significantly
more visitors than that background rate. `failures` frames have the columns of `Sessions.failures`.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
from polars import col

from webmine.core.base import limits
from webmine.core.base.formatting import format_pages
from webmine.core.classification.sources import NOT_LOGGED
from webmine.core.findings.causes import group_by_cause, select_cause_failures
from webmine.core.findings.finding import MIN_VISITORS, DetailsLink, Finding, FindingKind, Impact, count_daily_sessions
from webmine.core.findings.harm import build_activity
from webmine.core.findings.significance import exceeds_binomial_rate, exceeds_poisson_mean
from webmine.core.sessions.dataset import Sessions
from webmine.core.sessions.queries import FAILURE_REFERRER

MIN_LINK_VISITORS = 3  # below MIN_VISITORS, since an error is observed and not inferred
MIN_SESSIONLESS_VISITORS = 10
PRIOR_URL_COUNT = 10  # pseudo-URLs with no requests, so that a few broken links do not set the background rate
BACKGROUND_MARGIN = 2  # factor on the estimated background rate
MAX_BACKGROUND_RATE = 0.001  # requests for one URL per page view, however many URLs exceed it
SPARSE_BACKGROUND_OFFSET = 0.3  # added to the background rate, instead of 1, on a site with few failing URLs
MIN_FAILURE_RATE = 0.1  # of the requests for a page that also succeeds
MAX_FAILING_URLS = 500  # of one kind, that are grouped by cause
MAX_LEGACY_SUBJECTS = 50

VISITOR_COUNT = col("visitor").n_unique()
# A visitor who arrives on an error and leaves has no session. Each such visitor-day counts as one visit.
VISIT_COUNT = pl.struct(
    "number", pl.when(col("number").is_null()).then(pl.struct("visitor", col("time").dt.date()))
).n_unique()


def build_error_table(failures: pl.DataFrame) -> pl.DataFrame:
    """Return one row per failing URL, including those at the background rate."""
    groups = failures.with_columns(referrer=FAILURE_REFERRER).group_by(address="page")
    rows = groups.agg(
        sessions=VISIT_COUNT,
        visitors=VISITOR_COUNT,
        status=col("status").mode().min(),
        referrer=col("referrer").drop_nulls().mode().min(),
        asset=col("asset").any(),
        last_seen=pl.max("time"),
        listed_sessions=col("number").drop_nulls().n_unique(),
    )
    return rows.sort("sessions", "address", descending=[True, False])


def find_missing_assets(sessions: Sessions) -> Iterator[Finding]:
    failures = sessions.failures.filter("asset", col("number").is_not_null(), col("origin").is_null())
    urls = _count_visitors_by_url(failures)
    urls = urls.filter(_exceeds_background(urls, _estimate_background_rate(urls, sessions)))
    failures = failures.join(urls.head(MAX_FAILING_URLS), on="page", how="semi").with_columns(referrer="cited")
    for cause_urls in group_by_cause(failures)[: limits.MAX_FINDINGS_PER_KIND]:
        yield _build_asset_finding(sessions, cause_urls)


def find_broken_links(sessions: Sessions) -> Iterator[Finding]:
    failures = _select_referred_failures(sessions, sessions.failures.filter(~col("asset")))
    urls = _count_visitors_by_url(failures)
    background_rate = _estimate_background_rate(urls, sessions)
    links = _find_significant_links(sessions, failures, background_rate)
    urls = urls.filter(col("page").is_in(links["page"].implode()) | _exceeds_background(urls, background_rate))
    candidates = failures.join(urls.head(MAX_FAILING_URLS), on="page", how="semi").partition_by("page")
    broken = [rows for rows in candidates if _has_enough_visitors(rows) and _fails_often(sessions, rows, len(urls))]
    failures = pl.concat([failures.clear(), *broken])
    for cause_urls in group_by_cause(failures)[: limits.MAX_FINDINGS_PER_KIND]:
        yield _build_link_finding(sessions, cause_urls, failures.filter(col("page").is_in(cause_urls)))


def _fails_often(sessions: Sessions, failures: pl.DataFrame, test_count: int) -> bool:
    """Test that the one URL of `failures` has not worked since, or fails for over MIN_FAILURE_RATE of its requests."""
    success_count, visitor_count = _count_views_since_failure(sessions, failures), failures["visitor"].n_unique()
    trial_count = len(failures) + success_count
    return not success_count or bool(exceeds_binomial_rate(visitor_count, trial_count, MIN_FAILURE_RATE, test_count))


def _has_enough_visitors(failures: pl.DataFrame) -> bool:
    """Visitors without a session have a higher threshold, since nothing shows that they are human."""
    session_visitor_count = failures.drop_nulls("number")["visitor"].n_unique()
    return session_visitor_count >= MIN_LINK_VISITORS or failures["visitor"].n_unique() >= MIN_SESSIONLESS_VISITORS


def _count_visitors_by_url(failures: pl.DataFrame) -> pl.DataFrame:
    return failures.group_by("page").agg(visitors=VISITOR_COUNT).sort("visitors", "page", descending=[True, False])


def _estimate_background_rate(urls: pl.DataFrame, sessions: Sessions) -> float:
    """Return an upper estimate of the visitor count of an ordinary failing URL.

    The first visitor of each URL is excluded, since a URL without one would not be in `urls`.
    """
    visitor_counts = np.array([*(urls["visitors"] - 1), *[0] * PRIOR_URL_COUNT])
    winsorized_mean = np.minimum(visitor_counts, 2 * np.median(visitor_counts) + 2).mean()  # robust to broken links
    rate = min(BACKGROUND_MARGIN * float(winsorized_mean), MAX_BACKGROUND_RATE * len(sessions.page_ids))
    return rate + (SPARSE_BACKGROUND_OFFSET if len(urls) < PRIOR_URL_COUNT else 1)


def _exceeds_background(urls: pl.DataFrame, background_rate: float) -> pl.Series:
    visitor_counts = urls["visitors"]
    significant_mask = exceeds_poisson_mean(visitor_counts - 1, background_rate, len(visitor_counts))
    return (visitor_counts >= MIN_VISITORS) & pl.Series(significant_mask)


def _select_referred_failures(sessions: Sessions, failures: pl.DataFrame) -> pl.DataFrame:
    """Return the `failures` that have a `referrer`. In a log without referrers, it is inferred from the sessions."""
    failures = failures.with_columns(referrer=FAILURE_REFERRER, inferred=False)
    if failures["referrer"].is_null().all() and sessions.attributes["channel"].is_in(["direct", NOT_LOGGED]).all():
        failures = _infer_referrers(sessions, failures)
    # Scanners send the requested URL as its own referrer, or request many URLs without viewing a page.
    is_self_referral = _normalize_path(col("referrer")) == _normalize_path(col("page"))
    return failures.filter(
        ~is_self_referral, col("number").is_not_null() | (col("page").n_unique().over("visitor") <= 2)
    )


def _normalize_path(url: pl.Expr) -> pl.Expr:
    return url.str.replace(r"^[^/]*", "").str.strip_chars_end("/").str.to_lowercase()


def _infer_referrers(sessions: Sessions, failures: pl.DataFrame) -> pl.DataFrame:
    """Set each failure's `referrer` to the page that its session viewed last before it."""
    sessions = sessions.take(sessions.attributes["number"].is_in(failures["number"].implode()).to_numpy())
    views = sessions.attributes.select("number", "start")[np.repeat(np.arange(len(sessions)), sessions.lengths)]
    views = views.with_columns(referrer=sessions.page_names.gather(sessions.page_ids), seconds=sessions.dwell_seconds)
    elapsed_seconds = (col("seconds").cum_sum() - col("seconds")).over("number")
    views = views.select("number", "referrer", time=col("start") + pl.duration(seconds=elapsed_seconds, time_unit="ms"))
    failures = failures.drop("referrer").with_columns(inferred=True).sort("time")
    return failures.join_asof(views.sort("time", maintain_order=True), on="time", by="number", check_sortedness=False)


def _find_significant_links(sessions: Sessions, failures: pl.DataFrame, background_rate: float) -> pl.DataFrame:
    """Return the (referrer, page) pairs whose visitor count exceeds the referrer's share of `background_rate`."""
    view_shares = np.bincount(sessions.page_ids, minlength=len(sessions.page_names)) / len(sessions.page_ids)
    pages = pl.DataFrame({"referrer": sessions.page_names, "share": view_shares})
    links = failures.group_by("referrer", "page").agg(visitors=VISITOR_COUNT).join(pages, on="referrer", how="left")
    test_count = failures["referrer"].n_unique() * failures["page"].n_unique()
    # An external referrer has no view count, so its share of the failures is used instead.
    failure_share = col("visitors").sum().over("referrer") / col("visitors").sum()
    shares = links.select(col("share").fill_null(failure_share)).to_series()
    significant_mask = exceeds_poisson_mean(links["visitors"], shares * background_rate, test_count)
    links = links.filter(significant_mask, col("visitors") >= MIN_LINK_VISITORS)
    return links.sort("visitors", "referrer", descending=[True, False])


def _count_views_since_failure(sessions: Sessions, failures: pl.DataFrame) -> int:
    """Count the views of the one URL of `failures`, in sessions that start at or after its first failure."""
    page = sessions.page_names.index_of(failures["page"][0])
    if page is None:
        return 0
    later_indices = (sessions.attributes["start"] >= failures["time"].min()).fill_null(False).arg_true()
    if later_indices.is_empty():
        return 0
    return int(np.sum(sessions.page_ids[sessions.offsets[later_indices[0]] :] == page))


def _build_asset_finding(sessions: Sessions, urls: list[str]) -> Finding:
    failed_filter, failures = select_cause_failures(sessions, urls)
    impact, referrers = _compute_impact(sessions, failures, failed_filter), _rank_by_frequency(failures["cited"])
    referrer_note = f" The referrer was {format_pages(referrers)}." if referrers else ""
    session_share = impact.session_count / len(sessions)
    if len(urls) == 1:
        advice = "Restore the file, or remove the reference to it."
    else:
        advice = "They seem to have one cause, such as a template or a moved directory. Fix the references there."
    return Finding(
        FindingKind.MISSING_ASSET,
        urls,
        impact,
        f"{format_pages(urls, 'files')} failed to load in {impact.session_count:,} sessions.",
        f"{_describe_responses(failures)}, in {session_share:.1%} of all sessions.{referrer_note}",
        advice,
        subject=sorted(urls),
        members=urls,
    )


def _build_link_finding(sessions: Sessions, urls: list[str], referred_failures: pl.DataFrame) -> Finding:
    referrers, is_inferred = _rank_by_frequency(referred_failures["referrer"]), referred_failures["inferred"][0]
    is_external = referred_failures["origin"].is_not_null().all()
    only_referrer = referrers[0] if len(referrers) == 1 and not is_inferred else None
    failed_filter, failures = select_cause_failures(sessions, urls, only_referrer)
    failures = pl.concat([failures, referred_failures.filter(col("number").is_null()).select(failures.columns)])
    impact = _compute_impact(sessions, failures, failed_filter)
    evidence = f"{_describe_responses(failures)}."
    if len(urls) == 1 and (success_count := _count_views_since_failure(sessions, referred_failures)):
        evidence += f" Since it first failed, it has also worked {success_count:,} times."
    if impact.sessionless_count:
        evidence += f" {impact.sessionless_count:,} of these visits viewed no page, so they have no session."
    if is_inferred:
        evidence += " The log has no referrers, so the link is taken to be on the page that most had just viewed."
    elif is_external:
        evidence += " The link is on another site."
    if (failures["status"] >= 500).all():
        advice = "Look for the cause in the server’s error log."
    elif is_external:
        advice = "Redirect the URL to a page that exists."
    else:
        advice = "Fix the link, or redirect the URL."
    count_text = f"{impact.session_count:,} {'visits' if impact.sessionless_count else 'sessions'}"
    links = referred_failures.group_by("referrer", "page").len().sort("len", "referrer", "page", descending=True)
    return Finding(
        FindingKind.BROKEN_LINK,
        [referrers[0], *urls],
        impact,
        f"{format_pages(referrers[:1] if is_inferred else referrers)} sent {count_text} "
        f"to {format_pages(urls, 'URLs')}, which failed.",
        evidence,
        advice,
        subject=sorted(urls),
        members=urls,
        details=DetailsLink("findings:errors", {"errors.q": urls[0]}) if impact.sessionless_count else None,
        legacy_subjects=links.drop("len").head(MAX_LEGACY_SUBJECTS).rows(),
    )


def _compute_impact(sessions: Sessions, failures: pl.DataFrame, failed_filter: str) -> Impact:
    visit_count, visitor_count, last_seen = failures.select(VISIT_COUNT, VISITOR_COUNT, pl.max("time")).row(0)
    daily_counts = failures.group_by(day=col("time").dt.date()).agg(count=VISIT_COUNT)
    return Impact(
        build_activity(daily_counts, count_daily_sessions(sessions)),
        last_seen,
        session_count=visit_count,
        sessionless_count=visit_count - failures["number"].drop_nulls().n_unique(),
        visitor_count=visitor_count,
        filters={"failed": failed_filter},
        request_count=len(failures),
    )


def _describe_responses(failures: pl.DataFrame) -> str:
    statuses = " or ".join(map(str, failures["status"].unique().sort()))
    visitor_count = failures["visitor"].n_unique()
    return f"The server answered {statuses} to {len(failures):,} requests by {visitor_count:,} visitors"


def _rank_by_frequency(values: pl.Series) -> list[str]:
    counts = values.drop_nulls().alias("value").value_counts()
    return counts.sort("count", "value", descending=[True, False])["value"].to_list()
