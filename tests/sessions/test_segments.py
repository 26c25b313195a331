"""Selecting sessions with a segment."""

import random
from datetime import date

import numpy as np
import pytest

from tests.sessions.synthetic_traffic import DAY, sessionize_hits, simulate_visit
from webmine.core.base.errors import UserError
from webmine.core.classification.rules import Rules
from webmine.core.segments.segment import Segment
from webmine.core.sessions.dataset import Sessions


@pytest.mark.parametrize("seed", range(5))
def test_passing_through_equals_a_search_of_the_text(seed):
    rng = random.Random(seed)
    routes = [rng.choices("abc", k=rng.randint(1, 5)) for _ in range(60)]
    sessions = Sessions.from_routes(routes)
    for _ in range(40):
        steps = (
            ["(entry)"] * rng.randrange(2) + rng.choices("abcd", k=rng.randint(1, 3)) + ["(exit)"] * rng.randrange(2)
        )
        route_text = " > ".join(steps)
        expected = [route_text in " > ".join(["(entry)", *route, "(exit)"]) for route in routes]
        assert Segment(through=route_text).compute_mask(sessions).tolist() == expected


def test_attribute_filters_select_sessions_and_preserve_their_numbers():
    phone_agent = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148"
    hits = simulate_visit("10.0.0.1", 0, ["/a"], source="https://duckduckgo.com/")
    hits += simulate_visit("10.0.0.1", DAY, ["/b", "/a"])
    sessions = sessionize_hits(hits + simulate_visit("10.0.0.2", 2 * DAY, ["/a"], agent=phone_agent)).sessions

    def select_numbers(**filters):
        return Segment(**filters).select_sessions(sessions).attributes["number"].to_list()

    assert select_numbers(since=date(2026, 3, 2), until=date(2026, 3, 2)) == select_numbers(visitors="returning") == [1]
    assert select_numbers(source="DuckDuckGo") == select_numbers(channel="search") == [0]
    assert select_numbers(landing="/a") == [0, 2]
    assert select_numbers(landing="/a", device="phone") == [2]
    assert select_numbers(landing="/nowhere") == []


def test_a_period_that_ends_before_it_starts_is_rejected():
    with pytest.raises(UserError, match="after its end"):
        Segment.from_mapping({"since": "2026-02-01", "until": "2026-01-01"})


FILTER_CHOICES = [
    *({"through": route} for route in ("/a", "/b", "/a > /b", "/c > (exit)")),
    *({"landing": page} for page in ("/a", "/b")),
    *({"reached": steps} for steps in ("/a", "/b", "/a > /c")),
    *({"reached": steps, "via": path} for steps in ("/b", "/c") for path in ("/a", "(entry)")),
    *({"missed": steps} for steps in ("/c", "/b > /a")),
    {"excluding": "through=/a&through=/b"},
    {"campaign": "(none)"},
]


@pytest.mark.parametrize("seed", range(3))
def test_narrowing_is_a_conjunction_that_survives_a_url_and_json(seed):
    rng = random.Random(seed)
    sessions = Sessions.from_routes([rng.choices(["/a", "/b", "/c"], k=rng.randint(1, 6)) for _ in range(200)])
    for _ in range(30):
        segment, expected = Segment(), np.ones(len(sessions), np.bool_)
        for filters in rng.choices(FILTER_CHOICES, k=3):
            segment = segment.narrow(**filters)
            expected &= Segment(**filters).compute_mask(sessions)
        assert segment.compute_mask(sessions).tolist() == expected.tolist()
        assert Segment.from_query(segment.to_query()) == Segment.from_mapping(segment.to_dict()) == segment


def test_periods_intersect_and_a_removed_goal_takes_its_path_along():
    segment = Segment(since=date(2026, 3, 2), until=date(2026, 3, 9)).narrow(since="2026-03-01", until="2026-03-05")
    assert (segment.since, segment.until) == (date(2026, 3, 2), date(2026, 3, 5))
    segment = Segment(reached="/a").narrow(reached="/b", via="/c")
    assert segment.remove_filter("reached", "/b") == Segment(reached="/a")
    assert segment.remove_filter("reached", "/a") == Segment(reached="/b", via="/c")


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("device=phone&device=toaster", "Device must be"),
        ("excluding=colour%3Dred", "no setting “colour”"),
        ("excluding=by%3Dpage", "needs a filter"),
        ("excluding=" * 400 + "device=phone", "at most 50 filters"),
    ],
)
def test_an_invalid_filter_is_rejected(query, message):
    with pytest.raises(UserError, match=message):
        Segment.from_query(query)


def test_booleans_are_parsed_strictly():
    for value, expected in (("True", True), ("on", True), (True, True), ("FALSE", False), ("0", False), (False, False)):
        assert Rules.from_mapping({"merge_index": value}).merge_index is expected
    with pytest.raises(UserError, match="true or false, not “banana”"):
        Rules.from_mapping({"merge_index": "banana"})


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("/docs", ["/docs/"]),
        ("https://www.Example.com:443//docs/index.html?utm_source=x#top", ["/docs/"]),
        ("/DOCS", ["/docs/"]),
        ("/caf%C3%A9", ["/café"]),
        ("/blog/*", ["/blog", "/blog/post"]),
        (
            "/*/",
            ["/a*", "/ab", "/blog", "/blog/post", "/café", "/docs/", "eu.example.com/cart", "us.example.com/cart/"],
        ),
        ("/cart/", ["eu.example.com/cart", "us.example.com/cart/"]),
        ("http://us.example.com/cart", ["us.example.com/cart/"]),
        ("us.example.com/docs", []),
        ("https://example.com", ["/"]),
        ("/index.php?p=7&utm_medium=email", ["/?p=7"]),
        ("/a%2A", ["/a*"]),
        ("frontpage", ["frontpage"]),
        ("/doc", []),
    ],
)
def test_a_page_is_found_by_any_spelling(reference, expected):
    names = ["/", "/?p=7", "/a*", "/ab", "/blog", "/blog/post", "/café", "/docs/", "frontpage"]
    names += ["eu.example.com/cart", "us.example.com/cart/"]
    sessions = Sessions.from_routes([[name] for name in names])
    for name in ("through", "landing", "reached"):
        mask = Segment(**{name: reference}).compute_mask(sessions)
        assert np.array(names)[mask].tolist() == expected
