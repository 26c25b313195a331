"""Aggregates of sessions: totals, views per page, sessions per day, and the most frequent filter values."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from webmine.core.sessions.dataset import Sessions


@dataclass(frozen=True)
class SessionTotals:
    """The field names are the columns of the `totals` table."""

    sessions: int
    visitors: int | None  # None if any session is from a sequence file, which has no visitors
    views: int
    pages: int
    single_page: int  # bounces
    inferred_views: int  # among `views`
    unverified_sessions: int  # among `sessions`


def compute_totals(sessions: Sessions) -> SessionTotals:
    has_visitors = sessions.attributes["start"].null_count() == 0
    return SessionTotals(
        sessions=len(sessions),
        visitors=sessions.attributes["visitor"].n_unique() if has_visitors else None,
        views=len(sessions.page_ids),
        pages=len(count_page_views(sessions)),
        single_page=int(np.count_nonzero(sessions.lengths == 1)),
        inferred_views=int(np.count_nonzero(sessions.inferred_mask)),
        unverified_sessions=int(np.count_nonzero(~sessions.verified_mask)),
    )


def count_page_views(sessions: Sessions) -> pl.DataFrame:
    """Return `page` and `views` for each page that `sessions` viewed, sorted by name."""
    views = np.bincount(sessions.page_ids, minlength=len(sessions.page_names))
    return pl.DataFrame({"page": sessions.page_names, "views": views}).filter(pl.col("views") > 0)


def list_filter_values(sessions: Sessions, max_count: int = 200) -> dict[str, list[str]]:
    """Return up to `max_count` autocomplete values for each free-text segment filter, the most frequent first."""

    def get_most_frequent(values: pl.Series) -> pl.Series:
        return values.drop_nulls().value_counts(sort=True).head(max_count).to_series()

    page_ids = {"landing": sessions.page_ids[sessions.offsets[:-1]], "through": sessions.page_ids}
    page_values = {
        name: sessions.page_names.gather(get_most_frequent(pl.Series(ids))).to_list() for name, ids in page_ids.items()
    }
    return page_values | {
        name: get_most_frequent(sessions.attributes[name]).to_list()
        for name in ("source", "campaign", "browser", "system", "country")
    }


def count_daily_sessions(sessions: Sessions) -> pl.DataFrame:
    """Return `day` and `sessions` from the first day to the last. An empty day is null, as its log may be missing."""
    days = (
        sessions.attributes.select(day=pl.col("start").dt.date())
        .drop_nulls()
        .group_by("day")
        .len("sessions")
        .sort("day")
    )
    return days.upsample("day", every="1d") if len(days) else days
