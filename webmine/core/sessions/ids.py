"""Ids of sessions and pages. They are functions of the data, so no import, undo or restore changes them."""

from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.logs.hashing import hash_values

# A session id is its start in Unix seconds, then bits of its visitor id, then a counter that breaks ties.
VISITOR_BITS, COUNTER_BITS = 26, 4
TIME_SHIFT = VISITOR_BITS + COUNTER_BITS
VISITOR_MASK = 2**VISITOR_BITS - 1
PAGE_ID_BITS = 52  # exact as a double, and so in JavaScript and BI tools


def compute_session_ids(start_seconds: NDArray[np.int64], visitors: NDArray[np.uint64]) -> NDArray[np.int64]:
    ids: NDArray[np.int64] = (start_seconds << TIME_SHIFT) | (
        (visitors & VISITOR_MASK).astype(np.int64) << COUNTER_BITS
    )
    order, ranks = np.argsort(ids, kind="stable"), np.arange(len(ids))
    ids[order] = np.maximum.accumulate(ids[order] - ranks) + ranks  # each is at least one more than the previous
    return ids


def get_day_id_range(day: date) -> range:
    """Return the ids that sessions starting on `day` can have."""
    first_second = int(datetime.combine(day, time(), UTC).timestamp())
    return range(first_second << TIME_SHIFT, (first_second + 86_400) << TIME_SHIFT)


def get_sequence_id_range(file_digest: str) -> range:
    """Sessions of a sequence file have no start. Their ids are negative, and consecutive in file order."""
    first_id = -((int(file_digest[:8], 16) + 1) << TIME_SHIFT)
    return range(first_id, first_id + 2**TIME_SHIFT)


def get_start_time(session_id: int) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(seconds=session_id >> TIME_SHIFT)


def match_visitor(ids: NDArray[np.int64], session_id: int) -> NDArray[np.bool_]:
    """Return which of `ids` have the visitor bits of `session_id`."""
    return np.asarray(((ids ^ session_id) >> COUNTER_BITS) & VISITOR_MASK == 0)


def compute_page_ids(hosts: pl.Series, keys: pl.Series) -> pl.Series:
    """Return the id of each (host, normalized URL) pair. Each distinct pair is hashed once."""
    pairs = pl.DataFrame({"host": hosts, "key": keys})
    distinct = pairs.unique()
    texts = distinct.select(pl.concat_str(pl.all().cast(pl.String).fill_null(""), separator=" ")).to_series()
    ids = (hash_values(texts.to_list(), b"").to_numpy() >> (64 - PAGE_ID_BITS)).astype(np.int64)
    return pairs.join(distinct.with_columns(id=ids), on=["host", "key"], nulls_equal=True, maintain_order="left")["id"]
