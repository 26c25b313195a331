"""Profile statistics: totals, distinctive pages, and breakdowns by source, landing page and exit page."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.profiles.sampling import sample_stratified
from webmine.core.sessions.dataset import Sessions
from webmine.core.sessions.queries import build_session_rows

LOW_32_BITS = 2**32 - 1
MAX_EXAMPLES = 8


class ProfileSummary(NamedTuple):
    totals: dict[str, Any] | None  # a row of `compute_profile_totals`; None if the profile has no sessions
    distinctive_pages: pl.DataFrame
    breakdowns: dict[str, pl.DataFrame]
    examples: pl.DataFrame


def summarize_profile(sessions: Sessions, labels: NDArray[np.integer], label: int) -> ProfileSummary:
    member_mask = labels == label
    members = sessions.take(member_mask)
    examples = members.take(sample_stratified(len(members), MAX_EXAMPLES))
    return ProfileSummary(
        totals=next(compute_profile_totals(members, labels[member_mask]).iter_rows(named=True), None),
        distinctive_pages=find_distinctive_pages_in_subset(sessions, member_mask),
        breakdowns=compute_breakdowns(members.decode_texts()),
        examples=examples.attributes.select("id", "start", pages=examples.format_routes()),
    )


def compute_profile_totals(sessions: Sessions, labels: NDArray[np.integer]) -> pl.DataFrame:
    """Return a row per label: session and visitor counts, mean page count, median duration and bounce rate.

    A single-page session has no duration, so it counts in `bounce_rate` and not in `seconds`.
    """
    return (
        build_session_rows(sessions)
        .group_by(profile=pl.Series(labels))
        .agg(
            sessions=pl.len(),
            share=(pl.len() / max(len(sessions), 1)).round(6),
            visitors=pl.col("visitor").n_unique(),
            pages=pl.mean("views").round(2),
            seconds=pl.median("seconds"),
            bounce_rate=(pl.col("views") == 1).mean().round(6),
        )
    )


def find_distinctive_pages(sessions: Sessions, labels: NDArray[np.integer]) -> pl.DataFrame:
    """Return, per label, the pages that occur in a larger share of its sessions than of all others.

    Rows are sorted by descending `score`, the page's term in the Kullback–Leibler divergence. It is high for a page
    that is both frequent in the profile and rare elsewhere.
    """
    session_indices, page_ids = deduplicate_view_keys(sessions, sessions.page_ids)
    keys, session_counts = np.unique(labels[session_indices].astype(np.int64) << 32 | page_ids, return_counts=True)
    page_counts = pl.DataFrame(
        {"page": keys & LOW_32_BITS, "profile": (keys >> 32).astype(labels.dtype), "sessions": session_counts}
    )
    profile_sizes = pl.DataFrame({"profile": labels}).group_by("profile").agg(profile_size=pl.len())
    other_session_count = len(sessions) - pl.col("profile_size")
    share, share_elsewhere = pl.col("share"), pl.col("elsewhere")
    return (
        page_counts.join(profile_sizes, on="profile")
        .with_columns(
            share=pl.col("sessions") / pl.col("profile_size"),
            elsewhere=(pl.sum("sessions").over("page") - pl.col("sessions")) / other_session_count.clip(1),
        )
        .filter(share > share_elsewhere)
        .with_columns(score=share * ((share + 0.01) / (share_elsewhere + 0.01)).log())
        .sort("score", "page", descending=[True, False])
        .with_columns(page=pl.lit(sessions.page_names).gather("page"))
        .drop("profile_size")
    )


def find_distinctive_pages_in_subset(sessions: Sessions, mask: NDArray[np.bool_]) -> pl.DataFrame:
    """Return the distinctive pages of the sessions in `mask`, compared with all others."""
    return find_distinctive_pages(sessions, mask.astype(np.int8)).filter(pl.col("profile") == 1)


def deduplicate_view_keys(
    sessions: Sessions, view_keys: NDArray[np.integer]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the distinct (session index, key) pairs as two arrays. Sorting is faster than hashing here."""
    pairs = np.repeat(np.arange(len(sessions), dtype=np.int64) << 32, sessions.lengths) | view_keys
    pairs.sort()
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    return pairs >> 32, pairs & LOW_32_BITS


def compute_breakdowns(members: Sessions) -> dict[str, pl.DataFrame]:
    """Count the sessions by `source`, `landing` page and `exit` page, in descending order."""
    dimensions = {
        "source": members.attributes.select(pl.coalesce("source", "channel")).to_series(),
        "landing": members.page_names.gather(members.page_ids[members.offsets[:-1]]),
        "exit": members.page_names.gather(members.page_ids[members.offsets[1:] - 1]),
    }
    return {name: _count_values(values.alias(name)) for name, values in dimensions.items()}


def _count_values(values: pl.Series) -> pl.DataFrame:
    counts = values.drop_nulls().value_counts(name="sessions").sort("sessions", values.name, descending=[True, False])
    return counts.with_columns(share=pl.col("sessions") / max(len(values), 1))
