"""Site settings, the session list and timeline, narrow viewports and chart themes in the browser."""

import re

from django.template import Context, Template
from playwright.sync_api import expect

from apps.sites.models import Site
from tests.browser.helpers import (
    add_site,
    build_text_file,
    download_csv,
    format_log_line,
    open_tab,
    wait_for_import_report,
)

ORIGIN = "https://example.org"


def test_sample_site_is_imported_renamed_and_deleted(page, dashboard):
    page.goto("/")
    page.get_by_role("button", name="Try it with sample data").click()
    assert wait_for_import_report(page)["page_views"] > 10_000
    page.get_by_role("link", name="See the results").click()
    expect(page.get_by_role("figure", name="Sessions over time").locator(".point").first).to_be_visible()
    open_tab(page, "Settings")
    page.get_by_label("Site name").fill("<b>Beans")
    page.get_by_role("button", name="Rename").click()
    expect(page.get_by_role("status")).to_contain_text("now named “<b>Beans”")
    page.get_by_role("link", name="webmine").click()
    page.get_by_role("link", name="<b>Beans").click()
    open_tab(page, "Settings")
    dashboard.wait_until_idle()
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_role("button", name="Delete site").click()
    assert Site.objects.exists()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete site").click()
    expect(page.get_by_role("heading", name="Add your first site")).to_be_visible()


def test_session_filter_sort_search_and_export_keep_state_in_the_url(page, shop):
    page.goto(shop.get_absolute_url())
    page.locator("summary", has_text="Period:").click()
    page.get_by_role("link", name="Last 30 days").click()
    page.get_by_text("Filter", exact=True).click()
    page.get_by_label("Device", exact=True).select_option("phone")
    page.get_by_role("button", name="Show these sessions").click()
    expect(page.get_by_role("link", name="Remove the filter Device phone")).to_be_visible()
    session_count = page.locator(".totals dd a").first.inner_text()
    open_tab(page, "Sessions")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{session_count} sessions")

    page.get_by_role("link", name="Next").click()
    expect(page.locator(".pager")).to_contain_text("26–50")
    page.get_by_role("link", name="Views").click()
    expect(page.locator("[aria-sort=descending]")).to_have_text("Views")
    page.get_by_role("searchbox").press_sequentially("GIFTS/wrap", delay=40)
    expect(page).to_have_url(re.compile("since=.*device=phone.*sort=-views.*q=GIFTS%2Fwrap"))
    expect(page.get_by_role("searchbox")).to_be_focused()
    rows = download_csv(page, "sessions")
    expect(page.locator(".pager")).to_contain_text(f"1–25 of {len(rows)}")
    assert all(
        "/gifts/wrapping" in row["pages"] and row["device"] == "phone" and row["start"] > "2026-01-29" for row in rows
    )
    assert [int(row["views"]) for row in rows] == sorted((row["pages"].count(">") + 1 for row in rows), reverse=True)
    page.go_back()
    expect(page.locator(".pager")).to_contain_text("26–50")
    expect(page.get_by_role("searchbox")).to_have_value("")


def test_session_timeline_shows_actions_and_back_navigation(page):
    log = build_text_file(
        "access.log",
        format_log_line("/", referrer="https://www.google.com/"),
        format_log_line("/site.css", referrer=f"{ORIGIN}/"),
        format_log_line("/a", minute=1, referrer=f"{ORIGIN}/"),
        format_log_line("/guide.pdf", minute=2, referrer=f"{ORIGIN}/a"),
        format_log_line("/%3Cb%3E", minute=4, referrer=f"{ORIGIN}/"),
        format_log_line("/a", day=2),
    )
    add_site(page, "small", log)
    wait_for_import_report(page)
    open_tab(page, "Sessions")
    page.locator("td.is-route a").last.click()
    expect(page.get_by_role("list", name="Timeline").get_by_role("listitem")).to_have_text(
        [
            re.compile(r"10:00:00\s+/\s+1m 00s"),
            re.compile(r"10:01:00\s+/a\s+2m 00s"),
            re.compile(r"10:02:00\s+Downloaded\s*/guide.pdf"),
            re.compile(r"10:03:00\s+/\s+1m 00s\s+↩ again.*\s+Inferred\s+from the next request"),
            re.compile(r"10:04:00\s+/(<b>|%3Cb%3E)"),
        ]
    )
    expect(page.locator(".totals")).to_contain_text("Google")
    assert len(download_csv(page, "sessions")) == 2


def test_no_page_overflows_a_phone_viewport(page, dashboard):
    long_path = "/" + "مرحبا-very-long-" * 30
    page.set_viewport_size({"width": 360, "height": 700})
    lines = [
        format_log_line(url, minute=step, client=client)
        for client in range(20)
        for step, url in enumerate(("/", long_path, long_path + "x"))
    ]
    add_site(page, "w" * 100, build_text_file("l" * 200, *lines))
    wait_for_import_report(page)
    dashboard.wait_until_idle()
    tabs = [tab.get_attribute("href") for tab in page.locator(".tabs a").all()]
    for url in [page.url, "/", *tabs]:
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, url


def test_swapped_in_chart_is_drawn_and_follows_the_theme(page):
    bars = {"type": "bar", "x": ['"></figure>'], "y": [1], "marker": {"color": "var(--accent)"}}
    html = Template("{% load components %}{% chart figure 'Bars' %}").render(Context({"figure": {"data": [bars]}}))
    page.goto("/")
    page.evaluate("html => htmx.swap({target: 'main', text: html})", html)
    bar = page.get_by_role("figure", name="Bars").locator(".point path")
    expect(bar).to_have_css("fill", "rgb(15, 118, 110)")
    page.emulate_media(color_scheme="dark")
    expect(bar).to_have_css("fill", "rgb(69, 203, 185)")
