"""The `between` filter: sessions that go from a path to a page, with any pages between them."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from webmine.core.base.errors import UserError
from webmine.core.base.routes import ENTRY, EXIT, ROUTE_SEPARATOR
from webmine.core.sessions.dataset import Sessions

NEXT, LATER = "(next)", "(later)"


class Between(NamedTuple):
    """Written as `/a > (later) > /b`, or with `next_pages` as `/a > (next) > /x > (later) > /b`.

    A match runs from the last occurrence of `origin` before a view of `goal`, and starts with `next_pages`.
    """

    origin: tuple[str, ...]  # may start with ENTRY
    next_pages: tuple[str, ...]
    goal: str  # may be EXIT

    @classmethod
    def from_text(cls, text: str) -> Self:
        steps = tuple(text.split(ROUTE_SEPARATOR))
        if len(steps) < 3 or steps[-2] != LATER or steps[0] == NEXT:
            raise UserError(f"Between must have the form /a > {LATER} > /b, not “{text}”.")
        route = steps[:-2]
        origin_length = route.index(NEXT) if NEXT in route else len(route)
        return cls(route[:origin_length], route[origin_length + 1 :], steps[-1])

    def __str__(self) -> str:
        next_steps = (NEXT, *self.next_pages) if self.next_pages else ()
        return ROUTE_SEPARATOR.join((*self.origin, *next_steps, LATER, self.goal))

    def compute_mask(self, sessions: Sessions, ungrouped: Sessions) -> NDArray[np.bool_]:
        """Return a mask of the `sessions` with a match. `ungrouped` is as in `Sessions.match_views`."""
        if self.origin[0] == ENTRY:
            departures = sessions.offsets[:-1]
            session_indices = np.arange(len(sessions))
        else:
            departures = np.flatnonzero(sessions.match_views(self.origin[0], slice(None), ungrouped)) + 1
            session_indices = np.searchsorted(sessions.offsets, departures) - 1

        def match_pages(pages: tuple[str, ...], ends: NDArray[np.int64]) -> NDArray[np.bool_]:
            is_match = departures + len(pages) <= ends
            for step, page in enumerate(pages):
                is_match[is_match] = sessions.match_views(page, departures[is_match] + step, ungrouped)
            return is_match

        # A departure is the index of the first view after an occurrence of `origin`.
        is_origin = match_pages(self.origin[1:], sessions.offsets[session_indices + 1])
        departures, session_indices = departures[is_origin] + len(self.origin) - 1, session_indices[is_origin]
        arrivals = session_ends = sessions.offsets[session_indices + 1]
        is_last = np.diff(session_indices, append=-1) != 0
        if self.goal != EXIT:
            goal_views = np.flatnonzero(sessions.match_views(self.goal, slice(None), ungrouped))
            arrivals = np.append(goal_views, len(sessions.page_ids))[np.searchsorted(goal_views, departures)]
            is_last = (arrivals < session_ends) & (is_last | (arrivals < np.roll(departures, -1)))
        mask = np.zeros(len(sessions), np.bool_)
        mask[session_indices[is_last & match_pages(self.next_pages, arrivals)]] = True
        return mask
