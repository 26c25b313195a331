"""Clustering of the network's cells into topics, by the content of the sessions that they match.

The clustering is repeated on bootstrap resamples of the visitors, and only the topics that recur are retained.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from webmine.core.profiles.content import ContentModel, build_incidence, normalize_rows
from webmine.core.profiles.labels import UNASSIGNED, Labels, remap_labels
from webmine.core.profiles.parameters import ProfileParameters
from webmine.core.profiles.similarity import Routes, compute_common_depth
from webmine.core.sessions.dataset import Sessions

Affinities = NDArray[np.float64]
Centroids = NDArray[np.float64]  # [topic, dimension], with unit rows
Weights = NDArray[np.float64]

MAX_TOPICS = 40
MIN_SHARE = 0.01  # of the sample, for a topic
SUFFICIENT_SESSIONS = 45  # for a topic, whatever its share
MIN_LINKAGE_COSINE = 0.45  # clusters of cells with this mean cosine are merged
MIN_DUPLICATE_COSINE = 0.6  # topics whose centroids have this cosine are merged
MIN_SECTION_SHARE = 0.05  # of the sample, for the unassigned sessions of one section to form a topic
MIN_SECTION_COSINE = 0.35  # a section's centroid is diffuse, so its duplicates have a lower cosine
MIN_ANCHOR_COSINE = 0.65  # of a centroid with its nearest cell; below it, the cluster has drifted into noise
REFINEMENT_ROUNDS = 4
RESAMPLE_COUNT = 10
MIN_STABILITY = 0.6


class Topics(NamedTuple):
    centroids: Centroids
    labels: Labels  # of the sample
    stabilities: list[float]  # the mean Jaccard index of each topic with its best match in a resample


@dataclass(frozen=True)
class SessionVectors:
    """The unit content vectors of a sample, as the product `page_weights @ page_vectors`, which is far denser."""

    page_weights: sparse.csr_array
    page_vectors: sparse.csr_array
    min_cosine: float

    @classmethod
    def from_sample(cls, sample: Sessions, content: ContentModel, min_cosine: float) -> SessionVectors:
        incidence = build_incidence(sample.page_ids, sample.offsets, len(sample.page_names))
        return cls(content.weight_pages(incidence), content.page_vectors, min_cosine)

    def compute_centroids(self, labels: Labels, weights: Weights) -> sparse.csr_array:
        """Return a unit row for each label up to `labels.max()`; it is 0 for a label without weight."""
        indices = np.flatnonzero(labels != UNASSIGNED)
        shape = labels.max() + 1, len(labels)
        membership = sparse.csr_array((weights[indices], (labels[indices], indices)), shape=shape)
        return normalize_rows(membership @ self.page_weights @ self.page_vectors)

    def compute_cosines(self, centroids: Centroids | sparse.csr_array) -> NDArray[np.float64]:
        """Return the matrix [session, row of `centroids`]."""
        page_cosines = self.page_vectors @ centroids.T
        return np.asarray(
            self.page_weights @ (page_cosines.toarray() if sparse.issparse(page_cosines) else page_cosines)
        )

    def find_nearest(self, centroids: Centroids | sparse.csr_array) -> Labels:
        """Return each session's nearest row of `centroids`, or `UNASSIGNED` if its cosine is below `min_cosine`."""
        if not centroids.shape[0]:
            return np.full(self.page_weights.shape[0], UNASSIGNED)
        cosines = self.compute_cosines(centroids)
        return np.where(cosines.max(axis=1) >= self.min_cosine, cosines.argmax(axis=1), UNASSIGNED)


def find_topics(
    sample: Sessions, vectors: SessionVectors, cells: Routes, content: ContentModel, parameters: ProfileParameters
) -> Topics:
    """Return the stable topics, largest first."""
    cell_incidence = build_incidence(cells.pages, cells.offsets, len(sample.page_names))
    cell_vectors = content.weight_pages(cell_incidence) @ content.page_vectors
    nearest_cells = vectors.find_nearest(cell_vectors)
    unit_weights = np.ones(len(sample))
    cell_centroids = vectors.compute_centroids(nearest_cells, unit_weights)
    cell_cosines = (cell_centroids @ cell_centroids.T).toarray()
    sections = _find_session_sections(sample)
    min_size = max(parameters.min_visitors, min(MIN_SHARE * len(sample), SUFFICIENT_SESSIONS))

    def cluster_sessions(weights: Weights, min_size: float) -> Labels:
        labels = _merge_labels(nearest_cells, weights, cell_cosines, MIN_LINKAGE_COSINE)
        labels = _refine_clusters(vectors, cell_vectors, labels, weights, min_size)
        return _add_section_clusters(vectors, labels, sections, weights, max(min_size, MIN_SECTION_SHARE * len(sample)))

    labels = cluster_sessions(unit_weights, min_size)
    centroids = vectors.compute_centroids(labels, unit_weights).toarray()
    visitor_indices = np.unique(sample.attributes["visitor"].to_numpy(), return_inverse=True)[1]
    rng, stabilities = np.random.default_rng(parameters.seed), np.zeros(len(centroids))
    for _ in range(RESAMPLE_COUNT if len(centroids) else 0):
        weights = rng.poisson(1, len(sample))[visitor_indices].astype(np.float64)
        # With the full `min_size`, a small topic would count as unstable for its size alone.
        resample_labels = cluster_sessions(weights, min_size / 2)
        stabilities += compute_best_jaccard(labels, resample_labels, len(centroids)) / RESAMPLE_COUNT
    order = np.argsort(-np.bincount(labels + 1, minlength=len(centroids) + 1)[1:], kind="stable")
    order = order[stabilities[order] >= MIN_STABILITY][: parameters.profiles or MAX_TOPICS]
    new_labels = {label: index for index, label in enumerate(order.tolist())}
    return Topics(
        centroids[order], remap_labels(labels, new_labels).astype(np.int64), stabilities[order].round(2).tolist()
    )


def compute_best_jaccard(labels: Labels, other_labels: Labels, label_count: int) -> NDArray[np.float64]:
    """Return, for each of `label_count` labels, its highest Jaccard index with a cluster of `other_labels`."""
    overlaps = np.zeros((label_count + 1, other_labels.max() + 2))
    np.add.at(overlaps, (labels + 1, other_labels + 1), 1)
    unions = overlaps.sum(axis=1, keepdims=True) + overlaps.sum(axis=0) - overlaps
    return np.asarray((overlaps / unions.clip(1))[1:, 1:].max(axis=1, initial=0))


def _refine_clusters(
    vectors: SessionVectors, cell_vectors: sparse.csr_array, labels: Labels, weights: Weights, min_size: float
) -> Labels:
    """Run spherical k-means from `labels`.

    Each round merges duplicates, and drops the clusters that are below `min_size` or far from all `cell_vectors`.
    """
    for round_index in range(REFINEMENT_ROUNDS):
        centroids = vectors.compute_centroids(labels, weights)
        if round_index:
            labels = _merge_labels(labels, weights, (centroids @ centroids.T).toarray(), MIN_DUPLICATE_COSINE)
            centroids = vectors.compute_centroids(labels, weights)
        is_anchored = (centroids @ cell_vectors.T).toarray().max(axis=1, initial=0) >= MIN_ANCHOR_COSINE
        is_large = np.bincount(labels + 1, weights)[1:] >= min_size
        labels = vectors.find_nearest(centroids[is_large & is_anchored].toarray())
    return labels


def _find_session_sections(sample: Sessions) -> Labels:
    """Return an id of the top-level directory that holds most views of each session, or `UNASSIGNED`.

    A page outside any directory, such as the home page, does not count.
    """
    pattern = rf"^[^/]*(?:/[^/?]+){{{compute_common_depth(sample.page_names)}}}/([^/?]*\p{{L}}[^/?]*)"
    page_sections = sample.page_names.str.extract(pattern).rank("dense").cast(pl.Int64).fill_null(UNASSIGNED)
    session_indices = np.repeat(np.arange(len(sample)), sample.lengths)
    majorities = (
        pl.DataFrame({"session": session_indices, "section": page_sections.gather(sample.page_ids)})
        .filter(pl.col("section") != UNASSIGNED)
        .group_by("session", "section")
        .len("view_count")
        .filter(2 * pl.col("view_count") > pl.sum("view_count").over("session"))
    )
    sections = np.full(len(sample), UNASSIGNED)
    sections[majorities["session"].to_numpy()] = majorities["section"].to_numpy()
    return sections


def _add_section_clusters(
    vectors: SessionVectors, labels: Labels, sections: Labels, weights: Weights, min_size: float
) -> Labels:
    """Cluster the unassigned sessions by section. A news site's long tail has no common subject but the section.

    A cluster that is close to such a section's is merged into it.
    """
    residual_sections = np.where(labels == UNASSIGNED, sections, UNASSIGNED)
    large_sections = np.flatnonzero(np.bincount(residual_sections + 1, weights)[1:] >= min_size)
    section_labels = labels.max() + 1 + np.searchsorted(large_sections, residual_sections)
    if not len(large_sections):
        return labels
    cluster_count = labels.max() + 1
    labels = np.where(np.isin(residual_sections, large_sections), section_labels, labels)
    centroids = vectors.compute_centroids(labels, weights)
    cosines = (centroids @ centroids[cluster_count:].T).toarray()
    is_close = cosines.max(axis=1) >= MIN_SECTION_COSINE
    targets = np.where(is_close, cluster_count + cosines.argmax(axis=1), np.arange(len(cosines)))
    return np.append(np.unique(targets, return_inverse=True)[1], UNASSIGNED)[labels]


def _merge_labels(labels: Labels, weights: Weights, affinities: Affinities, min_affinity: float) -> Labels:
    """Merge the clusters of `labels` by average linkage down to `min_affinity`. One without weight is dissolved."""
    sizes = np.bincount(labels + 1, weights)[1:]
    used_labels = np.flatnonzero(sizes)
    levels = iterate_linkage(affinities[np.ix_(used_labels, used_labels)], sizes[used_labels])
    merged_labels = next((level for level, affinity in levels if affinity < min_affinity), used_labels)
    new_labels = np.full(len(sizes) + 1, UNASSIGNED)  # index -1 maps UNASSIGNED to itself
    new_labels[used_labels] = np.unique(merged_labels, return_inverse=True)[1]
    return new_labels[labels]


def iterate_linkage(affinities: Affinities, weights: Weights) -> Iterator[tuple[Labels, float]]:
    """Yield the labels at each level of weighted average linkage, finest first, with the next merge's affinity."""
    linkage, sizes, labels = affinities.copy(), weights.astype(np.float64), np.arange(len(weights))
    np.fill_diagonal(linkage, -np.inf)
    for _ in range(len(weights) - 1):
        a, b = divmod(int(linkage.argmax()), len(weights))
        yield labels, linkage[a, b]
        linkage[a] = linkage[:, a] = (sizes[a] * linkage[a] + sizes[b] * linkage[b]) / (sizes[a] + sizes[b])
        linkage[b] = linkage[:, b] = -np.inf
        sizes[a] += sizes[b]
        labels = np.where(labels == b, a, labels)
    if len(weights):
        yield labels, -np.inf
