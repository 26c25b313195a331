"""Statistics and tables of a profile run over the sessions of a segment."""

from collections.abc import Callable, Hashable, Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from apps.analysis.batches import iter_csv_in_batches
from apps.analysis.cache import cached_on_disk
from apps.analysis.profiles import ProfileRun, require_profile_result
from apps.analysis.sessions import ALL_SESSIONS, load_encoded_sessions
from apps.analysis.tables import TableData
from apps.sites.models import Site
from webmine.core.profiles.behaviour import describe_behaviour
from webmine.core.profiles.change_points import ChangePoint, find_confirmed_change_points
from webmine.core.profiles.labels import UNASSIGNED
from webmine.core.profiles.parameters import ProfileParameters
from webmine.core.profiles.statistics import compute_profile_totals
from webmine.core.profiles.timeline import build_timeline, list_timeline_steps
from webmine.core.segments.segment import Segment
from webmine.core.sessions.dataset import Sessions
from webmine.core.sessions.queries import add_route_column

PROFILE_TABLE_COLUMNS = (
    *("profile", "name", "sessions", "route", "share", "visitors", "pages", "seconds", "hidden", "colour"),
    *("bounce_rate", "stability", "behaviour", "top_pages", "named"),
)


class ProfileAssignments(ProfileRun):
    def compute_statistic[Value](self, function: Callable[..., Value], segment: Segment, *arguments: Hashable) -> Value:
        """Return `function(sessions, labels, *arguments)` for `segment`, cached until the labels change.

        The text attributes of `sessions` are encoded.
        """
        name = f"{function.__module__}.{function.__qualname__}"
        key = self.result.site, segment, self.cache_key, name
        return _compute_statistic(*key, *arguments, function=function, run=self)

    def build_profile_table(self, segment: Segment) -> pl.DataFrame:
        """The profiles that have sessions in `segment` or that the owner named, largest first."""
        details = pl.DataFrame(
            [
                (number, group[0].stability, self.profiles[number].is_named)
                for number, group in self.snapshots_by_profile.items()
            ],
            {"profile": pl.Int32, "stability": pl.Float64, "named": pl.Boolean},
            orient="row",
        )
        rows = self.list_profiles().drop("sessions").join(details, on="profile")
        for statistic in compute_profile_totals, describe_behaviour:
            rows = rows.join(self.compute_statistic(statistic, segment), on="profile", how="left")
        rows = rows.with_columns(pl.col("sessions", "share", "visitors").fill_null(0))
        rows = rows.filter((pl.col("sessions") > 0) | (pl.col("named") & (not segment.has_profile_filter)))
        return rows.select(PROFILE_TABLE_COLUMNS).sort("sessions", "profile", descending=[True, False])

    def count_sessions(self, segment: Segment) -> int:
        return int(self.compute_statistic(compute_profile_totals, segment)["sessions"].sum())

    def list_timeline_steps(self, segment: Segment) -> list[str]:
        return self.compute_statistic(_list_timeline_steps, segment)

    def build_assignment_table(self, segment: Segment) -> TableData:
        """One row for each session."""
        sessions = load_encoded_sessions(self.result.site, segment)
        labels = pl.Series(self.get_labels(sessions)).replace(UNASSIGNED, None)

        def add_columns(rows: pl.DataFrame) -> pl.DataFrame:
            return self._add_names(add_route_column(sessions, rows))

        return TableData(sessions.attributes.select("start", profile=labels).with_row_index(), add_columns)

    def iter_assignment_csv(self, segment: Segment) -> Iterator[str]:
        return iter_csv_in_batches(
            self.result.site, segment, lambda batch: self.build_assignment_table(batch).iter_csv()
        )

    def build_timeline(self, segment: Segment, step: str) -> pl.DataFrame:
        counts = self.compute_statistic(_compute_timeline, segment, step)
        rows = self._add_names(counts.with_columns(pl.col("profile").replace(UNASSIGNED, None)))
        return rows.select("time", "profile", "name", "sessions", "share")

    def find_change_points(self, segment: Segment = ALL_SESSIONS) -> list[ChangePoint]:
        """Those of the visible profiles, earliest first."""
        change_points = self.compute_statistic(find_confirmed_change_points, segment)
        return [point for point in change_points if point.profile in self.visible_profiles]

    def _add_names(self, rows: pl.DataFrame) -> pl.DataFrame:
        names = self.list_profiles().select("profile", "name")
        return rows.join(names, on="profile", how="left", maintain_order="left")


def load_assignments(site: Site, parameters: ProfileParameters | None = None) -> ProfileAssignments:
    """Return the assignments of the current sessions. `parameters` defaults to the site's."""
    return ProfileAssignments(require_profile_result(site, parameters))


@cached_on_disk
def _compute_statistic[Value](
    site: Site,
    segment: Segment,
    run_key: Hashable,
    function_name: str,
    *arguments: object,
    function: Callable[..., Value],
    run: ProfileRun,
) -> Value:
    sessions = load_encoded_sessions(site, segment)
    return function(sessions, run.get_labels(sessions), *arguments)


def _compute_timeline(sessions: Sessions, labels: NDArray[np.int32], step: str) -> pl.DataFrame:
    return build_timeline(sessions.attributes["start"], labels, step)


def _list_timeline_steps(sessions: Sessions, labels: NDArray[np.int32]) -> list[str]:
    return list_timeline_steps(sessions.attributes["start"])
