"""The paths by which sessions convert, and the pages on which the other sessions end."""

import numpy as np
import polars as pl

from webmine.core.base.frames import compute_share
from webmine.core.base.routes import ENTRY, ROUTE_SEPARATOR
from webmine.core.segments.steps import StepProgress
from webmine.core.sessions.dataset import Sessions
from webmine.core.traffic.sources import decode_page_columns, sort_by_count

MAX_PATH_STEPS = 3


def build_conversion_path_table(sessions: Sessions, progress: StepProgress) -> pl.DataFrame:
    """Group the converted sessions by their last MAX_PATH_STEPS steps before the goal. ENTRY counts as a step."""
    converted_mask = progress.converted_mask
    view_counts = progress.preceding_view_counts[converted_mask]
    end_offsets = sessions.offsets[:-1][converted_mask] + view_counts
    entry_id, padding_id = len(sessions.page_names), len(sessions.page_names) + 1
    steps = {
        str(distance): np.select(
            [distance <= view_counts, distance == view_counts + 1],
            [sessions.page_ids[np.maximum(end_offsets - distance, 0)], entry_id],
            padding_id,
        )
        for distance in range(MAX_PATH_STEPS, 0, -1)
    }
    paths = pl.DataFrame(steps).with_columns(sessions.attributes["visitor"].filter(converted_mask))
    rows = paths.group_by(*steps).agg(sessions=pl.len(), visitors=pl.n_unique("visitor"))
    names = pl.concat([sessions.page_names, pl.Series([ENTRY, None])])
    via = pl.concat_str((names.gather(rows[step]) for step in steps), separator=ROUTE_SEPARATOR, ignore_nulls=True)
    rows = rows.with_columns(via=via, share=compute_share(pl.col("sessions"), len(paths)))
    return sort_by_count(rows.select("via", "sessions", "share", "visitors"), "sessions")


def build_drop_off_table(sessions: Sessions, progress: StepProgress) -> pl.DataFrame:
    """Group the sessions that did not convert by their last page. `single_page` counts the bounces among them."""
    mask = ~progress.converted_mask
    exits = pl.DataFrame({"page": sessions.page_ids[sessions.offsets[1:][mask] - 1], "views": sessions.lengths[mask]})
    rows = exits.group_by("page").agg(
        sessions=pl.len(), share=compute_share(pl.len(), len(exits)), single_page=(pl.col("views") == 1).sum()
    )
    return sort_by_count(decode_page_columns(rows, sessions, "page"), "sessions")
