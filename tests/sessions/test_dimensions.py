"""Browsers, systems, countries and search terms, from log lines to tables and filters."""

import json
from dataclasses import replace

import pytest

from tests.sessions.synthetic_traffic import (
    CHROME,
    FIREFOX,
    HOUR,
    make_address,
    read_stored_requests,
    sessionize_hits,
    simulate_visit,
)
from webmine.core.segments.segment import NO_VALUE, Segment
from webmine.core.sessions.queries import add_route_column, build_session_rows
from webmine.core.traffic.sources import build_source_table

IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) "
AGENTS = {
    CHROME: ("Chrome", "Windows"),
    f"{CHROME} Edg/141.0.0.0": ("Edge", "Windows"),
    FIREFOX: ("Firefox", "Linux"),
    "Mozilla/5.0 (X11; Ubuntu; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0": ("Firefox", "Linux"),
    f"{IPHONE}Version/18.5 Mobile/15E148 Safari/604.1": ("Safari", "iOS"),
    f"{IPHONE}CriOS/141.0.7390.41 Mobile/15E148 Safari/604.1": ("Chrome", "iOS"),
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 10.15; rv:140.0) Gecko/20100101 Firefox/140.0": ("Firefox", "macOS"),
}


def count_sessions(sessions, dimension):
    table = build_source_table(sessions, dimension)
    return dict(zip(table[:, 0], table["sessions"], strict=True))


def test_browsers_and_systems_are_named_and_filtered():
    visits = (
        simulate_visit(make_address(index), index * HOUR, ["/a"], agent=agent) for index, agent in enumerate(AGENTS)
    )
    sessions = sessionize_hits([hit for visit in visits for hit in visit]).sessions
    assert sessions.attributes.select("browser", "system").rows() == list(AGENTS.values())
    assert count_sessions(sessions, "browsers") == {"Firefox": 3, "Chrome": 2, "Edge": 1, "Safari": 1}
    assert Segment(browser="Chrome", system="iOS").compute_mask(sessions).nonzero()[0].tolist() == [5]


def test_a_public_address_has_a_country_and_a_proxy_has_none():
    addresses = ["193.0.6.139", "2001:200:dff:fff1::1", "10.0.0.1", "172.70.1.1"]  # RIPE NCC, WIDE, private, Cloudflare
    visits = (simulate_visit(address, index * HOUR, ["/a"]) for index, address in enumerate(addresses))
    sessions = sessionize_hits([hit for visit in visits for hit in visit]).sessions
    rows = build_source_table(sessions, "countries").select("country", "country_name", "sessions").rows()
    assert rows == [(None, None, 2), ("JP", "Japan", 1), ("NL", "Netherlands", 1)]
    assert Segment(country="nl").compute_mask(sessions).tolist() == [True, False, False, False]
    assert Segment(country=NO_VALUE).compute_mask(sessions).tolist() == [False, False, True, True]


@pytest.mark.parametrize(("address", "expected"), [("193.0.6.139", "NL"), ("10.0.0.1", None)])
def test_a_landing_that_a_proxy_prefetched_has_the_country_of_its_visitor(address, expected):
    landing, *later_hits = simulate_visit(address, HOUR, ["/a", "/b"], source="https://www.google.com/")
    sessions = sessionize_hits([replace(landing, client="72.14.201.9"), *later_hits]).sessions
    assert (sessions.format_routes().to_list(), sessions.attributes["country"].to_list()) == (["/a > /b"], [expected])


CLOUDFLARE_RECORD = {"ClientIP": "193.0.6.139", "ClientRequestURI": "/", "EdgeStartTimestamp": 1792884617000000000}
NGINX_RECORD = {"remote_addr": "193.0.6.139", "request": "GET / HTTP/1.1", "time_iso8601": "2026-10-24T23:30:17+00:00"}
CLOUDFRONT_HEADER = "#Version: 1.0\n#Fields: date time x-edge-location c-ip cs-uri-stem sc-status c-country\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (json.dumps(CLOUDFLARE_RECORD | {"ClientCountry": "de"}), "DE"),
        (json.dumps(CLOUDFLARE_RECORD | {"ClientCountry": "xx"}), "NL"),
        (json.dumps(NGINX_RECORD | {"http_cf_ipcountry": "FR"}), "FR"),
        (json.dumps(NGINX_RECORD | {"country": "<script>"}), "NL"),
        (CLOUDFRONT_HEADER + "2026-10-24\t23:30:17\tFRA56-P1\t193.0.6.139\t/\t200\tBR", "BR"),
    ],
)
def test_a_valid_logged_country_takes_precedence(tmp_path, text, expected):
    (tmp_path / "access.log").write_text(text + "\n")
    assert read_stored_requests(tmp_path / "access.log")["country"].to_list() == [expected]


def test_only_terms_that_five_visitors_share_are_shown():
    hits = []
    for index in range(6):
        source = ("https://www.google.com/search?q=Blue+Tea", "https://search.yahoo.com/search?p=blue%20tea")[index % 2]
        pages = ["/", "/search?q=caf%C3%A9", "/search?q=CAF%C3%89&page=2", "/?s=ada%40example.org", "/?q=node/7"]
        pages += ["/search?q=c%2B%2B+book"]
        pages += ["/search?q=rare+disease"] * (index < 4)
        hits += simulate_visit(make_address(index), index * HOUR, pages, source=source)
        hits += simulate_visit(make_address(100), index * HOUR, ["/", "/search?q=my+own+name"])
        hits += simulate_visit(make_address(200 + index), index * HOUR, ["/"], source="https://example.net/?q=intranet")
    sessions = sessionize_hits(hits).sessions
    assert len(sessions) == 18
    assert count_sessions(sessions, "search-terms") == {"blue tea": 6}
    assert count_sessions(sessions, "site-searches") == {"café": 6, "c++ book": 6}
    assert Segment(search_term="Blue Tea", site_search="café").compute_mask(sessions).sum() == 6
    assert not Segment(site_search="rare disease").compute_mask(sessions).any()
    assert "rare" not in add_route_column(sessions, build_session_rows(sessions)).write_csv()
