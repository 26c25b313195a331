"""Detect the images, videos and audio files that visitors open. They count as downloads.

A log shows an opened file and an embedded one alike, so they are told apart by timing and by popularity.
"""

from datetime import timedelta

import polars as pl
from polars import col

from webmine.core.base.frames import map_distinct
from webmine.core.base.groups import arg_sort_groups
from webmine.core.base.outcomes import Reason

IMAGE_PATTERN = r"(?i)\.(?:jpe?g|jpe|png|gif|webp|avif|heic|tiff?|bmp)(?:\?|$)"
RECORDING_PATTERN = r"(?i)\.(?:mp4|m4v|webm|og[gva]|mov|avi|mpe?g|wmv|flv|mp3|m4a|aac|flac|wav|au)(?:\?|$)"
MIN_IMAGE_BYTES = 20_000
MIN_GAP_BEFORE = timedelta(seconds=4)  # since the visitor's previous request; embedded files follow theirs at once
MIN_GAP_AFTER = timedelta(seconds=2)  # after an image; lazily loaded images come in batches
MAX_IMAGE_VIEWER_SHARE = 0.5  # of the page's viewers on that day; most of them load an embedded image


def find_opened_media(requests: pl.DataFrame) -> pl.Series:
    """Return the indices of the classified `requests` that open a file: the first of each visit for that file."""
    is_image = col("is_image") & (col("size") >= MIN_IMAGE_BYTES) & col("hint").is_null()
    is_served = (col("reason") == Reason.ASSET.name) & (col("method") == "GET") & col("status").is_in([200, 206])
    rows = requests.with_columns(map_distinct(requests["key"], _classify_media)).with_row_index().lazy()
    rows = rows.filter("by_human").select(
        *("index", "visit", "day", "time", "key", "size", "is_image"),
        is_media=(is_served & (col("is_recording") | is_image)).fill_null(False),
        is_view=col("reason") == Reason.VIEW.name,
    )
    human_requests = rows.collect()
    files = _describe_media_requests(human_requests)
    if not files["is_isolated"].any():
        return files["index"].clear()
    files = files.unique(["visit", "key"], keep="first", maintain_order=True)
    files = files.with_columns(previous=pl.when(col("visit") == col("visit").shift()).then(col("key").shift()))
    views = human_requests.filter("is_view")
    viewers = views.group_by("day", page="key").agg(viewers=col("visit").n_unique())
    opened = (
        files.filter("is_isolated").join(viewers, on=["day", "page"]).join(_summarize_files(files), on=["day", "key"])
    )
    is_opened_image = col("is_chosen") & (col("loaders") <= MAX_IMAGE_VIEWER_SHARE * col("viewers"))
    return opened.filter(~col("is_image") | is_opened_image)["index"]


def _describe_media_requests(requests: pl.DataFrame) -> pl.DataFrame:
    """Return the media rows of `requests` by visit and time, with the `page` on screen and `is_isolated`.

    Only visits that load a file which may be isolated somewhere are sorted and returned.
    """

    def has_gap(offset: int, min_gap: timedelta) -> pl.Expr:
        is_same_visit = col("visit") == col("visit").shift(offset)
        return (~is_same_visit | (col("time").diff(offset).abs() >= min_gap)).fill_null(True)

    may_be_isolated = has_gap(1, MIN_GAP_AFTER) & has_gap(-1, MIN_GAP_AFTER) | ~col("is_image")  # in any row order
    keys = requests.select(col("key").filter("is_media", may_be_isolated)).to_series()
    is_candidate = col("is_media") & col("key").is_in(keys.implode())
    visits = requests.filter(col("visit").is_in(col("visit").filter(is_candidate).unique().implode()))
    visits = visits[arg_sort_groups(visits, "visit", "time", "size")]
    files = visits.with_columns(
        last_view=(pl.int_range(pl.len(), dtype=pl.UInt32) * col("is_view")).cum_max(),
        is_isolated=has_gap(1, MIN_GAP_BEFORE) & (has_gap(-1, MIN_GAP_AFTER) | ~col("is_image")),
    ).filter("is_media")
    views = visits.select("visit", "key", "is_view")[files["last_view"]]
    return files.with_columns(page=pl.when(views["is_view"], views["visit"] == files["visit"]).then(views["key"]))


def _summarize_files(files: pl.DataFrame) -> pl.DataFrame:
    """Return the `loaders` of each day and file, and whether it is mostly requested alone and in no fixed order."""
    steps = files.group_by("day", "key", "previous").agg(pl.len(), pl.sum("is_isolated"))
    steps = steps.with_columns(repeats=pl.when(col("previous").is_not_null()).then("len").otherwise(0))
    totals = steps.group_by("day", "key").agg(pl.sum("is_isolated"), pl.max("repeats"), loaders=pl.sum("len"))
    is_slide = col("repeats") >= pl.max_horizontal(2, col("loaders") / 2)  # a slide show has the same order for all
    return totals.select("day", "key", "loaders", is_chosen=(2 * col("is_isolated") > col("loaders")) & ~is_slide)


def _classify_media(keys: pl.Series) -> pl.DataFrame:
    return pl.DataFrame(
        {"is_image": keys.str.contains(IMAGE_PATTERN), "is_recording": keys.str.contains(RECORDING_PATTERN)}
    )
