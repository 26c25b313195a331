"""Filtering the overview by its rows, chips and menus."""

from playwright.sync_api import expect


def test_rows_and_menus_add_filters_and_chips_remove_them(page, shop, dashboard):
    dashboard.wait_until_idle()
    page.goto(shop.get_absolute_url())
    session_count = page.locator(".metrics dd a").first
    chips = page.get_by_role("link", name="Remove the filter")

    for index, title in enumerate(("Entry pages", "Sources")):
        label, count = page.get_by_role("region", name=title).get_by_role("listitem").first.get_by_role("link").all()
        expected_count = count.inner_text()
        label.click()
        expect(chips).to_have_count(index + 1)
        expect(session_count).to_have_text(expected_count)
    chips.first.click()
    expect(chips).to_have_count(1)
    chips.click()
    expect(chips).to_have_count(0)

    expect(page.locator("#top-findings")).to_be_visible()
    page.get_by_text("Filter", exact=True).click()
    page.get_by_label("Profile", exact=True).select_option(index=1)
    profile_name = page.locator("#field-profile option:checked").text_content()
    page.get_by_role("button", name="Show these sessions").click()
    expect(chips).to_contain_text(profile_name)

    page.locator("summary", has_text="Period:").click()
    page.get_by_label("From", exact=True).fill("2026-02-20")
    page.get_by_label("To", exact=True).fill("2026-02-10")
    page.get_by_role("button", name="Show this period").click()
    expect(page.locator(".field:has(#field-until) .field-error")).to_contain_text("after its end")
    expect(page.get_by_label("From", exact=True)).to_have_value("2026-02-20")
