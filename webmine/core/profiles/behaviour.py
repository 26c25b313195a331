"""A summary in words of what each profile's sessions do."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.profiles.sampling import sample_stratified
from webmine.core.profiles.statistics import find_distinctive_pages
from webmine.core.sessions.dataset import Sessions

MAX_SAMPLE_SIZE = 30_000  # sessions
TOP_PAGE_COUNT = 3
BEHAVIOUR_SCHEMA = pl.Schema({"profile": pl.Int32(), "behaviour": pl.String(), "top_pages": pl.String()})


def describe_behaviour(sessions: Sessions, labels: NDArray[np.integer]) -> pl.DataFrame:
    """Return a `BEHAVIOUR_SCHEMA` row per label: a sentence, and its most distinctive pages separated by commas."""
    indices = sample_stratified(len(sessions), MAX_SAMPLE_SIZE)
    sample, sample_labels = sessions.take(indices).decode_texts(), labels[indices]
    visits = sample.attributes.select(
        "source",
        "channel",
        profile=sample_labels,
        views=sample.lengths,
        landing=sample.page_names.gather(sample.page_ids[sample.offsets[:-1]]),
        exit=sample.page_names.gather(sample.page_ids[sample.offsets[1:] - 1]),
    )
    has_referrers, pages = visits["source"].is_not_null().any(), find_distinctive_pages(sample, sample_labels)
    rows = [
        (label, _format_sentence(group, has_referrers), ", ".join(pages.filter(profile=label)["page"][:TOP_PAGE_COUNT]))
        for (label,), group in visits.group_by("profile")
    ]
    return pl.DataFrame(rows, BEHAVIOUR_SCHEMA, orient="row")


def _format_sentence(visits: pl.DataFrame, has_referrers: bool) -> str:
    """A value is stated plainly if at least half of `visits` have it, and otherwise with its share."""
    source, source_share = _find_mode(visits["source"])
    is_direct = has_referrers and 2 * (visits["channel"] == "direct").sum() >= len(visits)
    arrival = f"Arrives from {source}" if source_share >= 0.5 else "Arrives directly" if is_direct else "Arrives"
    arrival += f" on {_format_top_page(visits['landing'])}"
    view_count = visits["views"].sort()[(len(visits) - 1) // 2]
    if view_count == 1:
        return f"{arrival}, views one page, and leaves."
    return f"{arrival}, views {view_count} pages, and leaves from {_format_top_page(visits['exit'])}."


def _format_top_page(pages: pl.Series) -> str:
    page, share = _find_mode(pages)
    text = "the home page" if page == "/" else page
    return text if share >= 0.5 else f"{text} ({share:.0%})"


def _find_mode(values: pl.Series) -> tuple[str, float]:
    """Return the most frequent non-null value, the first in order on a tie, and its share of all `values`."""
    counts = values.drop_nulls().value_counts().sort("count", values.name, descending=[True, False])
    return (counts.item(0, 0), counts.item(0, 1) / len(values)) if len(counts) else ("", 0)
