"""The page-by-page alignment of one session with a profile's typical route, for display."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from webmine.core.profiles.alignment import ScoreRow, align_route, build_matrix
from webmine.core.profiles.parameters import ProfileParameters
from webmine.core.profiles.similarity import Routes, build_similarity_model, extract_routes
from webmine.core.sessions.dataset import Sessions

TOLERANCE = 1e-9


@dataclass(frozen=True)
class AlignedPair:
    """One column of an alignment. A page of None is a gap, whose `similarity` is None."""

    session_page: str | None
    route_page: str | None
    similarity: float | None = None

    @property
    def is_same_page(self) -> bool:
        return self.session_page == self.route_page


@dataclass(frozen=True)
class Alignment:
    pairs: list[AlignedPair]
    similarity: float

    @property
    def shared_page_count(self) -> int:
        return sum(pair.is_same_page for pair in self.pairs)


def explain_alignment(
    session: Sessions, route: Sequence[str], interest: Sequence[float], parameters: ProfileParameters, common_depth: int
) -> Alignment:
    """Align `session`, which holds one session, with `route`, and trace back through the score table."""
    session_route = extract_routes(session)
    session_pages = session.page_names.gather(session_route.pages).to_list()
    page_names = sorted({*session_pages, *route})
    model = build_similarity_model(pl.Series(page_names), parameters.token_weight, parameters.sharpness, common_depth)
    session_ids = np.array([page_names.index(page) for page in session_pages], np.int32)
    route_ids = np.array([page_names.index(page) for page in route], np.int32)
    route_interest = np.array(interest, np.float32)

    def align_slices(session_slice: slice, route_slice: slice, row: ScoreRow) -> float:
        """Return the similarity of the two slices, and leave the last row of their score table in `row`."""
        pages = route_ids[route_slice]
        matrix = build_matrix(Routes(pages, route_interest[route_slice], np.array([0, len(pages)])))
        return float(
            align_route(model, row, session_ids[session_slice], session_route.interest[session_slice], matrix, 0)
        )

    scores = np.zeros((len(session_pages) + 1, len(route) + 1))
    for i in range(1, len(session_pages) + 1):
        similarity = align_slices(slice(i), slice(None), scores[i, 1:])

    pairs, i, j = [], len(session_pages), len(route)
    while i or j:
        page_similarity = align_slices(slice(i - 1, i), slice(j - 1, j), np.zeros(1)) if i and j else -1.0
        is_diagonal = abs(scores[i, j] - scores[i - 1, j - 1] - page_similarity - 1 / 3) < TOLERANCE
        if is_diagonal and page_similarity >= -TOLERANCE:
            i, j = i - 1, j - 1
            pairs.append(AlignedPair(session_pages[i], route[j], page_similarity))
        elif i and (not j or scores[i, j] == scores[i - 1, j]):
            i -= 1
            pairs.append(AlignedPair(session_pages[i], None))
        else:
            j -= 1
            pairs.append(AlignedPair(None, route[j]))
    return Alignment(pairs[::-1], similarity)
