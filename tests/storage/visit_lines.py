"""Log lines of generated visits."""

import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise

FIRST_DAY = datetime(2026, 1, 25, tzinfo=UTC)
AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:147.0) Gecko/20100101 Firefox/147.0"


def format_visit(visitor, start, pages):
    """Each page is requested a minute after the previous one, and loads a style sheet."""
    for index, (previous, page) in enumerate(pairwise([None, *pages])):
        time = f"{start + timedelta(minutes=index):%d/%b/%Y:%H:%M:%S +0000}"
        referrer = f"https://example.com{previous}" if previous else "https://www.google.com/"
        status = 404 if page == "/missing" else 200
        for url, cited, code in ((page, referrer, status), ("/style.css", f"https://example.com{page}", 200)):
            yield f'203.0.113.{visitor} - - [{time}] "GET {url} HTTP/1.1" {code} 900 "{cited}" "{AGENT}"\n'


def generate_lines(seed, days):
    generator = random.Random(seed)
    for day in days:
        for visitor in generator.sample(range(1, 60), 12):
            start = FIRST_DAY + timedelta(days=day, minutes=generator.choice([*range(0, 1400, 50), 1438, 1439]))
            pages = generator.sample(["/", "/a", "/b/", "/c", f"/day{day}", "/missing"], generator.randint(1, 4))
            yield from format_visit(visitor, start, pages)
