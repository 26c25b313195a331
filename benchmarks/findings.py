"""Measure the detection rate, the false positive rate and the run time of findings and changes.

Run it from the project's root, with `python -m benchmarks.findings`.
"""

import argparse
import random
import time

import numpy as np
import polars as pl

from tests.findings.synthetic_site import (
    NEW_ROUTE,
    Visit,
    build_hits,
    build_sessions,
    generate_visits,
    generate_visits_with_route,
)
from tests.rollups.test_request_findings import (
    END,
    PROBES,
    build_probe,
    detect_in_hits,
    simulate_bot_posts,
    simulate_image_loads,
    simulate_removal,
)
from tests.sessions.synthetic_traffic import DAY, SITE, Hit, make_address, sessionize_hits
from webmine.core.findings.changes import find_changes
from webmine.core.findings.detection import detect_findings
from webmine.core.findings.shifts import MIN_TOTAL_RATIO, detect_level_shifts
from webmine.core.sessions.dataset import Sessions

SHARES = (0.03, 0.05, 0.1, 0.2)
REQUEST_KINDS = (
    "heavy_bot",
    "server_errors",
    "login_attack",
    "exposed_file",
    "page_gone",
    "exposed_tool",
    "heavy_image",
    "form_spam",
)


def compare_visits(before: list[Visit], after: list[Visit]) -> pl.DataFrame:
    sessions = build_sessions(before + after)
    return find_changes(sessions, np.arange(len(sessions)) >= len(before))


def run_comparisons(
    trial_count: int, session_count: int, share: float, growth_factor: float, regular_count: int = 0
) -> list[pl.DataFrame]:
    def generate_side(seed: int, share: float) -> list[Visit]:
        return generate_visits_with_route(session_count, seed, share, regular_count=regular_count)

    return [
        compare_visits(generate_side(2 * trial + 1, share), generate_side(2 * trial + 2, share * growth_factor))
        for trial in range(trial_count)
    ]


def measure_changes(trial_count: int) -> None:
    for session_count, regular_count in ((100, 0), (2000, 0), (2000, 10)):
        false_positive_count = sum(
            len(table) > 0 for table in run_comparisons(trial_count, session_count, 0.1, 1, regular_count)
        )
        print(
            f"steady, {session_count:,} sessions a side, {regular_count} regulars: "
            f"{false_positive_count} of {trial_count} report a change"
        )
    for session_count in (1000, 2000):
        for share in SHARES:
            rows = [table["trail"].to_list() for table in run_comparisons(trial_count, session_count, share, 1.5)]
            detection_count = sum(NEW_ROUTE in trails for trails in rows)
            false_discovery_rate = np.mean(
                [1 - (NEW_ROUTE in trails) / len(trails) if trails else 0 for trails in rows]
            )
            print(
                f"{share:.0%} rises by half, {session_count:,} a side: "
                f"found in {detection_count} of {trial_count}, other rows {false_discovery_rate:.1%}"
            )


def measure_findings(trial_count: int) -> None:
    def detect_kinds(session_count: int, seed: int, plant: list[str]) -> list[str]:
        sessions = sessionize_hits(build_hits(generate_visits(session_count, seed, plant=plant))).sessions
        return detect_findings(sessions, sessions)["kind"].to_list()

    planted_kinds = ["shortcut", "loop", "dead_end", "broken_link", "missing_asset"]
    for session_count in (100, 500, 2000):
        false_positive_count = sum(bool(detect_kinds(session_count, seed, [])) for seed in range(trial_count))
        detected_kinds = [detect_kinds(session_count, seed, planted_kinds) for seed in range(trial_count)]
        detection_counts = ", ".join(f"{kind} {sum(kind in row for row in detected_kinds)}" for kind in planted_kinds)
        print(
            f"{trial_count} sites of {session_count:,} sessions: false positives on {false_positive_count}; "
            f"planted and found: {detection_counts}"
        )


def plant_request_findings(seed: int) -> list[Hit]:
    """Return the requests of one finding of each of REQUEST_KINDS, with sizes drawn from `seed`."""
    rng = random.Random(seed)
    bot_seconds, error_seconds = (rng.sample(range(END), rng.randint(*bounds)) for bounds in ((300, 900), (10, 40)))
    attack_start, address_count = rng.randrange(END - DAY), rng.choice([1, 10, 100])
    return [
        *(Hit("198.51.100.7", second, "/about", agent="GPTBot/1.2", size=90_000) for second in bot_seconds),
        *(Hit(make_address(second % 300), second, "/send", f"{SITE}/", status=500) for second in error_seconds),
        *(
            Hit(make_address(5000 + index % address_count), attack_start + index, "/wp-login.php", method="POST")
            for index in range(rng.randint(60, 300))
        ),
        build_probe(rng.choice(PROBES), rng.randint(1000, 100_000), second=END - 1),
        *simulate_removal("/offer", 1000),
        build_probe(rng.choice(["/adminer.php", "/phpmyadmin/"]), rng.randint(1000, 100_000), second=END - 1),
        *simulate_image_loads(rng.randint(20, 60), rng.randint(600_000, 3_000_000)),
        *simulate_bot_posts(rng.randint(20, 60), "/wp-comments-post.php", 302),
    ]


def measure_request_findings(trial_count: int) -> None:
    failed_probes = [build_probe(url, status=404) for url in PROBES]
    false_positive_count = sum(bool(detect_in_hits(failed_probes, seed)) for seed in range(trial_count))
    detected_kinds = [
        {row["kind"] for row in detect_in_hits(failed_probes + plant_request_findings(seed), seed)}
        for seed in range(trial_count)
    ]
    detection_counts = ", ".join(f"{kind} {sum(kind in row for row in detected_kinds)}" for kind in REQUEST_KINDS)
    print(f"{trial_count} sites: false positives on {false_positive_count}; planted and found: {detection_counts}")


def measure_shifts(trial_count: int) -> None:
    """Daily counts have quiet weekends and 10% of noise besides the Poisson variance."""
    rng = np.random.default_rng(0)
    for day_count, daily_sessions in ((28, 100), (28, 1000), (90, 10), (90, 100)):
        weekdays, position, hit_counts = np.arange(day_count) % 7, day_count * 3 // 5, []
        for factor in (1, 0.78, 0.5):
            means = (
                daily_sessions * np.where(weekdays > 4, 0.6, 1) * np.where(np.arange(day_count) < position, 1, factor)
            )
            samples = rng.poisson(means * rng.lognormal(0, 0.1, (trial_count, day_count))).astype(float)
            results = [detect_level_shifts(counts, weekdays, MIN_TOTAL_RATIO, 2) for counts in samples]
            is_hit = [len(shifts) == 1 and abs(shifts[0].position - position) <= 2 for shifts in results]
            hit_counts.append(sum(map(bool, results) if factor == 1 else is_hit))
        print(f"{day_count} days of {daily_sessions:,} sessions: false positives, -22% and -50% found: {hit_counts}")


def measure_speed(session_count: int) -> None:
    population = build_sessions(generate_visits(50_000, plant=["shortcut", "loop", "dead_end"]))
    sessions: Sessions = population.take(
        np.sort(np.random.default_rng(0).integers(len(population), size=session_count))
    )
    after_mask = np.arange(session_count) >= session_count // 2
    for name, function in (
        ("findings", lambda: detect_findings(sessions, sessions)),
        ("changes", lambda: find_changes(sessions, after_mask)),
    ):
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        function()
        seconds = f"{time.perf_counter() - wall_start:.2f} s, {time.process_time() - cpu_start:.2f} s of CPU"
        print(f"{name} in {session_count:,} sessions of {len(sessions.page_ids):,} views: {seconds}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["changes", "findings", "requests", "shifts", "speed"])
    parts = parser.parse_args().parts
    if "changes" in parts:
        measure_changes(100)
    if "findings" in parts:
        measure_findings(20)
    if "requests" in parts:
        measure_request_findings(20)
    if "shifts" in parts:
        measure_shifts(100)
    if "speed" in parts:
        measure_speed(1_000_000)
