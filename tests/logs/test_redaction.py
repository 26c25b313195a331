"""What redaction removes from URLs, user agents and sample lines, and what it retains."""

import re

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from webmine.core.classification.rules import Rules
from webmine.core.classification.urls import describe_urls
from webmine.core.logs.line_redaction import redact_line
from webmine.core.logs.redaction import redact_agents, redact_referrers, redact_urls

KEY = b"k" * 32
TOKEN = "Zx81kQpLmN0vW3rT7yHd"
UUID = "3f2504e0-4f89-41d3-9a0c-0305e82c3301"


def redact_values(*urls, key=KEY):
    return redact_urls(pl.Series(urls, dtype=pl.String), key).to_list()


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (f"/reset/{TOKEN}", "/reset/…"),
        (f"/r/{TOKEN}/done", "/r/…/done"),
        (f"/#/reset/{TOKEN}", "/#/reset/…"),
        (f"/orders/{UUID}", "/orders/…"),
        ("/verify-email/839201", "/verify-email/…"),
        ("/accounts/reset/Mg/cb7x2k-9f1e2d3c4b5a69788796a5b4c3d2e1f0/", "/accounts/reset/…/…/"),
        ("/Team-Notes-9f1e2d3c4b5a69788796a5b4c3d2e1f0", "/Team-Notes-…"),
        ("/users/bert%40corp.example/profile", "/users/…/profile"),
        ("/whois/203.0.113.7", "/whois/…"),
        ("/(S(lit3py55t21z5v55vlm25s55))/orders.aspx", "/orders.aspx"),
        ("/a?mode=resetPassword&oobCode=short", "/a?mode=resetPassword&oobCode=…"),
        ("/a?lat=51.501364&code=839201", "/a?lat=…&code=…"),
        ("/a?gus@corp.example", "/a?…"),
        (f"/a?{TOKEN}==", "/a?…"),
    ],
)
def test_secrets_are_redacted(url, expected):
    assert redact_values(url) == [expected]


@pytest.mark.parametrize(
    "url",
    [
        "/blog/2026/how-to-reset-your-password-in-10-steps",
        "/password/reset/done/",
        "/login/#!/forgot",
        "/docs/auth/oauth2-setup",
        "/tv/Samsung-UA55NU7100-4K-Smart-TV",
        "/wiki2/HowToBuyANewCarInEurope",
        "/a-title-1a2b3c4d5e6f",
        "/%D8%AE%D8%B1%DB%8C%D8%AF-%DA%AF%D9%88%D8%B4%DB%8C-A50",
        f"/products/{UUID}",
        "/status/1234567890123456789",
        "/img/logo@2x.png",
        "/npm/vue@3.4.0-beta/index.js",
        f"/static/main.{TOKEN}.js",
        "/popup.php?choix=7&section=about-us&lang=pt-BR",
        "/index.php?title=Main_Page&product_id=AB-1234",
        "/search?q=Red+Shoes+42",
        "/?utm_source=Spring+News&utm_campaign=0016c032775b5f80",
        "/a?_rsc=1x9Zk&_data=routes%2Fblog.%24slug&_=1548117035128",
        "/_webmine/view/a?webmine_from=news.example.net&webmine_back=1",
    ],
)
def test_harmless_urls_are_unchanged(url):
    assert redact_values(url) == [url]


@pytest.mark.parametrize("template", ["/a?user={}", "/a?unknown={}", "/uploads/{}.png"])
def test_digests_are_distinct_and_keyed(template):
    first, second = redact_values(template.format(TOKEN), template.format(TOKEN[::-1]))
    assert re.fullmatch(re.escape(template).replace(r"\{\}", r"…\w{10}"), first)
    assert len({first, second, *redact_values(template.format(TOKEN), key=b"other")}) == 3


def test_only_cache_buster_digest_is_detected_as_cache_buster():
    urls = pl.Series(redact_values("/a?r=98765432101234", "/a?r=Other.Value"))
    assert describe_urls(Rules(), urls)["has_cache_buster"].to_list() == [True, False]


def test_data_urls_and_beacons_resolve_to_the_redacted_page():
    page = f"/reset/{TOKEN}"
    suffixes = ["?_rsc=1", ".txt?_rsc=1", "/__next._tree.txt?_rsc=1", "/__data.json", "/_payload.json", ".data"]
    urls = [f"/_next/data/{TOKEN}{page}.json", f"/page-data{page}/page-data.json", f"/_webmine/view{page}"]
    urls += [page + suffix for suffix in suffixes]
    assert set(describe_urls(Rules(), pl.Series(redact_values(*urls)))["page"]) == {"/reset/…"}


FRAGMENTS = [*"/?&=.-_@%…é", TOKEN, UUID, "reset", "products", "user", "code", "q", "12", "Mg", ".png", ".js", "a.b"]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=9).map(lambda parts: "/x" + "".join(parts)), min_size=50))
def test_redaction_is_idempotent_and_equal_for_referrers(urls):
    redacted = redact_values(*urls)
    assert redact_values(*redacted) == redacted
    urls = [url for url in urls if "@" not in url.split("/")[1]]
    referrers = pl.Series([f"https://example.org{url}" for url in urls], dtype=pl.String)
    assert redact_referrers(referrers, KEY).to_list() == [f"https://example.org{url}" for url in redact_values(*urls)]


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        ("research/1.0 (mailto:jon@corp.example)", "research/1.0 (mailto:redacted@corp.example)"),
        ("Proxy (for 2001:db8:77::1234)", "Proxy (for …)"),
        (f"App/2.1 (device {UUID})", "App/2.1 (device …)"),
        ("ia_archiver (crawler@alexa.com)", "ia_archiver (crawler@alexa.com)"),
        ("WWW::Mechanize Chrome/130.0.0.0", "WWW::Mechanize Chrome/130.0.0.0"),
    ],
)
def test_user_agent_is_redacted_idempotently(agent, expected):
    assert redact_agents(pl.Series([agent, expected])).to_list() == [expected, expected]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Jan 15 11:00:00 web sshd[1]: Accepted key by nadia_k", "Jan 15 11:00:00 … …[1]: … … … …"),
        ('{"user"=>{"login"=>"otto", "password"=>"two words"}}', '{"user"=>{"login"=>"…", "password"=>"…"}}'),
        (f'[01/Xyz/2026] "GET /reset/{TOKEN}?a=b HTTP/1.1" 200', '[01/Xyz/2026] "GET /reset/…?a=… HTTP/1.1" 200'),
    ],
)
def test_sample_lines_retain_only_their_structure(line, expected):
    assert redact_line(line) == expected
