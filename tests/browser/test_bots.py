"""The Bots page: names, requests, and overruling exactly one row."""

import re

import polars as pl
import pytest
from playwright.sync_api import expect

from apps.analysis.sessions import load_sessions
from apps.ingestion.importing import import_paths
from apps.ingestion.models import DailySummary
from apps.storage.locks import lock_site
from apps.storage.writing import increment_data_version
from tests.browser.helpers import click_and_load, download_csv, format_log_line, open_tab
from webmine.core.base.blocks import pack_block
from webmine.core.sessions.bots import VISITOR_LABELS

HOME = "https://example.org"
MAIL_RU = "Mozilla/5.0 (compatible; Linux x86_64; Mail.RU_Bot/2.0; +http://go.mail.ru/help/robots)"
HUMAN_COUNT = 12


@pytest.fixture
def crawled_site(page, site, tmp_path):
    """Humans who share one agent, and two declared bots, one of whose agents is a substring of the other."""
    lines = [
        format_log_line("/old", client=98, agent="robots"),
        format_log_line("/<b>new</b>", client=99, agent=MAIL_RU),
    ]
    for client in range(HUMAN_COUNT):
        lines += [format_log_line("/", client=client), format_log_line("/site.css", client=client, referrer=f"{HOME}/")]
        lines += [format_log_line(f"/page{client}", minute=3, client=client, referrer=f"{HOME}/")]
    (tmp_path / "access.log").write_text("".join(lines))
    import_paths(site, [tmp_path / "access.log"])
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"/sites/{site.pk}/rules/programs/")
    return site


@pytest.fixture
def submit_override(page, dashboard, crawled_site):
    """Click a button, and return the site's session count once the rules are applied."""

    def click_button(name):
        click_and_load(page, name)
        dashboard.wait_until_idle()
        page.goto(f"/sites/{crawled_site.pk}/rules/programs/")
        crawled_site.refresh_from_db()
        return crawled_site.session_count

    return click_button


def test_a_declared_bot_leads_to_its_agents_and_their_requests(page, crawled_site):
    page.get_by_role("link", name="See what each bot takes").click()
    assert [(row["bot"], row["category"]) for row in download_csv(page, "bots")] == [
        ("Mail.RU_Bot", "search engine"),
        ("robots", "other"),
    ]
    page.get_by_role("link", name="Mail.RU_Bot").click()
    page.get_by_role("link", name="User agents and single requests").click()
    expect(page.locator("#visitors tbody tr")).to_have_text([re.compile(r"Mail.RU_Bot\ssearch engine")])
    page.locator("#visitors td.is-bar a").click()
    expect(page.locator("td.is-page")).to_have_text(["/<b>new</b>"])


def test_allowlisting_an_agent_affects_no_other(page, submit_override):
    assert submit_override('Count as a person: agent:"robots"') == HUMAN_COUNT + 1
    assert [row["bot"] for row in download_csv(page, "programs")] == ["Mail.RU_Bot"]
    assert submit_override('Undo: agent:"robots"') == HUMAN_COUNT


def test_a_denylisted_visitor_is_found_by_its_id_and_allowlisted_alone(page, crawled_site, submit_override):
    open_tab(page, "Sessions")
    page.locator("td.is-route a", has_text="/page7").click()
    visitor_id = page.get_by_title("All sessions of this visitor").inner_text()
    session = crawled_site.sessions.get(id=re.search(r"/sessions/(\d+)/", page.url)[1])
    assert f"{session.visitor % 2**64:016x}" == visitor_id
    page.get_by_role("link", name=visitor_id).click()
    expect(page.locator("td.is-route")).to_have_text([re.compile("/page7")])
    page.go_back()
    assert submit_override("This is a bot") == HUMAN_COUNT - 1

    page.get_by_role("searchbox", name="Search programs").fill(visitor_id)
    expect(page.locator("#visitors tbody tr")).to_have_count(1)
    page.locator("#visitors td.is-bar a").click()
    expect(page.locator("td.is-page")).to_have_text(["/", "/site.css", "/page7"])
    assert submit_override(f"Count as a person: {visitor_id}") == HUMAN_COUNT
    assert (crawled_site.rules["people"], crawled_site.rules["programs"]) == ([visitor_id], [])


def test_a_session_url_without_leading_zeros_still_opens(page, site, tmp_path):
    (tmp_path / "access.log").write_text("".join(format_log_line(f"/{client}", client=client) for client in range(250)))
    site.rules = {"by_behaviour": False}
    site.save()
    import_paths(site, [tmp_path / "access.log"])
    site.refresh_from_db()
    visitor = load_sessions(site).attributes["visitor"].min()
    assert len(f"{visitor:x}") < 16
    page.goto(f"/sites/{site.pk}/sessions/{visitor:x}-20260101T100000000000/")
    expect(page.get_by_title("All sessions of this visitor")).to_have_text(f"{visitor:016x}")


@pytest.mark.parametrize(("button", "session_count"), [("person", HUMAN_COUNT), ("bot", HUMAN_COUNT - 1)])
def test_an_unverified_visitor_has_its_evidence_and_both_buttons(
    page, crawled_site, submit_override, button, session_count
):
    crawled_site.refresh_from_db()
    visitor, day = load_sessions(crawled_site).attributes["visitor"][0], DailySummary.objects.get()
    label = {"day": day.day, "visitor": visitor, "requests": 3, "is_unverified": True, "explanation": "no <i>assets"}
    with lock_site(crawled_site):
        crawled_site.days.update(visitor_labels=pack_block(pl.DataFrame([label], VISITOR_LABELS)))
        increment_data_version(crawled_site)
    page.reload()
    page.get_by_role("link", name="Unverified").click()
    expect(page.locator("#visitors tbody tr")).to_contain_text("no <i>assets")
    assert submit_override(f"Count as a {button}: {visitor:016x}") == session_count
    assert crawled_site.rules["people" if button == "person" else "programs"] == [f"{visitor:016x}"]


def test_the_form_rejects_an_entry_in_both_lists(page, crawled_site):
    page.get_by_role("link", name="All rules").click()
    page.get_by_label("Always people").fill("curl/")
    page.get_by_label("Always bots").fill("CURL/")
    expect(page.get_by_role("complementary", name="Preview")).to_contain_text(
        "under both Always people and Always bots"
    )
