"""Storing a site's requests, and loading them in batches of days."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, timedelta

import polars as pl
from django.db.models import Sum

from apps.sites.models import Site
from apps.storage.loading import read_blocks
from apps.storage.models import RequestBlock
from webmine.core.base import limits
from webmine.core.base.blocks import pack_blocks, unpack_blocks
from webmine.core.base.errors import UserError
from webmine.core.base.frames import partition_by_day
from webmine.core.logs.requests import REQUEST_SCHEMA

BATCH_REQUESTS = 2_500_000  # about this many requests are in memory at once
SUBTASK_REQUESTS = 550_000  # per thread or worker; smaller batches repeat too much work on the same URLs and agents
MAX_BATCH_GAP = timedelta(days=31)  # between consecutive days of one batch


def add_day_column(requests: pl.DataFrame) -> pl.DataFrame:
    return requests.with_columns(day=pl.col("time").dt.date())


def check_day_count(day_count: int) -> None:
    if day_count > limits.MAX_SITE_DAYS:
        raise UserError(f"The site would have over {limits.MAX_SITE_DAYS:,} days. Check the timestamps in the logs.")


def read_request_blocks(site: Site, days: Sequence[date]) -> list[bytes]:
    return read_blocks(site.request_blocks.filter(day__in=days).order_by("day", "pk"), "data")


def load_requests(site: Site, days: Sequence[date]) -> pl.DataFrame:
    """Return the requests of `days`, with the columns of `REQUEST_SCHEMA` and `day`."""
    return add_day_column(unpack_blocks(read_request_blocks(site, days), REQUEST_SCHEMA))


def store_requests(site: Site, requests: pl.DataFrame, import_ids: list[int]) -> None:
    """Insert one `RequestBlock` for each day of `requests`."""
    requests_by_day = partition_by_day(add_day_column(requests))
    blocks = pack_blocks(rows.drop("day") for rows in requests_by_day.values())
    RequestBlock.objects.bulk_create(
        RequestBlock(site=site, day=day, import_ids=import_ids, request_count=len(rows), data=block)
        for (day, rows), block in zip(requests_by_day.items(), blocks, strict=True)
    )


def count_requests_by_day(site: Site) -> dict[date, int]:
    return dict(site.request_blocks.values_list("day").annotate(Sum("request_count")))


def batch_days(
    request_counts: Mapping[date, int], days: Iterable[date], max_requests: int | None = None
) -> Iterator[list[date]]:
    """Yield `days` in ascending batches of at most `max_requests` (default: `BATCH_REQUESTS`), or of a single day."""
    max_requests = max_requests or BATCH_REQUESTS
    batch: list[date] = []
    batch_requests = 0
    for day in sorted(days):
        day_requests = request_counts.get(day, 0)
        if batch and (batch_requests + day_requests > max_requests or day - batch[-1] > MAX_BATCH_GAP):
            yield batch
            batch, batch_requests = [], 0
        batch.append(day)
        batch_requests += day_requests
    if batch:
        yield batch
