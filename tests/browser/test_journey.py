"""The main workflow end to end: setup, upload, trails and profiles, export and login."""

import csv
import gzip
import io
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from tests.browser.helpers import download_csv, open_tab, upload_files, wait_for_import_report

PASSWORD = "a long phrase"


def test_from_the_first_start_to_trails_and_profiles(anonymous_page, dashboard, shop_log_file, webmine):
    page = anonymous_page
    page.goto("/")
    expect(page.get_by_text("There is no account yet")).to_be_visible()
    page.goto(dashboard.setup_link)
    page.get_by_label("Username").fill("owner")
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_label("Password confirmation").fill(PASSWORD)
    page.get_by_role("button", name="Create account").click()

    log = shop_log_file.read_bytes()
    page.get_by_label("Site name").fill("coffee")
    upload_files(page, {"name": "access.log.gz", "mimeType": "application/gzip", "buffer": gzip.compress(log, 1)})
    assert sum(wait_for_import_report(page).values()) == log.count(b"\n")

    page.get_by_role("link", name="See the results").click()
    expect(page.locator("section", has_text="Top paths")).to_contain_text("/orders/track")
    expect(page.locator("section", has_text="Top profiles")).to_contain_text("/guides/pour-over")
    open_tab(page, "Profiles")
    expect(page.locator(".js-plotly-plot .main-svg").first).to_be_visible()
    expect(page.get_by_text("/gifts/tasting-box").first).to_be_visible()

    open_tab(page, "Trails")
    expect(page.get_by_role("treeitem").first).to_be_visible()
    tree, trails = page.locator("#tree").text_content(), download_csv(page, "trails")
    page.get_by_role("slider", name="Support θ").fill("-0.9")
    expect(page.locator("#tree")).not_to_have_text(tree)
    expect(page.locator("a[download][href*='support=']").first).to_be_visible()
    filtered_trails = download_csv(page, "trails")
    assert 0 < len(filtered_trails) < len(trails)

    query = parse_qs(urlsplit(page.url).query)
    options = [f"--{name}={query[name][0]}" for name in ("support", "confidence") if name in query]
    options += [f"--segment={name}={query[name][0]}" for name in ("since", "until")]  # the overview's period
    options += ["--fold", "--walkers=5"]  # the page's defaults
    command_rows = list(csv.DictReader(io.StringIO(webmine("trails", "coffee", *options).stdout)))
    command_rows.sort(key=lambda row: " > " not in row["trail"])  # the page lists trails of several pages first
    assert [(row["trail"], row["observed"]) for row in filtered_trails] == [
        (row["trail"], row["observed"]) for row in command_rows
    ]

    url = page.url
    page.get_by_text("Account", exact=True).click()
    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_role("heading", name="Log in")).to_be_visible()
    page.goto(url)
    for password in ("wrong", PASSWORD):
        page.get_by_label("Username").fill("owner")
        page.get_by_label("Password").fill(password)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.get_by_text("Please enter a correct username")).to_have_count(int(password == "wrong"))
    expect(page).to_have_url(url)
