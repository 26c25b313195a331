"""Goals, funnels and the traffic pages of the sample shop."""

from playwright.sync_api import expect

from apps.goals.tables import BREAKDOWN_LABELS
from tests.browser.helpers import download_csv, open_tab


def check_session_link(page, link):
    """Assert that `link` opens a list with as many sessions as its text says."""
    count = link.inner_text().split()[0]
    link.click()
    expect(page.locator("h1")).to_have_text(f"{count} sessions")
    page.go_back()


def test_add_suggested_goal_view_breakdowns_and_save_a_funnel(page, shop):
    page.goto(shop.get_absolute_url())
    open_tab(page, "Goals")
    page.get_by_role("button", name="Add /checkout/thanks").click()
    expect(page.locator("h1")).to_have_text("/checkout/thanks")
    expect(page.locator(".chart svg").first).to_be_visible()
    expect(page.get_by_text("associations, not causes")).to_be_visible()
    conversion_count = page.locator(".lead a").inner_text().split()[0]
    check_session_link(page, page.locator(".lead a"))
    for name, label in BREAKDOWN_LABELS.items():
        page.get_by_role("navigation", name="Tables of this goal").get_by_role("link", name=label).click()
        has_rows = name != "site-searches"  # too few of the shop's visitors share a term
        expect(page.locator(f"#table-{name} {'tbody tr' if has_rows else '.empty'}").first).to_be_visible()
    page.get_by_role("navigation", name="Tables of this goal").get_by_role("link", name="Devices").click()
    assert sum(int(row["reached"]) for row in download_csv(page, "devices")) == int(conversion_count)

    page.get_by_role("link", name="See it as a funnel").click()
    expect(page.locator("#table-funnel tbody tr")).to_have_count(4)
    page.get_by_label("Steps, one per line").fill("/cart\n(post) /checkout\n/checkout/thanks")
    page.get_by_role("button", name="Show the funnel").click()
    expect(page.locator("#table-funnel tbody tr")).to_have_count(3)
    assert download_csv(page, "funnel")[-1]["sessions"] == conversion_count
    check_session_link(page, page.locator("[data-label='Drop-off'] a").nth(1))
    page.get_by_label("Name of the goal").fill("Checkout")
    page.get_by_role("button", name="Save as a goal").click()
    expect(page.get_by_role("heading", name="Funnel", level=2)).to_be_visible()

    page.get_by_text("Change or delete this goal").click()
    page.get_by_label("Name", exact=True).fill("/checkout/thanks")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".field-error")).to_contain_text("already a goal")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete goal").click()
    expect(page.locator("#table-goals tbody tr")).to_have_count(1)


def test_drill_down_from_pages_sources_and_downloads(page, shop):
    page.goto(f"/sites/{shop.pk}/traffic/")
    page.get_by_role("searchbox").fill("/cart")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="/cart").click()
    expect(page.locator(".lead")).to_contain_text("go on to /checkout")
    view_count = int(page.locator(".totals dd").first.inner_text().replace(",", ""))
    assert [
        sum(int(row["views"]) for row in download_csv(page, table_name)) for table_name in ("ways-in", "ways-out")
    ] == [view_count] * 2

    page.get_by_role("link", name="Sources", exact=True).click()
    page.get_by_role("link", name="search", exact=True).click()
    page.get_by_role("link", name="DuckDuckGo").click()
    expect(page.locator("#table-landings tbody tr").first).to_contain_text("/guides/pour-over")
    check_session_link(page, page.locator("[data-label=Sessions] a").first)

    page.goto(f"/sites/{shop.pk}/traffic/actions/")
    page.get_by_role("link", name="/files/pour-over-card.pdf").click()
    expect(page.locator(".lead")).to_contain_text("(download) /files/pour-over-card.pdf")
