"""Imports extreme inputs, and inputs that exceed each limit, with a memory cap and a timeout.

python -m benchmarks.limits [--gigabytes 8] [--seconds 600] [NAME ...]
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
import psutil

from webmine.core.base import limits

MILLION = 1_000_000
START = datetime(1985, 1, 1)
ROW = pl.col("row")
SETUP_SCRIPT = """
from apps.sites.models import Site
from webmine.infra.schema import migrate_database

migrate_database()
Site.objects.create(name="s", rules={"by_behaviour": False})  # behavioural bot detection would drop these visitors
"""


def write_table(path: Path, row_count: int, visitor: pl.Expr, millisecond: pl.Expr, page: pl.Expr) -> None:
    timestamp = (pl.lit(START) + millisecond * pl.lit(timedelta(milliseconds=1))).dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ")
    numbers = pl.LazyFrame().select(row=pl.int_range(row_count))
    numbers.select(visitor=visitor, time=timestamp, url=pl.format("/p{}", page)).sink_csv(path)


def write_sequences(path: Path, view_count: int, page: pl.Expr) -> None:
    numbers = pl.LazyFrame().select(row=pl.int_range(0, view_count, 4))
    numbers.select(pl.format("{} {} {} {}", *(page + step for step in range(4)))).sink_csv(path, include_header=False)


def write_empty_files(path: Path, file_count: int) -> None:
    path.mkdir()
    for number in range(file_count):
        (path / str(number)).touch()


CASES: dict[str, Callable[[Path], None]] = {
    "million-urls.csv": lambda path: write_table(path, MILLION, ROW // 4, ROW * 9_000, ROW),
    "million-views.csv": lambda path: write_table(path, MILLION, pl.lit(1), ROW * 50, ROW % 97),
    "ten-years.csv": lambda path: write_table(path, 3_653 * 4, ROW // 4, ROW * 21_600_000, ROW % 7),
    "SITE_DAYS.csv": lambda path: write_table(path, limits.MAX_SITE_DAYS + 1, ROW, ROW * 86_400_000, ROW % 7),
    "IMPORT_FILES": lambda path: write_empty_files(path, limits.MAX_IMPORT_FILES + 1),
    "SESSION_EVENTS.csv": lambda path: write_table(path, limits.MAX_SESSION_EVENTS + 1, pl.lit(1), ROW * 10, ROW % 97),
    "SEQUENCE_VIEWS.seq": lambda path: write_sequences(path, limits.MAX_SEQUENCE_VIEWS + 1, ROW % 7),
    "SITE_PAGES.seq": lambda path: write_sequences(path, limits.MAX_SITE_PAGES + 1, ROW),
    "DAY_REQUESTS.csv": lambda path: write_table(path, limits.MAX_DAY_REQUESTS + 1, ROW // 4, ROW, ROW % 97),
}


def sample_memory(command: subprocess.Popen[str], max_bytes: float, timeout: float) -> Iterator[int]:
    """Yield the resident bytes of `command` until it exits. Kill it above `max_bytes` or after `timeout` seconds."""
    process, deadline = psutil.Process(command.pid), time.monotonic() + timeout
    while command.poll() is None:
        with suppress(psutil.Error):
            memory = process.memory_info().rss
            yield memory
            if memory > max_bytes or time.monotonic() > deadline:
                command.kill()
        time.sleep(0.05)


def run_case(name: str, gigabytes: float, timeout: float) -> str:
    with tempfile.TemporaryDirectory() as directory:
        os.environ["WEBMINE_HOME"], path = f"{directory}/home", Path(directory, name)
        CASES[name](path)
        subprocess.run([sys.executable, "manage.py", "shell", "-v0", "-c", SETUP_SCRIPT], check=True)
        start_seconds = get_children_cpu_seconds()
        import_command = [sys.executable, "-m", "webmine", "import", "s", str(path), "--json"]
        with subprocess.Popen(import_command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as command:
            peak_bytes = max(sample_memory(command, gigabytes * 1e9, timeout))
            output = command.communicate()[0].strip() or "killed at the memory cap or the timeout"
        return (
            f"{name:<20}{get_children_cpu_seconds() - start_seconds:6.1f} s of CPU{peak_bytes / 1e9:6.2f} GB  {output}"
        )


def get_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--gigabytes", type=float, default=8)
    parser.add_argument("--seconds", type=float, default=600)
    args = parser.parse_args()
    for name in args.names:
        print(run_case(name, args.gigabytes, args.seconds), flush=True)
