"""Compiling or loading the Numba kernels before the first request or job needs them.

Import this module after `set_up_django`, which sets the environment variables that Numba and Polars read on import.
"""

from datetime import UTC, datetime

import polars as pl

from apps.storage.requests import add_day_column
from webmine.core.base.scans import compile_all_scans
from webmine.core.classification.rules import Rules
from webmine.core.logs import fast_path
from webmine.core.logs.formats.builtin import COMBINED
from webmine.core.logs.requests import REQUEST_SCHEMA
from webmine.core.profiles.explanation import explain_alignment
from webmine.core.profiles.miner import mine_profiles
from webmine.core.profiles.parameters import ProfileParameters
from webmine.core.sessions.dataset import Sessions
from webmine.core.sessions.pipeline import sessionize_requests
from webmine.core.trails.filtering import filter_trails
from webmine.core.trails.miner import TrailMiner
from webmine.core.trails.parameters import TrailFilter, TrailParameters
from webmine.infra import paths
from webmine.infra.bulk_copy import CopyData
from webmine.infra.locks import lock_file

# The URL and referrer of each request of two browsers at one IP address. Together they exercise every scan kernel.
SAMPLE_REQUESTS = [("/a", ""), ("/s.css", "http://h/a"), ("/b", "http://h/a"), ("/c", ""), ("/s.css", "http://h/c")]


def warm_up_kernels() -> None:
    # One process at a time: the first compiles the missing kernels, and the others load them from the cache.
    with lock_file(paths.get_cache_directory() / "kernels.lock"):
        _warm_up_ingestion()
        _warm_up_trails()
        _warm_up_profiles()


def _warm_up_ingestion() -> None:
    fast_path.parse_if_combined([COMBINED.sample.encode()])
    rows = [
        {"time": datetime.fromtimestamp(10**9 + second, UTC), "url": url, "referrer": referrer}
        | {"address": 1, "agent": "Mozilla/5.0 Gecko", "method": "GET", "status": 200}
        for second, (url, referrer) in enumerate(SAMPLE_REQUESTS)
    ]
    with compile_all_scans():
        sessionize_requests(add_day_column(pl.DataFrame(rows, REQUEST_SCHEMA)), Rules(), b"key")
        CopyData.from_frame(pl.DataFrame({"id": [1]}))


def _warm_up_profiles() -> None:
    sessions, parameters = Sessions.from_routes([["/a", "/b"]] * 8), ProfileParameters()
    profile = mine_profiles(sessions, parameters).profiles[0]
    explain_alignment(sessions, profile.route, profile.interest, parameters, 0)


def _warm_up_trails() -> None:
    trails = TrailMiner(Sessions.from_routes(["ABC", "ABD"])).mine_trails(TrailParameters())
    filter_trails(trails, TrailFilter(find="a", walkers=0)).trails.build_table()
