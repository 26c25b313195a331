"""Generating the sample shop's access log in the combined format."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from webmine.core.sample import shop

BROWSERS = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 10.15; rv:142.0) Gecko/20100101 Firefox/142.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 Version/18.6 Mobile Safari/604.1",
    "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Mobile Safari/537.36",
)
CRAWLERS = {
    "192.0.2.10": "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
    "192.0.2.20": "Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)",
}
ASSETS = "/static/shop.css", "/static/shop.js", "/static/logo.svg"
HOURLY_WEIGHTS = 1, 1, 1, 1, 1, 2, 4, 7, 9, 9, 8, 8, 9, 8, 7, 7, 7, 8, 9, 10, 9, 7, 4, 2
RAMP_DAYS = 4
RETURN_PROBABILITY = 0.25
SIDE_PAGE_PROBABILITY = 0.05
BROKEN_LINK_PROBABILITY = 0.25
DOWNLOAD_PROBABILITY = 0.12
CRAWLER_REQUESTS_PER_DAY = 90

TimedLine = tuple[datetime, str]


@dataclass
class Client:
    address: str
    agent: str
    now: datetime
    referrer: str = shop.DIRECT

    def send_request(self, url: str, status: int = 200, method: str = "GET") -> TimedLine:
        request = f'"{method} {url} HTTP/2.0" {status} {2000 + 311 * len(url)}'
        timestamp = f"[{self.now:%d/%b/%Y:%H:%M:%S} +0000]"
        return self.now, f'{self.address} - - {timestamp} {request} "{self.referrer}" "{self.agent}"\n'

    def advance_clock(self, seconds: float) -> None:
        self.now += timedelta(seconds=max(2, round(seconds)))


def generate_sample_log(last_day: date, seed: int = 0) -> str:
    """Return a log of the eight weeks that end on `last_day`. The text is determined by `last_day` and `seed`."""
    generator = TrafficGenerator(random.Random(seed))
    start = datetime.combine(last_day, time(), UTC) - timedelta(days=shop.DAY_COUNT - 1)
    lines = [line for day in range(shop.DAY_COUNT) for line in generator.generate_day(day, start + timedelta(days=day))]
    return "".join(text for _, text in sorted(lines, key=lambda line: line[0]))


class TrafficGenerator:
    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.visitor_count = 0

    def generate_day(self, day: int, midnight: datetime) -> Iterator[TimedLine]:
        previous_visitor_count = self.visitor_count
        for template in shop.SESSION_TEMPLATES:
            first_day, last_day = template.active_days
            intensity = min(1, (day - first_day + 1) / RAMP_DAYS, (last_day - day + 1) / RAMP_DAYS)
            for _ in range(round(template.sessions_per_day * intensity * self.rng.uniform(0.8, 1.2))):
                yield from self._generate_session(template, self._create_client(midnight, previous_visitor_count))
        for address, agent in CRAWLERS.items():
            crawler = Client(address, agent, midnight)
            yield crawler.send_request("/robots.txt")
            for page in self.rng.choices(shop.SIDE_PAGES + shop.PRODUCT_PAGES, k=CRAWLER_REQUESTS_PER_DAY):
                crawler.advance_clock(self.rng.uniform(60, 900))
                yield crawler.send_request(page)

    def _create_client(self, midnight: datetime, previous_visitor_count: int) -> Client:
        if previous_visitor_count and self._draw_boolean(RETURN_PROBABILITY):
            visitor_index = self.rng.randrange(previous_visitor_count)
        else:
            visitor_index, self.visitor_count = self.visitor_count, self.visitor_count + 1
        (hour,) = self.rng.choices(range(24), HOURLY_WEIGHTS)
        start = midnight + timedelta(hours=hour, seconds=self.rng.randrange(3600))
        return Client(f"2001:db8:{visitor_index:x}::1", BROWSERS[visitor_index % len(BROWSERS)], start)

    def _generate_session(self, template: shop.SessionTemplate, client: Client) -> Iterator[TimedLine]:
        client.referrer = self.rng.choice(template.referrers)
        for index, step in enumerate(template.steps):
            if index and not self._draw_boolean(step.probability):
                return
            page = step.pages if isinstance(step.pages, str) else self.rng.choice(step.pages)
            if page in shop.FORM_ACTIONS:
                yield client.send_request(shop.FORM_ACTIONS[page], 303, "POST")
            yield from self._generate_page_view(
                client, page + ("" if index else template.landing_query), step.dwell_seconds, is_landing=not index
            )
            yield from self._generate_side_requests(client, page)

    def _generate_page_view(
        self, client: Client, url: str, dwell_seconds: int, is_landing: bool = False
    ) -> Iterator[TimedLine]:
        yield client.send_request(url)
        client.referrer = shop.ORIGIN + url
        image = f"/images{url.partition('?')[0].rstrip('/') or '/home'}.webp"
        yield from (client.send_request(asset) for asset in (*(ASSETS if is_landing else ()), image))
        client.advance_clock(dwell_seconds * self.rng.lognormvariate(0, 0.4))

    def _generate_side_requests(self, client: Client, page: str) -> Iterator[TimedLine]:
        """Yield optional requests from `page`: a download, a broken link, or a side page and a return from it."""
        if page in shop.DOWNLOADS and self._draw_boolean(DOWNLOAD_PROBABILITY):
            yield client.send_request(shop.DOWNLOADS[page])
        if page == shop.BROKEN_LINK[0] and self._draw_boolean(BROKEN_LINK_PROBABILITY):
            yield client.send_request(shop.BROKEN_LINK[1], 404)
            client.advance_clock(6)
        elif self._draw_boolean(SIDE_PAGE_PROBABILITY):
            referrer = client.referrer
            yield from self._generate_page_view(client, self.rng.choice(shop.SIDE_PAGES), 20)
            client.referrer = referrer

    def _draw_boolean(self, probability: float) -> bool:
        return self.rng.random() < probability
