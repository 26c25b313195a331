"""Synthetic traffic in the combined log format, and helpers that sessionize it in memory."""

import random
import tempfile
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from webmine.core.classification.rules import Rules
from webmine.core.logs.files import iter_input_files
from webmine.core.logs.reader import read_log
from webmine.core.logs.requests import prepare_for_storage
from webmine.core.logs.text import TextReader
from webmine.core.sessions.pipeline import sessionize_requests

SITE = "https://www.example.org"
START = datetime(2026, 3, 1, tzinfo=UTC)
HOUR, DAY = 3600, 86_400
CHROME = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/141.0 Safari/537.36"
FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
PAGES = ["/", "/about", "/pricing", "/docs/start", "/docs/keys", "/blog/spring", "/shop/cart", "/contact"]


@dataclass(frozen=True)
class Hit:
    client: str
    second: int
    url: str
    referrer: str = "-"
    agent: str = CHROME
    status: int = 200
    method: str = "GET"
    size: int = 512

    def __str__(self):
        time = (START + timedelta(seconds=self.second)).strftime("%d/%b/%Y:%H:%M:%S +0000")
        request = f'"{self.method} {self.url} HTTP/1.1" {self.status} {self.size}'
        return f'{self.client} - - [{time}] {request} "{self.referrer}" "{self.agent}"\n'


def make_address(number):
    return f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"


def simulate_visit(client, second, pages, gaps=(17, 41, 9, 63, 28), assets=True, source="-", agent=CHROME):
    """Return a browser's requests for `pages` in order, starting `second` seconds after START."""
    hits, referrer = [], source
    for step, page in enumerate(pages):
        hits.append(Hit(client, second, page, referrer, agent))
        referrer = SITE + page
        if assets:
            hits.append(Hit(client, second + 1, "/static/site.css", referrer, agent))
        second += gaps[step % len(gaps)]
    return hits


def simulate_visitors(visitor_count, seed=0, days=1, first_address=1, assets=lambda second: True, agent=CHROME):
    """Return one visit of one to four pages for each visitor. `assets(second)` says whether it loads assets."""
    rng, hits = random.Random(seed), []
    for number in range(first_address, first_address + visitor_count):
        second = rng.randrange(days * DAY - HOUR)
        pages, gaps = rng.sample(PAGES, rng.randint(1, 4)), [rng.randint(20, 200) for _ in range(4)]
        source = rng.choice(["-", "https://www.google.com/", "https://news.example.net/item"])
        hits += simulate_visit(make_address(number), second, pages, gaps, assets(second), source, agent)
    return hits


def shift_hits(hits, seconds):
    return [replace(hit, second=hit.second + seconds) for hit in hits]


def write_log(path, hits):
    path.write_text("".join(map(str, hits)))
    return path


def read_stored_requests(path, key=b"key"):
    chunks = (
        chunk for input_file in iter_input_files([(path.name, path)]) for chunk in read_log(TextReader(input_file))
    )
    requests = pl.concat([frame for chunk in chunks for frame in chunk.requests], how="diagonal")
    return prepare_for_storage(requests, key).with_columns(day=pl.col("time").dt.date())


def sessionize_hits(lines, site_key=b"key", **rules):
    """Run the pipeline on `lines`, which are `Hit` objects or text. `rules` are fields of `Rules`."""
    with tempfile.TemporaryDirectory() as directory:
        requests = read_stored_requests(write_log(Path(directory, "access.log"), lines), site_key)
    return sessionize_requests(requests, Rules(**rules), site_key)


def compute_routes(lines, **rules):
    sessions = sessionize_hits(lines, **rules).sessions
    return sessions.format_routes().to_list() if len(sessions) else []


def count_reasons(lines, **rules):
    return dict(sessionize_hits(lines, **rules).requests["reason"].value_counts().rows())
