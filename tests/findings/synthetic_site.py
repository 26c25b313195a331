"""A synthetic site with stationary traffic and no findings, and functions that plant each kind of finding in it.

It has the usual sources of false positives: list pages that visitors return to, a checkout with a last page, a menu
with short dwell times, frequent visitors, and background requests for missing URLs.
"""

import random
from dataclasses import dataclass, field

import polars as pl

from tests.sessions.synthetic_traffic import DAY, HOUR, SITE, START, Hit, make_address
from webmine.core.sessions.dataset import Sessions

CATEGORIES = {
    category: [f"/{category}/item-{number}" for number in range(12)] for category in ("books", "maps", "games")
}
TOPICS = [f"/help/topic-{number}" for number in range(15)]
CHECKOUT = ["/cart", "/address", "/pay", "/order"]
DETOUR = ["/", "/about", "/about/visit", "/hours"]
LOOP = ["/plans", "/plans/compare"]
DEAD_END = "/maps/item-2"
BROKEN_LINK = ["/games/", "/games/retired"]
EXTERNAL_REFERRER = "https://forum.example.net/thread/7"
ASSET = "/static/gallery.js"
NEW_ROUTE = ["/festival", "/festival/programme", "/festival/tickets"]


@dataclass
class Visit:
    visitor: int
    second: int
    pages: list[str]
    dwell_seconds: list[int]
    errors: list[tuple[str, str]] = field(default_factory=list)  # referrer and URL


def sample_dwell_seconds(rng, page):
    return rng.randint(2, 6) if page == "/help/" else 4 + min(900, int(rng.lognormvariate(3.2, 1.0)))


def sample_route(rng):
    pages = ["/"] if rng.random() < 0.4 else []
    if rng.random() < 0.15:
        return [*pages, "/help/", rng.choice(TOPICS)]
    category = rng.choice(list(CATEGORIES))
    while True:
        pages += [f"/{category}/", *rng.choices(CATEGORIES[category], [1 / rank for rank in range(1, 13)])]
        draw = rng.random()
        if draw < 0.3:
            return pages
        if draw < 0.45:
            return pages + CHECKOUT[: rng.choices([1, 2, 3, 4], [15, 10, 10, 65])[0]]


def generate_visit(rng, visitor, pages, days):
    second = rng.randrange(days.start * DAY, days.stop * DAY - 2 * HOUR)
    background_errors = [(SITE + page, f"/old/{rng.randrange(40)}") for page in pages if rng.random() < 0.02]
    return Visit(visitor, second, pages, [sample_dwell_seconds(rng, page) for page in pages], background_errors)


def generate_visits(visit_count, seed=0, days=range(28), plant=(), share=0.04):
    """Each kind of finding in `plant` affects about `share` of the visits."""
    rng = random.Random(seed)
    visits = [generate_visit(rng, number, sample_route(rng), days) for number in range(visit_count)]
    for kind in plant:
        PLANTERS[kind](rng, visits, round(visit_count * share), days)
    return sorted(visits, key=lambda visit: visit.second)


def add_visits(rng, visits, visit_count, days, make_route):
    new_visits = [generate_visit(rng, len(visits) + number, make_route(), days) for number in range(visit_count)]
    visits += new_visits
    return new_visits


def plant_shortcut(rng, visits, visit_count, days):
    for visit in add_visits(rng, visits, visit_count, days, lambda: list(DETOUR)):
        visit.dwell_seconds[1:3] = rng.randint(2, 7), rng.randint(2, 7)


def plant_loop(rng, visits, visit_count, days):
    add_visits(rng, visits, visit_count, days, lambda: ["/", *(LOOP * 4)[: rng.randint(3, 8)], *sample_route(rng)[-1:]])


def plant_dead_end(rng, visits, visit_count, days):
    for visit in visits:
        if DEAD_END in visit.pages and rng.random() < 0.85:
            del visit.pages[visit.pages.index(DEAD_END) + 1 :]


def make_failure_planter(page, missing_url):
    def plant_failures(rng, visits, visit_count, days):
        for visit in rng.sample([visit for visit in visits if page in visit.pages], visit_count):
            visit.errors.append((SITE + page, missing_url))

    return plant_failures


def plant_external_link(rng, visits, visit_count, days):
    for visit in add_visits(rng, visits, visit_count, days, list):
        visit.errors = [(EXTERNAL_REFERRER, "/spring-sale")]


def plant_profile_change(rng, visits, visit_count, days):
    add_visits(rng, visits, 2 * visit_count, days[len(days) // 2 :], lambda: list(NEW_ROUTE))


PLANTERS = {
    "shortcut": plant_shortcut,
    "loop": plant_loop,
    "dead_end": plant_dead_end,
    "broken_link": make_failure_planter(*BROKEN_LINK),
    "external_link": plant_external_link,
    "missing_asset": make_failure_planter("/books/", ASSET),
    "profile_change": plant_profile_change,
}


def generate_visits_with_route(visit_count, seed, share, days=range(28), regular_count=0):
    """Each visit takes NEW_ROUTE with probability `share`.

    With `regular_count`, a tenth of the visits are by that many regular visitors, each with a fixed route.
    """
    rng = random.Random(seed)
    regular_routes = [sample_route(rng) for _ in range(regular_count)]
    visits = []
    for number in range(visit_count):
        visitor, pages = seed * 10**6 + number, list(NEW_ROUTE) if rng.random() < share else sample_route(rng)
        if regular_routes and rng.random() < 0.1:
            regular_index = rng.randrange(regular_count)
            visitor, pages = seed * 10**6 + visit_count + regular_index, regular_routes[regular_index]
        visits.append(generate_visit(rng, visitor, pages, days))
    return sorted(visits, key=lambda visit: visit.second)


def build_sessions(visits):
    """Convert `visits` directly to Sessions, omitting their errors."""
    start_times = [int(START.timestamp()) + visit.second for visit in visits]
    dwell_seconds = [visit.dwell_seconds[: len(visit.pages) - 1] for visit in visits]
    sessions = Sessions.from_routes([visit.pages for visit in visits], dwell_seconds, start_times)
    sessions.attributes.replace_column(2, pl.Series("visitor", [visit.visitor for visit in visits], pl.UInt64))
    return sessions


def build_hits(visits, with_assets=True):
    hits = []
    for visit in visits:
        client, second, referrer = make_address(visit.visitor % 2**24), visit.second, "-"
        view_times = {}
        for page, seconds in zip(visit.pages, visit.dwell_seconds, strict=False):
            hits.append(Hit(client, second, page, referrer))
            referrer = SITE + page
            view_times[referrer] = second
            if with_assets:
                hits.append(Hit(client, second + 1, "/static/site.css", referrer))
            second += seconds
        for error_referrer, missing_url in visit.errors:
            if error_referrer in view_times or not visit.pages:
                hits.append(
                    Hit(client, view_times.get(error_referrer, second) + 2, missing_url, error_referrer, status=404)
                )
    return hits
