"""The result of profile mining, and the schemas in which it is stored."""

from dataclasses import dataclass

import polars as pl

from webmine.core.profiles.classifier import Classifier
from webmine.core.profiles.identity import Signature
from webmine.core.profiles.labels import Labels

CELL_SCHEMA = pl.Schema(
    {
        "moment": pl.Int64(),  # the stream position of the snapshot, in sessions
        "time": pl.Datetime("ms", "UTC"),
        "profile": pl.Int32(),
        "hit": pl.Boolean(),
        "route": pl.List(pl.String),
        "interest": pl.List(pl.Float32),
        "stimulation": pl.Float64(),
        "scale": pl.Float64(),
        "age": pl.Int64(),
        "wins": pl.Int64(),
    }
)


@dataclass(frozen=True)
class MinedProfile:
    session_count: int
    route: list[str]  # the typical route
    interest: list[float]  # for each page of `route`
    names: list[str]  # in order of preference
    signature: Signature
    stability: float | None  # as in `Topics`; None if it is retained only because it is pinned
    key: int | None  # of the matching `KnownProfile`


@dataclass(frozen=True)
class MiningResult:
    profiles: list[MinedProfile]  # by descending size
    labels: Labels  # for each session, an index into `profiles` or UNASSIGNED
    classifier: Classifier | None  # gives `labels`; None without verified sessions
    cells: pl.DataFrame  # CELL_SCHEMA
    common_depth: int  # leading tokens that all paths share
    state: bytes  # the serialized stream
    resumed_at: int  # sessions, verified or not, that the stored stream already covered
