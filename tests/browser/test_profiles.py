"""The profile pages in a browser, on the sample shop."""

import pytest
from playwright.sync_api import expect

from tests.browser.helpers import click_and_load, download_csv

XSS_PAYLOAD = '=<img src=x onerror="throw 1"><a href="/x">%{x}</a>'


@pytest.fixture
def profiles_page(page, shop):
    """The profile list, after the progress page has reloaded it."""
    page.goto(f"/sites/{shop.pk}/profiles/")
    expect(page.locator("#timeline .scatterlayer .js-fill").first).to_be_attached(timeout=90_000)
    return page


def find_link(page, name):
    return page.get_by_role("main").get_by_role("link", name=name, exact=True).first


def open_section(page, name):
    page.locator(".profile-menu summary").click()
    find_link(page, name).click()


def get_traces(page):
    return page.evaluate("document.querySelector('#timeline .js-plotly-plot').data")


def edit_profile(page, button, **fields):
    page.get_by_text("Rename, merge or hide").click()
    if "name" in fields:
        page.get_by_label("Name", exact=True).fill(fields["name"])
    if "into" in fields:
        page.get_by_label("Merge into").select_option(label=fields["into"])
    click_and_load(page, button)


def test_timeline_switches_and_exports(profiles_page, shop):
    page = profiles_page
    expect(page.locator("#changes")).to_contain_text("Espresso Lever one emerged on 13 Feb 2026")
    expect(page.locator("#changes")).to_contain_text("Recipes faded")
    assert sum(sum(trace["y"]) for trace in get_traces(page)[:-1]) == shop.session_count

    find_link(page, "Hit chart").click()
    expect(page.locator("#timeline .heatmaplayer image")).to_have_count(8)
    find_link(page, "Week").click()
    expect(find_link(page, "Week")).to_have_attribute("aria-current", "true")
    find_link(page, "Areas").click()
    expect(find_link(page, "Areas")).to_have_attribute("aria-current", "true")
    page.locator("#measure-share").click()
    expect(page.locator("#timeline .ytick").last).to_have_text("100%")
    assert len(get_traces(page)[0]["x"]) == 9
    timeline = download_csv(page, "the timeline")
    assert len(timeline) == 9 * 8 and sum(int(row["sessions"]) for row in timeline) == shop.session_count
    page.go_back()
    expect(page.locator("#measure-sessions")).to_have_attribute("aria-current", "true")
    expect(page.locator("#timeline .js-fill").first).to_be_attached()

    profile_rows = download_csv(page, "profiles")
    assignment_rows = download_csv(page, "each session’s profile")
    assert len(assignment_rows) == shop.session_count
    assert sum(row["profile"] != "" for row in assignment_rows) == sum(int(row["sessions"]) for row in profile_rows)
    page.get_by_role("searchbox").fill("gift")
    expect(page.locator("#table-profiles tbody tr")).to_have_count(1)

    page.goto(shop.get_absolute_url())
    expect(page.locator(".top-profiles li")).to_have_count(5)


def test_profile_links_to_alignment_sessions_and_trails(profiles_page):
    page = profiles_page
    find_link(page, "Gifts").click()
    expect(page.locator("#table-source")).to_contain_text("newsletter")
    session_count = page.locator(".totals dd").first.inner_text()
    find_link(page, "View alignment").click()
    expect(page.locator(".lead")).to_contain_text("It belongs to Gifts")
    expect(page.locator(".alignment .same-page").first).to_contain_text("/gifts")
    find_link(page, "Gifts").click()
    find_link(page, "View sessions").click()
    expect(page.locator(".pager")).to_contain_text(f"of {session_count}")
    page.go_back()
    find_link(page, "View trails").click()
    expect(page.get_by_role("tree")).to_contain_text("/gifts")
    expect(page.get_by_role("tree")).not_to_contain_text("/espresso")


def test_rename_merge_and_hide(profiles_page):
    page, rows = profiles_page, profiles_page.locator("#table-profiles tbody tr")
    find_link(page, "Gifts").click()
    edit_profile(page, "Rename", name=XSS_PAYLOAD)
    expect(page.get_by_role("heading", level=1)).to_have_text(XSS_PAYLOAD)
    find_link(page, "All profiles").click()
    find_link(page, "Hit chart").click()
    expect(page.locator("#timeline .ytick", has_text="=<img src=x")).to_have_count(1)
    assert f"'{XSS_PAYLOAD}" in [row["name"] for row in download_csv(page, "profiles")]

    find_link(page, "Recipes").click()
    edit_profile(page, "Merge into it", into="Guides")
    expect(page.get_by_role("heading", name="Typical path of Recipes")).to_be_visible()
    edit_profile(page, "Hide")
    find_link(page, "All profiles").click()
    expect(rows).to_have_count(5)
    expect(page.locator("#changes")).not_to_contain_text("Recipes")
    page.locator("#hidden-profiles").get_by_role("link", name="Guides").click()
    edit_profile(page, "Show again")
    edit_profile(page, "Separate Recipes")
    find_link(page, "All profiles").click()
    expect(rows).to_have_count(7)


def test_slider_selects_the_network_snapshot(profiles_page):
    page, cells = profiles_page, profiles_page.locator("#table-cells")
    open_section(page, "Network")
    expect(page.locator("#network-chart .point")).to_have_count(100)
    expect(cells).to_contain_text("Espresso")
    page.get_by_role("slider").press("Home")
    expect(page.locator("#snapshot-time")).to_contain_text("Jan 2026")
    expect(cells).to_contain_text("Recipes")
    expect(page.locator("#network-chart .point").first).to_be_visible()
    assert "moment=0" in page.url


def test_saved_run_can_be_adopted(profiles_page):
    page, rows = profiles_page, profiles_page.locator("#table-profiles tbody tr")
    open_section(page, "Settings and runs")
    page.get_by_role("spinbutton", name="Profiles").fill("3")
    page.get_by_text("Advanced").click()
    page.get_by_label("Memory (τ)").fill("300")
    page.get_by_role("button", name="Run and save").click()
    expect(rows).to_have_count(3)
    find_link(page, "Back to the site’s settings").click()
    expect(rows).to_have_count(7)
    open_section(page, "Settings and runs")
    expect(page.locator("#runs")).to_contain_text("Memory (τ) 300")
    page.get_by_role("button", name="Use these settings").click()
    expect(rows).to_have_count(3)
    open_section(page, "Settings and runs")
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("button", name="Reset to the defaults").click()
    expect(rows).to_have_count(7)
