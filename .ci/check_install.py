"""Checks the webmine that is installed for this Python: import a log, mine it, log in and open every page."""

import re
import signal
import subprocess
import sys
from html import unescape
from pathlib import Path
from urllib.parse import urlencode, urljoin, urlsplit
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

WEBMINE = Path(sys.executable).with_name("webmine")
PASSWORD = "a long way round"
LINK_PATTERN = re.compile(r"""(?:<[^<>]*?\s(?:href|src|hx-get)=|^import .* from )"([^"#]+)""", re.MULTILINE)

browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())


def check_commands():
    # An `apps` package in the current directory must not shadow webmine's.
    Path("apps").mkdir(exist_ok=True)
    Path("apps/__init__.py").write_text("raise SystemExit('imported from the current directory')")
    line = '192.0.2.{} - - [01/Mar/2026:10:0{}:00 +0000] "GET /{} HTTP/1.1" 200 512\n'
    pages = ["", "pricing", "signup"]
    lines = (line.format(visitor, minute, page) for minute, page in enumerate(pages) for visitor in range(50))
    Path("access.log").write_text("".join(lines))
    subprocess.run([WEBMINE, "import", "example", "access.log"], check=True)
    for command in ("sessions", "trails", "profiles"):
        table = subprocess.run([WEBMINE, command, "example"], check=True, stdout=subprocess.PIPE, text=True).stdout
        assert "/pricing > /signup" in table, table


def create_account(setup_url):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.open(setup_url).read().decode())[1]
    form = {"csrfmiddlewaretoken": token, "username": "owner", "password1": PASSWORD, "password2": PASSWORD}
    return browser.open(setup_url, urlencode(form).encode()).url


def open_every_page(start_url):
    """Open one URL for each path reachable from `start_url`, and return the paths. An error status raises."""
    pending_urls, paths = [start_url], {urlsplit(start_url).path}
    while pending_urls:
        url = pending_urls.pop()
        print("GET", url)
        for link in LINK_PATTERN.findall(browser.open(url).read().decode(errors="replace")):
            target = urlsplit(urljoin(url, unescape(link)))
            if target.netloc == urlsplit(start_url).netloc and target.path not in paths and ".min." not in url:
                paths.add(target.path)
                pending_urls.append(target.geturl())
    return paths


def main():
    check_commands()
    with subprocess.Popen([WEBMINE, "up", "--port", "0", "--no-browser"], stdout=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            paths = open_every_page(create_account(process.stdout.readline().split()[-1]))
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    for fragment in ("/trails/", "/profiles/", ".css", ".js"):
        assert any(fragment in path for path in paths), f"no page links to {fragment}"


if __name__ == "__main__":
    main()
