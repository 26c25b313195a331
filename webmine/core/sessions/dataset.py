"""`Sessions`: a site's sessions as flat arrays, the input of every analysis."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.base.routes import format_routes
from webmine.core.classification.navigation.page_views import BY_SCRIPT
from webmine.core.classification.rules import Rules
from webmine.core.sessions.page_lookup import find_pages, match_pages

UNKNOWN_SECONDS = -1

SESSION_ATTRIBUTES = pl.Schema(
    {
        "number": pl.UInt32(),  # the index among all of the site's sessions; `take` preserves it
        "start": pl.Datetime("ms", "UTC"),  # null for sessions from a sequence file
        "visitor": pl.UInt64(),
        "channel": pl.String(),  # one of `sources.CHANNELS`
        "source": pl.String(),  # the name of a known referrer, a host, or utm_source
        "campaign": pl.String(),
        "device": pl.String(),  # desktop, phone or tablet
        "new": pl.Boolean(),  # whether it is the visitor's first session
        "unverified": pl.Boolean(),  # whether all its views are by a visitor who may be a bot; never null
        "id": pl.Int64(),  # unlike `number`, it survives later imports; see `ids`
        "browser": pl.String(),
        "system": pl.String(),  # the operating system
        "country": pl.String(),  # an ISO 3166-1 alpha-2 code
    }
)
# The attributes that are text. Each is also a filter, and a column of the `Session` rows.
TEXT_ATTRIBUTES = tuple(name for name, dtype in SESSION_ATTRIBUTES.items() if dtype == pl.String)
# The distinct searches of each session. `kind` is the name of the filter that selects sessions by their term.
SEARCH_KIND = pl.Enum(["search_term", "site_search"])
SEARCHES = pl.Schema({"number": pl.UInt32(), "kind": SEARCH_KIND, "term": pl.String()})
ACTION_TYPE = pl.Enum(["download", "post"])
ACTIONS = pl.Schema(
    {
        "number": pl.UInt32(),  # of the session
        "after": pl.UInt32(),  # the count of the session's views that precede the action
        "time": pl.Datetime("ms", "UTC"),
        "action": ACTION_TYPE,
        "page": pl.String(),
    }
)
FAILURES = pl.Schema(
    {
        "number": pl.UInt32(),  # of the session; null if the visitor had viewed no page
        "visitor": pl.UInt64(),
        "time": pl.Datetime("ms", "UTC"),
        "asset": pl.Boolean(),  # true for a style, script, image or font; false for a page or a download
        "status": pl.Int16(),
        "page": pl.String(),  # the requested URL
        "origin": pl.String(),  # the referrer's host; null if it is one of the site's own
        "cited": pl.String(),  # the referrer's path, or its page name if it is on the site
    }
)


@dataclass(frozen=True, eq=False)
class Sessions:
    """Sessions sorted by start time, nulls first. Session i has the pages `page_ids[offsets[i]:offsets[i + 1]]`.

    A page id is an index into `page_names`, which is sorted. Ids change when a site gains a page, so store names.
    """

    page_names: pl.Series
    page_ids: NDArray[np.int32]  # per view
    offsets: NDArray[np.int64]
    dwell_seconds: NDArray[np.int32]  # per view; UNKNOWN_SECONDS on a session's last page and in sequence files
    clicked_mask: NDArray[np.bool_]  # per view; false if it was reached by the back button or another tab
    evidence: NDArray[np.uint8]  # per view, an index into `page_views.EVIDENCE`
    attributes: pl.DataFrame  # per session, as in SESSION_ATTRIBUTES; null where the log lacks the information
    actions: pl.DataFrame = field(default_factory=ACTIONS.to_frame)  # of the loaded period; `take` does not filter them
    failures: pl.DataFrame = field(default_factory=FAILURES.to_frame)  # humans' failed requests; likewise
    searches: pl.DataFrame = field(default_factory=SEARCHES.to_frame)  # likewise
    rules: Rules = field(default_factory=Rules)  # the site's; they define which spellings are one page

    @classmethod
    def from_routes(
        cls,
        routes: Sequence[Sequence[str]],
        dwell_seconds: Sequence[Sequence[int]] | None = None,
        start_times: Sequence[int] | None = None,
    ) -> Self:
        """Create a session for each of `routes`, each with a different visitor.

        `dwell_seconds` omits the last page of each session. `start_times` are ascending Unix times in seconds.
        """
        pages = pl.Series([page for route in routes for page in route], dtype=pl.String)
        page_names, page_ids = encode_pages(pages)
        flat_seconds = np.full(len(pages), UNKNOWN_SECONDS, np.int32)
        if dwell_seconds is not None:
            flat_seconds[:] = [seconds for session in dwell_seconds for seconds in (*session, UNKNOWN_SECONDS)]
        numbers = list(range(len(routes)))
        known_columns = {
            "number": numbers,
            "id": numbers,
            "visitor": numbers,
            "unverified": [False] * len(routes),
            "start": [start * 1000 for start in (() if start_times is None else start_times)],
        }
        columns = {name: known_columns.get(name) or [None] * len(routes) for name in SESSION_ATTRIBUTES}
        return cls(
            page_names=page_names,
            page_ids=page_ids,
            offsets=np.cumsum([0, *map(len, routes)], dtype=np.int64),
            dwell_seconds=flat_seconds,
            clicked_mask=np.ones(len(pages), np.bool_),
            evidence=np.zeros(len(pages), np.uint8),
            attributes=pl.DataFrame(columns, SESSION_ATTRIBUTES),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        """The view count of each session."""
        return np.diff(self.offsets)

    @property
    def inferred_mask(self) -> NDArray[np.bool_]:
        """Per view, whether the log has no request for it at the time when it was shown."""
        return self.evidence > BY_SCRIPT

    @cached_property
    def verified_mask(self) -> NDArray[np.bool_]:
        """Per session, the negation of its `unverified` attribute."""
        return ~self.attributes["unverified"].to_numpy()

    def decode_texts(self) -> Self:
        """Return the sessions with TEXT_ATTRIBUTES as strings. They are loaded as Enums, which are far smaller."""
        texts = (
            dtype.categories.gather(self.attributes[name].to_physical()).alias(name)  # faster than a cast
            for name, dtype in self.attributes.schema.items()
            if isinstance(dtype, pl.Enum)
        )
        return replace(self, attributes=self.attributes.with_columns(texts))

    def take_verified(self) -> Self:
        return self if self.verified_mask.all() else self.take(self.verified_mask)

    def take(self, selection: NDArray[np.bool_] | NDArray[np.integer]) -> Self:
        """Return the sessions in `selection`, a mask or an array of indices. Page ids are preserved."""
        session_indices = np.flatnonzero(selection) if selection.dtype == np.bool_ else selection
        lengths = self.lengths[session_indices]
        offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
        view_indices = np.repeat(self.offsets[session_indices] - offsets[:-1], lengths) + np.arange(offsets[-1])
        return replace(
            self,
            page_ids=self.page_ids[view_indices],
            offsets=offsets,
            dwell_seconds=self.dwell_seconds[view_indices],
            clicked_mask=self.clicked_mask[view_indices],
            evidence=self.evidence[view_indices],
            attributes=self.attributes[session_indices],
        )

    def rename_pages(self, new_names: pl.Series) -> Self:
        """Return the sessions with page id i named `new_names[i]`. Pages with the same new name are merged."""
        page_names, new_ids = encode_pages(new_names)
        return replace(self, page_names=page_names, page_ids=new_ids[self.page_ids])

    def get_page_id(self, reference: str) -> int | None:
        """Return the id of the page `reference`: its name, any spelling of it or its full URL.

        If several hosts have that path, return the most viewed.
        """
        if (page_id := self.page_names.index_of(reference)) is not None or "*" in reference:
            return page_id
        page_ids = np.flatnonzero(match_pages(self.page_names, reference, self.rules)).tolist()
        return max(page_ids, key=lambda candidate: np.count_nonzero(self.page_ids == candidate), default=None)

    def get_page_name(self, reference: str) -> str:
        """Return the current name of the page `reference`, or `reference` itself if there is no such page."""
        page_id = self.get_page_id(reference)
        return reference if page_id is None else str(self.page_names[page_id])

    def match_views(
        self, reference: str, view_indices: NDArray[np.integer] | slice, ungrouped: Sessions | None = None
    ) -> NDArray[np.bool_]:
        """Return which of `view_indices` are views of `reference`, as in `find_pages`.

        `ungrouped` are the same sessions before page grouping. With them, `reference` may be a member of a group.
        """
        if (page_id := self.page_names.index_of(reference)) is not None:
            return np.asarray(self.page_ids[view_indices] == page_id)
        sessions = self if ungrouped is None else ungrouped
        return find_pages(sessions.page_names, reference, self.rules)[sessions.page_ids[view_indices]]

    def contains_route(
        self, route: Sequence[str], from_entry: bool = False, to_exit: bool = False, ungrouped: Sessions | None = None
    ) -> NDArray[np.bool_]:
        """Return a mask of the sessions that have the pages of `route` consecutively, as in `match_views`.

        With `from_entry` they must be a session's first pages, and with `to_exit` its last.
        """
        if not route:
            return np.ones(len(self), np.bool_)
        starts = np.flatnonzero(
            self.match_views(route[0], slice(max(0, len(self.page_ids) - len(route) + 1)), ungrouped)
        )
        for step, reference in enumerate(route[1:], 1):
            starts = starts[self.match_views(reference, starts + step, ungrouped)]
        session_indices = np.searchsorted(self.offsets, starts, side="right") - 1
        views_before = starts - self.offsets[session_indices]
        views_after = self.offsets[session_indices + 1] - starts - len(route)
        is_match = (views_after == 0 if to_exit else views_after >= 0) & ((views_before == 0) | (not from_entry))
        mask = np.zeros(len(self), np.bool_)
        mask[session_indices[is_match]] = True
        return mask

    def format_routes(self) -> pl.Series:
        """Return each session's pages as text, such as `/ > /pricing`."""
        return format_routes(self.page_names, self.page_ids, self.offsets)


def encode_pages(pages: pl.Series) -> tuple[pl.Series, NDArray[np.int32]]:
    """Return the sorted distinct names in `pages`, and the index of each of `pages` among them."""
    page_names = pages.unique().sort()
    return page_names, pages.cast(pl.Enum(page_names)).to_physical().to_numpy().astype(np.int32)
