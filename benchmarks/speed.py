"""Prints the end-to-end table of docs/performance.md, with GoAccess, DuckDB and Biopython as baselines.

python benchmarks/speed.py DIRECTORY [--lines N] [--only PART …]

DIRECTORY caches the generated logs between runs: 11 GB at the default size. The table goes to standard output.
"""

import argparse
import gzip
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import product
from pathlib import Path
from typing import IO

from planted import SHARED, require_shared_directory
from speed_dashboard import benchmark_dashboard, measure_site_memory

WEBMINE = [sys.executable, "-m", "webmine"]
MONTH_COUNT, DAYS_PER_MONTH = 10, 30
PARTS = ("import", "period", "day", "append", "profiles", "dashboard", "pages", "long", "largest-day")

FIRST_DAY = date(2026, 1, 1)  # of the generated logs
RUN_COUNT = 3

type Row = tuple[str, str, str]  # the benchmark, its goal and its measurement


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"


def measure_command(*command: object, stdin: IO[bytes] | None = None, may_fail: bool = False) -> Usage:
    """Run `command` and return its wall-clock time and peak resident memory."""
    start_time = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdin=stdin, stdout=subprocess.DEVNULL)
    _, status, resource_usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode and not may_fail:
        sys.exit(f"Failed: {command}")
    cpu_seconds = resource_usage.ru_utime + resource_usage.ru_stime
    return Usage(time.perf_counter() - start_time, resource_usage.ru_maxrss / 1024, cpu_seconds)


def measure_goaccess(logs: list[Path]) -> Usage:
    with tempfile.NamedTemporaryFile(suffix=".json") as report:
        return measure_command("goaccess", *logs, "--log-format=COMBINED", "--no-progress", "-o", report.name)


def select_median(usages: list[Usage]) -> Usage:
    return sorted(usages, key=lambda usage: usage.seconds)[len(usages) // 2]


def format_speedup(usage: Usage, baseline: Usage) -> str:
    return f"{baseline.seconds / usage.seconds:.1f}×: {usage}, against {baseline}"


def ensure_log(path: Path, line_count: int, day_count: int, skipped_day_count: int) -> Path:
    """Generate the log at `path` unless it exists, and load it into the page cache for webmine and GoAccess alike."""
    if not path.exists():
        options = ["--lines", line_count, "--days", day_count, "--skip-days", skipped_day_count]
        measure_command(sys.executable, SHARED / "tools/make_log.py", path, *options)
    with path.open("rb") as file:
        while file.read(2**24):
            pass
    return path


def benchmark_imports(directory: Path, monthly_logs: list[Path], line_count: int) -> Iterator[Row]:
    """Alternates the programs, so that background load affects all of them."""
    duckdb_command = sys.executable, Path(__file__).with_name("duckdb_sessions.py"), monthly_logs[0]
    usages, goaccess_usages, duckdb_usages = [], [], []
    for run in range(RUN_COUNT):
        usages.append(measure_command(*WEBMINE, "import", f"small {run}", monthly_logs[0]))
        goaccess_usages.append(measure_goaccess(monthly_logs[:1]))
        duckdb_usages.append(measure_command(*duckdb_command, directory / "duckdb.parquet"))
    title = f"`webmine import` of {line_count:,} lines, against"
    yield f"{title} GoAccess", "7×", format_speedup(select_median(usages), select_median(goaccess_usages))
    yield f"{title} a DuckDB script", "1×", format_speedup(select_median(usages), select_median(duckdb_usages))

    real_log = directory / "blogs-2016.log"
    real_log.write_bytes(gzip.decompress((SHARED / "data/blogs-2016.log.gz").read_bytes()))
    usage = select_median([measure_command(*WEBMINE, "import", f"blogs {run}", real_log) for run in range(RUN_COUNT)])
    yield (
        "of a real log of 206,860 lines, against GoAccess",
        "2.5×",
        format_speedup(usage, measure_goaccess([real_log])),
    )


def benchmark_periods() -> Iterator[Row]:
    """Each run asks for another week, so that no cached table answers it."""
    for title, build_arguments in {
        "table pages": lambda site, filters: ["table", site, "pages", *filters],
        "trails": lambda site, filters: ["trails", site, *(f"--segment={value}" for value in filters)],
    }.items():
        usages = {"small": [], "large": []}
        for run, (site, month_count) in product(range(RUN_COUNT), [("small", 1), ("large", MONTH_COUNT)]):
            until = FIRST_DAY + timedelta(days=month_count * DAYS_PER_MONTH - 1 - run)
            filters = f"since={until - timedelta(days=6)}", f"until={until}"
            usages[site].append(measure_command(*WEBMINE, *build_arguments(site, filters)))
        small, large = select_median(usages["small"]), select_median(usages["large"])
        ratios = f"{large.seconds / small.seconds:.2f}× and {large.megabytes / small.megabytes:.2f}×"
        yield (
            f"`{title}` for the last 7 days, on a site ten times as old",
            "1.2× the time, 1.15× the memory",
            f"{ratios}: {large}, against {small}",
        )


def benchmark_appended_lines(directory: Path, line_count: int) -> Iterator[Row]:
    log = ensure_log(directory / "busy-day.log", line_count * 5 // 2, 1, 0)
    day_usage = measure_command(*WEBMINE, "import", "busy", log)
    with log.open("rb") as file:
        file.seek(log.stat().st_size // 2)
        lines = file.readlines(10_000)[1:11]
    (directory / "ten-lines.log").write_bytes(b"".join(b"198.51.100.7 " + line.partition(b" ")[2] for line in lines))
    usage = measure_command(*WEBMINE, "import", "busy", directory / "ten-lines.log")
    yield f"one day of {line_count * 5 // 2:,} lines", "", str(day_usage)
    yield "ten lines added to that day", "3 CPU seconds", f"{usage.cpu_seconds:.1f} CPU seconds: {usage}"


def benchmark_long_history(monthly_logs: list[Path], line_count: int) -> Iterator[Row]:
    """Older years are copies of the monthly logs with another year. They go through a pipe, to spare the disk."""
    usages = []
    for year in range(FIRST_DAY.year - 4, FIRST_DAY.year):
        command = ["sed", f"s|/{FIRST_DAY.year}:|/{year}:|", *monthly_logs]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env={**os.environ, "LC_ALL": "C"}) as sed:
            usages.append(measure_command(*WEBMINE, "import", "large", "-", stdin=sed.stdout))
    title = f"{5 * MONTH_COUNT * line_count:,} lines in one site"
    yield f"{title}: the import with most memory", "under 2 GB", str(max(usages, key=lambda usage: usage.megabytes))
    yield f"{title}: its analyses, and every page for the last 30 days", "under 2 GB", measure_site_memory("large")


def benchmark_distinct_pages(directory: Path, page_count: int) -> Iterator[Row]:
    from limits import ROW, write_table

    from apps.sites.models import Site

    write_table(directory / "pages.csv", page_count, visitor=ROW // 4, millisecond=ROW * 2_500, page=ROW)
    Site.objects.create(name="pages", rules={"by_behaviour": False})  # these visitors load no assets
    usage = measure_command(*WEBMINE, "import", "pages", directory / "pages.csv")
    yield f"a site of {page_count:,} distinct pages", "under 2 GB", f"import {usage}; {measure_site_memory('pages')}"


def benchmark_largest_day(directory: Path, line_count: int) -> Iterator[Row]:
    log = ensure_log(directory / "largest-day.log", 10 * line_count, 1, 0)
    usage = measure_command(*WEBMINE, "import", "largest day", log, may_fail=True)
    yield f"one day of {10 * line_count:,} lines", "under 2 GB, or refused", str(usage)


def benchmark_incremental_import(directory: Path, line_count: int) -> Iterator[Row]:
    import_seconds, total_seconds = {}, {}
    for site, day_count in (("small", DAYS_PER_MONTH), ("large", MONTH_COUNT * DAYS_PER_MONTH)):
        daily_log = ensure_log(directory / f"day-{day_count}.log", line_count // DAYS_PER_MONTH, 1, day_count)
        analysis_commands = [[*WEBMINE, name, site] for name in ("trails", "profiles")]
        for command in analysis_commands:
            measure_command(*command)
        import_seconds[site] = measure_command(*WEBMINE, "import", site, daily_log).seconds
        analysis_seconds = sum(measure_command(*command).seconds for command in analysis_commands)
        total_seconds[site] = import_seconds[site] + analysis_seconds
    for scope, seconds in (("the import alone", import_seconds), ("with `trails` and `profiles`", total_seconds)):
        ratio = seconds["large"] / seconds["small"]
        measurement = f"{ratio:.1f}×: {seconds['large']:.1f} s against {seconds['small']:.1f} s"
        yield f"one more day on a site ten times as large, {scope}", "1.3×", measurement


def benchmark_profiles() -> Iterator[Row]:
    from profiles_speed import BIOPYTHON_SAMPLE_SIZE, measure_min_seconds, prepare_biopython

    from apps.analysis.sessions import load_sessions
    from apps.sites.models import get_site_by_name

    measure_command(*WEBMINE, "profiles", "first")  # compiles the kernels if necessary
    for site in ("small", "large"):
        sessions = load_sessions(get_site_by_name(site))
        sample_seconds = measure_min_seconds([prepare_biopython(sessions)] * 3, time.perf_counter)
        baseline_seconds = len(sessions) / BIOPYTHON_SAMPLE_SIZE * sample_seconds
        usage = measure_command(*WEBMINE, "profiles", site, "--seed", 7)
        measurement = f"{baseline_seconds / usage.seconds:.0f}×: {usage}, against {baseline_seconds:.0f} s"
        yield f"`webmine profiles` on {len(sessions):,} sessions, against Biopython", "10×", measurement


def benchmark_stored_size(log: Path) -> Row:
    from django.db import connection

    columns_by_table = {
        "storage_requestblock": ["data"],
        "storage_sessionblock": ["events", "url_variants", "visitors"],
        "ingestion_dailysummary": ["visits", "statistics", "visitor_labels"],
    }
    stored_bytes = 0
    with connection.cursor() as cursor:
        for table, columns in columns_by_table.items():
            size_sql = " + ".join(f"pg_column_size({column})" for column in columns)
            cursor.execute(
                f"SELECT sum({size_sql}) FROM {table} t, sites_site s WHERE s.id = site_id AND s.name = 'first'"
            )
            stored_bytes += cursor.fetchone()[0]
    with tempfile.TemporaryFile() as gzip_file, log.open("rb") as log_file:
        with gzip.open(gzip_file, "wb", compresslevel=6) as writer:
            shutil.copyfileobj(log_file, writer)
        gzip_bytes = gzip_file.tell()
    measurement = f"{stored_bytes / gzip_bytes:.1f}×: {stored_bytes / 1e6:.0f} MB"
    return "stored blocks, against the gzipped log", "3×", measurement


def run_benchmarks(directory: Path, line_count: int, parts: list[str]) -> Iterator[Row]:
    from webmine.infra.startup import run_services

    monthly_logs = [
        ensure_log(directory / f"month-{month}.log", line_count, DAYS_PER_MONTH, month * DAYS_PER_MONTH)
        for month in range(MONTH_COUNT)
    ]
    measure_command(*WEBMINE, "import", "first", monthly_logs[0])  # creates the database and compiles the kernels
    help_seconds = statistics.median(measure_command(*WEBMINE, "--help").seconds for _ in range(5))
    yield "`webmine --help`", "0.3 s", f"{help_seconds:.2f} s"
    if "import" in parts:
        yield from benchmark_imports(directory, monthly_logs, line_count)
    small_usage = measure_command(*WEBMINE, "import", "small", monthly_logs[0])
    large_usage = measure_command(*WEBMINE, "import", "large", *monthly_logs)
    yield f"`webmine import` of {MONTH_COUNT * line_count:,} lines", "under 2 GB", str(large_usage)
    if "period" in parts:
        yield from benchmark_periods()
    if "day" in parts:
        yield from benchmark_incremental_import(directory, line_count)
    with run_services(with_redis=True):  # not earlier, so that the times above include starting PostgreSQL
        yield benchmark_stored_size(monthly_logs[0])
        if "profiles" in parts:
            yield from benchmark_profiles()
        if "dashboard" in parts:
            yield from benchmark_dashboard(monthly_logs, small_usage.seconds)
        if "pages" in parts:
            yield from benchmark_distinct_pages(directory, line_count // 2)
        if "long" in parts:
            yield from benchmark_long_history(monthly_logs, line_count)
    if "append" in parts:  # these come last, so that the dashboards above do not analyse their sites
        yield from benchmark_appended_lines(directory, line_count)
    if "largest-day" in parts:
        yield from benchmark_largest_day(directory, line_count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--lines", type=int, default=2_000_000, help="in each of the ten monthly logs")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    require_shared_directory()
    args.directory.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.directory) as home:
        os.environ["WEBMINE_HOME"] = home
        print("| benchmark | goal | measured |\n| --- | --- | --- |")
        for row in run_benchmarks(args.directory, args.lines, args.only):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
