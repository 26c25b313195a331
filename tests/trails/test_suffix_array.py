"""The suffix array, against sorting in plain Python."""

import random
from itertools import pairwise

import pytest

from webmine.core.sessions.dataset import Sessions
from webmine.core.trails import suffix_array
from webmine.core.trails.suffix_array import LCP_IDENTICAL, SuffixArray


def compute_lcp(previous, suffix):
    return next((index for index, page in enumerate(suffix) if page != previous[index : index + 1]), LCP_IDENTICAL)


@pytest.mark.parametrize("thread_count", [1, 3, 6])
@pytest.mark.parametrize("session_count", [0, 1, 300])
def test_suffixes_are_sorted_with_any_number_of_threads(monkeypatch, thread_count, session_count):
    monkeypatch.setattr(suffix_array, "THREAD_COUNT", thread_count)
    monkeypatch.setattr(suffix_array, "MIN_THREADED_VIEWS", 0)
    generator = random.Random(session_count)
    routes = ["".join(generator.choices("AAAABCD", k=generator.randint(1, 7))) for _ in range(session_count)]
    text = "".join(f"{route}~" for route in routes)  # ~ is the exit, which sorts last
    suffixes = sorted(
        (text[start : text.index("~", start) + 1], start) for start in range(len(text)) if text[start] != "~"
    )
    texts = ["", *(suffix for suffix, _ in suffixes)]
    result = SuffixArray.from_sessions(Sessions.from_routes(routes))
    assert result.positions.tolist() == [start for _, start in suffixes]
    assert result.lcp.tolist() == [compute_lcp(*pair) for pair in pairwise(texts)]
