"""The steps of a goal: page views, downloads and form posts that occur in order, with any events between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.base.routes import ROUTE_SEPARATOR
from webmine.core.sessions.dataset import ACTION_TYPE, Sessions
from webmine.core.sessions.page_lookup import ESCAPED_ASTERISK, match_pages

VIEW = "view"
ALTERNATIVE_SEPARATOR = " | "
NEVER = np.iinfo(np.int64).max


class Target(NamedTuple):
    """An event type and a page pattern, written as `/thanks`, `(download) /files/*.pdf` or `(post) /contact`."""

    event_type: str
    pattern: str

    @classmethod
    def from_text(cls, text: str) -> Self:
        prefix, _, remainder = text.strip().partition(" ")
        event_type = next((action for action in ACTION_TYPE.categories if prefix == f"({action})"), VIEW)
        pattern = (text if event_type == VIEW else remainder).strip()
        if not pattern:
            raise UserError("Each step needs a page or a pattern, as in /cart, /docs/* or (post) /contact.")
        return cls(event_type, pattern)

    def __str__(self) -> str:
        return self.pattern if self.event_type == VIEW else f"({self.event_type}) {self.pattern}"

    @classmethod
    def from_page(cls, event_type: str, name: str) -> Self:
        """Return the target for the page `name`, in which `*` is no wildcard."""
        return cls(event_type, name.replace("*", ESCAPED_ASTERISK))

    def match_events(self, sessions: Sessions) -> NDArray[np.bool_]:
        """Return a mask of `sessions.page_names` for a view, and otherwise of `sessions.actions`."""
        if self.event_type == VIEW:
            return match_pages(sessions.page_names, self.pattern, sessions.rules)
        is_of_type = pl.col("action") == self.event_type
        names = sessions.actions.filter(is_of_type)["page"].unique()
        matches = names.filter(match_pages(names, self.pattern, sessions.rules))
        return sessions.actions.select(is_of_type & pl.col("page").is_in(matches.implode()))[:, 0].to_numpy()


Step = tuple[Target, ...]  # alternatives: any one completes the step


def parse_steps(text: str) -> list[Step]:
    """Parse `text` such as `/cart > /checkout | (post) /pay`, or raise UserError."""
    if len(text) > limits.MAX_GOAL_CHARACTERS or not text.isprintable():
        raise UserError(f"The steps must be plain text of at most {limits.MAX_GOAL_CHARACTERS:,} characters.")
    steps = [tuple(map(Target.from_text, step.split(ALTERNATIVE_SEPARATOR))) for step in text.split(ROUTE_SEPARATOR)]
    if sum(map(len, steps)) > limits.MAX_GOAL_TARGETS:
        raise UserError(
            f"The steps may name at most {limits.MAX_GOAL_TARGETS} pages. A pattern such as /docs/* counts as one."
        )
    return steps


def format_steps(steps: Sequence[Step]) -> str:
    return ROUTE_SEPARATOR.join(ALTERNATIVE_SEPARATOR.join(map(str, step)) for step in steps)


@dataclass(frozen=True, eq=False)
class StepProgress:
    """The result of `match_steps`. The arrays have one element per session."""

    step_count: int
    completed_steps: NDArray[np.int8]
    preceding_view_counts: NDArray[np.int64]  # views before the last step; all views if the session did not convert

    @property
    def converted_mask(self) -> NDArray[np.bool_]:
        return np.asarray(self.completed_steps == self.step_count)

    def take(self, indices: NDArray[np.integer]) -> StepProgress:
        return StepProgress(self.step_count, self.completed_steps[indices], self.preceding_view_counts[indices])

    def match_preceding_route(
        self, sessions: Sessions, route: Sequence[str], from_entry: bool, ungrouped: Sessions | None = None
    ) -> NDArray[np.bool_]:
        """Return a mask of the `sessions` that converted directly after the pages of `route`.

        With `from_entry`, `route` must also start the session.
        """
        view_counts = self.preceding_view_counts
        mask = self.converted_mask & (view_counts == len(route) if from_entry else view_counts >= len(route))
        route_ends = sessions.offsets[:-1] + view_counts
        for distance, name in enumerate(reversed(route), 1):
            mask[mask] = sessions.match_views(name, route_ends[mask] - distance, ungrouped)
        return mask


def match_steps(sessions: Sessions, steps: Sequence[Step]) -> StepProgress:
    """Match each of `steps` with the earliest event of a session after the match of the previous step.

    Events are ordered by position. A view's position is its index times `scale`, and the actions on its page lie
    between that and the position of the next view.
    """
    scale = len(sessions.actions) + 1
    session_indices, positions = np.arange(len(sessions)), sessions.offsets[:-1] * scale - 1
    completed_steps = np.zeros(len(sessions), np.int8)
    for step in steps:
        target_positions = (_find_event_positions(sessions, target, scale) for target in step)
        candidates = np.sort(np.concatenate([*target_positions, [NEVER]]), kind="stable")
        positions = candidates[np.searchsorted(candidates, positions, side="right")]
        is_in_session = positions < sessions.offsets[session_indices + 1] * scale
        session_indices, positions = session_indices[is_in_session], positions[is_in_session]
        completed_steps[session_indices] += 1
    preceding_view_counts = sessions.lengths.copy()
    preceding_view_counts[session_indices] = (positions + scale - 1) // scale - sessions.offsets[session_indices]
    return StepProgress(len(steps), completed_steps, preceding_view_counts)


def _find_event_positions(sessions: Sessions, target: Target, scale: int) -> NDArray[np.int64]:
    """Return the positions, as defined in `match_steps`, of all events that match `target`."""
    if target.event_type == VIEW:
        return np.flatnonzero(target.match_events(sessions)[sessions.page_ids]) * scale
    actions = sessions.actions.with_row_index("order", 1).filter(target.match_events(sessions))
    actions = actions.join(sessions.attributes.select("number").with_row_index("session_index"), on="number")
    view_indices = sessions.offsets[actions["session_index"].to_numpy()] + actions["after"].clip(1).to_numpy() - 1
    return np.asarray(view_indices * scale + actions["order"].to_numpy())
