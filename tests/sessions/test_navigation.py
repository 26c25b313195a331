"""Finding the pages that were on screen."""

import random
from dataclasses import replace
from itertools import pairwise

import pytest

from tests.sessions.synthetic_traffic import (
    CHROME,
    DAY,
    FIREFOX,
    HOUR,
    PAGES,
    SITE,
    Hit,
    compute_routes,
    count_reasons,
    make_address,
    sessionize_hits,
    simulate_visit,
    simulate_visitors,
)
from webmine.core.base import scans
from webmine.core.sessions.queries import build_session_timeline

GOOGLE, CLIENT = "https://www.google.com/", "198.51.100.1"


def create_hit(second, url, page=None, client=CLIENT, **fields):
    """Return a request whose referrer is `page` on the site."""
    return Hit(client, second, url, SITE + page if page else fields.pop("referrer", "-"), **fields)


def create_landing(second, page, client=CLIENT, **fields):
    return [create_hit(second, page, client=client, **fields), create_hit(second, "/site.css", page, client)]


def create_image_hit(second, page, client=CLIENT):
    return create_hit(second, f"/images{page}.png", page, client)


def get_evidence(hits):
    return [(event.page, event.evidence) for event in build_session_timeline(sessionize_hits(hits).sessions, 0)]


def generate_site(visitor_count, create_step, seed=0):
    """Return the hits and the routes of visitors whose requests for each click come from `create_step`."""
    rng, hits, expected = random.Random(seed), [], []
    for number in range(visitor_count):
        client, second, pages = make_address(number + 1), number * 600, rng.sample(PAGES, rng.randint(1, 5))
        hits += [*create_landing(second, pages[0], client), create_image_hit(second, pages[0], client)]
        for page, next_page in pairwise(pages):
            second += rng.randint(30, 90)
            other_page = rng.choice([url for url in PAGES if url not in pages])
            hits += [replace(hit, client=client) for hit in create_step(second, page, next_page, other_page)]
            hits.append(create_image_hit(second + 1, next_page, client))
        expected.append(" > ".join(pages))
    return hits, expected


def simulate_click(second, page, next_page, _):
    return [create_hit(second, next_page, page)]


def simulate_hover_and_click(second, page, next_page, other_page):
    return [create_hit(second - 20, other_page, page), create_hit(second, next_page, page)]


@pytest.mark.parametrize(
    ("data_url", "page"),
    [
        ("/shop?_rsc=1x9", "/shop"),
        ("/shop/index.txt?_rsc=1x9", "/shop"),
        ("/_next/data/k3J/shop/mug.json?id=1", "/shop/mug"),
        ("/_next/data/k3J/index.json", "/"),
        ("/shop/__data.json?x-sveltekit-invalidated=01", "/shop"),
        ("/shop.html__data.json", "/shop.html"),
        ("/_payload.json?_b=7", "/"),
        ("/page-data/shop/mug/page-data.json", "/shop/mug"),
        ("/page-data/index/page-data.json", "/"),
        ("/shop/mug.data", "/shop/mug"),
        ("/_root.data", "/"),
        ("/shop?_data=routes%2Fshop", "/shop"),
        ("/shop/q-data.json", "/shop"),
    ],
)
def test_a_data_request_stands_for_its_page(data_url, page):
    hits = [*create_landing(0, "/start"), create_hit(20, data_url, "/start"), create_image_hit(21, page)]
    assert get_evidence(hits) == [("/start", ""), (page, "prefetch")]
    assert sessionize_hits(hits).sessions.dwell_seconds.tolist() == [20, -1]
    assert count_reasons(hits) == {"VIEW": 2, "ASSET": 2}


def test_a_page_with_no_request_is_inferred_from_what_cites_it():
    hits = [*create_landing(0, "/list"), create_hit(30, "/items/7.json", "/item"), create_hit(90, "/next", "/cached")]
    assert get_evidence(hits) == [("/list", ""), ("/item", "assets"), ("/cached", "next request"), ("/next", "")]


def test_a_marked_prefetch_counts_only_when_shown_and_from_then():
    prefetches = [create_hit(1, f"{page}?_rsc=1", "/") for page in ("/a", "/b", "/c")]
    hits = [*create_landing(0, "/"), *prefetches, create_image_hit(40, "/b")]
    assert compute_routes(hits) == ["/ > /b"]
    assert sessionize_hits(hits).sessions.dwell_seconds.tolist() == [40, -1]
    assert count_reasons(hits) == {"VIEW": 2, "ASSET": 2, "PREFETCH": 2}


def test_unmarked_prefetches_are_inferred_from_the_site():
    hits, expected = generate_site(40, simulate_hover_and_click)
    assert compute_routes(hits) == expected


def test_an_uncited_page_is_a_view_where_the_site_does_not_prefetch():
    hits, expected = generate_site(40, simulate_click)
    tabs = [
        *create_landing(HOUR * 10, "/"),
        create_hit(HOUR * 10 + 20, "/a", "/"),
        create_hit(HOUR * 10 + 24, "/b", "/"),
    ]
    assert compute_routes(hits + tabs) == [*expected, "/ > /a > / > /b"]


def test_a_site_that_starts_to_prefetch_keeps_its_earlier_views():
    before, expected_before = generate_site(40, simulate_click)
    tabs = [
        *create_landing(HOUR * 10, "/"),
        create_hit(HOUR * 10 + 20, "/a", "/"),
        create_hit(HOUR * 10 + 24, "/b", "/"),
    ]
    after, expected_after = generate_site(60, simulate_hover_and_click, seed=1)
    after = [replace(hit, second=hit.second + 5 * DAY) for hit in after]
    assert compute_routes(before + tabs + after) == [*expected_before, "/ > /a > / > /b", *expected_after]


def test_the_back_button_on_an_uncached_page_adds_no_other_view():
    hits = [*simulate_visit(CLIENT, 0, ["/a", "/b", "/c"]), create_hit(200, "/b", "/a")]
    assert compute_routes(hits) == ["/a > /b > /c > /b"]


@pytest.mark.parametrize(
    "stray_hits",
    [
        [create_hit(25, "/slow.jpg", "/a"), create_hit(40, "/slower.jpg", "/a")],
        [create_hit(second, "/ping.json", "/a") for second in (70, 130)],
        [create_hit(60, "/gone", "/b", status=404), create_hit(60, "/error.css", "/gone")],
        [create_hit(60, "/font.woff2", "/site.css")],
        [create_hit(60, "/photo.jpg", referrer="https://other.example/gallery")],
        [create_hit(17, "/logo.png", "/"), create_hit(90, "/lazy.png", "/")],
    ],
    ids=["slow assets", "background tab", "error page", "stylesheet", "hotlink", "asset subdomain"],
)
def test_a_citation_that_is_no_evidence_adds_no_view(stray_hits):
    assert compute_routes([*simulate_visit(CLIENT, 0, ["/a", "/b"]), *stray_hits]) == ["/a > /b"]


def test_a_page_logged_after_its_assets_is_one_view_with_its_source():
    hits = [create_hit(0, "/site.css", "/a"), create_hit(2, "/a", referrer=GOOGLE)]
    sessions = sessionize_hits(hits, merge_reloads=False).sessions
    assert (sessions.format_routes().to_list(), sessions.attributes["source"].to_list()) == (["/a"], ["Google"])


def test_a_tab_left_open_starts_its_next_session_at_the_click():
    hits = [*create_landing(0, "/a"), create_image_hit(3 * HOUR, "/a"), create_hit(3 * HOUR + 5, "/b", "/a")]
    assert compute_routes(hits) == ["/a", "/b"]


def test_inference_goes_on_across_midnight():
    hits = [
        *simulate_visit(CLIENT, DAY - 30, ["/a", "/b"]),
        create_hit(DAY + 40, "/c", "/a"),
        create_image_hit(DAY + 41, "/c"),
    ]
    assert compute_routes(hits) == ["/a > /b > /a > /c"]
    assert compute_routes([*create_landing(DAY - 1, "/a"), create_image_hit(DAY + 1, "/a")], merge_reloads=False) == [
        "/a"
    ]


def test_origin_only_referrers_add_no_view():
    human_hits = simulate_visitors(30)
    truncated_hits = [replace(hit, referrer=f"{SITE}/") if hit.referrer.startswith(SITE) else hit for hit in human_hits]
    assert compute_routes(truncated_hits) == compute_routes(human_hits)


@pytest.mark.parametrize("visitor_count", [1, 30])
@pytest.mark.parametrize(
    "create_requests",
    [
        lambda second: [create_hit(second + 1, "/widget", "/a"), create_hit(second + 2, "/widget.js", "/widget")],
        lambda second: [create_hit(second + 9 + n, f"/suggest?q={'tea'[: n + 1]}", "/a") for n in range(3)],
        lambda second: [create_hit(second + 10 * n, "/index.php?ping=1", "/a") for n in range(1, 5)],
        lambda second: [create_hit(second + 3, page, "/sw.js") for page in ("/offline", "/b")],
    ],
    ids=["frame", "autocomplete", "heartbeat", "service worker"],
)
def test_what_a_page_loads_by_itself_is_no_view(create_requests, visitor_count):
    hits = []
    for number in range(visitor_count):
        second = number * 600
        visitor_hits = [*create_landing(second, "/a"), *create_requests(second), create_hit(second + 60, "/c", "/a")]
        hits += [replace(hit, client=make_address(number)) for hit in visitor_hits]
    assert compute_routes(hits) == ["/a > /c"] * visitor_count


def test_a_forwarding_page_and_its_target_are_one_view():
    hits = []
    for number in range(12):
        visitor_hits = [
            create_hit(number * 60, "/", referrer=GOOGLE),
            *create_landing(number * 60 + 1, "/Home.aspx", referrer=f"{SITE}/"),
        ]
        hits += [replace(hit, client=make_address(number)) for hit in visitor_hits]
    result = sessionize_hits(hits)
    assert result.sessions.format_routes().to_list() == ["/Home.aspx"] * 12
    assert set(result.sessions.attributes["source"]) == {"Google"}
    assert count_reasons(hits) == {"FORWARD": 12, "VIEW": 12, "ASSET": 12}


def test_the_prefetch_proxy_counts_only_where_a_visitor_shows_the_page():
    fetches = [create_hit(0, page, client="72.14.201.9", referrer=GOOGLE) for page in ("/used", "/unused")]
    hits = [*fetches, create_hit(25, "/site.css", "/used"), create_hit(60, "/next", "/used")]
    sessions = sessionize_hits(hits).sessions
    assert (sessions.format_routes().to_list(), sessions.attributes["source"].to_list()) == (
        ["/used > /next"],
        ["Google"],
    )
    assert sessions.dwell_seconds.tolist() == [35, -1]


def test_a_session_goes_on_at_a_new_address_if_the_match_is_unambiguous():
    before, after = (
        simulate_visit("10.0.0.1", 0, ["/a", "/b"]),
        [create_hit(80, "/c", "/b"), create_image_hit(81, "/c")],
    )
    assert compute_routes(before + after) == ["/a > /b > /c"]
    assert compute_routes(before + simulate_visit("10.0.0.2", 30, ["/b"]) + after) == ["/a > /b", "/b", "/c"]
    assert compute_routes(before + [replace(hit, agent=FIREFOX) for hit in after]) == ["/a > /b", "/c"]
    assert compute_routes([*before, *after, create_hit(99, "/d", "/b", "10.0.0.1")]) == ["/a > /b > /d", "/c"]


def test_a_cdn_that_sends_each_request_from_another_address_keeps_sessions_whole():
    hits, expected = generate_site(20, simulate_click)
    assert (
        compute_routes([replace(hit, client=make_address(1000 + index)) for index, hit in enumerate(hits)]) == expected
    )


def test_the_assets_of_an_error_page_behind_a_cdn_are_no_view():
    hits, expected = generate_site(20, simulate_click)
    error, *assets = create_landing(9000, "/missing", referrer=GOOGLE)
    hits += [replace(error, status=404), *assets]
    assert (
        compute_routes([replace(hit, client=make_address(1000 + index)) for index, hit in enumerate(hits)]) == expected
    )


def test_equal_requests_from_two_addresses_are_linked_alike_under_every_site_key():
    hits = [
        *simulate_visit("10.0.0.1", 0, ["/earlier"]),
        *(Hit(client, 100, "/a") for client in ("10.0.0.1", "10.0.0.2")),
        *simulate_visit("10.0.0.3", 100, ["/a", "/b"])[1:],
    ]
    results = (sessionize_hits(hits, site_key=bytes([number])) for number in range(8))
    assert len({frozenset(result.sessions.format_routes()) for result in results}) == 1


def test_humans_who_share_an_address_and_an_agent_get_their_own_sessions():
    first = [*create_landing(0, "/a"), create_hit(30, "/b", "/a"), create_hit(90, "/c", "/b")]
    second = [*create_landing(40, "/x", referrer=GOOGLE), create_hit(70, "/y", "/x")]
    assert compute_routes(first + second) == ["/a > /b > /c", "/x > /y"]
    cached_arrival = [create_hit(40, "/x", referrer=GOOGLE)]
    assert compute_routes(first[:3] + cached_arrival) == ["/a > /b > /x"]


def test_a_proxy_in_front_of_many_browsers_keeps_a_session_for_each():
    hits = []
    for number in range(200):
        hits += [
            *create_landing(number * 5, f"/in{number}"),
            create_hit(number * 5 + 30, f"/out{number}", f"/in{number}"),
        ]
    assert compute_routes(hits) == [f"/in{number} > /out{number}" for number in range(200)]


@pytest.mark.parametrize("status", [204, 404])
def test_the_script_reports_the_only_views_of_its_session(status):
    def create_beacon(second, url):
        return create_hit(second, f"/_webmine/view{url}", url.partition("?")[0], method="POST", status=status)

    hits = [
        *create_landing(0, "/a"),
        create_beacon(0, "/a?utm_x=1&webmine_from=www.google.com"),
        create_beacon(1, "/a"),
    ]
    hits += [create_hit(5, "/hovered", "/a"), create_beacon(30, "/b"), create_beacon(50, "/a?webmine_back=1")]
    sessions = sessionize_hits(hits).sessions
    assert (sessions.format_routes().to_list(), sessions.attributes["source"].to_list()) == (
        ["/a > /b > /a"],
        ["Google"],
    )
    assert (sessions.clicked_mask.tolist(), sessions.inferred_mask.any()) == ([True, True, False], False)
    assert (len(sessions.actions), len(sessions.failures)) == (0, 0)
    assert count_reasons(hits) == {"VIEW": 4, "SCRIPTED": 2, "ASSET": 1}


def test_a_log_with_no_referrer_field_has_the_channel_not_logged():
    lines = [
        str(hit).partition(' "-"')[0] + "\n" for hit in (create_hit(0, "/a"), create_hit(DAY, "/a?utm_campaign=x"))
    ]
    assert sessionize_hits([*lines, create_hit(2 * DAY, "/a")]).sessions.attributes["channel"].to_list() == [
        "not logged",
        "campaign",
        "direct",
    ]


def generate_random_hits(seed):
    """Requests of every role with colliding times, addresses and referrers."""
    rng, pages = random.Random(seed), PAGES[:5]
    urls = [*pages, *pages, "/a.css", "/b.png", "/favicon.ico", "/x.json", "/a.pdf", "/about?_rsc=1", "/?q=1"]
    referrers = [*(SITE + page for page in pages), "-", GOOGLE]
    return [
        Hit(
            make_address(rng.randrange(25)),
            DAY - 300 + rng.choice([0, 4000]) + rng.randrange(200) * rng.choice([1, 3]),
            rng.choice(urls),
            rng.choice(referrers),
            rng.choice([CHROME, FIREFOX]),
            rng.choice([200] * 8 + [304, 404]),
        )
        for _ in range(900)
    ]


def summarize_sessions(hits):
    result = sessionize_hits(hits, by_behaviour=False)
    sessions = result.sessions
    arrays = (sessions.dwell_seconds.tolist(), sessions.evidence.tolist(), sessions.clicked_mask.tolist())
    return (
        sessions.format_routes().to_list(),
        arrays,
        sessions.attributes.rows(),
        sorted(result.requests["reason"].value_counts().rows()),
    )


@pytest.mark.parametrize("seed", range(4))
def test_sessions_do_not_depend_on_the_order_of_lines(seed):
    hits = generate_random_hits(seed)
    expected = summarize_sessions(hits)
    assert set(expected[1][1]) >= {0, 4, 5}
    assert summarize_sessions(random.Random(seed).sample(hits, len(hits))) == expected


def test_compiled_scans_equal_interpreted_ones(monkeypatch):
    logs = [
        generate_random_hits(9),
        generate_site(40, simulate_hover_and_click)[0] + create_landing(20, "/x", make_address(1)),
    ]
    monkeypatch.setattr(scans, "MIN_COMPILED_ROWS", 10**9)
    expected = [summarize_sessions(hits) for hits in logs]
    with scans.compile_all_scans():
        assert [summarize_sessions(hits) for hits in logs] == expected
