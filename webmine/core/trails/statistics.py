"""Statistics of one trail: drop-off and dwell time by step, sessions over time, and breakdowns by attribute."""

from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.base.routes import ENTRY, ROUTE_SEPARATOR
from webmine.core.sessions.dataset import UNKNOWN_SECONDS, Sessions
from webmine.core.trails.chain import Counts, Mask
from webmine.core.trails.parameters import MIN_VISITORS, DropOffFilter
from webmine.core.trails.suffix_array import Ints, SuffixArray

MAX_SPAN_BY_INTERVAL = {"1h": timedelta(days=3), "1d": timedelta(days=180), "1w": timedelta.max}
STEP_SCHEMA = {
    **{"step": int, "page": str, "trail": str, "sessions": int, "visitors": int, "share": float, "went_on": float},
    **{"left": int, "elsewhere": int, "instead": str, "seconds": float, "usual_seconds": float},
}


class TrailStatistics:
    """The statistics of `route` in `sessions`. `route` may start with ENTRY and end with EXIT."""

    def __init__(self, sessions: Sessions, suffix_array: SuffixArray, route: Sequence[str]) -> None:
        self.sessions, self.suffix_array, self.route = sessions, suffix_array, route
        self.from_entry = route[0] == ENTRY
        self.pages = route[self.from_entry :]
        if len(self.pages) > limits.MAX_TRAIL_LENGTH:
            raise UserError(f"A trail has at most {limits.MAX_TRAIL_LENGTH} pages. “From or to a page” has no limit.")
        self._page_ids = suffix_array.get_page_ids(self.pages)
        # By step: the start positions of the prefix that ends at that step.
        self._occurrences = [suffix_array.find_occurrences(self.pages[:1], self.from_entry)]
        for step, page_id in enumerate(self._page_ids[1:], 1):
            positions = self._occurrences[-1]
            self._occurrences.append(positions[suffix_array.text[positions + step] == page_id])

    @cached_property
    def steps(self) -> pl.DataFrame:
        """One row per step. Its `sessions` are those of the next step, plus those that `left` or went `elsewhere`.

        `went_on` is the step conversion, and `instead` the most frequent page of those that went elsewhere.
        """
        steps = pl.DataFrame([self._build_step_row(step) for step in range(len(self.pages))], schema=STEP_SCHEMA)
        sessions = pl.col("sessions")
        steps = steps.with_columns(share=sessions / sessions.first(), went_on=sessions.shift(-1) / sessions)
        return steps.fill_nan(None)

    @property
    def worst_step(self) -> dict[str, Any] | None:
        """The row of `steps` with the lowest step conversion, or None if there is no drop-off."""
        return next(self.steps.filter(pl.col("went_on") < 1).sort("went_on").iter_rows(named=True), None)

    @cached_property
    def time_series(self) -> pl.DataFrame:
        """By hour, day or week: the number of sessions that contain the trail, and their share of all sessions."""
        rows = self.sessions.attributes.select("start", has_trail=self._session_mask).drop_nulls()
        if rows.is_empty():
            return rows.select("start", sessions=pl.col("has_trail").cast(int), share=pl.col("has_trail").cast(float))
        span = rows["start"][-1] - rows["start"][0]
        interval = next(interval for interval, max_span in MAX_SPAN_BY_INTERVAL.items() if span <= max_span)
        series = rows.group_by(pl.col("start").dt.truncate(interval)).agg(
            sessions=pl.sum("has_trail"), share=pl.mean("has_trail")
        )
        return series.sort("start").upsample("start", every=interval).with_columns(pl.col("sessions").fill_null(0))

    def select_sessions(self, drop_off: DropOffFilter) -> Sessions:
        """Return the sessions that match `drop_off`, or those with the whole trail if `drop_off.step` is None."""
        if drop_off.step is None:
            return self.sessions.take(self._session_mask)
        exit_id = self.suffix_array.exit_id
        if drop_off.step > len(self.pages) - (self._page_ids[-1] == exit_id):
            raise UserError(f"This trail has no step {drop_off.step} to drop off after.")
        positions = self._find_drop_off_positions(drop_off.step - 1)
        is_exit = self.suffix_array.text[positions] == exit_id
        return self.sessions.take(self.suffix_array.session_indices[positions[is_exit == (drop_off.way == "left")]])

    def build_breakdown(self, dimension: str) -> pl.DataFrame:
        """Count the trail's sessions by `dimension`: "source", "landing", "device" or "visitors".

        The `filter` column names the segment filter that selects each row's value.
        """
        landing_pages = self.suffix_array.text[self.suffix_array.session_starts]
        attributes = self.sessions.attributes.with_columns(landing=landing_pages, has_trail=self._session_mask)
        keys = {"source": ["source", "channel"], "visitors": ["new"]}.get(dimension, [dimension])
        groups = attributes.filter(pl.any_horizontal(pl.col(keys).is_not_null()))
        groups = groups.group_by(keys).agg(sessions=pl.sum("has_trail"), total=pl.len())

        value, filter_name = pl.col(dimension), pl.lit(dimension)
        if dimension == "source":
            value = pl.coalesce(pl.col(keys).cast(pl.String))
            filter_name = pl.when(pl.col("source").is_null()).then(pl.lit("channel")).otherwise(filter_name)
        elif dimension == "landing":
            value = pl.lit(self.suffix_array.names).gather(value)
        elif dimension == "visitors":
            value = pl.when("new").then(pl.lit("new")).otherwise(pl.lit("returning"))
        groups = groups.with_columns(value.alias(dimension), filter=filter_name)
        groups = groups.group_by(dimension, "filter").agg(pl.sum("sessions", "total"))

        groups = groups.filter(pl.col("sessions") > 0).with_columns(
            share=pl.col("sessions") / int(self._session_mask.sum()), usual_share=pl.col("total") / len(attributes)
        )
        return groups.sort(dimension).select(dimension, "sessions", "share", "usual_share", "filter")

    @cached_property
    def _session_mask(self) -> Mask:
        """By session: whether it contains the whole trail."""
        return np.bincount(self.suffix_array.session_indices[self._occurrences[-1]], minlength=len(self.sessions)) > 0

    @cached_property
    def _median_seconds_by_page(self) -> dict[int, float | None]:
        """By page id: the median dwell time over all of its views."""
        return {
            page_id: _compute_median_seconds(self.sessions.dwell_seconds[self.sessions.page_ids == page_id])
            for page_id in set(self._page_ids)
        }

    def _build_step_row(self, step: int) -> dict[str, Any]:
        session_count, visitor_count = self.suffix_array.count_sessions_and_visitors(self._occurrences[step])
        row = {
            "step": step + 1,
            "page": self.pages[step],
            "trail": ROUTE_SEPARATOR.join(self.route[: self.from_entry + step + 1]),
            "sessions": session_count,
            "visitors": visitor_count,
        }
        if self._page_ids[step] == self.suffix_array.exit_id:
            return row
        # A position exceeds its view's index by one exit per earlier session.
        positions = self._occurrences[-1]
        view_indices = positions + step - self.suffix_array.session_indices[positions]
        return {
            **row,
            **self._count_drop_offs(step),
            "seconds": _compute_median_seconds(self.sessions.dwell_seconds[view_indices]),
            "usual_seconds": self._median_seconds_by_page[self._page_ids[step]],
        }

    def _find_drop_off_positions(self, step: int) -> Counts:
        """Return, for each session that reaches `step` but never the next, the position after its last occurrence."""
        positions = self._occurrences[step]
        session_indices = self.suffix_array.session_indices[positions]
        is_drop_off = np.diff(session_indices, append=-1) != 0
        if step + 1 < len(self._occurrences):
            next_step_sessions = self.suffix_array.session_indices[self._occurrences[step + 1]]
            is_drop_off &= ~np.isin(session_indices, next_step_sessions, kind="table")
        return np.asarray(positions[is_drop_off] + step + 1)

    def _count_drop_offs(self, step: int) -> dict[str, Any]:
        next_pages = self.suffix_array.text[self._find_drop_off_positions(step)]
        counts = np.bincount(next_pages, minlength=self.suffix_array.exit_id + 1)
        top_page_id = int(counts[:-1].argmax())
        top_page = self.suffix_array.names[top_page_id] if counts[top_page_id] >= MIN_VISITORS else None
        return {"left": int(counts[-1]), "elsewhere": int(counts[:-1].sum()), "instead": top_page}


def _compute_median_seconds(seconds: Ints) -> float | None:
    known_seconds = seconds[seconds != UNKNOWN_SECONDS]
    return float(np.median(known_seconds)) if len(known_seconds) else None
