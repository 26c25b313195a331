"""Crawls a site's pages, and checks that each count that is a link opens as many sessions as it says."""

import re
from collections import Counter, deque
from html.parser import HTMLParser
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

from django.http import QueryDict
from django.urls import resolve

from apps.analysis.sessions import load_sessions
from apps.ui.links import SEGMENT_DEFAULTS
from tests.access.inline_jobs import fetch_page
from tests.access.populated_site import get_recent_shop_lines, populate_site
from tests.sessions.synthetic_traffic import FIREFOX, HOUR, Hit, simulate_visit
from webmine.core.segments.segment import Segment

LEADING_COUNT = re.compile(r"\s*([0-9][0-9,]*)(?:\s|$)")
SESSION_HEADING = re.compile(r"<h1>([0-9,]+)\s+sessions?</h1>")
# Views with no session counts that are slow or are downloads.
SKIPPED_NAMESPACES = {"accounts", "api", "imports", "reports", "retention", "rules", "tokens", "web"}
# The filters that links add are already set in these, some of them twice.
QUERIES = [
    "",
    "since=2026-02-27&through=/&through=/*&walked=/*/*&reached=/&missed=/cart > /&device=desktop",
    "until=2026-02-28&by=section&landing=/&reached=/*/*&via=/&channel=search&excluding=browser%3DSafari",
]
VIEWS_WITH_COUNTS = {
    *(
        "traffic:pages",
        "traffic:page",
        "traffic:actions",
        "traffic:sources",
        "goals:goals",
        "goals:goal",
        "goals:funnel",
    ),
    *("findings:findings", "findings:errors", "trails:paths", "trails:trail", "profiles:profile"),
}


class LinkParser(HTMLParser):
    """Collects the URL and text of each link, and the URL of each fragment that htmx loads."""

    def __init__(self, html):
        super().__init__()
        self.links, self.is_in_link = [], False
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        if tag == "a" and attributes.get("href") and "download" not in attributes:
            self.links.append([attributes["href"], ""])
            self.is_in_link = True
        elif tag != "form" and attributes.get("hx-get"):
            self.links.append([attributes["hx-get"], ""])

    def handle_endtag(self, tag):
        self.is_in_link &= tag != "a"

    def handle_data(self, data):
        if self.is_in_link:
            self.links[-1][1] += data


def build_extra_lines():
    """Return visits with what the sample shop lacks: searches, countries, a download in two spellings and errors."""
    hits = []
    for index in range(14):
        client, second = f"193.0.6.{index}", -(index + 1) * HOUR
        pages = ["/", "/help/search?q=tea", "/", "/help/search?q=cup"][: 2 + index % 3]
        hits += simulate_visit(client, second, pages, source="https://www.bing.com/search?q=shop", agent=FIREFOX)
        hits.append(Hit(client, second + 200, ("/subscribe", "/subscribe/")[index % 2], agent=FIREFOX, method="POST"))
        hits.append(Hit(client, second + 220, "/gone", "https://www.example.org/", FIREFOX, 404))
        hits.append(Hit(f"193.0.7.{index}", second, "/moved", "https://news.example.net/item", FIREFOX, 404))
    return list(map(str, hits))


def get_page_kind(url):
    """Pages of one kind differ only in their filters and in the object that they show."""
    parts = urlsplit(url)
    query = {name: value for name, value in parse_qsl(parts.query) if name not in SEGMENT_DEFAULTS}
    match = resolve(parts.path)
    side_names = {name for name in query if name.startswith(("before.", "after."))}
    return match.view_name, match.kwargs.get("dimension"), query.get("show"), frozenset(side_names)


def collect_count_links(client, site, start_urls):
    """Return the count and the view name of each link to sessions, by its URL and that of its page."""
    queue, visited_kinds, count_links = deque(start_urls), set(), {}
    while queue:
        url = queue.popleft()
        view_name, *_ = kind = get_page_kind(url)
        if kind in visited_kinds or view_name.partition(":")[0] in SKIPPED_NAMESPACES:
            continue
        visited_kinds.add(kind)
        response = fetch_page(client, url)
        if response.status_code != 200 or response.streaming:
            continue
        for href, text in LinkParser(response.text).links:
            target = urljoin(url, href).partition("#")[0]
            if not target.startswith(f"/sites/{site.pk}/"):
                continue
            if resolve(urlsplit(target).path).view_name != "sites:sessions":
                queue.append(target)
            elif view_name != "sites:sessions" and (match := LEADING_COUNT.match(text)):
                count_links[target, url, text] = int(match[1].replace(",", "")), view_name
    return count_links


def test_every_count_opens_its_sessions(site, member_client, django_user_model, tmp_path):
    client = member_client("owner", site)
    (tmp_path / "access.log").write_text("".join(get_recent_shop_lines(4) + build_extra_lines()))
    urls = populate_site(site, [tmp_path / "access.log"], client.user, django_user_model.objects.create_user("viewer"))
    page_urls = [url for url in urls.values() if url.startswith(f"/sites/{site.pk}/")]
    mismatches = []

    for query in QUERIES:
        encoded_query = urlencode(parse_qsl(query))
        links = collect_count_links(
            client, site, [f"{url}{'&' if '?' in url else '?'}{encoded_query}" for url in page_urls]
        )
        opened_views = set()
        for (target, page_url, _), (expected, view_name) in links.items():
            if view_name in opened_views:  # rendering all targets would triple the time
                actual = len(load_sessions(site, Segment.from_mapping(QueryDict(urlsplit(target).query))))
            else:
                actual = int(SESSION_HEADING.search(client.get(target).text)[1].replace(",", ""))
                opened_views.add(view_name)
            if actual != expected:
                mismatches.append(f"{page_url}: {expected} opens {actual} at {target}")
        link_counts = Counter(view_name for count, view_name in links.values() if count)
        if not query:
            mismatches += [f"{view_name} has no count link" for view_name in VIEWS_WITH_COUNTS - link_counts.keys()]
        assert len(link_counts) >= 8, f"{query} selects too few sessions for a test"

    assert not mismatches, "\n".join(mismatches)
