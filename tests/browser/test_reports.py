"""The Reports tab in the browser: downloads, the weekly e-mail and API tokens."""

import zipfile

from playwright.sync_api import expect

from apps.ingestion.importing import import_paths
from tests.browser.helpers import format_log_line, open_tab
from tests.reports.smtp import run_mail_server
from tests.sessions.synthetic_traffic import write_log


def download_file(page, link, directory):
    with page.expect_download() as download_info:
        page.get_by_role("link", name=link, exact=True).click()
    download_info.value.save_as(path := directory / download_info.value.suggested_filename)
    return path


def test_report_is_self_contained_and_can_be_downloaded_and_emailed(page, shop, tmp_path):
    shop.goals.create(name="Purchase", steps="/checkout/thanks")
    page.goto(f"/sites/{shop.pk}/sessions/?device=phone")
    session_count = page.locator("h1").inner_text().split()[0]
    open_tab(page, "Reports")
    assert zipfile.ZipFile(download_file(page, "Download the zip", tmp_path)).read("pages.csv") == (
        download_file(page, "pages.csv", tmp_path).read_bytes()
    )
    report_url, requested_urls = download_file(page, "Download the report", tmp_path).as_uri(), []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(report_url)
    expect(page.locator(".totals dd").first).to_have_text(session_count)
    for heading in ("Top findings", "Goal: Purchase", "Top paths", "Profiles", "Channels"):
        expect(page.get_by_role("heading", name=heading)).to_be_visible()
    assert requested_urls == [report_url]
    assert page.locator("script, a").count() == 0

    page.goto(f"/sites/{shop.pk}/reports/mail/")
    with run_mail_server() as server:
        page.get_by_label("Host").fill("127.0.0.1")
        page.get_by_role("spinbutton", name="Port").fill(str(server.port))
        page.get_by_label("Security").select_option("none")
        page.get_by_label("From address").fill("webmine@example.com")
        page.get_by_role("button", name="Save the server").click()
        expect(page.get_by_text("The mail server is set.")).to_be_visible()
        page.get_by_label("Recipients").fill("client@example.com")
        page.get_by_role("button", name="Send one now").click()
        expect(page.get_by_text("The mail server accepted the last summary")).to_be_visible()
    assert [email.to for email in server.letters] == [["client@example.com"]]


def test_report_shows_its_data_quality_notes(page, site, tmp_path):
    lines = (format_log_line(f"/{client}", client=client).partition(' "-"')[0] for client in range(1, 60))
    import_paths(site, [write_log(tmp_path / "common.log", [f"{line}\n" for line in lines])])
    page.set_content(page.request.get(f"/sites/{site.pk}/reports/report.html").text())
    expect(page.get_by_role("region", name="Data quality").get_by_text("Fix:").first).to_be_visible()


def test_token_uploads_a_log_until_it_is_revoked(page, site, dashboard):
    page.goto(f"/sites/{site.pk}/reports/api/")
    page.get_by_label("Token name").fill("Nightly")
    page.get_by_label("May upload logs").check()
    page.get_by_role("button", name="Create token").click()
    headers = {"Authorization": f"Bearer {page.locator('#secret').inner_text()}"}
    site_url = f"/api/v1/sites/{site.pk}"
    assert page.request.post(f"{site_url}/imports", data=format_log_line("/").encode(), headers=headers).status == 202
    dashboard.wait_until_idle()
    assert page.request.get(site_url, headers=headers).json()["sessions"] == 1
    assert page.request.get("/api/v1/openapi.json").json()["info"]["title"] == "webmine"
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Revoke Nightly").click()
    expect(page.get_by_text("no longer works")).to_be_visible()
    assert page.request.get(site_url, headers=headers).status == 401
