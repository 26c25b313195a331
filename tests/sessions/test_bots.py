"""Detecting bots and staff by their behaviour."""

import random
from dataclasses import replace

import pytest

from tests.sessions.synthetic_traffic import (
    CHROME,
    DAY,
    FIREFOX,
    GOOGLEBOT,
    HOUR,
    PAGES,
    SITE,
    Hit,
    compute_routes,
    count_reasons,
    make_address,
    sessionize_hits,
    shift_hits,
    simulate_visit,
    simulate_visitors,
)

BOT, NOON = "203.0.113.9", 12 * HOUR
HUMANS = simulate_visitors(40)


def create_fetches(urls, gaps=(13, 47, 29), client=BOT, **fields):
    hits, second = [], NOON
    for step, url in enumerate(urls):
        hits.append(Hit(client, second, url, **fields))
        second += gaps[step % len(gaps)]
    return hits


BOTS = {
    "PROBING": simulate_visit(BOT, NOON, ["/"])
    + create_fetches(["/.env", "/.git/config", "/wp-login.php"], status=404),
    "ROBOTS": create_fetches(["/robots.txt", "/", "/about"]),
    "PACE": simulate_visit(BOT, NOON, [f"/p{n}" for n in range(40)], gaps=(1,)),
    "LENGTH": simulate_visit(BOT, 0, [f"/p{n}" for n in range(1000)]),
    "REGULAR": create_fetches(["/"] * 30, gaps=(300, 301)),
    "FORGED": create_fetches(
        [*PAGES[:3], "/a.css", "/b.css", "/c.js"], referrer="http://www.google.com/url?url=example.org"
    ),
    "ODD_AGENT": create_fetches(["/", "/about"], agent="-"),
    "SPAM": [
        hit for n in range(6) for hit in create_fetches(PAGES[:2], client=f"203.0.113.{n}", referrer="http://ad.test/")
    ],
    "HERD": [hit for n in range(12) for hit in create_fetches(PAGES[:2], client=f"203.0.113.{n}", agent=FIREFOX)],
    "NO_ASSETS": create_fetches(PAGES),
}


@pytest.mark.parametrize("reason", BOTS)
def test_each_signal_excludes_only_its_bot(reason):
    assert count_reasons(HUMANS + BOTS[reason]) == {**count_reasons(HUMANS), reason: len(BOTS[reason])}


def test_weak_signals_count_with_the_lack_of_assets():
    visit = simulate_visit(BOT, NOON, ["/", "/about"], assets=False)
    assert count_reasons([*HUMANS, *visit, Hit(BOT, 5, "/", agent=GOOGLEBOT)])["NEIGHBOUR"] == 2
    assert count_reasons([*HUMANS, *visit, Hit(BOT, NOON - 3 * DAY, "/robots.txt")])["KNOWN"] == 2


@pytest.mark.parametrize(
    "human_hits",
    [
        simulate_visit(BOT, NOON, PAGES, assets=False),
        simulate_visit(BOT, NOON, PAGES * 5, gaps=(60,)),
        simulate_visit(BOT, DAY - 10, ["/", "/about"], assets=False),
        [*simulate_visit(BOT, NOON, ["/"]), Hit(BOT, NOON + 9, "/robots.txt")],
        simulate_visit(BOT, NOON, ["/"]) + create_fetches(["/admin"], status=404),
        simulate_visit(BOT, NOON, ["/"], agent="-"),
        [Hit(BOT, NOON, "/", status=304)],
        simulate_visit(BOT, NOON, ["/"]) + [Hit(BOT, NOON + 20 + n, f"/p{n}", SITE + "/") for n in range(10)],
    ],
    ids=["cached", "steady", "midnight", "extension", "curious", "private", "revalidates", "tabs"],
)
def test_unusual_humans_are_not_excluded(human_hits):
    assert len(compute_routes(HUMANS + human_hits)) == 41


@pytest.mark.parametrize("move_time", [3 * DAY, 3 * DAY + NOON, 4 * DAY - 2 * HOUR])
@pytest.mark.parametrize("moves_to_cdn", [True, False])
def test_a_site_that_moves_its_assets_keeps_its_humans(move_time, moves_to_cdn):
    hits = simulate_visitors(600, days=7, assets=lambda second: (second < move_time) == moves_to_cdn)
    assert compute_routes(hits) == compute_routes(simulate_visitors(600, days=7))


def test_a_site_that_moves_most_assets_keeps_its_humans():
    hits = simulate_visitors(400, days=2, assets=lambda second: second % 4 == 0)
    assert len(compute_routes(hits)) == 400


def test_returning_visitors_have_their_assets_cached():
    returning_hits = shift_hits(simulate_visitors(40, seed=5, assets=lambda second: False), 20 * DAY)
    new_visitor_hits = shift_hits(simulate_visitors(40, seed=6, first_address=100), 20 * DAY)
    assert len(compute_routes(HUMANS + returning_hits + new_visitor_hits)) == 120


def test_a_log_with_no_assets_keeps_its_single_pages():
    assert len(compute_routes(simulate_visitors(100, assets=lambda second: False))) == 100


def test_a_proxy_is_not_classified_as_one_busy_bot():
    hits = [replace(hit, client=BOT, agent=f"{CHROME} v{hit.client[-1]}") for hit in simulate_visitors(6000)]
    assert set(count_reasons(hits)) == {"VIEW", "ASSET"}


def test_staff_are_excluded_on_other_days_too():
    editor = simulate_visit(BOT, NOON, ["/wp-admin/edit.php"]) + simulate_visit(BOT, 5 * DAY, ["/", "/about"])
    assert count_reasons(HUMANS + editor)["STAFF"] == 3
    assert "STAFF" not in count_reasons(
        [hit for n in range(40) for hit in simulate_visit(make_address(n), n, ["/admin/guide"])]
    )


def test_rules_override_the_classification():
    hits = HUMANS + BOTS["NO_ASSETS"] + create_fetches(["/"], client="203.0.113.1", agent="curl/8.5.0")
    visitor = sessionize_hits(hits).requests.filter(reason="NO_ASSETS")["visitor"][0]
    assert len(compute_routes(hits, people=(f"{visitor:016x}", "CURL/"))) == 42
    assert len(compute_routes(hits, by_behaviour=False)) == 41
    assert count_reasons(HUMANS, programs=("Chrome/141",)) == {"NAMED": len(HUMANS)}


def test_a_scanner_is_detected_where_every_path_answers_200():
    without_assets = simulate_visitors(40, assets=lambda second: False)
    assert count_reasons(without_assets + create_fetches(["/.env", "/.git/config"]))["PROBING"] == 2


def test_a_mail_gateway_that_renders_links_is_detected():
    gateway = [hit for number, page in enumerate(PAGES[:5]) for hit in simulate_visit(BOT, NOON + number // 2, [page])]
    assert count_reasons(HUMANS + gateway)["PACE"] == len(gateway)


@pytest.mark.parametrize("source", ["-", "https://www.google.com/", f"{SITE}/"])
@pytest.mark.parametrize("page_count", [1, 3])
def test_a_swarm_without_assets_is_detected_whatever_it_sends(source, page_count):
    rng, swarm = random.Random(1), []
    for number in range(400):
        agent = CHROME.replace("141", str(rng.randint(125, 141)))
        pages = rng.sample(PAGES, page_count)
        swarm += simulate_visit(
            make_address(5000 + number), rng.randrange(DAY - HOUR), pages, assets=False, source=source, agent=agent
        )
    routes = compute_routes(HUMANS + swarm)
    assert len(compute_routes(HUMANS)) == 40 <= len(routes) <= 41


def test_a_swarm_of_old_browsers_that_load_assets_is_detected():
    agent = CHROME.replace("141", "120")
    swarm = [
        hit
        for number in range(400)
        for hit in simulate_visit(make_address(5000 + number), number * 200, ["/"], agent=agent)
    ]
    assert compute_routes(HUMANS + swarm) == compute_routes(HUMANS)


def test_a_browser_of_2014_makes_no_session_unless_the_audience_has_such_browsers():
    agent = "Mozilla/5.0 (Windows NT 6.1; rv:29.0) Gecko/20100101 Firefox/29.0"
    assert compute_routes(HUMANS + simulate_visit(BOT, NOON, ["/"], agent=agent)) == compute_routes(HUMANS)
    assert len(compute_routes(simulate_visitors(40, agent=agent))) == 40


def test_a_visit_with_weak_evidence_is_unverified():
    sessions = sessionize_hits(HUMANS + simulate_visit(BOT, NOON, ["/x", "/y"], assets=False)).sessions
    assert sessions.take(sessions.attributes["unverified"].to_numpy()).format_routes().to_list() == ["/x > /y"]


@pytest.mark.parametrize("is_cached", [False, True])
def test_a_classroom_keeps_all_its_views(is_cached):
    rng, hits = random.Random(1), []
    for number in range(25):
        second, pages = NOON + number // 3, ["/", *rng.sample(PAGES[1:], 2)]
        hits += simulate_visit(BOT, second, pages, (rng.randint(8, 15), rng.randint(8, 15)), assets=False)
        if number == 0 or not is_cached:
            hits.append(Hit(BOT, second, "/class.css", f"{SITE}/"))
    counts = count_reasons(HUMANS + hits)
    assert (set(counts), counts["VIEW"] - count_reasons(HUMANS)["VIEW"]) == ({"VIEW", "ASSET"}, 75)


def test_staff_behind_a_proxy_do_not_remove_those_who_share_their_agent():
    proxied_hits = [replace(hit, client=BOT) for hit in HUMANS]
    editor = simulate_visit(BOT, NOON, ["/wp-admin/edit.php"])
    assert count_reasons(proxied_hits + editor) == {
        **count_reasons(proxied_hits),
        "STAFF": 1,
        "ASSET": count_reasons(proxied_hits)["ASSET"] + 1,
    }
