"""Building `Sessions` from stored events, in two steps.

A partition depends only on its own days, so it stays valid when others are imported. What depends on the whole site
(page names, session numbers, whether a visitor is new) is added when partitions are concatenated.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.classification.sources import classify_sources
from webmine.core.sessions.dataset import (
    ACTIONS,
    FAILURES,
    SEARCHES,
    SESSION_ATTRIBUTES,
    TEXT_ATTRIBUTES,
    UNKNOWN_SECONDS,
    Sessions,
)
from webmine.core.sessions.events import FAILURE_TYPES, SESSION_EVENTS
from webmine.core.sessions.ids import compute_page_ids, compute_session_ids
from webmine.core.sessions.page_naming import PageCatalog
from webmine.core.sessions.searches import extract_site_terms

_LANDING_COLUMNS = ("visitor", "time", "origin", "query", "has_referrer", "device", "browser", "system", "country")


def convert_sequence_views(views: pl.DataFrame) -> pl.DataFrame:
    """Convert the `views` of a sequence file to session events."""
    null_columns = (pl.lit(None, SESSION_EVENTS[name]).alias(name) for name in ("host", "action", "visitor"))
    return views.with_columns(*null_columns, key="page", counts=True, clicked=True)


@dataclass(frozen=True, eq=False)
class Partition:
    """The sessions of consecutive days or of one sequence file. The fields are those of `Sessions`, except as noted."""

    pages: NDArray[np.int64]  # the distinct ids, as in `ids.compute_page_ids`, of the viewed pages
    page_indices: NDArray[np.int32]  # per view, into `pages`
    offsets: NDArray[np.int64]
    dwell_seconds: NDArray[np.int32]
    clicked_mask: NDArray[np.bool_]
    evidence: NDArray[np.uint8]
    attributes: pl.DataFrame  # text is dictionary-encoded, and `new` is null
    actions: pl.DataFrame
    failures: pl.DataFrame  # with `cited_page`, the id of an internal referrer, which `cited` does not name yet
    searches: pl.DataFrame

    @classmethod
    def from_events(cls, events: pl.DataFrame, own_hosts: Sequence[str], first_sequence_id: int = 0) -> Self:
        """`events` must hold complete sessions in session order."""
        view_mask = events.select(pl.col("counts") & pl.col("action").is_null()).to_series()
        views = events.select("host", "key", "time", "first", "clicked", "evidence", "is_unverified").filter(view_mask)
        page_ids = compute_page_ids(views["host"], views["key"])
        pages = page_ids.unique().sort()
        second = pl.col("time").dt.epoch("s")
        dwell_seconds = pl.when(~pl.col("first").shift(-1)).then(second.shift(-1) - second).fill_null(UNKNOWN_SECONDS)
        actions, is_failure = _select_actions(events, view_mask, views), pl.col("action").is_in(FAILURE_TYPES)
        session_starts = np.flatnonzero(views["first"].to_numpy())
        unverified_mask = np.logical_and.reduceat(views["is_unverified"].fill_null(False).to_numpy(), session_starts)
        landings = events.select(*_LANDING_COLUMNS).filter(events["first"]).with_columns(unverified=unverified_mask)
        return cls(
            pages=pages.to_numpy(),
            page_indices=page_ids.replace_strict(pages, np.arange(len(pages)), return_dtype=pl.Int32)
            .cast(pl.Int32)
            .to_numpy(),
            offsets=np.append(session_starts, len(views)),
            dwell_seconds=views.select(dwell_seconds.cast(pl.Int32)).to_series().to_numpy(),
            clicked_mask=views["clicked"].to_numpy(),
            evidence=views["evidence"].to_physical().fill_null(0).cast(pl.UInt8).to_numpy(),
            attributes=_build_attributes(landings, own_hosts, first_sequence_id),
            actions=_cast_to_schema(actions.filter("counts", ~is_failure).cast({"action": pl.String}), ACTIONS),
            failures=_build_failures(actions.filter(is_failure), own_hosts),
            searches=_build_searches(events.select("first", "search_term", "query").filter(view_mask)),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def get_page_ids(self, catalog: PageCatalog) -> NDArray[np.int32]:
        """Return `Sessions.page_ids`: for each view, an index into `catalog.names`."""
        return catalog.find_name_indices(self.pages).take(self.page_indices)

    def select_period(self, since: date, until: date) -> tuple[int, Partition]:
        """Return the count of sessions before `since`, and those of the period. No view is copied."""
        days = self.attributes["start"].dt.date()
        start, stop = int((days < since).sum()), int((days <= until).sum())
        views, number = slice(self.offsets[start], self.offsets[stop]), pl.col("number")
        is_selected = pl.coalesce(
            number.is_between(start, stop, "left"), pl.col("time").dt.date().is_between(since, until)
        )
        return start, Partition(
            self.pages,
            self.page_indices[views],
            self.offsets[start : stop + 1] - self.offsets[start],
            self.dwell_seconds[views],
            self.clicked_mask[views],
            self.evidence[views],
            self.attributes[start:stop].with_columns(number - start),
            self.actions.filter(is_selected).with_columns(number - start),
            self.failures.filter(is_selected).with_columns(number - start),
            self.searches.filter(number.is_between(start, stop, "left")).with_columns(number - start),
        )


def concat_partitions(
    partitions: Sequence[Partition],
    catalog: PageCatalog,
    first_number: int = 0,
    new_mask: NDArray[np.bool_] | None = None,
) -> Sessions:
    """Return the sessions of `partitions`, numbered from `first_number`, with encoded text attributes.

    `new_mask` is their attribute `new`. By default, it is true for each visitor's first session in `partitions`.
    """
    first_numbers = np.cumsum([first_number, *map(len, partitions[:-1])]).tolist()

    def concat_frames(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
        pairs = zip(frames, first_numbers, strict=True)
        return pl.concat([frame.with_columns(pl.col("number") + offset) for frame, offset in pairs], rechunk=True)

    visitor = pl.col("visitor")
    is_new = visitor.is_first_distinct() if new_mask is None else pl.lit(pl.Series(new_mask))
    attributes = concat_frames(partition.attributes.drop(TEXT_ATTRIBUTES) for partition in partitions)
    texts = (_concat_enums([partition.attributes[name] for partition in partitions]) for name in TEXT_ATTRIBUTES)
    attributes = attributes.with_columns(texts).select(SESSION_ATTRIBUTES.names())
    failures = concat_frames(partition.failures for partition in partitions)
    return Sessions(
        page_names=catalog.names,
        page_ids=np.concatenate([partition.get_page_ids(catalog) for partition in partitions]),
        offsets=np.cumsum(np.concatenate([[0], *(np.diff(partition.offsets) for partition in partitions)])),
        dwell_seconds=np.concatenate([partition.dwell_seconds for partition in partitions]),
        clicked_mask=np.concatenate([partition.clicked_mask for partition in partitions]),
        evidence=np.concatenate([partition.evidence for partition in partitions]),
        attributes=attributes.with_columns(
            visitor.fill_null(pl.col("number")), new=pl.when(visitor.is_not_null()).then(is_new)
        ),
        actions=concat_frames(partition.actions for partition in partitions),
        searches=concat_frames(partition.searches for partition in partitions),
        failures=failures.with_columns(cited=pl.coalesce(catalog.find_names(failures["cited_page"]), "cited")).drop(
            "cited_page"
        ),
    )


def _concat_enums(columns: Sequence[pl.Series]) -> pl.Series:
    """Return `columns` as one Enum that has the categories of all."""
    categories = [cast(pl.Enum, column.dtype).categories for column in columns]
    dtype = pl.Enum(pl.concat(categories).unique().sort())
    parts = (names.cast(dtype).gather(column.to_physical()) for names, column in zip(categories, columns, strict=True))
    return pl.concat(parts, rechunk=True).alias(columns[0].name)


def _build_attributes(landings: pl.DataFrame, own_hosts: Sequence[str], first_sequence_id: int) -> pl.DataFrame:
    if landings["time"].has_nulls():
        ids = first_sequence_id + np.arange(len(landings))
    else:
        ids = compute_session_ids(landings["time"].dt.epoch("s").to_numpy(), landings["visitor"].to_numpy())
    attributes = landings.hstack(classify_sources(landings, own_hosts)).with_row_index("number")
    channel = pl.when(pl.col("visitor").is_not_null()).then("channel")
    attributes = attributes.with_columns(id=ids, start="time", channel=channel, new=None)
    attributes = _cast_to_schema(attributes, SESSION_ATTRIBUTES)
    return attributes.cast({name: pl.Enum(attributes[name].drop_nulls().unique()) for name in TEXT_ATTRIBUTES})


def _build_searches(views: pl.DataFrame) -> pl.DataFrame:
    """A search engine's term counts only on the landing page, as its channel does."""
    terms = views.select(
        number=pl.col("first").cum_sum() - 1,
        search_term=pl.when("first").then("search_term"),
        site_search=extract_site_terms(views["query"]),
    )
    searches = terms.unpivot(index="number", variable_name="kind", value_name="term").drop_nulls()
    return _cast_to_schema(searches.unique(maintain_order=True), SEARCHES)


def _build_failures(failures: pl.DataFrame, own_hosts: Sequence[str]) -> pl.DataFrame:
    is_internal = pl.col("origin").cast(pl.String).is_in(own_hosts)
    failures = failures.with_columns(
        asset=pl.col("action") == "missing",
        origin=pl.when(~is_internal).then("origin"),
        cited_page=pl.when(is_internal).then(compute_page_ids(failures["host"], failures["cited"])),
    )
    return _cast_to_schema(failures, pl.Schema({**FAILURES, "cited_page": pl.Int64()}))


def _select_actions(events: pl.DataFrame, view_mask: pl.Series, views: pl.DataFrame) -> pl.DataFrame:
    """Return the actions and failures among `events`, with their session `number` and `after`, as in ACTIONS.

    A post that was answered with a redirect precedes a view with the same timestamp, which is the redirect's target.
    """
    events = events.with_columns(session_count=pl.col("first").cum_sum(), view_count=view_mask.cum_sum())
    number, last_view_index = (pl.when("counts").then(pl.col(name) - 1) for name in ("session_count", "view_count"))
    preceding_views = pl.col("view_count") - pl.lit(views["first"].arg_true()).gather(number)
    has_time_of_view = pl.col("time") == pl.lit(views["time"]).gather(last_view_index)
    redirects_to_view = (pl.col("action") == "post") & pl.col("status").is_between(300, 399) & has_time_of_view
    return events.filter(pl.col("action").is_not_null()).with_columns(
        number=number,
        after=pl.when(redirects_to_view, preceding_views > 1).then(preceding_views - 1).otherwise(preceding_views),
    )


def _cast_to_schema(rows: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    return rows.select(pl.col(name).cast(dtype) for name, dtype in schema.items())
