"""How well the default parameters recover planted interests and their change points, against k-means on TF-IDF.

python benchmarks/profiles_quality.py [--seed FIRST] [--repeats N]
"""

import argparse
from datetime import UTC, datetime, timedelta
from string import ascii_lowercase

import numpy as np
from numpy.typing import NDArray
from planted import NOISE, PlantedSite, generate_site, require_shared_directory
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score

from webmine.core.base.routes import ROUTE_SEPARATOR
from webmine.core.profiles.change_points import find_change_points
from webmine.core.profiles.labels import UNASSIGNED
from webmine.core.profiles.miner import mine_profiles
from webmine.core.profiles.parameters import ProfileParameters

SITES = [  # line count, page count, interest count, is mirrored
    (10_000, 5_000, 10, False),
    (50_000, 300, 4, False),
    (100_000, 5_000, 10, False),
    (100_000, 1_000, 16, False),
    (300_000, 20_000, 30, False),
    (1_000_000, 5_000, 12, False),
    (30_000, 2_000, 5, True),
    (100_000, 5_000, 10, True),
    (300_000, 1_000, 16, True),
]
SEEDS_PER_SITE = 3
TOLERANCE = timedelta(days=2)
HEADER = "lines | pages | interests | profiles | ARI | ARI, 0 rounds | k-means | noise unassigned | change points"

# As in make_log.py.
FIRST_DAY, DAY_COUNT = datetime(2026, 1, 1, tzinfo=UTC), 30
SECTIONS = [
    *("docs", "blog", "shop", "support", "forum", "news"),
    *("guides", "pricing", "careers", "events", "gallery", "labs"),
]


def compute_rand_index(site: PlantedSite, labels: NDArray[np.integer]) -> float:
    """Return the adjusted Rand index over planted sessions of three or more pages. The unassigned form one cluster."""
    mask = (site.interests != NOISE) & (site.sessions.lengths >= 3)
    return float(adjusted_rand_score(site.interests[mask], labels[mask]))


def run_k_means(site: PlantedSite) -> NDArray[np.integer]:
    """Cluster with k set to the true number of interests."""
    vectorizer = TfidfVectorizer(analyzer=lambda route: route.split(ROUTE_SEPARATOR))
    vectors = vectorizer.fit_transform(site.sessions.format_routes())
    return np.asarray(KMeans(len(set(site.interests)) - 1, n_init=3, random_state=0).fit_predict(vectors))


def score_change_points(site: PlantedSite, labels: NDArray[np.integer], interest_count: int) -> tuple[int, int, int]:
    """Count the true change points, those detected within `TOLERANCE`, and the false positives.

    A true change point within `TOLERANCE` of either end of the log is not counted.
    """
    change_points = find_change_points(site.sessions.attributes["start"], labels)
    detected_times = {(point.profile, point.kind): point.time for point in change_points}
    true_count = detected_count = 0
    for interest in set(site.interests) - {NOISE}:
        section = interest.removesuffix("-backwards")
        index = SECTIONS.index(section) if section in SECTIONS else int(section.lstrip(ascii_lowercase))
        profile = np.bincount(labels[site.interests == interest] + 1).argmax() - 1
        for kind, shift in (("emerged", -0.2), ("faded", 0.2)) if index % 2 else ():
            true_offset = timedelta(days=DAY_COUNT * ((index + 0.5) / interest_count + shift))
            time = detected_times.pop((profile, kind), None)
            if TOLERANCE < true_offset < timedelta(days=DAY_COUNT) - TOLERANCE:
                true_count += 1
                detected_count += time is not None and abs(time - FIRST_DAY - true_offset) <= TOLERANCE
    return true_count, detected_count, len(detected_times)


def evaluate_site(line_count: int, page_count: int, interest_count: int, is_mirrored: bool, seed: int) -> list[float]:
    options = f"--lines {line_count} --pages {page_count} --interests {interest_count} --seed {seed}"
    site = generate_site(options + " --mirrored" * is_mirrored)
    result = mine_profiles(site.sessions, ProfileParameters())
    nearest_cell_labels = mine_profiles(site.sessions, ProfileParameters(rounds=0)).labels
    scores = [compute_rand_index(site, labels) for labels in (result.labels, nearest_cell_labels, run_k_means(site))]
    noise_recall = (result.labels[site.interests == NOISE] == UNASSIGNED).mean()
    return [len(result.profiles), *scores, noise_recall, *score_change_points(site, result.labels, interest_count)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1001)
    parser.add_argument("--repeats", type=int, default=SEEDS_PER_SITE, choices=range(1, SEEDS_PER_SITE + 1))
    args = parser.parse_args()
    require_shared_directory()
    print("|", HEADER, "|")
    print("| ---: " * 9 + "|")
    for index, (line_count, page_count, interest_count, is_mirrored) in enumerate(SITES):
        seeds = [args.seed + SEEDS_PER_SITE * index + repeat for repeat in range(args.repeats)]
        metrics = np.array([evaluate_site(line_count, page_count, interest_count, is_mirrored, seed) for seed in seeds])
        minima, maxima = metrics.min(axis=0), metrics.max(axis=0)
        true_count, detected_count, false_count = metrics[:, 5:].sum(axis=0)
        cells = [
            f"{line_count:,} | {page_count:,} | {interest_count}{' mirrored' * is_mirrored}",
            f"{minima[0]:.0f}" + f"–{maxima[0]:.0f}" * bool(maxima[0] > minima[0]),
            f"{minima[1]:.3f} | {minima[2]:.2f} | {maxima[3]:.2f} | {minima[4]:.0%}",
            f"{detected_count:.0f} of {true_count:.0f}" + f", {false_count:.0f} false" * bool(false_count),
        ]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
