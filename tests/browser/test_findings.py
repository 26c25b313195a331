"""The overview, findings and changes of the sample shop."""

from playwright.sync_api import expect

from tests.browser.helpers import download_csv, open_tab

SHORTCUT_SENTENCE = "went from / to /orders/track through 2 pages"


def test_navigate_from_site_list_to_a_finding_and_dismiss_it(page, shop, dashboard):
    dashboard.wait_until_idle()
    page.goto("/")
    page.get_by_role("link").filter(has_text="2 to fix").click()
    expect(page.locator(".totals .change")).to_have_count(5)
    expect(page.locator("#top-findings li")).to_have_count(4)
    expect(page.locator("#top-findings li").first).to_contain_text("/gear/hand-grinder-classic")
    expect(page.locator("#top-findings")).to_contain_text(SHORTCUT_SENTENCE)

    page.get_by_role("link", name="All findings").click()
    rows = download_csv(page, "findings")
    counts = page.locator("td[data-label=Sessions] a")
    assert counts.all_inner_texts() == [f"{int(row['sessions']):,}" for row in rows]
    page.get_by_role("link", name="Broken links 1").click()
    counts.click()
    expect(page.get_by_role("link", name="Remove the filter")).to_contain_text("/gear/hand-grinder-classic")
    (broken_link,) = (row for row in rows if row["kind"] == "broken_link")
    assert len(download_csv(page, "sessions")) == int(broken_link["sessions"])

    page.goto(f"/sites/{shop.pk}/findings/")
    page.get_by_role("row").filter(has_text=SHORTCUT_SENTENCE).get_by_role("button", name="Dismiss").click()
    expect(page.get_by_role("link", name="Dismissed 1")).to_be_visible()
    expect(page.get_by_text(SHORTCUT_SENTENCE)).to_have_count(0)
    page.get_by_role("link", name="Dismissed 1").click()
    page.get_by_role("button", name="Restore").click()
    page.get_by_role("link", name="All 4").click()
    expect(page.get_by_text(SHORTCUT_SENTENCE)).to_be_visible()

    page.get_by_role("link", name="All errors").click()
    expect(page.get_by_role("row").nth(1)).to_contain_text("/gear/hand-grinder-classic")


def test_compare_before_and_after_a_marked_date(page, shop):
    page.goto(shop.get_absolute_url())
    open_tab(page, "Changes")
    page.get_by_label("Day", exact=True).fill("2026-02-13")
    page.get_by_role("button", name="Mark and compare").click()
    expect(page.locator(".field").filter(has_text="What changed")).to_contain_text("Give the date a name")
    page.get_by_label("What changed").fill("<b>Espresso</b>")
    page.get_by_role("button", name="Mark and compare").click()
    expect(page.locator(".sides")).to_contain_text("13 Feb 2026 – 26 Feb 2026")
    expect(page.locator("#traffic-change")).to_contain_text("Sessions")
    after_link = page.locator("#table-movers-landing td[data-label=After] a").first
    after_count = int(after_link.inner_text().replace(",", ""))
    after_link.click()
    assert len(download_csv(page, "sessions")) == after_count
    page.go_back()
    espresso = page.locator("#table-changes").get_by_role("row").filter(has_text="/espresso/lever-one")
    expect(espresso).to_contain_text("new")
    (row,) = (row for row in download_csv(page, "changes") if row["trail"].startswith("/espresso"))
    espresso.get_by_role("link", name=row["after"]).click()
    assert len(download_csv(page, "sessions")) == int(row["after"])

    page.go_back()
    page.get_by_text("Choose the sides").click()
    page.get_by_role("group", name="Before").get_by_label("From").fill("2026-02-20")
    page.get_by_role("button", name="Compare", exact=True).click()
    before_fields = page.get_by_role("group", name="Before")
    expect(before_fields.locator(".field-error")).to_contain_text("after its end")
    expect(before_fields.get_by_label("From")).to_have_value("2026-02-20")

    page.goto(f"/sites/{shop.pk}/changes/")
    page.get_by_role("link", name="Direct and search").click()
    expect(page.get_by_role("row").filter(has_text="/guides/pour-over")).to_have_count(1)
    open_tab(page, "Overview")
    expect(page.get_by_text("<b>Espresso</b>").first).to_be_visible()
    open_tab(page, "Changes")
    page.get_by_role("button", name="Remove <b>Espresso</b>").click()
    expect(page.get_by_role("link", name="Compare before and after")).to_have_count(0)
