"""Fitting a `Classifier` to a sample and its topics."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.profiles.classifier import RARE_TRANSITION_KEYS, Classifier, encode_transitions
from webmine.core.profiles.clustering import Centroids, SessionVectors, Topics
from webmine.core.profiles.content import ContentModel
from webmine.core.profiles.labels import UNASSIGNED, Labels
from webmine.core.profiles.parameters import ProfileParameters
from webmine.core.profiles.similarity import SimilarityModel
from webmine.core.profiles.typical_routes import find_reversed_sessions
from webmine.core.sessions.dataset import Sessions

MIN_FEATURE_SESSIONS = 4  # a rarer feature would overfit to the sessions that contain it
FENCE_FACTOR = 1.0  # interquartile ranges
MAX_RELATIVE_FENCE = 0.9  # of the median cosine
MIN_SCORE_QUANTILE = 0.01  # of a topic's core sessions; the threshold for membership at 0 rounds
MIN_PAGE_COSINE = 0.12  # with a centroid, for a rare page to count as one of that topic
UNSEEN_PAGE_COSINE = 0.5  # assumed between a page outside the sample and its topic
SMOOTHING = 10.0  # pseudocounts added to each class by the site-wide distribution, and as many uniformly
PAGE_BATCH_SIZE = 100_000  # bounds the memory for the terms of the pages outside the sample


def fit_classifier(
    sample: Sessions,
    vectors: SessionVectors,
    content: ContentModel,
    topics: Topics,
    model: SimilarityModel,
    parameters: ProfileParameters,
) -> Classifier:
    """Return a classifier for the page ids of `sample`, whose labels are its classes."""
    centroids, topic_count, classes = topics.centroids, len(topics.centroids), _select_core_sessions(vectors, topics)
    topic_classes = np.repeat(np.arange(topic_count, dtype=np.int32)[:, None], 2, axis=1)
    for topic in np.unique(classes[classes != UNASSIGNED]) if parameters.rounds else ():
        indices = np.flatnonzero(classes == topic)
        reversed_indices = indices[find_reversed_sessions(sample.take(indices), model)]
        if len(reversed_indices) >= parameters.min_visitors and topic_classes.max() + 1 < (
            parameters.profiles or np.inf
        ):
            classes[reversed_indices] = topic_classes[topic, 1] = topic_classes.max() + 1
    class_count = int(topic_classes.max(initial=-1)) + 1

    # After the sample's pages come a row for the other pages without a topic, and one for those of each topic.
    unseen_cosines = UNSEEN_PAGE_COSINE * np.eye(topic_count + 1, topic_count, -1)
    cosines = np.vstack([content.page_vectors @ centroids.T, unseen_cosines])
    weights = np.append(content.page_weights, np.full(topic_count + 1, content.page_weights.max()))
    row_features = (2 + _find_page_topics(cosines)).astype(np.int32)
    frequent_pages = _find_frequent_keys(sample.page_ids, sample)
    row_features[frequent_pages] = 2 + topic_count + np.arange(len(frequent_pages))
    frequent_keys = _find_frequent_keys(encode_transitions(row_features[sample.page_ids], sample.offsets), sample)
    classifier = Classifier(
        page_rows=np.arange(len(sample.page_names), dtype=np.int32),
        row_weights=weights.astype(np.float32),
        row_scores=(weights[:, None] * cosines).astype(np.float32),
        row_features=row_features,
        transition_keys=np.concatenate([frequent_keys, RARE_TRANSITION_KEYS]),
        log_odds=np.zeros((0, class_count), np.float32),
        prior_log_odds=np.zeros(class_count, np.float32),
        topic_classes=topic_classes,
        class_labels=np.arange(class_count, dtype=np.int32),
        min_scores=np.full(topic_count, np.inf, np.float32),
    )
    if topic_count and not parameters.rounds:
        scores = classifier.find_topics(sample.page_ids, sample.offsets)[1]
        for topic in np.unique(classes[classes != UNASSIGNED]):
            classifier.min_scores[topic] = np.quantile(scores[classes == topic], MIN_SCORE_QUANTILE, method="lower")
    features = classifier.extract_features(sample.page_ids, sample.offsets)
    for _ in range(parameters.rounds):
        classifier = _fit_naive_bayes(classifier, features, sample.lengths, classes)
        classes = classifier.label_sessions(sample.page_ids, sample.offsets).astype(np.int64)
    return classifier


def map_page_rows(
    page_names: pl.Series, sample_page_ids: NDArray[np.int32], content: ContentModel, centroids: Centroids
) -> NDArray[np.int32]:
    """Return `Classifier.page_rows` for all of `page_names`. A page outside the sample gets a topic by its terms."""
    page_rows = np.full(len(page_names), -1, np.int32)
    page_rows[sample_page_ids] = np.arange(len(sample_page_ids))
    unseen_page_ids = np.flatnonzero(page_rows < 0)
    for start in range(0, len(unseen_page_ids), PAGE_BATCH_SIZE):
        page_ids = unseen_page_ids[start : start + PAGE_BATCH_SIZE]
        cosines = content.vectorize_paths(page_names.gather(page_ids)) @ centroids[:, : len(content.terms)].T
        page_rows[page_ids] = len(sample_page_ids) + 1 + _find_page_topics(cosines)
    return page_rows


def _select_core_sessions(vectors: SessionVectors, topics: Topics) -> Labels:
    """Return `topics.labels` with outliers unassigned, so that they start in the background class.

    An outlier's cosine is below Tukey's lower fence, so only a topic with a well-defined route has many. Topics of
    mostly single-page sessions are exempt: their cosines reflect which page is the most popular.
    """
    labels, cosines = topics.labels.copy(), vectors.compute_cosines(topics.centroids)
    page_counts = np.diff(vectors.page_weights.indptr)
    for topic in np.unique(labels[labels != UNASSIGNED]):
        indices = np.flatnonzero(labels == topic)
        if np.median(page_counts[indices]) > 1:
            first_quartile, median, third_quartile = np.quantile(cosines[indices, topic], [0.25, 0.5, 0.75])
            fence = first_quartile - FENCE_FACTOR * (third_quartile - first_quartile)
            labels[indices[cosines[indices, topic] < min(fence, MAX_RELATIVE_FENCE * median)]] = UNASSIGNED
    return labels


def _find_page_topics(cosines: NDArray[np.float64]) -> Labels:
    """Return the best column of each row of `cosines`, or `UNASSIGNED` if none exceeds `MIN_PAGE_COSINE`."""
    return np.asarray(np.insert(cosines, 0, MIN_PAGE_COSINE, axis=1).argmax(axis=1) - 1)


def _find_frequent_keys(view_keys: NDArray[np.integer], sample: Sessions) -> NDArray[np.int64]:
    """Return, in ascending order, those of `view_keys` that occur in at least `MIN_FEATURE_SESSIONS` sessions."""
    views = pl.DataFrame({"key": view_keys, "session": np.repeat(np.arange(len(sample)), sample.lengths)})
    keys, session_counts = np.unique(views.unique()["key"].to_numpy(), return_counts=True)
    return np.asarray(keys[session_counts >= MIN_FEATURE_SESSIONS], np.int64)


def _fit_naive_bayes(
    classifier: Classifier, features: NDArray[np.int64], lengths: NDArray[np.int64], classes: Labels
) -> Classifier:
    """The sessions whose class is `UNASSIGNED` form the background."""
    column_count = len(classifier.class_labels) + 1
    feature_count = classifier.row_features.max() + 1 + len(classifier.transition_keys)
    flat_indices = (features * column_count + np.repeat(classes + 1, lengths)).ravel()
    counts = np.bincount(flat_indices, minlength=feature_count * column_count).reshape(feature_count, -1)
    feature_totals = counts.sum(axis=1, keepdims=True) + 1
    smoothed_counts = counts + SMOOTHING * (feature_totals / feature_totals.sum() + 1 / feature_count)
    log_likelihoods = np.log(smoothed_counts / smoothed_counts.sum(axis=0), dtype=np.float32)
    log_priors = np.log1p(np.bincount(classes + 1, minlength=column_count), dtype=np.float32)
    log_odds = log_likelihoods[:, 1:] - log_likelihoods[:, :1]
    return replace(classifier, log_odds=log_odds, prior_log_odds=log_priors[1:] - log_priors[0])
