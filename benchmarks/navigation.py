"""Print the precision and recall of session steps on recordings of real Chromium behind real nginx.

    python benchmarks/navigation.py                  record what the cache lacks, then score it
    python benchmarks/navigation.py DIRECTORY...     score existing recordings, one table for each directory

A directory holds STACK.log.gz, STACK.headers.json.gz and STACK.truth.jsonl, and under script/ the same files recorded
with webmine.js on every page. Recording needs nginx, Chromium and npm, and takes about four minutes for each stack.
"""

import argparse
import gzip
import os
import sys
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from browsing.recordings import Recording, record_stack
from browsing.scoring import Score, import_sessions, read_true_sessions, score_steps
from browsing.stacks import STACKS

SCRIPT_PATH = Path(__file__).parent.parent / "templates/rules/webmine.js"
CACHE_DIRECTORY = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "webmine-benchmarks"
VARIANTS = ("combined", "without favicons", "with headers", "with the script")


def record_missing_stacks(stack_names: list[str], options: argparse.Namespace) -> Path:
    """Record the stacks that the cache lacks for these `options`, and return the directory of the recordings."""
    directory = options.cache / f"seed-{options.seed}-visitors-{options.visitors}"
    for name in stack_names:
        for output_directory, script in ((directory, None), (directory / "script", SCRIPT_PATH.read_text())):
            recording = Recording(output_directory, name)
            if not recording.truth_path.exists():
                print(f"Recording {recording.combined_path}", file=sys.stderr)
                record_stack(
                    recording,
                    options.cache.resolve() / "builds",
                    visitor_count=options.visitors,
                    seed=options.seed,
                    browser_count=options.browsers,
                    script=script,
                )
    return directory


def score_variant(recording: Recording, variant: str, work_directory: Path) -> Score | None:
    """Return the score of one of VARIANTS, or None if it was not recorded."""
    if variant == "with the script":
        recording = Recording(recording.directory / "script", recording.stack_name)
    log_path = recording.headers_path if variant == "with headers" else recording.combined_path
    if not (log_path.exists() and recording.truth_path.exists()):
        return None
    site_name = uuid.uuid4().hex
    if variant == "without favicons":
        with gzip.open(log_path, "rt") as lines:
            log_path = work_directory / f"{site_name}.log"
            log_path.write_text("".join(line for line in lines if '"GET /favicon.ico' not in line))
    environment = {name: value for name, value in os.environ.items() if name not in ("DATABASE_URL", "REDIS_URL")}
    environment["WEBMINE_HOME"] = str(work_directory / "home")
    return score_steps(import_sessions(site_name, log_path, environment), read_true_sessions(recording.truth_path))


def compute_mean(scores: tuple[Score | None, ...]) -> Score | None:
    valid_scores = [score for score in scores if score]
    return Score(*map(fmean, zip(*valid_scores, strict=True))) if valid_scores else None


def format_row(label: str, scores: list[Score | None]) -> str:
    cells = (f"{score.precision:.3f} / {score.recall:.3f}" if score else "–" for score in scores)
    return f"| {label} | {' | '.join(cells)} |"


def print_table(recordings: list[Recording], work_directory: Path) -> None:
    print(f"| stack | {' | '.join(VARIANTS)} |")
    print("| --- " * (len(VARIANTS) + 1) + "|")
    rows = []
    with ThreadPoolExecutor(len(VARIANTS)) as executor:
        for recording in recordings:
            futures = [executor.submit(score_variant, recording, variant, work_directory) for variant in VARIANTS]
            rows.append([future.result() for future in futures])
            print(format_row(f"`{recording.stack_name}`", rows[-1]), flush=True)
    print(format_row("**mean**", [compute_mean(column) for column in zip(*rows, strict=True)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", nargs="*", type=Path, metavar="DIRECTORY")
    parser.add_argument("--stack", action="append", choices=STACKS, help="only this stack; may be repeated")
    parser.add_argument("--cache", type=Path, default=CACHE_DIRECTORY, help="for builds and recordings (%(default)s)")
    parser.add_argument("--seed", type=int, default=1, help="of the visitors' choices (%(default)s)")
    parser.add_argument("--visitors", type=int, default=40, help="in each recording (%(default)s)")
    parser.add_argument("--browsers", type=int, default=6, help="that run at the same time (%(default)s)")
    options = parser.parse_args()
    stack_names = options.stack or list(STACKS)

    with tempfile.TemporaryDirectory(prefix="webmine-navigation-") as work_directory:
        for directory in options.directories or [record_missing_stacks(stack_names, options)]:
            candidates = (Recording(directory, name) for name in stack_names)
            recordings = [recording for recording in candidates if recording.truth_path.exists()]
            if not recordings:
                parser.error(f"{directory} has no STACK.truth.jsonl for any of: {', '.join(stack_names)}")
            print(f"\nStep precision / recall in {directory}\n")
            print_table(recordings, Path(work_directory))


if __name__ == "__main__":
    main()
