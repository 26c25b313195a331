"""Opens every page of a populated site."""

import time

from apps.goals.tables import BREAKDOWN_TABLES
from tests.access.populated_site import populate_site
from tests.access.url_permissions import URL_PERMISSIONS
from tests.browser.conftest import TIMEOUT_MS

EXTRA_QUERIES = {
    "profiles:profiles": ["?chart=hits"],
    "trails:flow": ["&origin="],
    "goals:goal": [f"?show={breakdown}" for breakdown in list(BREAKDOWN_TABLES)[1:]],
    "sites:sessions": ["?since=soon", "?since=2030-01-01"],
}
IS_LOADED_SCRIPT = """() => !document.querySelector(".htmx-request, .htmx-settling, [aria-busy=true]")
    && [...document.querySelectorAll("[data-chart]")].every((chart) => chart.querySelector(".main-svg"))"""


def populate_browser_site(site, paths, dashboard, user_model, **options):
    urls = populate_site(
        site, paths, user_model.objects.get(username="owner"), user_model.objects.create_user("colleague"), **options
    )
    dashboard.wait_until_idle()
    return urls


def crawl_pages(page, urls):
    """Open each of `urls` and yield its URL once rendered, with disclosures open. Skip fragments and downloads."""
    for name, url in urls.items():
        if "administrator" in URL_PERMISSIONS[name].read and _is_full_page(page.request.get(url, max_redirects=0)):
            for page_url in (url, *(url + query for query in EXTRA_QUERIES.get(name, []))):
                open_page(page, page_url)
                yield page_url


def open_page(page, page_url):
    page.goto(page_url)
    deadline = time.monotonic() + TIMEOUT_MS / 1000
    while not page.evaluate(IS_LOADED_SCRIPT):
        assert time.monotonic() < deadline, f"{page_url} is still loading after {TIMEOUT_MS} ms"
        page.wait_for_timeout(50)
    page.evaluate("document.querySelectorAll('details:not(.menu)').forEach((details) => (details.open = true))")


def _is_full_page(response):
    assert response.status < 500, response.url
    return response.status == 200 and response.body().lstrip().startswith(b"<!doctype")
