"""Splitting views into sessions, and the attributes of sessions."""

import random
from collections import defaultdict

import pytest

from tests.sessions.synthetic_traffic import (
    DAY,
    FIREFOX,
    PAGES,
    SITE,
    START,
    Hit,
    compute_routes,
    make_address,
    sessionize_hits,
    simulate_visit,
)
from webmine.core.sessions.queries import build_session_timeline


def compute_reference_sessions(hits, idle_seconds):
    """Return the start and the route of each session, by a simple loop."""
    by_visitor = defaultdict(list)
    for hit in sorted(hits, key=lambda hit: (hit.second, hit.url)):
        by_visitor[hit.client, hit.agent].append(hit)
    sessions = []
    for visitor_hits in by_visitor.values():
        for previous, hit in zip([None, *visitor_hits], visitor_hits, strict=False):
            if previous is None or hit.second - previous.second > idle_seconds:
                sessions.append((hit.second, [hit.url]))
            elif hit.url != previous.url:
                sessions[-1][1].append(hit.url)
    return sorted((start, " > ".join(url.partition("?")[0] for url in urls)) for start, urls in sessions)


@pytest.mark.parametrize("seed", range(10))
def test_sessions_equal_the_reference_implementation(seed):
    rng, hits = random.Random(seed), []
    for number in range(12):
        second = DAY - rng.randrange(4000)
        for _ in range(rng.randint(1, 15)):
            second += rng.choice([0, 1, 30, 599, 600, 601, 5000])
            url, agent = rng.choice([*PAGES[:3], "/?a=1"]), FIREFOX + " " * (number % 2) + "x"
            hits.append(Hit(make_address(number // 2), second, url, agent=agent))
    rng.shuffle(hits)
    sessions = sessionize_hits(hits, idle_minutes=10, by_behaviour=False).sessions
    starts = [int((start - START).total_seconds()) for start in sessions.attributes["start"]]
    assert starts == sorted(starts)
    assert sorted(zip(starts, sessions.format_routes(), strict=True)) == compute_reference_sessions(hits, 600)


def test_views_of_one_second_are_ordered_by_referrer():
    hits = [Hit("10.0.0.1", 5, "/a", f"{SITE}/b"), Hit("10.0.0.1", 5, "/b", f"{SITE}/c"), Hit("10.0.0.1", 5, "/c")]
    assert compute_routes(hits) == compute_routes(hits[::-1]) == ["/c > /b > /a"]


def test_a_reload_adds_its_time_to_the_view_before():
    hits = [Hit("10.0.0.1", 0, "/a"), Hit("10.0.0.1", 20, "/a"), Hit("10.0.0.1", 50, "/b")]
    assert sessionize_hits(hits).sessions.dwell_seconds.tolist() == [50, -1]
    assert compute_routes(hits, merge_reloads=False) == ["/a > /a > /b"]


def test_a_link_from_an_earlier_page_implies_a_step_back():
    hits = [*simulate_visit("10.0.0.1", 0, ["/list", "/one"]), Hit("10.0.0.1", 90, "/two", f"{SITE}/list")]
    sessions = sessionize_hits(hits).sessions
    assert sessions.format_routes().to_list() == ["/list > /one > /list > /two"]
    assert sessions.clicked_mask.tolist() == [True, True, False, True]
    assert sessions.inferred_mask.tolist() == [False, False, True, False]


def test_downloads_and_posts_are_actions_and_errors_are_failures():
    hits = [
        *simulate_visit("10.0.0.1", 0, ["/a", "/b"]),
        Hit("10.0.0.1", 5, "/guide.pdf", f"{SITE}/a"),
        Hit("10.0.0.1", 30, "/signup", f"{SITE}/b", status=302, method="POST"),
        Hit("10.0.0.1", 40, "/gone", f"{SITE}/b", status=404),
        Hit("10.0.0.2", 40, "/old", "https://news.example.net/item", status=404),
    ]
    sessions = sessionize_hits(hits).sessions
    events = [(event.page, event.action) for event in build_session_timeline(sessions, 0)]
    assert events == [("/a", ""), ("/guide.pdf", "download"), ("/b", ""), ("/signup", "post"), ("/gone", "failure")]
    failures = sessions.failures.sort("page").select("page", "number", "origin", "cited").rows()
    assert failures == [("/gone", 0, None, "/b"), ("/old", None, "news.example.net", "/item")]


def test_an_ipv6_visitor_is_a_network():
    hits = [Hit("2001:db8:1:2::1", 0, "/a"), Hit("2001:db8:1:2::9", 30, "/b"), Hit("2001:db8:1:3::1", 60, "/c")]
    assert compute_routes(hits) == ["/a > /b", "/c"]


def test_a_logged_user_can_be_the_visitor():
    lines = [str(Hit(*hit)) for hit in [("10.0.0.1", 0, "/in"), ("10.0.0.1", 20, "/a"), ("10.0.0.2", 40, "/b")]]
    lines[1:] = [line.replace(" - - ", " - u17 ") for line in lines[1:]]
    assert compute_routes(lines) == ["/in > /a", "/b"]
    assert compute_routes(lines, visitor="user") == ["/in > /a > /b"]


@pytest.mark.parametrize(
    ("local_time", "start"),
    [
        ("01/Jul/2026:12:00:00", "07-01 10:00"),
        ("29/Mar/2026:02:30:00", "03-29 01:30"),
        ("25/Oct/2026:02:30:00", "10-25 00:30"),
    ],
)
def test_a_time_with_no_zone_is_in_the_site_time_zone(local_time, start):
    line = f'10.0.0.1 - - [{local_time}] "GET / HTTP/1.1" 200 5\n'
    assert f"{sessionize_hits([line], zone='Europe/Paris').sessions.attributes['start'][0]:%m-%d %H:%M}" == start


@pytest.mark.parametrize(
    ("url", "referrer", "expected"),
    [
        ("/", "-", ("direct", None, None)),
        ("/", "https://www.google.co.uk/", ("search", "Google", None)),
        ("/", "android-app://com.google.android.gm/", ("email", "Gmail", None)),
        ("/", "https://t.co/x", ("social", "X", None)),
        ("/", "https://www.notgoogle.com/a", ("link", "notgoogle.com", None)),
        ("/", f"{SITE}/about", ("direct", None, None)),
        ("/", "https://mail.yandex.ru/", ("email", "Yandex Mail", None)),
        ("/", "https://yandex.ru/", ("search", "Yandex", None)),
        ("/", "https://tieba.baidu.com/", ("link", "tieba.baidu.com", None)),
        ("/?utm_source=newsletter", "-", ("email", "newsletter", None)),
        ("/?utm_source=flyer", "-", ("campaign", "flyer", None)),
        ("/?utm_source=flyer", "https://t.co/x", ("social", "flyer", None)),
        ("/?utm_source=A%2FB+test&utm_campaign=C%2B%2B%2520", "-", ("campaign", "A/B test", "C++%20")),
        ("/?utm_source=chatgpt.com", "-", ("assistant", "ChatGPT", None)),
        ("/?utm_source=google&utm_medium=cpc", "-", ("campaign", "Google", None)),
        ("/?utm_source=weekly&utm_medium=email&utm_campaign=big+sale", "-", ("email", "weekly", "big sale")),
    ],
)
def test_the_source_follows_from_the_referrer_and_the_tags(url, referrer, expected):
    sessions = sessionize_hits(simulate_visit("10.0.0.1", 0, [url], source=referrer)).sessions
    assert sessions.attributes.select("channel", "source", "campaign").row(0) == expected
