"""Benchmark data: generated sites with planted interests (../shared/tools/make_log.py), and real logs as sessions."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.base.routes import ROUTE_SEPARATOR
from webmine.core.sessions.dataset import Sessions

SHARED = Path(__file__).resolve().parents[2] / "shared"
NOISE = ""


@dataclass(frozen=True)
class PlantedSite:
    sessions: Sessions
    interests: NDArray[np.str_]  # the true label of each session, or NOISE


def require_shared_directory() -> None:
    if not SHARED.exists():
        print(f"Skipped: {SHARED} does not exist.")
        sys.exit()


def generate_site(options: str, log_path: Path | str = os.devnull) -> PlantedSite:
    """Run make_log.py with the command-line `options`, and write its log to `log_path`."""
    with tempfile.NamedTemporaryFile("r") as truth_file:
        command = [sys.executable, str(SHARED / "tools/make_log.py"), str(log_path), "--sessions", truth_file.name]
        subprocess.run([*command, *options.split()], check=True)
        visits = [json.loads(line) for line in truth_file]
    sessions = Sessions.from_routes(*([visit[key] for visit in visits] for key in ("pages", "seconds", "start")))
    return PlantedSite(sessions, np.array([visit["interest"] or NOISE for visit in visits]))


@dataclass(frozen=True)
class Home:
    """A directory that serves as WEBMINE_HOME."""

    path: Path

    def run_command(self, *arguments: object) -> str:
        command = [sys.executable, "-m", "webmine", *map(str, arguments)]
        environment = os.environ | {"WEBMINE_HOME": str(self.path)}
        return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout

    def load_sessions(self, site_name: str) -> Sessions:
        """Parse the routes that `webmine sessions` prints. The result has no start or dwell times."""
        routes = pl.read_csv(StringIO(self.run_command("sessions", site_name)), infer_schema=False)["pages"]
        return Sessions.from_routes(routes.str.split(ROUTE_SEPARATOR).to_list())


@contextmanager
def create_home() -> Iterator[Home]:
    with tempfile.TemporaryDirectory() as directory:
        yield Home(Path(directory))
