"""The requests that webmine.js and prefetch.js make in Chromium, as nginx logs them."""

import json
import subprocess
import time
from contextlib import ExitStack

import pytest
from django.template.loader import render_to_string
from playwright.sync_api import expect

from apps.trails.views.prediction import render_prefetch_script
from benchmarks.browsing.visitors import SEARCH_REFERRER, create_visitor, find_chromium
from tests.browser.small_site import serve_small_site, wait_until

ENDPOINT = "/_webmine/view"
SETTLE_SECONDS = 0.2
GET_DELIVERY_TYPE = "performance.getEntriesByType('navigation')[0].deliveryType"


class Session:
    """A visitor to the small site, and the requests that nginx has logged for that visitor."""

    def __init__(self, server, visitor):
        self.server, self.visitor, self.tab = server, visitor, visitor.tab
        self.errors = []
        self.tab.on("pageerror", lambda error: self.errors.append(str(error)))

    def get_urls(self, method):
        return get_logged_urls(self.server, self.visitor.visit.origin, method)

    def assert_views(self, *expected):
        wait_until(lambda: len(self.get_urls("POST")) >= len(expected))
        self.tab.wait_for_timeout(SETTLE_SECONDS * 1000)  # for duplicates and errors to arrive
        assert self.get_urls("POST") == [ENDPOINT + url for url in expected]
        assert self.errors == []

    def run_script(self, code):
        self.tab.evaluate(f"async () => {{ {code}; await new Promise((resolve) => setTimeout(resolve, 200)); }}")


def get_logged_urls(server, origin, method):
    return [record["request_uri"] for record in server.read_requests(origin) if record["request_method"] == method]


def render_script(name="webmine.js"):
    return render_to_string("rules/webmine.js") if name == "webmine.js" else render_prefetch_script({"/": ["/app"]})


@pytest.fixture
def start_session(visitor_browser, tmp_path):
    with ExitStack() as resources:

        def create_session(script):
            server = resources.enter_context(serve_small_site(tmp_path, script))
            visitor = resources.enter_context(create_visitor(visitor_browser, server.create_origin(), SETTLE_SECONDS))
            return Session(server, visitor)

        yield create_session


@pytest.fixture
def session(start_session):
    return start_session(render_script())


@pytest.mark.parametrize("name", ["webmine.js", "prefetch.js"])
def test_page_from_http_cache_is_reported(start_session, name):
    session = start_session(render_script(name))
    session.visitor.open_page("/guides")
    session.visitor.click_link("/plans")
    session.visitor.click_link("/guides")
    assert session.tab.evaluate(GET_DELIVERY_TYPE) == "cache"
    session.assert_views("/guides", "/plans", "/guides")


@pytest.mark.parametrize("name", ["webmine.js", "prefetch.js"])
def test_malformed_escape_does_not_throw(start_session, name):
    session = start_session(render_script(name))
    session.visitor.open_page("/guides")
    # nginx rejects /100% itself, so the script is loaded again after a change of the URL, and its request is captured.
    requested_urls = session.tab.evaluate(
        """(script) => {
            const urls = [];
            history.replaceState(null, "", "/100%");
            window.fetch = async (url) => urls.push(url.replace(location.origin, ""));
            delete window.webmineLoaded;
            (0, eval)(script);
            return urls.slice();
        }""",
        render_script(name),
    )
    assert requested_urls == [f"{ENDPOINT}/100%"]


def test_back_forward_cache_restore_is_reported_without_the_referrer(session):
    session.visitor.open_page("/guides", SEARCH_REFERRER)
    session.run_script("window.isSameDocument = true")
    session.visitor.click_link("/plans")
    session.visitor.go_back()
    assert session.tab.evaluate("window.isSameDocument")
    session.assert_views("/guides?webmine_from=www.google.com", "/plans", "/guides?webmine_back=1")


def test_traversal_to_a_new_document_is_reported(browser, tmp_path):
    with (
        serve_small_site(tmp_path, render_script()) as server,
        create_visitor(browser, server.create_origin(), SETTLE_SECONDS) as visitor,  # no back/forward cache
    ):
        session = Session(server, visitor)
        visitor.open_page("/guides")
        visitor.click_link("/plans")
        visitor.go_back()
        session.tab.reload()
        session.assert_views("/guides", "/plans", "/guides?webmine_back=1", "/guides")


@pytest.mark.parametrize(
    ("referrer", "source"),
    [("https://news.example:8443/a?b", "news.example"), ("android-app://com.example.mail/", "com.example.mail")],
)
def test_source_is_appended_to_the_query(session, referrer, source):
    session.tab.add_init_script(f"Object.defineProperty(document, 'referrer', {{ value: {json.dumps(referrer)} }})")
    session.tab.goto(f"{session.visitor.visit.origin}/plans?utm_campaign=a%20b#prices")
    session.assert_views(f"/plans?utm_campaign=a%20b&webmine_from={source}")


@pytest.mark.parametrize("has_navigation_api", [True, False])
def test_client_side_navigation(session, has_navigation_api):
    if not has_navigation_api:
        session.tab.add_init_script("window.navigation = undefined")
    # As some routers do, and before the script's own listener runs.
    session.tab.add_init_script("addEventListener('popstate', () => history.replaceState({}, '', location.href))")
    session.visitor.open_page("/app", SEARCH_REFERRER)
    session.visitor.click_link("/app/orders")
    session.run_script("history.replaceState({ scroll: 1 }, '', location.href)")
    session.run_script("location.hash = 'latest'")
    session.run_script("history.back()")
    session.run_script("history.replaceState(null, '', '?page=2')")
    session.visitor.go_back()
    session.run_script("history.pushState(null, '', '/app/old'); history.replaceState(null, '', '/app/profile')")
    session.assert_views(
        "/app?webmine_from=www.google.com", "/app/orders", "/app/orders?page=2", "/app?webmine_back=1", "/app/profile"
    )


def test_iframe_and_unused_prefetch_are_not_reported(session):
    session.visitor.open_page("/")
    session.visitor.hover_link("/guides", 0.5)
    wait_until(lambda: "/guides" in session.get_urls("GET"))
    session.visitor.click_link("/contact")
    assert session.tab.frames[1].evaluate("document.scripts.length") == 1
    session.assert_views("/", "/contact")
    assert session.tab.evaluate("[document.cookie, localStorage.length, sessionStorage.length]") == ["", 0, 0]


def test_hidden_page_is_reported_once_when_shown(session):
    # Playwright keeps every tab visible.
    session.tab.add_init_script("Object.defineProperty(document, 'hidden', { value: true, writable: true })")
    session.visitor.open_page("/plans")
    session.assert_views()
    for is_hidden in ("false", "true", "false"):
        session.run_script(f"document.hidden = {is_hidden}; document.dispatchEvent(new Event('visibilitychange'))")
    session.assert_views("/plans")


def test_prerendered_page_is_reported_on_activation(visitor_browser, tmp_path):
    """Playwright disables prerendering, so the pages drive a Chromium that it does not control."""
    rules = json.dumps({"prerender": [{"urls": ["/used", "/unused"]}]})
    signal = "<script>onload = () => fetch(`${location.pathname}?prerendering=${document.prerendering}`)</script>"
    start = f"""<script type="speculationrules">{rules}</script><script type="module">
        while (!(await fetch("/proceed")).ok) await new Promise((resolve) => setTimeout(resolve, 100));
        location.assign("/used");
    </script>"""
    with serve_small_site(tmp_path, render_script(), {"/start": start, "/used": signal, "/unused": signal}) as server:
        origin = server.create_origin()
        options = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path / 'profile'}"]
        options += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE *.localhost"]
        with subprocess.Popen([find_chromium(), *options, f"{origin}/start"], stderr=subprocess.DEVNULL) as chromium:
            try:
                signals = {"/used?prerendering=true", "/unused?prerendering=true"}
                wait_until(lambda: signals <= set(get_logged_urls(server, origin, "GET")))
                assert get_logged_urls(server, origin, "POST") == [f"{ENDPOINT}/start"]
                (tmp_path / "public/proceed").touch()
                wait_until(lambda: len(get_logged_urls(server, origin, "POST")) >= 2)
                time.sleep(1)
            finally:
                chromium.terminate()
        assert get_logged_urls(server, origin, "GET").count("/used") == 1
        assert get_logged_urls(server, origin, "POST") == [f"{ENDPOINT}/start", f"{ENDPOINT}/used"]


def test_both_scripts_report_each_view_once(start_session):
    session = start_session(render_script() + render_script("prefetch.js"))
    session.visitor.open_page("/app")
    session.visitor.click_link("/app/orders")
    session.assert_views("/app", "/app/orders")


def test_failed_request_does_not_throw(session):
    session.tab.route(f"**{ENDPOINT}/**", lambda route: route.abort())
    with session.tab.expect_event("requestfailed"):
        session.visitor.open_page("/plans")
    session.assert_views()


def test_prefetch_script_keeps_the_source_of_a_prefetched_landing(start_session, tmp_path):
    session = start_session(render_script("prefetch.js"))
    landing_url = f"{session.visitor.visit.origin}/plans"
    rules = json.dumps({"prefetch": [{"urls": [landing_url]}]})
    results = f'<a href="{landing_url}">result</a><script type="speculationrules">{rules}</script>'
    with serve_small_site(tmp_path / "search", extra_pages={"/results": results}) as search_server:
        session.tab.goto(f"http://search.localhost:{search_server.port}/results")
        wait_until(lambda: "/plans" in session.get_urls("GET"))
        session.tab.get_by_role("link").click()
        session.tab.wait_for_url(landing_url)
    assert session.tab.evaluate(GET_DELIVERY_TYPE) == "navigational-prefetch"
    session.assert_views("/plans?webmine_from=search.localhost")


def test_prefetch_script_works_without_storage(start_session):
    session = start_session(render_script("prefetch.js"))
    session.tab.add_init_script("Object.defineProperty(window, 'sessionStorage', { get() { throw Error('denied') } })")
    session.visitor.open_page("/")
    wait_until(lambda: "/app" in session.get_urls("GET"))
    session.assert_views("/")


def test_dashboard_offers_the_script(page, site):
    page.goto(f"/sites/{site.pk}/rules/")
    page.get_by_role("link", name="Script", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download webmine.js").click()
    assert download.value.suggested_filename == "webmine.js"
    assert download.value.path().read_text() == render_script()

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy as an inline snippet").click()
    expect(page.locator("#copy-status")).to_have_text("Copied.")
    snippet = f"<script>\n{render_script()}</script>"
    assert page.evaluate("navigator.clipboard.readText()") == snippet

    page.evaluate("Object.defineProperty(navigator, 'clipboard', { value: undefined })")
    page.get_by_role("button", name="Copy as an inline snippet").click()
    assert page.evaluate("getSelection().toString()") == snippet
