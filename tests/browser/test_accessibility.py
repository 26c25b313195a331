"""axe-core reports no serious violation on any page, at desktop size in the light theme and phone size in the dark."""

import sys
from pathlib import Path

import pytest

from tests.access.populated_site import get_recent_shop_lines
from tests.browser.crawler import crawl_pages, open_page, populate_browser_site

AXE_PATH = Path(sys.prefix) / "node_modules/axe-core/axe.min.js"
VIEWPORTS = {"light": {"width": 1280, "height": 800}, "dark": {"width": 375, "height": 800}}
VIOLATIONS_SCRIPT = """axe.run({ resultTypes: ["violations"] }).then(({ violations }) => violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .map(({ id, nodes: [first] }) => `${id}: ${first.html.slice(0, 200)} ${first.failureSummary}`))"""

pytestmark = pytest.mark.skipif(not AXE_PATH.exists(), reason="needs `npm install --no-save --prefix .venv axe-core@4`")


def test_no_page_has_a_serious_violation(page, site, dashboard, django_user_model, tmp_path):
    (tmp_path / "access.log").write_text("".join(get_recent_shop_lines(15)))
    urls = populate_browser_site(site, [tmp_path / "access.log"], dashboard, django_user_model)
    violations_by_url = {url: find_violations(page) for url in crawl_pages(page, urls)}
    assert len(violations_by_url) > 40
    page.context.clear_cookies()
    for name in ("accounts:invitation", "accounts:shared"):
        open_page(page, urls[name])
        violations_by_url[name] = find_violations(page)
    messages = [f"{url} {violation}" for url, violations in violations_by_url.items() for violation in violations]
    assert not messages, "\n".join(messages)


def find_violations(page):
    page.evaluate(AXE_PATH.read_text() + ";0")
    messages = []
    for theme, size in VIEWPORTS.items():
        page.emulate_media(color_scheme=theme, reduced_motion="reduce")
        page.set_viewport_size(size)
        messages += [f"({theme}) {violation}" for violation in page.evaluate(VIOLATIONS_SCRIPT)]
    return messages
