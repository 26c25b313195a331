"""Share links and invitations in the browser, and a new site whose first upload fails."""

from playwright.sync_api import expect

from apps.sites.models import Site
from tests.browser.helpers import add_site, build_text_file, format_log_line, open_tab, wait_for_import_report


def test_share_link_and_invitation_give_read_only_access(page, site):
    page.goto(site.get_absolute_url())
    open_tab(page, "Settings")
    page.get_by_role("link", name="People and links").click()
    links = []
    for field, button, kind in (
        ("Whom the link is for", "Create link", "shared"),
        ("Whom to invite", "Invite", "invit"),
    ):
        page.get_by_label(field).fill("the board")
        page.get_by_role("button", name=button, exact=True).click()
        expect(page.locator("#new-link")).to_contain_text(f"/{kind}")
        links.append(page.locator("#new-link").inner_text())

    page.context.clear_cookies()
    page.goto(links[0])
    expect(page.get_by_text("Shared, read only")).to_be_visible()
    page.goto(links[1])
    page.get_by_label("Username").fill("chair")
    for field in page.locator("[type=password]").all():
        field.fill("a long phrase")
    page.get_by_role("button", name="Create account and join").click()
    expect(page.get_by_text("This site has no sessions yet.")).to_be_visible()
    expect(page.get_by_role("navigation", name="Site").get_by_role("link", name="Settings")).to_have_count(0)


def test_site_is_not_added_if_its_first_upload_is_not_a_log(page):
    for name in ("kept", "dropped"):
        add_site(page, name, build_text_file("letter.txt", "Dear reader,\n", "this is no log.\n"))
        expect(page.get_by_text("The site is not added until an import succeeds.")).to_be_visible()
    page.get_by_role("button", name="Give up this site").click()
    expect(page.get_by_text("“kept” was not added")).to_be_visible()
    expect(page.locator(".cards .card")).to_have_count(0)

    add_site(page, "kept", build_text_file("access.log", format_log_line("/")))
    assert wait_for_import_report(page)["page_views"] == 1
    page.goto("/")
    expect(page.locator(".cards .card")).to_have_count(1)
    assert Site.objects.get().name == "kept"
