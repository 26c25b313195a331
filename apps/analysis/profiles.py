"""Reading a result of the profile analysis: its profiles, and the profile of each session."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from apps.analysis.analyses import PROFILES
from apps.analysis.cache import cached, cached_on_disk, get_snapshot
from apps.analysis.models import Profile, Result, get_profile_parameters
from apps.analysis.profile_data import get_group_ids
from apps.analysis.results import get_result, read_frame, require_result
from apps.jobs.models import Job
from apps.sites.models import Site
from apps.storage.loading import SnapshotChangedError
from webmine.core.base.errors import UserError
from webmine.core.profiles.classifier import CLASSIFIER_SCHEMA, Classifier
from webmine.core.profiles.labels import UNASSIGNED, remap_labels
from webmine.core.profiles.parameters import ProfileParameters
from webmine.core.profiles.result import CELL_SCHEMA
from webmine.core.segments.segment import Segment
from webmine.core.sessions.dataset import Sessions

NO_PROFILE = "none"  # in a segment or a URL
NO_PROFILE_NAME = "Fits no profile"
STALE_MESSAGE = "The site’s sessions have changed since these profiles were found. Load the page again."
LABEL_SCHEMA = pl.Schema({"profile": pl.Int32()})
PROFILE_LIST_SCHEMA = pl.Schema(
    {
        "profile": pl.Int32(),
        "name": pl.String(),
        "sessions": pl.Int64(),
        "route": pl.List(pl.String),
        "hidden": pl.Boolean(),
        "colour": pl.Int32(),
    }
)


class ProfileSnapshot(NamedTuple):
    """A profile as one run found it."""

    profile: Profile
    session_count: int  # estimated from the sample on a large site
    route: list[str]  # empty for a named profile without sessions
    interest: list[float]  # for each page of `route`
    stability: float | None  # None if the run did not find it, and only the owner's name retains it


@dataclass(frozen=True)
class ProfileRun:
    """A result of `PROFILES`, with the owner's current merges applied."""

    result: Result

    @cached_property
    def parameters(self) -> ProfileParameters:
        return ProfileParameters.from_mapping(self.result.parameters)

    @cached_property
    def is_trial(self) -> bool:
        """Whether its parameters differ from the site's. The `profile` filter of a segment does not refer to it."""
        return self.parameters != get_profile_parameters(self.result.site)

    @cached_property
    def rows(self) -> dict[int, Profile]:
        """All of the site's profiles by number, including those of other runs, with the names given in this trial."""
        rows = {profile.number: profile for profile in self.result.site.profiles.all()}
        rows_by_id, trial_names = {row.pk: row for row in rows.values()}, self.result.metadata.get("names", {})
        for row in rows.values():
            row.merged_into = rows_by_id[row.merged_into_id] if row.merged_into_id else None
            if trial_names and self.is_trial:
                row.name = trial_names.get(str(row.number), row.name)
        return rows

    @cached_property
    def snapshots(self) -> list[ProfileSnapshot]:
        """Largest first. The site's current run also has each profile that the owner named."""
        entries = {entry["number"]: entry for entry in self.result.metadata.get("profiles", [])}
        snapshots = [
            ProfileSnapshot(
                self.rows[number], entry["sessions"], entry["route"], entry["interest"], entry.get("stability")
            )
            for number, entry in entries.items()
        ]
        missing_rows = [row for number, row in self.rows.items() if row.is_named and number not in entries]
        if missing_rows and not (self.result.is_stale or self.is_trial):
            snapshots += [ProfileSnapshot(row, 0, [], [], None) for row in missing_rows]
        return snapshots

    @cached_property
    def snapshots_by_profile(self) -> dict[int, list[ProfileSnapshot]]:
        """The snapshots that are merged into each profile number. Keys and values are ordered largest first."""
        groups: dict[int, list[ProfileSnapshot]] = {}
        for snapshot in self.snapshots:
            groups.setdefault(snapshot.profile.merge_target.number, []).append(snapshot)
        return dict(sorted(groups.items(), key=lambda item: -sum(snapshot.session_count for snapshot in item[1])))

    @cached_property
    def profiles(self) -> dict[int, Profile]:
        return {number: group[0].profile.merge_target for number, group in self.snapshots_by_profile.items()}

    @cached_property
    def visible_profiles(self) -> dict[int, Profile]:
        return {number: profile for number, profile in self.profiles.items() if not profile.hidden}

    @cached_property
    def merge_targets(self) -> dict[int, int]:
        return {snapshot.profile.number: snapshot.profile.merge_target.number for snapshot in self.snapshots}

    @property
    def cache_key(self) -> tuple[str, tuple[tuple[int, int], ...]]:
        """Changes whenever `get_labels` does. Its `repr` identifies it."""
        return _get_result_key(self.result), tuple(sorted(self.merge_targets.items()))

    @cached_property
    def cells(self) -> pl.DataFrame:
        cells = read_frame(self.result, CELL_SCHEMA, index=1)
        return cells.with_columns(profile=remap_labels(cells["profile"].to_numpy(), self.merge_targets))

    def get_labels(self, sessions: Sessions) -> NDArray[np.int32]:
        """Return the profile number of each of `sessions`, or UNASSIGNED. Only their partitions are classified."""
        site, numbers = self.result.site, sessions.attributes["number"].to_numpy()
        ranges = _list_partition_ranges(site)
        if self.result.is_stale:  # the classifier refers to the page ids of one data version
            raise UserError(STALE_MESSAGE)
        if "sample_size" not in self.result.metadata:  # a saved run of an earlier release has labels by position
            return remap_labels(
                read_frame(self.result, LABEL_SCHEMA)["profile"].to_numpy()[numbers], self.merge_targets
            )
        if not len(numbers):
            return np.zeros(0, np.int32)
        first_number, last_number = int(numbers.min()), int(numbers.max())
        ranges = {name: span for name, span in ranges.items() if span.stop > first_number and span.start <= last_number}
        parts = [_label_partition(site, _get_result_key(self.result), name, result=self.result) for name in ranges]
        labels = np.concatenate(parts).take(numbers - next(iter(ranges.values())).start)
        return remap_labels(labels, self.merge_targets)

    def parse_label(self, text: str) -> int:
        """Return the label for `Segment.profile` or a URL. The number of a merged profile gives its merge target.

        The number of a profile that this run did not find is valid, and matches no session.
        """
        labels = {str(number): row.merge_target.number for number, row in self.rows.items()} | {NO_PROFILE: UNASSIGNED}
        if text not in labels:
            raise UserError(f"There is no profile “{text}”. Use a number from the list of profiles, or {NO_PROFILE}.")
        return labels[text]

    def list_profiles(self) -> pl.DataFrame:
        """Reads no sessions, so it also works on a stale run."""
        rows = [
            (number, row.name, sum(member.session_count for member in group), group[0].route, row.hidden, row.colour)
            for (number, row), group in zip(self.profiles.items(), self.snapshots_by_profile.values(), strict=True)
        ]
        return pl.DataFrame(rows, PROFILE_LIST_SCHEMA, orient="row")


def get_profile_result(site: Site) -> Result | Job:
    return get_result(PROFILES, site, Segment(), get_profile_parameters(site))


def require_profile_result(site: Site, parameters: ProfileParameters | None = None) -> Result:
    """`parameters` defaults to the site's."""
    return require_result(PROFILES, site, Segment(), parameters or get_profile_parameters(site))


def get_profile_names(site: Site) -> dict[str, str]:
    """Return the name for each value of `Segment.profile`, as of the latest run. It starts no work."""
    results = site.results.filter(analysis=PROFILES.name, parameters=get_profile_parameters(site).to_dict())
    latest = results.exclude(data_version=None).first()
    profiles = ProfileRun(latest).visible_profiles if latest else {}
    return {str(number): profile.name for number, profile in profiles.items()} | {NO_PROFILE: NO_PROFILE_NAME}


def _get_result_key(result: Result) -> str:
    """Unlike the primary key alone, it does not recur after a restore."""
    return f"{result.pk} {result.created.timestamp()}"


@cached
def _list_partition_ranges(site: Site) -> dict[str, range]:
    """Return the session numbers of each partition, by name."""
    ranges, start = {}, 0
    for name, blocks in get_snapshot(site).partitions.items():
        ranges[name] = range(start, start + sum(block.session_count for block in blocks))
        start = ranges[name].stop
    return ranges


@cached_on_disk
def _label_partition(site: Site, result_key: str, name: str, *, result: Result) -> NDArray[np.int32]:
    snapshot = get_snapshot(site)
    if result.data_version != site.data_version:
        raise UserError(STALE_MESSAGE)
    try:
        partition = snapshot.load_partition(name)
        page_ids = get_group_ids(site, snapshot=snapshot).take(partition.get_page_ids(snapshot.load_catalog()))
    except SnapshotChangedError:
        raise UserError(STALE_MESSAGE) from None
    if not len(frame := read_frame(result, CLASSIFIER_SCHEMA)):
        return np.full(len(partition), UNASSIGNED, np.int32)
    return Classifier.from_frame(frame).label_sessions(page_ids, partition.offsets)
