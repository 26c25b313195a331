"""The paper's experiment: does the network have a cell for a reference profile exactly while that profile is active?

python benchmarks/profiles_hits.py [--figure docs/images/profiles-hits.png]
"""

import argparse
import shutil
from dataclasses import dataclass

import numpy as np
import plotly.graph_objects as go
from numpy.typing import NDArray
from planted import SHARED, create_home, generate_site, require_shared_directory
from playwright.sync_api import sync_playwright
from plotly.subplots import make_subplots
from scipy.cluster.hierarchy import fcluster, linkage

from webmine.core.profiles.alignment import RouteMatrix, build_matrix
from webmine.core.profiles.labels import UNASSIGNED, remap_labels
from webmine.core.profiles.matching import compute_similarities, match_routes
from webmine.core.profiles.network import create_network, train_network
from webmine.core.profiles.parameters import ProfileParameters
from webmine.core.profiles.sampling import sample_stratified
from webmine.core.profiles.similarity import SimilarityModel, build_similarity_model, extract_routes
from webmine.core.profiles.snapshots import find_hits
from webmine.core.profiles.stream import take_snapshot
from webmine.core.profiles.typical_routes import find_typical_routes
from webmine.core.sessions.dataset import Sessions

PARAMETERS = ProfileParameters()  # as in the paper: 100 cells, K = 5, w_min = 0.6, τ = 100
REFERENCE_COUNT = 10
LINKAGE_SAMPLE_SIZE = 2_000  # sessions
MAX_DISTANCE = 0.7  # the cut of the linkage, and the limit between a session and its reference
SNAPSHOT_COUNT = 400


@dataclass(frozen=True)
class Experiment:
    """The masks are indexed [snapshot, reference]. A reference is active if it had one of the last τ sessions."""

    title: str
    labels: NDArray[np.int32]
    positions: NDArray[np.int64]  # of the snapshots
    hit_mask: NDArray[np.bool_]
    active_mask: NDArray[np.bool_]

    def format_row(self) -> str:
        true_positives = (self.hit_mask & self.active_mask).sum()
        precision, recall = true_positives / self.hit_mask.sum(), true_positives / self.active_mask.sum()
        return f"| {self.title} | {len(self.labels):,} | {precision:.2f} | {recall:.2f} |"


def find_references(sessions: Sessions, model: SimilarityModel) -> RouteMatrix:
    """Return the typical routes of the largest clusters, by average linkage of the sessions themselves."""
    sample = sessions.take(sample_stratified(len(sessions), LINKAGE_SAMPLE_SIZE))
    matrix = build_matrix(extract_routes(sample))
    distances = 1 - compute_similarities(matrix, matrix, model)[np.triu_indices(len(sample), 1)]
    clusters = fcluster(linkage(distances.clip(0), "average"), MAX_DISTANCE, "distance")
    top_clusters = np.argsort(-np.bincount(clusters), kind="stable")[:REFERENCE_COUNT].tolist()
    labels = remap_labels(clusters, dict(zip(top_clusters, range(REFERENCE_COUNT), strict=True)))
    return find_typical_routes(sample, labels, model)


def run_experiment(
    title: str, sessions: Sessions, labels: NDArray[np.int32], references: RouteMatrix, model: SimilarityModel
) -> Experiment:
    network, routes = create_network(PARAMETERS), extract_routes(sessions)
    edges = np.unique(np.linspace(0, len(sessions), SNAPSHOT_COUNT + 1).astype(np.int64))
    hit_mask, active_mask = np.zeros((2, len(edges) - 1, REFERENCE_COUNT), np.bool_)
    for index, end in enumerate(edges[1:]):
        train_network(network, routes.get_range(edges[index], end), model, PARAMETERS)
        slots, is_hit = find_hits(take_snapshot(network, end), references, model, PARAMETERS.memory)
        hit_mask[index, slots[is_hit]] = True
        active_mask[index] = np.isin(np.arange(REFERENCE_COUNT), labels[max(0, end - PARAMETERS.memory) : end])
    return Experiment(title, labels, edges[1:], hit_mask, active_mask)


def run_both_orders(name: str, sessions: Sessions) -> list[Experiment]:
    sessions = sessions.take(sessions.lengths > 1)  # the network skips single-page sessions
    model = build_similarity_model(sessions.page_names, PARAMETERS.token_weight, PARAMETERS.sharpness)
    references = find_references(sessions, model)
    labels, _ = match_routes(extract_routes(sessions), references, model, 1 - MAX_DISTANCE)
    order = np.argsort(labels, kind="stable")[(labels == UNASSIGNED).sum() :]
    return [
        run_experiment(f"{name}, in profile order", sessions.take(order), labels[order], references, model),
        run_experiment(f"{name}, in natural order", sessions, labels, references, model),
    ]


def save_figure(experiments: list[Experiment], path: str) -> None:
    titles = [experiment.title for experiment in experiments]
    figure = make_subplots(2, 2, subplot_titles=titles, vertical_spacing=0.16, horizontal_spacing=0.07)
    for index, experiment in enumerate(experiments):
        session_indices = np.flatnonzero(experiment.labels != UNASSIGNED)
        hit_snapshots, hit_references = np.nonzero(experiment.hit_mask)
        hit_positions = experiment.positions[hit_snapshots]
        for name, x, y, colour in (
            ("a session of the profile", session_indices, experiment.labels[session_indices] + 0.8, "#9aa5a5"),
            ("a hit: the network holds a cell for it", hit_positions, hit_references + 1.2, "#0f766e"),
        ):
            marker = {"symbol": "line-ns-open", "size": 6, "color": colour, "line": {"width": 1.5}}
            trace = go.Scatter(x=x, y=y, mode="markers", name=name, marker=marker, showlegend=not index)
            figure.add_trace(trace, row=1 + index // 2, col=1 + index % 2)
    figure.update_xaxes(title="session")
    figure.update_yaxes(title="reference profile", dtick=1, range=[0.3, REFERENCE_COUNT + 0.7])
    figure.update_layout(
        template="simple_white", legend={"orientation": "h"}, margin={"t": 40, "l": 50, "r": 20, "b": 20}
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_content(figure.to_html(default_width=1100, default_height=700, config={"staticPlot": True}))
        page.locator(".js-plotly-plot").screenshot(path=path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure")
    parser.add_argument("--seed", type=int, default=1001)
    args = parser.parse_args()
    require_shared_directory()
    with create_home() as home:
        home.run_command("import", "nasa", SHARED / "data/nasa-1995.log.gz")
        nasa_sessions = home.load_sessions("nasa")
    planted_sessions = generate_site(f"--lines 200000 --seed {args.seed}").sessions
    experiments = run_both_orders("Planted", planted_sessions) + run_both_orders("NASA", nasa_sessions)
    print("| sessions | count | precision | recall |\n| --- | ---: | ---: | ---: |")
    print(*map(Experiment.format_row, experiments), sep="\n")
    if args.figure:
        save_figure(experiments, args.figure)


if __name__ == "__main__":
    main()
