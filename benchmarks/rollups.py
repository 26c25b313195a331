"""Measure the CPU time of the rollups: of building them, and of computing the tables from them on a large site.

Run it from the project's root, with `python -m benchmarks.rollups ACCESS_LOG`. The log's rollups are repeated on
later days until they stand for `--lines` lines.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import polars as pl

from tests.sessions.synthetic_traffic import read_stored_requests
from webmine.core.base.blocks import pack_block, unpack_blocks
from webmine.core.base.frames import partition_by_day
from webmine.core.classification.rules import Rules
from webmine.core.findings.detection import detect_request_findings
from webmine.core.rollups import bots, health
from webmine.core.rollups.daily import URLS, Rollups, build_rollups
from webmine.core.sessions.pipeline import sessionize_requests
from webmine.core.traffic.pages import build_page_table


def measure_cpu_seconds[Value](label: str, function: Callable[[], Value]) -> Value:
    start = time.process_time()
    value = function()
    print(f"{label}: {(time.process_time() - start) * 1000:,.0f} ms")
    return value


def pack_days(rows: pl.DataFrame) -> list[bytes]:
    return list(map(pack_block, partition_by_day(rows).values()))


def repeat_days(rows: pl.DataFrame, day_count: int, repeat_count: int) -> pl.DataFrame:
    offsets = (pl.duration(days=day_count * index) for index in range(repeat_count))
    return pl.concat(rows.with_columns(pl.col("^(day|last_seen)$") + offset) for offset in offsets)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--lines", type=int, default=20_000_000)
    arguments = parser.parse_args()
    requests = measure_cpu_seconds("parsing", lambda: read_stored_requests(arguments.log))
    result = measure_cpu_seconds("classification and sessions", lambda: sessionize_requests(requests, Rules(), b"key"))
    daily = measure_cpu_seconds("rollups", lambda: build_rollups(result.requests))
    measure_cpu_seconds("their blocks", lambda: list(map(pack_days, daily)))
    day_count, pages = requests["day"].n_unique(), build_page_table(result.sessions)
    rollups = Rollups(*(repeat_days(rows, day_count, arguments.lines // len(requests)) for rows in daily))
    blocks = pack_days(rollups.urls)
    urls = measure_cpu_seconds(
        f"reading {len(rollups.urls):,} rows of {len(blocks):,} days", lambda: unpack_blocks(blocks, URLS)
    )
    measure_cpu_seconds("bots", lambda: bots.build_bot_table(rollups.totals, urls, pages, Rules()))
    measure_cpu_seconds("bot-urls", lambda: bots.build_bot_url_table(urls))
    measure_cpu_seconds("health-urls", lambda: health.build_url_table(urls))
    measure_cpu_seconds("findings", lambda: detect_request_findings(rollups._replace(urls=urls), len(result.sessions)))


if __name__ == "__main__":
    main()
