"""The Bots and Health pages: from a finding to robots.txt lines and their effect, and from errors to their URLs."""

import pytest
from playwright.sync_api import expect

from apps.ingestion.importing import import_paths
from tests.browser.helpers import click_and_load, download_csv, open_tab
from tests.sessions.synthetic_traffic import DAY, GOOGLEBOT, Hit, shift_hits, simulate_visitors, write_log


@pytest.fixture
def crawled_site(page, site, tmp_path):
    hits = simulate_visitors(40, days=2)
    hits += [Hit("192.0.2.1", n * 500, f"/<b>{n % 3}", agent="GPTBot/1.2", size=50_000) for n in range(300)]
    hits += [Hit("192.0.2.2", n, "/about", agent=GOOGLEBOT, status=500) for n in range(12)]
    hits += [Hit("192.0.2.3", 1, "/", agent="curl/8.5.0")]
    import_paths(site, [write_log(tmp_path / "access.log", [str(hit).replace("\n", " rt=0.120\n") for hit in hits])])
    page.goto(f"/sites/{site.pk}/")
    return site


def test_ticking_a_bot_gives_robots_lines_and_then_their_effect(page, crawled_site, tmp_path):
    open_tab(page, "Findings")
    expect(page.locator(".finding", has_text="GPTBot (AI crawler) takes 99% of all bytes")).to_be_visible()
    open_tab(page, "Bots")
    expect(page.locator(".js-plotly-plot")).to_be_visible()
    assert {row["bot"]: row["requests"] for row in download_csv(page, "bots")}["GPTBot"] == "300"
    expect(page.get_by_label("Block curl")).to_have_count(0)
    page.get_by_label("Block GPTBot").check()
    click_and_load(page, "Get robots.txt lines")
    expect(page.locator("#robots-lines")).to_have_text("User-agent: GPTBot Disallow: /")
    expect(page.locator("tbody tr")).to_contain_text("No logs since then")

    hits = [*simulate_visitors(5), Hit("192.0.2.1", 1, "/robots.txt", agent="GPTBot/1.2")]
    import_paths(crawled_site, [write_log(tmp_path / "later.log", shift_hits(hits, 2 * DAY))])
    page.reload()
    expect(page.locator("tbody td")).to_contain_text(["GPTBot", "3 Mar 2026", "150", "1", "Stopped"])
    page.get_by_role("link", name="GPTBot").click()
    expect(page.locator("#table-bot-urls td.is-page")).to_have_text(["/<b>0", "/<b>1", "/<b>2", "/robots.txt"])
    page.get_by_role("link", name="robots.txt", exact=True).click()
    click_and_load(page, "Remove GPTBot")
    expect(page.get_by_text("No bot is ticked")).to_be_visible()
    page.get_by_role("link", name="Search and AI").click()
    expect(page.locator("#table-bot-companies td:first-child")).to_have_text(["OpenAI", "Google"])


def test_a_login_attack_links_to_its_attempts(page, dashboard, crawled_site, tmp_path):
    hits = [
        Hit(f"192.0.2.{10 + n % 2}", n, "//wp-login.php", method="POST", status=403 if n < 5 else 200)
        for n in range(60)
    ]
    import_paths(crawled_site, [write_log(tmp_path / "attack.log", hits)])
    dashboard.wait_until_idle()
    open_tab(page, "Findings")
    page.locator("tr", has_text="60 log-in attempts").get_by_role("link", name="Details").click()
    table = page.locator("#table-login-attempts")
    expect(table).to_be_in_viewport()
    expect(table.locator("td")).to_have_text(["1 Mar 2026", "/wp-login.php", "60", "5", "2"])


def test_health_shows_errors_and_response_times_in_the_period(page, crawled_site):
    open_tab(page, "Health")
    expect(page.locator(".js-plotly-plot")).to_have_count(4)
    expect(page.get_by_text("half of their pages within 117 ms")).to_be_visible()
    page.locator("#table-health-urls").get_by_role("link", name="5xx").click()
    expect(page.locator("#table-health-urls td.is-page").first).to_have_text("/about")
    assert {row["status"]: row["requests"] for row in download_csv(page, "statuses")}["500"] == "12"
    page.goto(f"/sites/{crawled_site.pk}/health/?since=2026-03-02")
    expect(page.get_by_text("none failed with a server error")).to_be_visible()
    expect(page.get_by_role("heading", name="Server errors")).to_have_count(0)
