"""The import history, undo, watched directories and custom formats, in a browser."""

import gzip

from playwright.sync_api import expect

from apps.ingestion.uploads import get_incoming_directory
from tests.browser.helpers import (
    add_site,
    build_text_file,
    download_csv,
    format_log_line,
    open_tab,
    upload_files,
    wait_for_import_report,
)


def test_an_overlapping_import_counts_once_and_the_first_can_be_undone(page):
    add_site(page, "twice", build_text_file("old.log", format_log_line("/one"), format_log_line("/two", day=2)))
    wait_for_import_report(page)
    first_import_url = page.url
    open_tab(page, "Imports")
    upload_files(page, build_text_file("new.log", format_log_line("/two", day=2), format_log_line("/three", day=3)))
    assert wait_for_import_report(page)["duplicates"] == 1
    page.goto(first_import_url)
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Undo this import").click()
    expect(page.locator("#table-imports tbody tr")).to_have_count(1)
    assert [(row["files"], row["page_views"]) for row in download_csv(page, "imports")] == [("new.log", "2")]
    open_tab(page, "Sessions")
    assert [row["pages"] for row in download_csv(page, "sessions")] == ["/three", "/two"]


def test_watched_directory_imports_its_logs(page, site, tmp_path):
    (tmp_path / "access.log").write_text(format_log_line("/"))
    page.goto(f"/sites/{site.pk}/imports/")
    page.get_by_label("Watched directory").fill(str(tmp_path / "nowhere"))
    page.get_by_role("button", name="Watch").click()
    expect(page.locator(".field-error")).to_contain_text("Cannot read")
    page.get_by_label("Watched directory").fill(str(tmp_path))
    page.get_by_role("button", name="Watch").click()
    expect(page.get_by_role("button", name="Stop watching")).to_be_visible()
    for _ in range(300):
        if site.imports.exclude(stored=None).exists():
            break
        page.wait_for_timeout(100)
    page.goto(page.url)
    assert download_csv(page, "imports")[0]["page_views"] == "1"
    page.get_by_role("button", name="Stop watching").click()
    expect(page.get_by_label("Watched directory")).to_have_value("")


def test_custom_format_is_previewed_and_then_used(page, site):
    text = "GET /pricing HTTP/1.1|200|1767261600|192.0.2.7\n"
    page.goto(f"/sites/{site.pk}/imports/")
    upload_files(page, build_text_file("odd.log", text))
    page.get_by_role("link", name="Describe the format").click()
    compressed_file = {"name": "odd.log.gz", "mimeType": "application/gzip", "buffer": gzip.compress(text.encode())}
    page.get_by_label("Take them from a file").set_input_files(compressed_file)
    expect(page.locator("#preview")).to_contain_text("0 of 1 line read")
    page.get_by_label("The server’s format line").fill('LogFormat "%r|%>s|%{sec}t|%h" mine')
    expect(page.get_by_role("cell", name="/pricing", exact=True)).to_be_visible()
    page.get_by_role("button", name="Save format").click()
    expect(page.get_by_role("heading", name="Imports", exact=True)).to_be_visible()
    page.wait_for_load_state()
    upload_files(page, build_text_file("odd.log", text))
    assert wait_for_import_report(page)["page_views"] == 1


def test_ambiguous_dates_prompt_for_their_order_without_a_second_upload(page):
    add_site(page, "table", build_text_file("visits.csv", "visitor,time,page\n", "a,01/02/2026 10:00:00,/\n"))
    expect(page.get_by_text("could have the day or the month first")).not_to_contain_text("--")
    page.get_by_role("button", name="Day first").click()
    assert wait_for_import_report(page)["page_views"] == 1
    assert download_csv(page, "files")[0]["first"] == "2026-02-01T10:00:00Z"
    assert not list(get_incoming_directory().iterdir())
