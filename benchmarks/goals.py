"""Time the tables of goals, pages and sources on a million generated sessions, with few pages and with many.

Up to MAX_SPSOLVE_PAGES pages, the conversion probabilities are also timed with SciPy's direct solver.

    python benchmarks/goals.py [SESSIONS]
"""

import sys
import time
from functools import partial

import numpy as np
import polars as pl

from webmine.core.goals import absorption
from webmine.core.goals.conversions import compute_daily_rates, compute_overall_rate, compute_rates_by_dimension
from webmine.core.goals.paths import build_conversion_path_table, build_drop_off_table
from webmine.core.segments.steps import match_steps, parse_steps
from webmine.core.sessions.dataset import SESSION_ATTRIBUTES, UNKNOWN_SECONDS, Sessions
from webmine.core.traffic.pages import build_adjacent_page_table, build_page_table
from webmine.core.traffic.sources import build_source_table

MAX_SPSOLVE_PAGES = 3_000


def generate_sessions(session_count: int, page_count: int) -> Sessions:
    """Pages and sources follow Zipf distributions, and consecutive views are independent."""
    rng = np.random.default_rng(0)

    def sample_zipf(value_count: int, size: int) -> np.ndarray:
        return ((value_count + 1) ** rng.random(size)).astype(np.int32) - 1

    offsets = np.append(0, np.cumsum(rng.geometric(1 / 4.7, session_count)))
    seconds = rng.exponential(60, offsets[-1]).astype(np.int32)
    seconds[offsets[1:] - 1] = UNKNOWN_SECONDS
    attributes = pl.DataFrame(
        {
            "number": np.arange(session_count),
            "start": np.sort(rng.integers(0, 90 * 86_400_000, session_count)),
            "visitor": rng.integers(0, session_count // 2, session_count),
            "source": pl.Series(sample_zipf(2_000, session_count)).cast(pl.String) + ".example",
        }
    ).with_columns(channel=pl.lit("link"), campaign=None, device=pl.lit("phone"), new=True, unverified=False)
    names = pl.Series([f"/page/{number:06}" for number in range(page_count)])
    page_ids = sample_zipf(page_count, offsets[-1])
    clicked_mask, evidence = np.ones(len(page_ids), np.bool_), np.zeros(len(page_ids), np.uint8)
    return Sessions(names, page_ids, offsets, seconds, clicked_mask, evidence, attributes.cast(SESSION_ATTRIBUTES))


def print_timing(label: str, function) -> None:
    timings = []
    for _ in range(3):
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        function()
        timings.append((time.perf_counter() - wall_start, time.process_time() - cpu_start))
    print(f"  {label:<36}{min(timings)[0] * 1000:7.0f} ms{min(timings)[1] * 1000:7.0f} ms of CPU", flush=True)


def main(session_count: int) -> None:
    for page_count in (20, 3_000, 100_000):
        sessions, steps = generate_sessions(session_count, page_count), parse_steps("/page/000015")
        progress = match_steps(sessions, steps)
        print(f"{session_count:,} sessions, {len(sessions.page_ids):,} views, {page_count:,} pages")
        print_timing("pages", partial(build_page_table, sessions))
        print_timing("next pages", partial(build_adjacent_page_table, sessions, "/page/000000", "out"))
        print_timing("sources", partial(build_source_table, sessions, "sources"))
        print_timing("step matching", partial(match_steps, sessions, steps))
        print_timing("rates by source", partial(compute_rates_by_dimension, sessions, progress, "sources"))
        for method in (
            compute_overall_rate,
            compute_daily_rates,
            build_conversion_path_table,
            build_drop_off_table,
            absorption.compute_conversion_probabilities,
        ):
            print_timing(method.__name__.replace("_", " "), partial(method, sessions, progress))
        if absorption.MAX_DIRECT_SOLVER_STATES < page_count <= MAX_SPSOLVE_PAGES:
            default_limit, absorption.MAX_DIRECT_SOLVER_STATES = absorption.MAX_DIRECT_SOLVER_STATES, page_count
            print_timing(
                "probabilities by spsolve", partial(absorption.compute_conversion_probabilities, sessions, progress)
            )
            absorption.MAX_DIRECT_SOLVER_STATES = default_limit


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
