"""Deciding which URLs are pages, and naming them."""

from dataclasses import replace

import pytest

from tests.sessions.synthetic_traffic import (
    CHROME,
    FIREFOX,
    HOUR,
    SITE,
    Hit,
    compute_routes,
    count_reasons,
    make_address,
    sessionize_hits,
    simulate_visit,
    simulate_visitors,
)
from webmine.core.base.errors import UserError
from webmine.core.classification.rules import Rules
from webmine.core.sessions.suggestions import suggest_rules


def compute_page_names(urls, **rules):
    return compute_routes([Hit(make_address(number), number, url) for number, url in enumerate(urls)], **rules)


def test_a_page_is_named_by_its_most_viewed_url_variant():
    assert set(compute_page_names(["/docs", "/docs/", "/docs/", "/docs/index.html", "//docs/"])) == {"/docs/"}
    assert compute_page_names(["/docs", "/docs/"], merge_index=False) == ["/docs", "/docs/"]


def test_escapes_are_decoded_unless_that_changes_the_meaning():
    urls = ["/caf%C3%A9", r"/caf\xC3\xA9", "/a%20b", "/a%2Fb", "/%FF", "/%E2%80%AEx"]
    assert compute_page_names(urls) == ["/café", "/café", "/a%20b", "/a%2Fb", "/%FF", "/%E2%80%AEx"]


def test_only_page_parameters_are_part_of_the_name():
    urls = ["/?utm_source=x&p=7", "/shoes?p=2", "/w/index.php?title=Cat&oldid=4", "/index.php?view=a&option=b"]
    assert compute_page_names(urls) == ["/?p=7", "/shoes", "/w/index.php?title=Cat", "/index.php?option=b&view=a"]
    assert compute_page_names(["/popup.php?choix=3", "/x?choix=3"], parameters=("/popup.php?choix",)) == [
        "/popup.php?choix=3",
        "/x",
    ]


def test_groups_and_aliases():
    urls = ["/product/1", "/product/2/", "/product/", "/home.html", "/a.b"]
    page_names = compute_page_names(urls, groups=("/product/*", "/a?b"), aliases=("/home.html = /",))
    assert page_names == ["/product/*", "/product/*", "/product/", "/", "/a.b"]


def test_the_host_is_in_the_name_only_where_there_are_several():
    lines = [
        f"{host} {Hit(make_address(n), n, '/a')}" for n, host in enumerate(["example.org", "www.example.org", "b.org"])
    ]
    assert compute_routes(lines[:2]) == compute_routes(lines[1:], host_in_name="never") == ["/a", "/a"]
    assert compute_routes(lines) == ["example.org/a", "example.org/a", "b.org/a"]


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        *[(url, "CALL") for url in ("/feed/", "/a/feed/atom", "/?feed=rss2", "/wp-json/wp/v2/posts", "/a.json")],
        *[(url, "ASSET") for url in ("/a.PNG?v=2", "/w/load.php", "/favicon.ico", "/sitemap.xml")],
        *[(url, "VIEW") for url in ("/tag/rss", "/docs/api/keys", "/favicon-maker", "/feeding", "/v1.2", "/health")],
        ("/a.pdf", "DOWNLOAD"),
        ("/a?_rsc=1x", "PREFETCH"),
    ],
)
def test_a_url_is_classified_by_its_text(url, reason):
    assert count_reasons([Hit("10.0.0.1", 0, url)]) == {reason: 1}


def test_rules_override_the_url_kind():
    urls = ["/widget/1", "/node.js", "/private/a", "/a"]
    rules = {"not_pages": ("/widget/*",), "always_pages": ("/node.js",), "excluded_paths": ("/private/*",)}
    assert compute_page_names(urls, **rules) == ["/node.js", "/a"]


def test_an_excluded_address_is_excluded():
    assert compute_page_names(["/a", "/b"], excluded_addresses=(make_address(0),)) == ["/b"]


def add_page_requests(hits, create_requests):
    """Return `hits` and the result of `create_requests(hit)` for each page among them."""
    return hits + [request for hit in hits if "." not in hit.url for request in create_requests(hit)]


@pytest.mark.parametrize("assets", [True, False])
def test_images_and_calls_with_no_extension_are_found_by_behaviour(assets):
    def create_embedded_requests(hit):
        urls = [f"/image/{hit.second % 97 + n}/200x200" for n in range(40)] + ["/api/basket"]
        return [Hit(hit.client, hit.second + n // 20, url, SITE + hit.url) for n, url in enumerate(urls)]

    human_hits = simulate_visitors(30, assets=lambda second: assets)
    assert compute_routes(add_page_requests(human_hits, create_embedded_requests)) == compute_routes(human_hits)


def test_a_page_that_polls_keeps_its_visitor():
    def create_polls(hit):
        return [Hit(hit.client, hit.second + 30 * n, f"/status?_={10**12 + n}", SITE + hit.url) for n in range(1, 30)]

    human_hits = [hit for number in range(5) for hit in simulate_visit(make_address(number), number * HOUR, ["/live"])]
    assert compute_routes(add_page_requests(human_hits, create_polls)) == ["/live"] * 5


def test_unmarked_prefetches_of_one_family_are_not_views():
    human_hits = simulate_visitors(60) + simulate_visitors(30, seed=1, first_address=100, agent=FIREFOX)

    def create_prefetches(hit):
        return [Hit(hit.client, hit.second + 6, f"/next{hit.url}", SITE + hit.url, hit.agent)] * (hit.agent != CHROME)

    assert compute_routes(add_page_requests(human_hits, create_prefetches)) == compute_routes(human_hits)


def test_quick_clicks_in_every_family_are_views():
    hits = [
        hit
        for number in range(60)
        for hit in simulate_visit(
            make_address(number), number * 60, ["/a", "/b"], (4,), False, agent=(CHROME, FIREFOX)[number % 2]
        )
    ]
    assert compute_routes(hits) == ["/a > /b"] * 60


def test_suggestions_are_made_until_they_are_applied():
    hits = []
    for number in range(48):
        client, second = make_address(number), number * 600
        hits += [Hit(client, second, ("/", "/home.html")[number % 2], size=7280)]
        hits += [Hit(client, second + 20, f"/popup.php?choix={number % 6}&q=w{number % 4}", size=number)]
        hits += [Hit(client, second + 50, f"/item/{number}", size=100 + number)]
    suggestions = suggest_rules(sessionize_hits(hits))
    expected = [("parameters", "/popup.php?choix"), ("aliases", "/home.html = /"), ("groups", "/item/*")]
    assert [(suggestion.setting, suggestion.line) for suggestion in suggestions] == expected
    rules = Rules()
    for suggestion in suggestions:
        rules = suggestion.apply_to(rules)
    assert compute_routes(hits, **vars(rules))[1] == "/ > /popup.php?choix=1 > /item/*"
    assert suggest_rules(sessionize_hits(hits, **vars(rules))) == []


@pytest.mark.parametrize(
    "values", [{"zone": "Mars/Base"}, {"aliases": "/a"}, {"excluded_addresses": "x"}, {"groups": "/a*\n" * 1001}]
)
def test_invalid_rules_are_rejected(values):
    with pytest.raises(UserError):
        Rules.from_mapping(values)


@pytest.mark.parametrize("setting", ["not_pages", "excluded_paths"])
@pytest.mark.parametrize(
    "line", ["/frame", "/frame/index.html", "/frame/*", "https://example.org/frame/?utm_source=x#top"]
)
def test_a_rule_removes_every_spelling_of_a_page(setting, line):
    hits = simulate_visit(
        "10.0.0.1", 0, ["/", "/frame", "/a", "/frame/", "/frames", "//frame/index.html?v=2"], assets=False
    )
    hits = [replace(hit, referrer="-") for hit in hits]
    assert compute_routes(hits, **{setting: (line, "/?preview=1")}) == ["/ > /a > /frames"]


def test_groups_and_aliases_accept_full_urls():
    hits = simulate_visit("10.0.0.1", 0, ["/caf%C3%A9", "/docs/start"])
    alias, group = "https://example.org/caf%C3%A9/ = https://example.org/cafe", "https://www.example.org/docs/*"
    assert compute_routes(hits, aliases=(alias,), groups=(group,)) == [f"/cafe > {group}"]
