"""Sessions by channel, source, campaign, landing page, device, browser, system, country and search term."""

from typing import Any

import polars as pl
import polars.selectors as cs
from numpy.typing import NDArray

from webmine.core.base.csv_export import convert_to_text
from webmine.core.base.frames import compute_share
from webmine.core.sessions.dataset import SEARCH_KIND, Sessions
from webmine.core.sessions.searches import select_shared_searches

# The key columns of each dimension. Each is also a Segment setting, so that a row can link to its sessions.
DIMENSIONS = {
    "channels": ["channel"],
    "sources": ["source", "channel"],
    "campaigns": ["campaign"],
    "landings": ["landing"],
    "devices": ["device"],
    "browsers": ["browser"],
    "systems": ["system"],
    "countries": ["country"],
    "search-terms": ["search_term"],
    "site-searches": ["site_search"],
}


def get_attributes_with_landing(sessions: Sessions) -> pl.DataFrame:
    """Return `sessions.attributes` with the page id of each session's first view, as `landing`."""
    return sessions.attributes.with_columns(landing=sessions.page_ids[sessions.offsets[:-1]])


def select_dimension_rows(sessions: Sessions, dimension: str, **columns: NDArray[Any]) -> pl.DataFrame:
    """Return `get_attributes_with_landing` with `columns`, which have a value per session, and the keys of `dimension`.

    For a search dimension, a session has a row for each of its terms that is shared by enough visitors.
    """
    rows, key = get_attributes_with_landing(sessions).with_columns(**columns), DIMENSIONS[dimension][0]
    if key not in SEARCH_KIND.categories:
        return rows
    searches = select_shared_searches(sessions, key)
    return rows[searches["session_index"]].with_columns(searches["term"].alias(key))


def add_country_names(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `country_name` if `rows` has `country`. A code that ISO 3166 does not list is its own name."""
    if "country" not in rows.columns:
        return rows
    import pycountry

    names = {country.alpha_2: getattr(country, "common_name", country.name) for country in pycountry.countries}
    return rows.with_columns(country_name=pl.col("country").replace(names))


def decode_page_columns(rows: pl.DataFrame, sessions: Sessions, *columns: str) -> pl.DataFrame:
    """Replace page ids by page names in those of `columns` that `rows` has."""
    return rows.with_columns(
        sessions.page_names.gather(rows[column]).alias(column) for column in columns if column in rows.columns
    )


def sort_by_count(rows: pl.DataFrame, count_column: str) -> pl.DataFrame:
    """Sort by `count_column`, descending. Ties are sorted by the key columns, which are those before it."""
    keys = rows.columns[: rows.columns.index(count_column)]
    return rows.sort(count_column, *keys, descending=[True, *(False for _ in keys)], nulls_last=True)


def build_source_table(sessions: Sessions, dimension: str) -> pl.DataFrame:
    """Group `sessions` by `dimension`. Those with no value, as with no campaign, form a row with a null key."""
    keys = DIMENSIONS[dimension]
    categorical_keys = (cs.by_name(keys) & cs.string()).cast(pl.Categorical(pl.Categories.random()))
    measures = {"views": sessions.lengths, "single_page": sessions.lengths == 1}
    attributes = select_dimension_rows(sessions, dimension, **measures).with_columns(categorical_keys)
    rows = attributes.group_by(keys).agg(
        sessions=pl.len(),
        share=compute_share(pl.len(), len(sessions)),
        visitors=pl.n_unique("visitor"),
        views_per_session=pl.mean("views"),
        single_page_share=pl.mean("single_page"),
    )
    if "landing" not in keys:
        rows = rows.join(_find_top_landings(attributes, keys), on=keys, nulls_equal=True)
    rows = sort_by_count(decode_page_columns(convert_to_text(rows), sessions, "landing", "top_landing"), "sessions")
    return add_country_names(rows)


def _find_top_landings(attributes: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Return the most frequent landing page of each group of `keys`; ties go to the first page by name.

    The rank, session count · 2³² − page id, encodes both criteria, so a maximum replaces a sort.
    """
    radix = 2**32
    rank = pl.col("len").cast(pl.Int64) * radix - pl.col("landing")
    maxima = attributes.group_by(*keys, "landing").len().group_by(keys).agg(rank=rank.max(), sessions=pl.max("len"))
    landing = pl.col("sessions").cast(pl.Int64) * radix - pl.col("rank")
    return maxima.select(*keys, top_landing=landing, top_landing_sessions="sessions")
