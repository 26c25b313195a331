"""The result of mining: trails as a prefix tree and as a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.trails.chain import Counts, Mask
from webmine.core.trails.trees import find_parents, join_ancestors

SIGNIFICANT_DIGITS = 12  # fewer than a float has, so that equal probabilities compare equal
OVERRATED_Z_SCORE = 3  # in standard deviations of a Poisson count
ROOT = -1  # the parent row of every single-page trail
NODE_SCHEMA = pl.Schema(
    {
        **{"page": pl.String(), "length": pl.Int16(), "probability": pl.Float64(), "cut": pl.Boolean()},
        **dict.fromkeys(("walks", "exits", "observed", "visitors"), pl.Int64()),
        **dict.fromkeys(("expected", "lift"), pl.Float64()),
    }
)

_actual, _expected = pl.col("walks"), pl.col("expected")
IS_OVERRATED = ((_actual == 0) & (_expected > 0)) | (
    (2 * _actual < _expected) & (_expected - _actual > OVERRATED_Z_SCORE * _expected.sqrt())
)


@dataclass(frozen=True)
class SearchMetadata:
    """The session count, resolved parameters and operation count of a search. The field names are stored JSON keys."""

    sessions: int
    support: float
    confidence: float
    order: str
    operations: int

    @property
    def cut_point(self) -> float:
        return self.support * self.confidence


@dataclass(frozen=True, eq=False)
class Trails:
    """A prefix tree: `nodes` has a row for each trail above the cut-point, maximal or not, in depth-first order.

    Its columns are `page` (the last page, as an index into `names`), `length`, `probability`, `cut` (truncated),
    `walks` (occurrences), `expected` (occurrences that the chain predicts), `exits` (occurrences that end a session),
    `observed` (sessions), `visitors` and `lift`.
    """

    names: pl.Series
    nodes: pl.DataFrame
    metadata: SearchMetadata

    @classmethod
    def from_frame(cls, frame: pl.DataFrame, metadata: SearchMetadata) -> Self:
        """Invert `to_frame`."""
        names = frame["page"].unique().sort()
        page_ids = pl.col("page").cast(pl.Enum(names)).to_physical().cast(pl.Int32)
        return cls(names, frame.with_columns(page_ids), metadata)

    def to_frame(self) -> pl.DataFrame:
        """Return `nodes` with page names instead of ids, for storage."""
        return self.nodes.with_columns(page=self.names.gather(self.nodes["page"]))

    def __len__(self) -> int:
        """Return the number of maximal trails."""
        return int(self.maximal_mask.sum())

    @cached_property
    def pages(self) -> NDArray[np.int32]:
        return np.array(self.nodes["page"], np.int32)

    @cached_property
    def lengths(self) -> NDArray[np.int32]:
        return np.array(self.nodes["length"], np.int32)

    @cached_property
    def parents(self) -> Counts:
        return find_parents(self.lengths)

    @cached_property
    def maximal_mask(self) -> Mask:
        """By node: whether it is a leaf."""
        return np.diff(self.lengths, append=0) <= 0

    def select_nodes(self, keep_mask: Mask) -> Self:
        """Return the nodes in `keep_mask`, which must select the parent of each selected node."""
        return self if keep_mask.all() else replace(self, nodes=self.nodes.filter(keep_mask))

    def find_row(self, route: Sequence[str]) -> int | None:
        """Return the row of the trail `route`: ROOT if it is empty, None if there is no such trail."""
        row = ROOT
        for name in route:
            rows = np.flatnonzero((self.parents == row) & (self.pages == self.names.index_of(name)))
            if not len(rows):
                return None
            row = int(rows[0])
        return row

    def format_trails(self, rows: Counts) -> pl.Series:
        """Return the trail at each of `rows` as a string, such as "/a > /b"."""
        return join_ancestors(self.names, self.pages, self.lengths, self.parents, rows).alias("trail")

    def count_overrated(self) -> int:
        return self.nodes.filter(IS_OVERRATED, self.maximal_mask).height

    def build_table(self, rank: str = "probability") -> pl.DataFrame:
        """Return the maximal trails, by descending `rank` column, probability and sessions, and then by name."""
        rows = np.flatnonzero(self.maximal_mask)
        table = self.nodes[rows].select(
            self.format_trails(rows),
            *("probability", "observed", "visitors", "length", "lift", "walks", "expected"),
            IS_OVERRATED.alias("overrated"),
            "cut",
        )
        table = table.with_columns(pl.col(pl.Float64).round_sig_figs(SIGNIFICANT_DIGITS))
        sort_keys = list(dict.fromkeys([rank, "probability", "observed"]))
        return table.sort([*sort_keys, "trail"], descending=[*(True for _ in sort_keys), False])
