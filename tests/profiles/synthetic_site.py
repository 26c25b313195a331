"""A generator of small sites with known profiles."""

import random
import time
from typing import NamedTuple

import numpy as np

from webmine.core.sessions.dataset import Sessions

START_TIME = 1_767_225_600  # 2026-01-01
DAY_SECONDS = 86_400
SECTIONS = ("docs", "blog", "shop", "help")
PAGE_SLUGS = ("", "start", "guide", "details", "more")
NOISE = ""  # the kind of a visit that belongs to no profile
USER_AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"


class Visit(NamedTuple):
    start: int
    kind: str  # its true profile: a section, with "-backwards" for the reversed route
    pages: list
    dwell_seconds: list


def get_planted_route(kind):
    section, _, suffix = kind.partition("-")
    return [f"/{section}/{slug}" for slug in PAGE_SLUGS][:: -1 if suffix else 1]


def generate_visits(count=1500, seed=1, days=range(10), kinds=SECTIONS, active_days=None):
    """One visit in ten is `NOISE`. `active_days` restricts some kinds to a subset of `days`."""
    rng, visits = random.Random(seed), []
    for _ in range(count):
        day = rng.choice(days)
        if rng.random() < 0.1:
            kind, pages = NOISE, [_draw_rare_page(rng, rng.choice(SECTIONS)) for _ in range(rng.randint(1, 5))]
        else:
            kind = rng.choice([kind for kind in kinds if day in (active_days or {}).get(kind, days)])
            pages = [page for page in get_planted_route(kind) if rng.random() < 0.85] or get_planted_route(kind)
            if rng.random() < 0.3:
                pages.insert(rng.randint(1, len(pages)), _draw_rare_page(rng, kind.partition("-")[0]))
        dwell_seconds = [rng.randint(5, 90) for _ in pages[1:]]
        start = START_TIME + day * DAY_SECONDS + rng.randrange(DAY_SECONDS - 600)
        visits.append(Visit(start, kind, pages, dwell_seconds))
    return sorted(visits)


def _draw_rare_page(rng, section):
    return f"/{section}/archive/item-{rng.randrange(400)}"


def build_sessions(visits, rename_page=str):
    routes = [[rename_page(page) for page in visit.pages] for visit in visits]
    return Sessions.from_routes(routes, [visit.dwell_seconds for visit in visits], [visit.start for visit in visits])


def get_kinds(visits):
    return np.array([visit.kind for visit in visits])


def write_log(path, visits):
    lines = []
    for visit in visits:
        address = f"100.{visit.start >> 16 & 63 | 64}.{visit.start >> 8 & 255}.{visit.start & 255}"
        view_times = np.cumsum([visit.start, *visit.dwell_seconds]).tolist()
        for page, view_time in zip(visit.pages, view_times, strict=True):
            timestamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(view_time))
            lines.append(f'{address} - - [{timestamp}] "GET {page} HTTP/1.1" 200 900 "-" "{USER_AGENT}"\n')
    path.write_text("".join(lines))
    return path
