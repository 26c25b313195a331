"""Measures the throughput of each format, from file bytes to rows ready to store, relative to the combined format.

python -m benchmarks.formats [--lines 300000] [NAME ...]
"""

import argparse
import gzip
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tests.logs.helpers import join_lines, read_path
from tests.logs.log_writers import SERVERS, WRAPPERS, Hit, format_combined, generate_hits

RUN_COUNT = 3
SMALL_FILE_LINES = 100


def generate_inputs(requests: list[Hit]) -> Iterator[tuple[str, list[str]]]:
    for name, server in SERVERS.items():
        yield name, server.format_lines(requests)
    lines = [format_combined(hit) for hit in requests]
    for name in ("syslog", "Docker", "Kubernetes"):
        yield f"combined in {name}", [WRAPPERS[name](line) for line in lines]
    yield "combined, gzip", lines
    yield "combined, small files", lines
    distinct_hits = (
        replace(hit, url=f"/p/{index}?ref={index}", agent=f"{hit.agent} B/{index}")
        for index, hit in enumerate(requests)
    )
    yield "combined, unique URLs and agents", [format_combined(hit) for hit in distinct_hits]


def write_files(directory: Path, name: str, lines: list[str]) -> None:
    size = SMALL_FILE_LINES if name.endswith("small files") else len(lines)
    for start in range(0, len(lines), size):
        content = join_lines(lines[start : start + size]).encode()
        (directory / f"{start}.log").write_bytes(gzip.compress(content, 6) if name.endswith("gzip") else content)


def measure_cpu_seconds(directory: Path, expected_count: int) -> float:
    start = time.process_time()
    result = read_path(directory)
    assert len(result.requests) == expected_count
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="measure only the inputs whose names contain one of these")
    parser.add_argument("--lines", type=int, default=300_000)
    args = parser.parse_args()
    requests = list(generate_hits(args.lines, page_count=2_000))
    baseline = 0.0
    print("| input | MB per CPU second | lines per CPU second | relative to combined |\n| --- | --- | --- | --- |")
    for name, lines in generate_inputs(requests):
        if baseline and args.names and not any(pattern in name for pattern in args.names):
            continue
        with tempfile.TemporaryDirectory() as directory:
            write_files(Path(directory), name, lines)
            seconds = min(measure_cpu_seconds(Path(directory), len(requests)) for _ in range(RUN_COUNT))
        throughput = sum(len(line) + 1 for line in lines) / seconds / 10**6
        baseline = baseline or throughput
        print(
            f"| {name} | {throughput:.0f} | {len(requests) / seconds:,.0f} | {throughput / baseline:.2f} |", flush=True
        )


if __name__ == "__main__":
    main()
