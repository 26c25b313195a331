"""Sessions as a frame with one row per page view, so that a detector reads adjacent views with `shift`."""

import numpy as np
import polars as pl

from webmine.core.sessions.dataset import Sessions

NO_PAGE = -1


def build_view_frame(sessions: Sessions) -> pl.DataFrame:
    """`session` is an index into `sessions`; `position` and `remaining` count its earlier and later views."""
    session_indices = np.repeat(np.arange(len(sessions), dtype=np.int32), sessions.lengths)
    positions = (np.arange(len(session_indices)) - sessions.offsets[session_indices]).astype(np.int32)
    columns = {
        "session": session_indices,
        "visitor": sessions.attributes["visitor"].gather(session_indices),
        "page": sessions.page_ids,
        "seconds": sessions.dwell_seconds,
        "clicked": sessions.clicked_mask,
        "position": positions,
        "remaining": (sessions.lengths[session_indices] - positions - 1).astype(np.int32),
    }
    return pl.DataFrame(columns)


def get_next_page(offset: int) -> pl.Expr:
    """Return the page `offset` views later in the same session, or NO_PAGE."""
    return pl.when(pl.col("remaining") >= offset).then(pl.col("page").shift(-offset)).otherwise(NO_PAGE)


def get_previous_page(offset: int) -> pl.Expr:
    """Return the page `offset` views earlier in the same session, or NO_PAGE."""
    return pl.when(pl.col("position") >= offset).then(pl.col("page").shift(offset)).otherwise(NO_PAGE)
