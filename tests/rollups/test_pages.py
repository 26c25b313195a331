"""The Bots and Health pages with invalid input, empty periods and restricted readers."""

import pytest

from apps.ingestion.importing import import_paths
from tests.access.test_members import create_link
from tests.sessions.synthetic_traffic import Hit, simulate_visitors, write_log

PAGES = [
    "bots/?",
    "bots/bot/?bot=gptbot&",
    "bots/bot/?bot=undeclared+bot&",
    "bots/companies/?",
    "bots/robots/?",
    "health/?",
]


@pytest.fixture
def site_url(site, tmp_path):
    hits = [Hit("192.0.2.1", 1, "/unlisted", agent="GPTBot/1.2"), Hit("192.0.2.2", 1, "/", agent="curl/8.5.0")]
    hits += [Hit("192.0.2.3", 1, f"/{name}/.env", status=404) for name in "abcd"]
    import_paths(site, [write_log(tmp_path / "access.log", simulate_visitors(5) + hits)])
    return site.get_absolute_url()


def test_invalid_robots_rules_are_rejected(admin_client, site, site_url):
    for fields, message in [
        ({"since": "2026-03-02"}, "Tick at least one bot"),
        ({"bot": "GPTBot", "since": "soon"}, "Give a date"),
        ({"bot": ["GPTBot", "x\nAllow: /"], "since": "2026-03-02"}, "is not a bot in these logs"),
        ({"bot": "curl", "since": "2026-03-02"}, "is not a bot in these logs"),
    ]:
        assert message in admin_client.post(f"{site_url}bots/robots/", fields, follow=True).text
    for since in ("2026-03-02", "2026-04-01"):
        admin_client.post(f"{site_url}bots/robots/", {"bot": "GPTBot", "since": since})
    assert [(rule.bot, str(rule.since)) for rule in site.robots_rules.all()] == [("GPTBot", "2026-03-02")]


def test_pages_open_for_any_period_and_hide_urls_from_guests(admin_client, client, site, site_url):
    client.get(create_link(admin_client, site, "links"))
    for page in PAGES:
        for query in ("", "since=2030-01-01", "device=phone"):
            assert admin_client.get(site_url + page + query).status_code == 200
    for page in ("health/?csv=health-urls", "bots/bot/?bot=GPTBot&csv=bot-urls"):
        assert b"/unlisted" in admin_client.get(site_url + page).getvalue()
        assert "/unlisted" not in client.get(site_url + page).text
