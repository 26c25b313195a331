"""The exported prefetch script, downloaded from the dashboard and run on a local site."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

PAGE_TEMPLATE = '<!doctype html><link rel="icon" href="data:,"><script src="/prefetch.js" defer></script>{links}'
LINKS = ["/help", "/help/shipping"]


class ShopHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        is_script = self.path == "/prefetch.js"
        links = " ".join(f'<a href="{link}">{link}</a>' for link in LINKS)
        self.send_response(200)
        self.send_header("Content-Type", "text/javascript" if is_script else "text/html")
        self.end_headers()
        self.wfile.write(self.server.script if is_script else PAGE_TEMPLATE.format(links=links).encode())
        if "prefetch" in self.headers.get("Sec-Purpose", ""):
            self.server.prefetches.append(self.path)

    def do_POST(self):
        self.send_response(204)
        self.end_headers()
        self.server.views.append(self.path)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), ShopHandler) as server:
        server.views, server.prefetches = [], []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def wait_until(page, condition):
    for _ in range(200):
        page.wait_for_timeout(100)
        if condition():
            return
    pytest.fail("The condition was still false after 20 seconds.")


def test_browser_prefetches_and_only_displayed_pages_are_logged_as_views(page, shop, server):
    page.goto(f"/sites/{shop.pk}/trails/prefetch/")
    expect(page.locator("#hit-rate")).to_contain_text("% of clicks")
    page.get_by_label("Path", exact=True).fill("/ > /help")
    page.keyboard.press("Enter")
    expect(page.locator("#predictions li").first).to_contain_text("/help/shipping")
    with page.expect_download() as download_info:
        page.get_by_role("link", name="Download prefetch.js").click()
    server.script = download_info.value.path().read_bytes()

    page.goto(f"http://127.0.0.1:{server.server_port}/")
    wait_until(page, lambda: {"/coffee", "/help"} <= set(server.prefetches))
    page.get_by_role("link", name="/help", exact=True).click()
    wait_until(page, lambda: "/help/shipping" in server.prefetches and len(server.views) > 1)
    assert page.evaluate("performance.getEntriesByType('navigation')[0].deliveryType") == "navigational-prefetch"
    assert server.views == ["/_webmine/view/", "/_webmine/view/help"]
