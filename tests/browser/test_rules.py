"""The Rules tab: previews, suggestions and one-click changes."""

import re

import pytest
from playwright.sync_api import expect

from apps.ingestion.importing import import_paths
from apps.jobs.execution import try_advisory_lock
from tests.browser.helpers import click_and_load, download_csv, format_log_line, open_tab

HOME = "https://example.org"


@pytest.fixture
def popup_site(page, site, tmp_path):
    """Twelve humans who open one of four popups ten minutes after the home page, and one crawler."""
    lines = [format_log_line("/", client=99, agent="Wget/1.21")]
    for client in range(12):
        lines += [format_log_line("/", client=client), format_log_line("/site.css", client=client, referrer=f"{HOME}/")]
        lines += [
            format_log_line(f"/popup.php?choix={'abcd'[client % 4]}", minute=10, client=client, referrer=f"{HOME}/")
        ]
    (tmp_path / "access.log").write_text("".join(lines))
    import_paths(site, [tmp_path / "access.log"])
    page.goto(site.get_absolute_url())
    return site


def expect_session_count(page, dashboard, site, text):
    dashboard.wait_until_idle()
    page.goto(site.get_absolute_url())
    expect(page.locator(".totals div", has=page.get_by_text("Sessions", exact=True)).locator("dd")).to_have_text(text)


def submit_rule_change(page, button):
    click_and_load(page, button)
    expect(page.locator(".job")).to_have_count(0)


def test_a_change_shows_its_effect_before_it_is_saved(page, dashboard, popup_site):
    open_tab(page, "Rules")
    preview = page.get_by_role("complementary", name="Preview")
    page.get_by_label("Time zone").fill("Mars/Olympus")
    expect(preview).to_contain_text("is not a time zone")
    page.get_by_label("Time zone").fill("UTC")
    page.get_by_label("Idle minutes").fill("5")
    page.get_by_label("Merge reloads").uncheck()
    expect(preview.get_by_role("row", name="Sessions").get_by_role("cell")).to_have_text(["12", "24", "+12"])
    expect(preview.get_by_role("listitem")).to_have_text([re.compile(r"Idle minutes:\s+30\s+5"), re.compile("off")])
    popup_site.refresh_from_db()
    assert (popup_site.rules, popup_site.session_count) == ({}, 12)
    submit_rule_change(page, "Save rules")
    expect(page.get_by_label("Merge reloads")).not_to_be_checked()
    expect_session_count(page, dashboard, popup_site, "24")


def test_a_suggestion_on_the_first_page_is_dismissed_or_applied_in_one_click(page, dashboard, popup_site):
    expect(page.locator(".advice")).to_contain_text("/popup.php has 4 values of “choix”")
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator(".advice")).to_have_count(0)
    assert "choix" not in page.request.get(f"/sites/{popup_site.pk}/rules/advice/?brief").text()
    open_tab(page, "Rules")
    submit_rule_change(page, "Yes")
    dashboard.wait_until_idle()
    open_tab(page, "Traffic")
    expect(page.get_by_role("heading", level=1)).to_have_text("5 pages")


def test_a_page_is_marked_as_not_a_page_and_restored(page, popup_site):
    page.goto(f"/sites/{popup_site.pk}/rules/pages/")
    submit_rule_change(page, "Not a page: /popup.php")
    assert download_csv(page, "pages") == [{"page": "/", "views": "12"}]
    submit_rule_change(page, "Undo: /popup.php")
    assert len(download_csv(page, "pages")) == 2


def test_a_job_that_ends_preserves_unsaved_input(page, popup_site):
    job = popup_site.jobs.create(task="test.task", queue="slow", state="done")
    with try_advisory_lock(job.pk):
        popup_site.jobs.filter(pk=job.pk).update(state="running")
        open_tab(page, "Rules")
        page.get_by_label("Groups").fill("/half/typed")
        popup_site.jobs.filter(pk=job.pk).update(state="done")
    expect(page.get_by_role("link", name="It has ended")).to_be_visible()
    expect(page.get_by_label("Groups")).to_have_value("/half/typed")
