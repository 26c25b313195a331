"""Sessions per second of mining, of the whole command, and of Biopython only aligning each session with 100 cells.

python benchmarks/profiles_speed.py [--lines N]
"""

import argparse
import resource
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from Bio.Align import PairwiseAligner
from planted import SHARED, Home, create_home, generate_site, require_shared_directory

from webmine.core.profiles.miner import mine_profiles
from webmine.core.profiles.parameters import ProfileParameters
from webmine.core.profiles.sampling import sample_stratified
from webmine.core.sessions.dataset import Sessions

Clock = Callable[[], float]

PARAMETERS = ProfileParameters()
BIOPYTHON_SAMPLE_SIZE = 2_000  # sessions
REPEAT_COUNT = 3


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and of its finished children, including their database."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure_min_seconds(functions: list[Callable[[], object]], clock: Clock) -> float:
    durations = []
    for function in functions:
        start = clock()
        function()
        durations.append(clock() - start)
    return min(durations)


def prepare_biopython(sessions: Sessions) -> Callable[[], object]:
    """Return Biopython's fastest variant: scores only, on prebuilt arrays, with pages either equal or different."""
    aligner = PairwiseAligner(mode="global", match_score=20, mismatch_score=-10, gap_score=-10)
    routes = np.split(sessions.page_ids, sessions.offsets[1:-1])
    multi_page_routes = [route for route in routes if len(route) > 1]
    cells = [multi_page_routes[index] for index in sample_stratified(len(multi_page_routes), PARAMETERS.cells)]
    sample = [routes[index] for index in sample_stratified(len(routes), BIOPYTHON_SAMPLE_SIZE)]
    return lambda: [aligner.score(route, cell) for route in sample for cell in cells]


def benchmark_site(name: str, sessions: Sessions, home: Home, clock: Clock) -> str:
    """Return a row of the Markdown table."""
    baseline_rate = BIOPYTHON_SAMPLE_SIZE / measure_min_seconds([prepare_biopython(sessions)] * REPEAT_COUNT, clock)
    mining_seconds = measure_min_seconds([partial(mine_profiles, sessions, PARAMETERS)] * REPEAT_COUNT, clock)
    # Each repetition has another seed, because otherwise the command would read a stored result.
    command_seconds = measure_min_seconds(
        [partial(home.run_command, "profiles", name, "--seed", 2 + index) for index in range(REPEAT_COUNT)], clock
    )
    cells = (
        f"{len(sessions) / seconds:,.0f} ({len(sessions) / seconds / baseline_rate:.0f}×, {seconds:.1f} s)"
        for seconds in (mining_seconds, command_seconds)
    )
    return f"| {name} | {len(sessions):,} | {baseline_rate:,.0f} | {' | '.join(cells)} |"


def benchmark_resuming(sessions: Sessions, clock: Clock) -> str:
    days = sessions.attributes["start"].dt.date()
    state = mine_profiles(sessions.take((days < days[-1_000]).to_numpy()), PARAMETERS).state
    seconds = measure_min_seconds([partial(mine_profiles, sessions, PARAMETERS, state)] * REPEAT_COUNT, clock)
    session_count = len(sessions) - mine_profiles(sessions, PARAMETERS, state).resumed_at
    return f"Resuming the planted site with its last day trains on {session_count:,} sessions in {seconds:.2f} s."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=2_000_000)
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, for a machine under load")
    args = parser.parse_args()
    require_shared_directory()
    clock = get_cpu_seconds if args.cpu else time.perf_counter
    print("| site | sessions | Biopython | mining | `webmine profiles` |\n| --- | ---: | ---: | ---: | ---: |")
    with create_home() as home, TemporaryDirectory() as log_directory:
        log_path = Path(log_directory) / "planted.log"
        planted_sessions = generate_site(f"--lines {args.lines} --seed 1001", log_path).sessions
        home.run_command("import", "planted", log_path)
        print(benchmark_site("planted", planted_sessions, home, clock), flush=True)
        for name, file_name in ("FIFA", "fifa-1998.seq.gz"), ("MSNBC", "msnbc-1999.seq.gz"):
            home.run_command("import", name, SHARED / "data" / file_name)
            print(benchmark_site(name, home.load_sessions(name), home, clock), flush=True)
    print(benchmark_resuming(planted_sessions, clock))


if __name__ == "__main__":
    main()
