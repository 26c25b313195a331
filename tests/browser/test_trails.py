"""The trails pages in a browser, with mouse, keyboard and touch."""

import re
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from tests.browser.helpers import download_csv

DETOUR_TRAIL = "/ > /help > /help/shipping > /orders/track"


@pytest.fixture
def explorer(page, shop):
    page.goto(f"/sites/{shop.pk}/trails/")
    return page


def locate_node(page, name, level):
    return page.locator(f'[role=treeitem][aria-level="{level}"][aria-label^="{name},"]').first


def open_trails_tab(page, name):
    page.get_by_role("navigation", name="Trails", exact=True).get_by_role("link", name=name).click()


def download_diagram(page, file_format):
    with page.expect_download() as download_info:
        page.get_by_role("button", name=f"Download the diagram as {file_format}").click()
    return download_info.value.path().read_bytes()


def parse_number(text):
    return int(re.search(r"[\d,]+", text)[0].replace(",", ""))


def test_sliders_update_tree_table_and_url(explorer):
    page, count = explorer, explorer.locator("#count")
    expect(page.locator(".curve polyline")).to_have_count(2)
    initial_count, initial_tree = count.inner_text(), page.get_by_role("tree").text_content()
    page.get_by_role("slider", name="Confidence δ").fill("-0.2")
    expect(page.get_by_role("tree")).not_to_have_text(initial_tree)
    expect(page).to_have_url(re.compile("confidence=0.63"))
    assert min(float(row["probability"]) for row in download_csv(page, "trails")) > 0.63 * 0.023
    expect(page.locator('a:has-text("Last 7 days")')).to_have_attribute("href", re.compile("confidence=0.63"))

    page.go_back()
    expect(count).to_have_text(initial_count)
    page.get_by_label("Value of Support θ").fill("1e-14")
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_contain_text("These settings give more than")
    page.get_by_label("Value of Support θ").fill("many")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("must be a number")
    page.get_by_role("button", name="Use the suggested values").click()
    expect(count).to_have_text(initial_count)

    page.locator("[data-sliders] summary").click()
    page.get_by_label("Show exits").check()
    page.get_by_label("Markov order").select_option("2")
    expect(page.locator("#summary")).to_contain_text("Markov order 2")
    expect(page.locator("#table-trails")).to_contain_text("(exit)")
    page.reload()
    expect(page.get_by_label("Show exits")).to_be_checked()


def test_tree_supports_expand_search_focus_zoom_and_export(explorer):
    page, items = explorer, explorer.get_by_role("treeitem")
    home, initial_count = locate_node(page, "/", 1), items.count()
    home.locator(".toggle").click()
    expect(home).to_have_attribute("aria-expanded", "false")
    page.keyboard.press("ArrowRight")
    expect(items).to_have_count(initial_count)
    page.keyboard.press("ArrowRight")
    expect(locate_node(page, "/coffee", 2)).to_be_focused()
    page.keyboard.press("ArrowDown")
    expect(locate_node(page, "/help", 2)).to_be_focused()
    expect(page.locator("#details")).to_contain_text("continue along its branches")

    page.locator(".node.others").first.click()
    expect(items).not_to_have_count(initial_count)
    width = page.get_by_role("tree").bounding_box()["width"]
    page.get_by_role("button", name="Zoom in").click()
    assert page.get_by_role("tree").bounding_box()["width"] == pytest.approx(1.25 * width, abs=1)
    page.get_by_role("button", name="Fit").click()
    assert page.locator("#tree").evaluate("frame => frame.scrollWidth <= frame.clientWidth")

    locate_node(page, "/help", 2).dblclick()
    expect(locate_node(page, "/help", 1)).to_be_visible()
    assert "/help/shipping" in "".join(ElementTree.fromstring(download_diagram(page, "SVG")).itertext())
    assert download_diagram(page, "PNG").startswith(b"\x89PNG")
    page.get_by_role("button", name="Show all").click()
    page.get_by_label("Search the tree").fill("THANKS")
    expect(page.locator(".node.match").first).to_contain_text("/checkout/thanks")
    page.get_by_label("Rank by").select_option("length")
    expect(page.locator("th[aria-sort]")).to_contain_text("Pages")

    page.get_by_text("Sankey", exact=True).click()
    expect(page.locator("#sankey")).to_contain_text("/checkout")
    assert b"/checkout" in download_diagram(page, "SVG")
    assert download_diagram(page, "PNG").startswith(b"\x89PNG")


def test_paths_page_links_to_trail_and_its_sessions(explorer):
    page = explorer
    open_trails_tab(page, "From or to a page")
    page.get_by_label("From page").fill("/hel")
    expect(page.locator("#pages-for-origin option").first).to_have_attribute("value", "/help")
    page.get_by_label("From page").fill("/help")
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_contain_text("go on to /help/shipping")
    notes = page.locator('[role=treeitem][aria-level="2"] .note').all_text_contents()
    assert sum(parse_number(note.split("·")[1]) for note in notes) == parse_number(
        locate_node(page, "/help", 1).locator(".note").text_content()
    )

    page.get_by_role("link", name="Swap").click()
    expect(page.locator("#summary")).to_contain_text("come from /")
    page.get_by_label("From page").fill("/")
    page.get_by_label("To page").fill("/orders/track")
    page.keyboard.press("Enter")
    locate_node(page, "/orders/track", 4).click()
    page.get_by_role("link", name="Open this trail").click()
    expect(page.locator(".js-plotly-plot")).to_be_visible()
    steps = download_csv(page, "steps")
    assert steps[-1]["trail"] == DETOUR_TRAIL
    page.locator('#table-steps [data-label="Left the site"] a').nth(1).click()
    expect(page.get_by_role("heading", name="left the site after step 2")).to_be_visible()
    assert len(download_csv(page, "sessions")) == int(steps[1]["left"])
    page.get_by_role("link", name="View sessions").click()
    expect(page).to_have_url(re.compile("/sessions/"))
    assert len(download_csv(page, "sessions")) == int(steps[-1]["sessions"])


def test_runs_can_be_saved_renamed_repeated_compared_and_deleted(explorer, dashboard):
    page = explorer
    dashboard.wait_until_idle()  # the suggested run must be older than the two runs that are compared
    page.goto(f"{page.url}?device=phone")
    page.get_by_role("slider", name="Confidence δ").fill("-1")
    page.get_by_label("Search the tree").fill("help")
    page.get_by_label("Name of the run").fill("Phones")
    page.get_by_role("button", name="Save as a run").click()
    expect(page.get_by_role("heading", name="Phones")).to_be_visible()
    expect(page.get_by_label("Search the tree")).to_have_value("help")
    locate_node(page, "/help", 2).click()
    expect(page.get_by_text("Confidence δ 0.1")).to_be_visible()
    expect(page.get_by_role("link", name="View sessions")).to_have_attribute("href", re.compile("device=phone"))
    first_url, saved_rows = page.url, download_csv(page, "trails")

    page.get_by_role("button", name="Run again").click()
    expect(page).not_to_have_url(first_url)
    expect(page.get_by_role("tree")).to_be_visible()
    assert download_csv(page, "trails") == saved_rows
    page.get_by_text("Rename").click()
    page.get_by_label("Name of the run").fill("Again")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Again")).to_be_visible()
    open_trails_tab(page, "Saved runs")
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_text("0 only in A and 0 only in B")).to_be_visible()

    page.goto(first_url)
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#table-runs")).to_contain_text("Again")
    expect(page.locator("#table-runs")).not_to_contain_text("Phones")
    open_trails_tab(page, "Markov order")
    expect(page.locator("#table-memories .badge")).to_have_text("best")


def count_listed_sessions(page):
    expect(page).to_have_url(re.compile("/sessions/"))
    return len(download_csv(page, "sessions"))


def test_tree_nodes_link_to_their_sessions_under_a_filter(explorer):
    page, explorer_url = explorer, f"{explorer.url}?through=/help"
    page.goto(explorer_url)
    node = page.get_by_role("treeitem", name=re.compile(r"· [1-9]\d* left")).first
    exit_count = parse_number(node.locator(".note").text_content().split("·")[1])
    node.click()
    page.get_by_role("link", name="that left here").click()
    assert count_listed_sessions(page) == exit_count > 0

    page.goto(explorer_url.replace("?", "flow/?origin=/&goal=/orders/track&"))
    locate_node(page, "/help", 2).click()
    session_count = int(re.search(r"in (\d+) sessions", page.locator("#details").inner_text())[1])
    page.get_by_role("link", name="View sessions").click()
    assert count_listed_sessions(page) == session_count


def test_sankey_is_readable_on_a_phone_and_disappears_without_steps(explorer):
    page = explorer
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{page.url}?picture=sankey")
    expect(page.locator("#sankey")).to_contain_text("/help")
    page.wait_for_function(
        """() => {
            const labels = [...document.querySelectorAll(".node-label")].filter((label) => label.textContent);
            const boxes = labels.map((label) => label.getBoundingClientRect());
            const overlap = (a, b) =>
                a.left < b.right && b.left < a.right && a.top < b.bottom - 2 && b.top < a.bottom - 2;
            return boxes.every((box, index) => !boxes.slice(index + 1).some((other) => overlap(box, other)));
        }""",
        timeout=20_000,
    )
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_text("Filter trails").click()
    page.get_by_label("Maximum pages").fill("1")
    expect(page.locator("#sankey")).to_be_hidden()
    expect(page.locator("#empty-diagram")).to_be_visible()


def test_unknown_page_is_reported_beside_its_field(explorer):
    page = explorer
    open_trails_tab(page, "From or to a page")
    page.get_by_label("To page").fill("/hellp")
    page.keyboard.press("Enter")
    expect(page.get_by_label("To page")).to_have_accessible_error_message(re.compile("Did you mean /help"))
    expect(page.get_by_label("To page")).to_have_value("/hellp")


def test_tree_supports_tap_and_pinch(browser, explorer):
    phone_options = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
    with browser.new_context(storage_state=explorer.context.storage_state(), **phone_options) as context:
        page = context.new_page()
        page.goto(explorer.url)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        locate_node(page, "/", 1).locator(".toggle").tap()
        expect(locate_node(page, "/", 1)).to_have_attribute("aria-expanded", "false")

        initial_width = page.get_by_role("tree").bounding_box()["width"]
        node_box = locate_node(page, "/", 1).bounding_box()
        cdp_session = context.new_cdp_session(page)
        for event_type, half_distance in (("touchStart", 30), ("touchMove", 60), ("touchMove", 90)):
            points = [{"x": 190 + side * half_distance, "y": node_box["y"] + 10} for side in (-1, 1)]
            cdp_session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
        page.wait_for_function(
            "width => document.querySelector('.tree > svg').clientWidth > 1.4 * width", arg=initial_width
        )
