"""Imports a recording with the `webmine` command, and compares its sessions with the true visits."""

import csv
import json
import subprocess
import sys
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple


class Session(NamedTuple):
    start: float  # Unix time
    pages: list[str]


class Score(NamedTuple):
    precision: float  # the share of reported steps that were taken
    recall: float  # the share of steps taken that are reported


def read_true_sessions(truth_path: Path) -> list[Session]:
    visits = map(json.loads, truth_path.read_text().splitlines())
    return sorted(Session(visit["start"], [path for _, path in visit["steps"]]) for visit in visits)


def import_sessions(site_name: str, log_path: Path, environment: Mapping[str, str] | None = None) -> list[Session]:
    """Import `log_path` into a new site with default settings, and return its sessions in order of their start."""
    command = [sys.executable, "-m", "webmine"]
    for arguments in (["import", site_name, str(log_path)], ["sessions", site_name]):
        result = subprocess.run(command + arguments, env=environment, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(f"webmine {' '.join(arguments)} exited with {result.returncode}: {result.stderr}")
    return [
        Session(datetime.fromisoformat(row["start"]).timestamp(), row["pages"].split(" > "))
        for row in csv.DictReader(result.stdout.splitlines())
    ]


def score_steps(reported_sessions: Iterable[Session], true_sessions: list[Session]) -> Score:
    """Compare the steps of each visit as multisets. A step is an entry, or a pair of consecutive pages.

    A reported session belongs to the last visit that had started by then. Trailing slashes are ignored.
    """
    visit_starts = [session.start for session in true_sessions]

    def count_steps(sessions: Iterable[Session]) -> Counter:
        return Counter(
            (bisect_right(visit_starts, session.start + 1), step)  # a log's times may be truncated to seconds
            for session in sessions
            for step in pairwise([None, *(page.rstrip("/") for page in session.pages)])
        )

    reported_steps, true_steps = count_steps(reported_sessions), count_steps(true_sessions)
    match_count = (reported_steps & true_steps).total()
    return Score(match_count / max(reported_steps.total(), 1), match_count / true_steps.total())
