"""How much the profiles of real logs change when a tenth of the visitors is left out, against k-means on TF-IDF.

python benchmarks/profiles_stability.py [--folds N]
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from io import StringIO

import numpy as np
import polars as pl
from numpy.typing import NDArray
from planted import SHARED, Home, create_home, require_shared_directory
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score

from webmine.core.base.routes import ROUTE_SEPARATOR
from webmine.core.profiles.labels import UNASSIGNED, Labels
from webmine.core.profiles.miner import mine_profiles
from webmine.core.profiles.parameters import ProfileParameters
from webmine.core.sessions.dataset import Sessions

LOGS = {
    "NASA, a day": "nasa-1995.tsv.gz",
    "blog": "blogs-2016.log.gz",
    "agency": "agency-2024.log.gz",
    "Drupal site": "drupal-2026.log.gz",
}
FOLD_COUNT = 10
SCORE_HEADER = "lowest | all sessions"
HEADER = f"log | multi-page sessions | profiles | unassigned | ARI | {SCORE_HEADER} | k-means | {SCORE_HEADER}"


def load_sessions(home: Home, site_name: str) -> Sessions:
    """Return the routes of the table `sessions`, with their visitors and verification."""
    rows = pl.read_csv(StringIO(home.run_command("table", site_name, "sessions")), infer_schema=False)
    sessions = Sessions.from_routes(rows["pages"].str.split(ROUTE_SEPARATOR).to_list())
    visitors, unverified_mask = rows["visitor"].rank("dense").cast(pl.UInt64), rows["unverified"] == "true"
    return replace(sessions, attributes=sessions.attributes.with_columns(visitors, unverified_mask))


def label_with_profiles(sessions: Sessions) -> Labels:
    return mine_profiles(sessions, ProfileParameters()).labels


def label_with_k_means(sessions: Sessions, cluster_count: int) -> Labels:
    vectorizer = TfidfVectorizer(analyzer=lambda route: route.split(ROUTE_SEPARATOR))
    vectors = vectorizer.fit_transform(sessions.format_routes())
    return np.asarray(KMeans(cluster_count, n_init=3, random_state=0).fit_predict(vectors))


def score_folds(
    sessions: Sessions, label_sessions: Callable[[Sessions], Labels], fold_count: int
) -> NDArray[np.float64]:
    """Return, for each tenth of the visitors, the adjusted Rand index of the labels with and without it.

    Its two columns are for the remaining sessions of several pages, and for all. The unassigned form one cluster.
    """
    visitor_indices = np.unique(sessions.attributes["visitor"].to_numpy(), return_inverse=True)[1]
    folds = np.random.default_rng(1001).permutation(visitor_indices.max() + 1)[visitor_indices] % FOLD_COUNT
    labels, scores = label_sessions(sessions), []
    for fold in range(fold_count):
        remaining = sessions.take(folds != fold)
        expected, actual, mask = labels[folds != fold], label_sessions(remaining), remaining.lengths > 1
        scores.append((adjusted_rand_score(expected[mask], actual[mask]), adjusted_rand_score(expected, actual)))
    return np.array(scores)


def benchmark_log(name: str, sessions: Sessions, fold_count: int) -> str:
    """Return a row of the Markdown table. k-means gets the number of profiles as k."""
    labels, mask = label_with_profiles(sessions), sessions.lengths > 1
    profile_count = int(labels.max()) + 1
    cells = [name, f"{mask.sum():,}", str(profile_count), f"{np.mean(labels[mask] == UNASSIGNED):.0%}"]
    for method in label_with_profiles, partial(label_with_k_means, cluster_count=profile_count):
        scores = score_folds(sessions, method, fold_count)
        cells += [f"{score:.2f}" for score in (scores[:, 0].mean(), scores[:, 0].min(), scores[:, 1].mean())]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", type=int, default=FOLD_COUNT, choices=range(1, FOLD_COUNT + 1))
    fold_count = parser.parse_args().folds
    require_shared_directory()
    print(f"| {HEADER} |\n| --- {'| ---: ' * 9}|")
    with create_home() as home:
        for name, file_name in LOGS.items():
            home.run_command("import", file_name, SHARED / "data" / file_name)
            print(benchmark_log(name, load_sessions(home, file_name), fold_count), flush=True)


if __name__ == "__main__":
    main()
