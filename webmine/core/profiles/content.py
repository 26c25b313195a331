"""Content vectors: what a page is about, from the terms of its path and from the pages that are viewed with it."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from webmine.core.profiles.terms import extract_terms
from webmine.core.sessions.dataset import Sessions

IDENTITY_WEIGHT = 0.4  # of a page's own dimension, against 1 for its terms
COVIEW_WEIGHT = 0.4  # of another page's vector, at a co-view similarity of 1
MAX_COVIEWED_PAGES = 12  # per page
MIN_COVIEW_SESSIONS = 3
MAX_COVIEW_LENGTH = 30  # distinct pages; a longer session says little about any pair, and has quadratically many
RARITY_EXPONENT = 2
MAX_INVERSE_FREQUENCY = 25  # so that one rare page does not outweigh the rest of a session


@dataclass(frozen=True)
class ContentModel:
    page_vectors: sparse.csr_array  # [page, dimension], with unit rows; the terms come first, then the pages
    page_weights: NDArray[np.float64]  # inverse session frequency, so that a hub contributes little to a session
    terms: pl.DataFrame  # `term`, its dimension `index` and its `weight`

    def weight_pages(self, incidence: sparse.csr_array) -> sparse.csr_array:
        """Scale each row of `incidence` so that its product with `page_vectors` is a unit vector."""
        weighted = sparse.csr_array(incidence * self.page_weights)
        return _scale_rows(weighted, _compute_row_norms(weighted @ self.page_vectors))

    def vectorize_paths(self, page_names: pl.Series) -> sparse.csr_array:
        """Return the term dimensions of pages that are not in the model."""
        vectors = _vectorize_terms(extract_terms(page_names), self.terms, len(page_names))
        return vectors / np.hypot(1, IDENTITY_WEIGHT)


def build_content_model(sample: Sessions) -> ContentModel:
    """`sample.page_names` should hold only pages that `sample` views."""
    incidence, page_count = (
        build_incidence(sample.page_ids, sample.offsets, len(sample.page_names)),
        len(sample.page_names),
    )
    page_terms, frequency = extract_terms(sample.page_names), pl.len()
    # The second factor favours a subject of several pages over a word that two pages share by accident.
    term_weight = (1 + page_count / frequency).log() * (1 - 1 / frequency) ** RARITY_EXPONENT
    is_informative = frequency.is_between(2, page_terms["page"].n_unique() - 1)  # not a prefix of all paths, like /en/
    terms = page_terms.filter(is_informative.over("term")).group_by("term").agg(weight=term_weight)
    terms = terms.sort("term").with_row_index("index")
    parts = _vectorize_terms(page_terms, terms, page_count), IDENTITY_WEIGHT * sparse.eye_array(page_count)
    vectors = normalize_rows(sparse.hstack(parts, format="csr"))
    vectors = normalize_rows(vectors + COVIEW_WEIGHT * _compute_coview_similarities(incidence) @ vectors)
    page_weights = np.log(1 + np.minimum(len(sample) / (1 + incidence.sum(axis=0)), MAX_INVERSE_FREQUENCY))
    return ContentModel(vectors, page_weights, terms)


def build_incidence(page_ids: NDArray[np.int32], offsets: NDArray[np.int64], page_count: int) -> sparse.csr_array:
    """Return the matrix [route, page] that is 1 where the route contains the page."""
    arrays = np.ones(len(page_ids), np.float32), page_ids, offsets
    matrix = sparse.csr_array(arrays, shape=(len(offsets) - 1, page_count), copy=True)
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return matrix


def normalize_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    return _scale_rows(matrix, _compute_row_norms(matrix))


def _vectorize_terms(page_terms: pl.DataFrame, terms: pl.DataFrame, page_count: int) -> sparse.csr_array:
    rows = page_terms.join(terms, on="term", maintain_order="left")
    indices = rows["page"].to_numpy(), rows["index"].to_numpy()
    return normalize_rows(sparse.csr_array((rows["weight"].to_numpy(), indices), shape=(page_count, len(terms))))


def _compute_coview_similarities(incidence: sparse.csr_array) -> sparse.csr_array:
    """Return the cosine of two pages' session sets, less the overlap expected by chance and one session."""
    incidence = incidence[np.diff(incidence.indptr) <= MAX_COVIEW_LENGTH]
    session_counts, pairs = incidence.sum(axis=0), (incidence.T @ incidence).tocoo()
    count_products = session_counts[pairs.row] * session_counts[pairs.col]
    excess = pairs.data - count_products / max(incidence.shape[0], 1) - 1
    rows = (
        pl.DataFrame({"page": pairs.row, "other": pairs.col, "similarity": excess / np.sqrt(count_products)})
        .filter((pairs.data >= MIN_COVIEW_SESSIONS) & (excess > 0) & (pairs.row != pairs.col))
        .sort("similarity", "other", descending=True)
        .group_by("page", maintain_order=True)
        .head(MAX_COVIEWED_PAGES)
    )
    indices = rows["page"].to_numpy(), rows["other"].to_numpy()
    return sparse.csr_array((rows["similarity"].to_numpy(), indices), shape=pairs.shape)


def _compute_row_norms(matrix: sparse.csr_array) -> NDArray[np.float64]:
    return np.asarray(np.sqrt(matrix.power(2).sum(axis=1)))


def _scale_rows(matrix: sparse.csr_array, divisors: NDArray[np.float64]) -> sparse.csr_array:
    return sparse.csr_array(sparse.diags_array(1 / np.where(divisors > 0, divisors, 1)) @ matrix)
