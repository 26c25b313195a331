"""The mining pipeline: train the network, cluster its cells, fit the classifier, then describe each profile."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from webmine.core.profiles.alignment import allocate_matrix, build_matrix, concatenate_matrices
from webmine.core.profiles.assignment import fit_classifier, map_page_rows
from webmine.core.profiles.candidates import select_candidates
from webmine.core.profiles.classifier import Classifier
from webmine.core.profiles.clustering import MIN_ANCHOR_COSINE, SessionVectors, Topics, find_topics
from webmine.core.profiles.content import ContentModel, build_content_model
from webmine.core.profiles.identity import (
    KnownProfile,
    build_signature,
    match_signatures,
    normalize_pages,
    normalize_steps,
)
from webmine.core.profiles.labels import UNASSIGNED, remap_labels
from webmine.core.profiles.naming import generate_names
from webmine.core.profiles.parameters import ProfileParameters
from webmine.core.profiles.result import CELL_SCHEMA, MinedProfile, MiningResult
from webmine.core.profiles.sampling import sample_with_recency_bias
from webmine.core.profiles.similarity import Routes, SimilarityModel, build_similarity_model, compute_common_depth
from webmine.core.profiles.snapshots import build_cell_frame
from webmine.core.profiles.statistics import find_distinctive_pages
from webmine.core.profiles.stream import ProgressCallback, run_stream
from webmine.core.profiles.typical_routes import find_typical_routes
from webmine.core.sessions.dataset import Sessions

CLUSTERING_SAMPLE_SIZE = 6_000  # sessions, before the recency bias


@dataclass(frozen=True)
class TrainingSet:
    """The sample that is clustered, restricted to the pages that it views."""

    sample: Sessions
    page_ids: NDArray[np.int32]  # the site's id of each page of `sample`
    parameters: ProfileParameters
    common_depth: int

    @cached_property
    def model(self) -> SimilarityModel:
        return _build_model(self.sample, self.parameters, self.common_depth)

    @cached_property
    def content(self) -> ContentModel:
        return build_content_model(self.sample)

    @cached_property
    def vectors(self) -> SessionVectors:
        return SessionVectors.from_sample(self.sample, self.content, self.parameters.fit)


def mine_profiles(
    sessions: Sessions,
    parameters: ProfileParameters,
    state: bytes | None = None,
    progress: ProgressCallback = lambda fraction: None,
    known_profiles: Sequence[KnownProfile] = (),
) -> MiningResult:
    """Mine the profiles of `sessions`. The `state` of an earlier result saves time and never changes the result.

    Profiles are trained on, and described by, the verified sessions. Unverified sessions are only assigned to them.
    A pinned one of `known_profiles` that is not found again is retained if any session fits it.
    """
    if not sessions.verified_mask.any():
        return MiningResult([], np.full(len(sessions), UNASSIGNED, np.int64), None, CELL_SCHEMA.to_frame(), 0, b"", 0)
    verified, verified_page_ids = _drop_unviewed_pages(sessions.take_verified())
    model = _build_model(verified, parameters, compute_common_depth(verified.page_names))
    stream_result = run_stream(verified, model, parameters, state, progress)
    biased_sample = verified.take(sample_with_recency_bias(len(verified), CLUSTERING_SAMPLE_SIZE))
    sample, sample_page_ids = _drop_unviewed_pages(biased_sample)
    training = TrainingSet(sample, verified_page_ids[sample_page_ids], parameters, model.common_depth)
    candidates = select_candidates(stream_result.stream.network, biased_sample)
    cell_routes = candidates._replace(pages=np.searchsorted(sample_page_ids, candidates.pages).astype(np.int32))
    topics = find_topics(sample, training.vectors, cell_routes, training.content, parameters)

    profiles, labels, classifier = _build_profiles(sessions, training, topics, known_profiles, [])
    found_keys = {profile.key for profile in profiles}
    if missing := [known for known in known_profiles if known.is_pinned and known.key not in found_keys]:
        topics = _add_known_topics(topics, training, missing)
        profiles, labels, classifier = _build_profiles(sessions, training, topics, known_profiles, missing)

    typical_routes = [build_matrix(_encode_route(profile, verified.page_names)) for profile in profiles]
    route_matrix = concatenate_matrices(allocate_matrix(0), *typical_routes)
    cells = build_cell_frame(stream_result.stream.snapshots, route_matrix, verified, model, parameters.memory)
    cells = cells.select(CELL_SCHEMA.names()).cast(CELL_SCHEMA)
    resumed_at = int(np.searchsorted(np.append(0, sessions.verified_mask.cumsum()), stream_result.resumed_at))
    return MiningResult(profiles, labels, classifier, cells, model.common_depth, stream_result.state, resumed_at)


def _build_profiles(
    sessions: Sessions,
    training: TrainingSet,
    topics: Topics,
    known_profiles: Sequence[KnownProfile],
    retained: Sequence[KnownProfile],
) -> tuple[list[MinedProfile], NDArray[np.int64], Classifier]:
    """`topics` has a centroid for each of its stabilities, and then one for each of `retained`."""
    centroids, _, stabilities = topics
    sample, content, parameters = training.sample, training.content, training.parameters
    classifier = fit_classifier(sample, training.vectors, content, topics, training.model, parameters)
    sample_classes = classifier.label_sessions(sample.page_ids, sample.offsets)
    classifier = replace(
        classifier, page_rows=map_page_rows(sessions.page_names, training.page_ids, content, centroids)
    )
    classes = classifier.label_sessions(sessions.page_ids, sessions.offsets)

    class_topics = {int(class_id): topic for topic, pair in enumerate(classifier.topic_classes) for class_id in pair}
    retained_keys = {topic: known.key for topic, known in enumerate(retained, len(stabilities))}  # by first class
    sizes = np.bincount(classes + 1, minlength=len(class_topics) + 1)[1:]
    ranked_classes = [
        class_id
        for class_id in np.argsort(-sizes, kind="stable").tolist()
        if sample.attributes["visitor"].filter(sample_classes == class_id).n_unique()
        >= (1 if class_id in retained_keys else parameters.min_visitors)
    ]
    class_labels = {class_id: label for label, class_id in enumerate(ranked_classes)}
    labels, sample_labels = remap_labels(classes, class_labels), remap_labels(sample_classes, class_labels)
    classifier = replace(classifier, class_labels=remap_labels(classifier.class_labels, class_labels))

    distinctive_pages = find_distinctive_pages(sample, sample_labels)
    typical_routes = find_typical_routes(sample, sample_labels, training.model)
    top_landing_page = sample.page_names[int(np.bincount(sample.page_ids[sample.offsets[:-1]]).argmax())]
    profiles = []
    for label, class_id in enumerate(ranked_classes):
        length, topic, size = typical_routes.lengths[label], class_topics[class_id], int(sizes[class_id])
        route = sample.page_names.gather(typical_routes.pages[label, :length]).to_list()
        profile = MinedProfile(
            session_count=size,
            route=route,
            interest=typical_routes.interest[label, :length].tolist(),
            names=generate_names(
                distinctive_pages.filter(profile=label), route, training.common_depth, top_landing_page
            ),
            signature=build_signature(sample.take(sample_labels == label), size / len(sessions)),
            stability=stabilities[topic] if topic < len(stabilities) else None,
            key=retained_keys.get(class_id),
        )
        profiles.append(profile)
    return _match_known_profiles(profiles, known_profiles, sessions, labels), labels.astype(np.int64), classifier


def _match_known_profiles(
    profiles: list[MinedProfile], known_profiles: Sequence[KnownProfile], sessions: Sessions, labels: NDArray[np.int32]
) -> list[MinedProfile]:
    fixed_matches = {label: profile.key for label, profile in enumerate(profiles) if profile.key is not None}
    signatures = [profile.signature for profile in profiles]
    matches = match_signatures(signatures, known_profiles, sessions, labels, fixed_matches)
    return [replace(profile, key=matches.get(label)) for label, profile in enumerate(profiles)]


def _add_known_topics(topics: Topics, training: TrainingSet, known_profiles: Sequence[KnownProfile]) -> Topics:
    """Add the content vector of each signature's pages as a centroid, which takes the sessions nearest to it."""
    page_weights = np.zeros((len(known_profiles), len(training.page_ids)))
    page_keys = normalize_pages(training.sample.page_names, training.sample.rules)
    for row, known in zip(page_weights, known_profiles, strict=True):
        for (_, page_key), weight in normalize_steps(known.signature, training.sample.rules).items():
            row += weight * page_keys.eq_missing(page_key).to_numpy()
    content = training.content
    known_centroids = content.weight_pages(sparse.csr_array(page_weights)) @ content.page_vectors
    centroids = np.vstack([topics.centroids, known_centroids.toarray()])
    nearest = replace(training.vectors, min_cosine=MIN_ANCHOR_COSINE).find_nearest(centroids)
    return Topics(centroids, np.where(nearest >= len(topics.centroids), nearest, topics.labels), topics.stabilities)


def _build_model(sessions: Sessions, parameters: ProfileParameters, common_depth: int) -> SimilarityModel:
    return build_similarity_model(sessions.page_names, parameters.token_weight, parameters.sharpness, common_depth)


def _drop_unviewed_pages(sessions: Sessions) -> tuple[Sessions, NDArray[np.int32]]:
    """Return `sessions` with only the pages that they view, and the former id of each."""
    page_mask = np.zeros(len(sessions.page_names), np.bool_)
    page_mask[sessions.page_ids] = True
    new_ids = (np.cumsum(page_mask) - 1).astype(np.int32)
    restricted = replace(
        sessions, page_names=sessions.page_names.filter(page_mask), page_ids=new_ids[sessions.page_ids]
    )
    return restricted, np.flatnonzero(page_mask).astype(np.int32)


def _encode_route(profile: MinedProfile, page_names: pl.Series) -> Routes:
    pages = np.array([page_names.index_of(page) for page in profile.route], np.int32)
    return Routes(pages, np.array(profile.interest, np.float32), np.array([0, len(pages)]))
