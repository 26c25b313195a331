"""Log builders and page actions shared by the browser tests."""

import csv

from playwright.sync_api import expect

from apps.ui.templatetags.site_frame import TABS

FIREFOX_USER_AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"


def format_log_line(url, day=1, minute=0, client=1, referrer="-", agent=FIREFOX_USER_AGENT, status=200, method="GET"):
    time = f"{day:02}/Jan/2026:{10 + minute // 60}:{minute % 60:02}:00 +0000"
    return f'192.0.2.{client} - - [{time}] "{method} {url} HTTP/1.1" {status} {100 + len(url)} "{referrer}" "{agent}"\n'


def build_text_file(name, *lines):
    return {"name": name, "mimeType": "text/plain", "buffer": "".join(lines).encode()}


def upload_files(page, files):
    page.get_by_label("Choose files").set_input_files(files)
    page.get_by_role("button", name="Import", exact=True).click()


def add_site(page, name, files):
    page.goto("/sites/new/")
    page.get_by_label("Site name").fill(name)
    upload_files(page, files)


def wait_for_import_report(page):
    """Wait for an import's report, and return its count of each outcome."""
    expect(page.locator("[data-outcome]").first).to_be_visible()
    rows = page.locator("[data-outcome]").all()
    return {row.get_attribute("data-outcome"): int(row.locator(".bar").inner_text().replace(",", "")) for row in rows}


def open_tab(page, name):
    """Open the tab `name`, or the section `name` of a tab."""
    tab = name if name in TABS else next(tab for tab, sections in TABS.items() if name in sections)
    page.get_by_role("navigation", name="Site").get_by_role("link", name=tab, exact=True).click()
    if tab != name:
        page.wait_for_load_state()
        page.get_by_role("navigation", name="Sections").get_by_role("link", name=name, exact=True).click()
    page.wait_for_load_state()


def click_and_load(page, button):
    """Click `button` and wait for the `load` event, since a history update by htmx also counts as a navigation."""
    page.wait_for_load_state()
    with page.expect_event("load"):
        page.get_by_role("button", name=button).click()


def intercept_requests(page, pattern, times=None):
    """Return a list that collects the routes matching `pattern`. Each stays pending until the test resolves it."""
    routes = []
    page.route(pattern, lambda route: routes.append(route), times=times)
    return routes


def wait_for_first_route(page, routes):
    while not routes:
        page.wait_for_timeout(20)
    return routes[0]


def download_csv(page, table):
    with page.expect_download() as download_info:
        page.get_by_role("link", name=f"Download {table} as CSV").click()
    with download_info.value.path().open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))
