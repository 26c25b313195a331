"""Uploading logs in a browser."""

import re

from playwright.sync_api import expect

from apps.ingestion.uploads import get_incoming_directory
from apps.sites.models import Site
from tests.browser.helpers import (
    add_site,
    build_text_file,
    download_csv,
    format_log_line,
    intercept_requests,
    open_tab,
    upload_files,
    wait_for_first_route,
    wait_for_import_report,
)

CHUNK_URL_PATTERN = re.compile(r"/uploads/\w+/0/(\d+)/")


def test_directory_of_many_files_is_imported_and_missing_days_are_shown(page, tmp_path):
    for number in range(200):
        directory = tmp_path / f"server-{number % 2}"
        directory.mkdir(exist_ok=True)
        (directory / f"access.log.{number}").write_text(format_log_line("/", day=(1, 2, 5)[number % 3], client=number))
    (tmp_path / "empty.log").touch()
    page.goto("/")
    page.get_by_label("Site name").fill("many")
    page.get_by_label("Choose a folder").set_input_files(tmp_path)
    expect(page.get_by_role("status")).to_contain_text("201 files")
    page.get_by_role("button", name="Import").click()
    assert wait_for_import_report(page)["page_views"] == 200
    assert len(download_csv(page, "files")) == 201
    page.get_by_role("searchbox").fill("log.199")
    page.get_by_role("link", name="server-1/access.log.199").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("access.log.199")
    assert wait_for_import_report(page)["page_views"] == 1
    open_tab(page, "Imports")
    expect(page.get_by_text("No request on 2 days")).to_contain_text("3 Jan 2026 – 4 Jan 2026")
    expect(page.locator(".month .missing")).to_have_text(["3", "4"])


def test_dropped_files_get_a_report_that_adds_up(page, site):
    text = (
        format_log_line("/")
        + format_log_line("/a.css")
        + format_log_line("/gone", status=404)
        + format_log_line("/", client=2, agent="curl/8")
        + "<GET>a\n"
    )
    page.goto(f"/sites/{site.pk}/imports/")
    files = page.evaluate_handle(
        "text => { const data = new DataTransfer(); data.items.add(new File([text], '<i>.log')); return data }", text
    )
    page.dispatch_event(".drop", "drop", {"dataTransfer": files})
    expect(page.get_by_role("status")).to_contain_text("<i>.log")
    page.get_by_role("button", name="Import", exact=True).click()
    counts = wait_for_import_report(page)
    assert {name for name, lines in counts.items() if lines} == {
        "page_views",
        "assets",
        "errors",
        "crawlers",
        "unreadable",
    }
    assert sum(counts.values()) == sum(int(row["lines"]) for row in download_csv(page, "outcomes")) == 5
    page.locator("[data-outcome=unreadable]").click()
    expect(page.get_by_text("<GET>…")).to_be_visible()
    assert "192.0.2" not in page.content()


def test_file_that_is_not_a_log_shows_an_error_and_changes_nothing(page, site):
    page.goto(f"/sites/{site.pk}/imports/")
    upload_files(page, build_text_file("letter.txt", "Dear reader,\n", "this is no log.\n"))
    expect(page.get_by_role("heading", name="Nothing was imported")).to_be_visible()
    expect(page.locator("main").get_by_role("alert").first).to_contain_text("letter.txt")
    site.refresh_from_db()
    assert (site.data_version, site.request_blocks.count()) == (0, 0)


def test_duplicate_site_name_can_be_changed_without_selecting_the_files_again(page, site):
    add_site(page, site.name, build_text_file("a.log", format_log_line("/")))
    expect(page.get_by_text("There is already a site named “example”")).to_be_visible()
    page.get_by_label("Site name").fill("other")
    page.keyboard.press("Enter")
    assert wait_for_import_report(page)["page_views"] == 1


def stall_after_first_chunk(page, log):
    """Start uploading `log`, and return the intercepted request of its second chunk."""
    routes = intercept_requests(page, re.compile(r"/uploads/\w+/0/[1-9]"), times=1)
    add_site(page, "large", log)
    expect(page.get_by_text("Uploading: 8.39 MB of")).to_be_visible()
    return wait_for_first_route(page, routes)


def test_a_cancelled_upload_leaves_nothing(page, shop_log_file):
    stalled_route = stall_after_first_chunk(page, shop_log_file)
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        page.get_by_role("button", name="Cancel").click()
    stalled_route.abort()
    expect(page.get_by_role("button", name="Import")).to_be_visible()
    assert not list(get_incoming_directory().iterdir())
    assert not Site.objects.exists()


def test_upload_resumes_after_a_reload_and_a_lost_connection(page, shop_log_file, console_errors):
    stalled_route = stall_after_first_chunk(page, shop_log_file)
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    stalled_route.abort()
    offsets = []

    def abort_first_request(route):
        offsets.append(int(CHUNK_URL_PATTERN.search(route.request.url)[1]) // 2**20)
        route.abort() if len(offsets) == 1 else route.continue_()

    page.route(CHUNK_URL_PATTERN, abort_first_request)
    add_site(page, "large", shop_log_file)
    counts = wait_for_import_report(page)
    assert offsets == [8, 8, 16]
    assert (sum(counts.values()), counts["unreadable"]) == (shop_log_file.read_text().count("\n"), 0)
    assert "ERR_FAILED" in console_errors.pop()
