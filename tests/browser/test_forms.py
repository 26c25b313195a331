"""What all forms share: one submission at a time, errors beside their fields, and unsaved input that is restored."""

from playwright.sync_api import expect

from apps.ingestion.importing import import_paths
from apps.ingestion.rules import get_latest_rules
from apps.reports.models import MailServer
from tests.browser.helpers import (
    build_text_file,
    click_and_load,
    format_log_line,
    intercept_requests,
    wait_for_first_route,
    wait_for_import_report,
)


def test_double_click_on_import_does_not_cancel_the_upload(page, site):
    page.goto(f"/sites/{site.pk}/imports/")
    page.get_by_label("Choose files").set_input_files(build_text_file("a.log", format_log_line("/")))
    routes = intercept_requests(page, "**/uploads/", times=1)
    page.get_by_role("button", name="Import", exact=True).click()
    route = wait_for_first_route(page, routes)
    page.get_by_role("button", name="Cancel").dispatch_event("click", {"detail": 2})
    route.continue_()
    assert wait_for_import_report(page)["page_views"] == 1


def test_repeated_submission_invites_once_and_keeps_the_other_form(page, site):
    page.goto(f"/sites/{site.pk}/settings/people/")
    page.get_by_label("Whom the link is for").fill("A client")
    page.get_by_label("Whom to invite").fill("Ana")
    routes = intercept_requests(page, "**/invitations/", times=1)
    page.get_by_role("button", name="Invite").dblclick()
    page.get_by_label("Whom to invite").press("Enter")
    wait_for_first_route(page, routes).continue_()
    expect(page.locator("#new-link")).to_be_visible()
    expect(page.get_by_label("Whom the link is for")).to_have_value("A client")
    assert site.invitations.count() == 1


def test_invalid_input_stays_in_its_field_with_the_message(page, site, tmp_path):
    (tmp_path / "a.log").write_text(format_log_line("/") + format_log_line("/b", day=9))
    import_paths(site, [tmp_path / "a.log"])
    page.goto(url := f"/sites/{site.pk}/settings/")
    page.get_by_label("Retention period").fill("9999999")
    page.get_by_role("button", name="Save period").click()
    expect(page.locator(".field:has([name=days][aria-invalid]) .field-error")).to_contain_text("number of days")
    expect(page.get_by_label("Retention period")).to_have_value("9999999")
    assert page.url.endswith(url)
    page.get_by_label("Retention period").fill("1")
    page.get_by_role("button", name="Save period").click()
    expect(page.get_by_role("button", name="Delete and save")).to_be_visible()

    page.goto(url := f"/sites/{site.pk}/sessions/")
    page.locator(".menu:has([name=since]) summary").click()
    page.locator("[name=since]").fill("2026-01-09")
    page.locator("[name=until]").fill("2026-01-02")
    page.locator("[name=until]").press("Enter")
    expect(page.locator("form:has([name=since]) .field-error")).to_contain_text("after its end")
    assert page.url.endswith(url)
    page.locator("[name=until]").fill("2026-01-09")
    page.locator("[name=until]").press("Enter")
    page.wait_for_url("**/?since=2026-01-09&until=2026-01-09")


def test_accepted_suggestion_is_merged_with_unsaved_rules(page, site):
    suggestion = f"""<form hx-post="/sites/{site.pk}/rules/amend/"><input type="hidden" name="setting" value="groups">
        <input type="hidden" name="line" value="/suggested/*"><button>Yes</button></form>"""
    page.route("**/advice/", lambda route: route.fulfill(body=suggestion, content_type="text/html"))
    page.goto(f"/sites/{site.pk}/rules/")
    page.locator("[name=idle_minutes]").fill("45")
    page.locator("textarea[name=groups]").fill("/typed/*")
    click_and_load(page, "Yes")
    expect(page.locator("[name=idle_minutes]")).to_have_value("45")
    expect(page.locator("textarea[name=groups]")).to_have_value("/typed/*\n/suggested/*")
    assert get_latest_rules(site).groups == ("/suggested/*",)


def test_saving_the_mail_server_keeps_unsaved_recipients(page, site):
    page.goto(f"/sites/{site.pk}/reports/mail/")
    page.get_by_label("Recipients").fill("ana@example.com")
    page.get_by_label("Host").fill("127.0.0.1")
    page.get_by_label("From address").fill("webmine@example.com")
    click_and_load(page, "Save the server")
    expect(page.get_by_label("Recipients")).to_have_value("ana@example.com")
    assert MailServer.objects.get().host == "127.0.0.1"
