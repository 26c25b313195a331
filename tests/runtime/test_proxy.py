"""The configurations in deploy/, with TLS, in front of a real `webmine up`. Only names, ports and paths are changed."""

import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPSConnection
from http.cookies import SimpleCookie
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest

from tests.runtime.helpers import wait_until
from webmine.core.base.errors import UserError
from webmine.infra.environment import get_public_url

ROOT = Path(__file__).parents[2]
LOG_LINE = '192.0.2.1 - - [01/Jan/2026:10:00:00 +0000] "GET /{} HTTP/1.1" 200 9 "-" "Mozilla/5.0 Firefox/140.0"\n'
CHUNK_BYTES = 8 * 1024**2
LINE_COUNT = int(os.environ.get("PROXY_LINES", 10_000))  # each line is about 1 kB


@pytest.mark.parametrize(
    ("url", "origin"),
    [
        ("https://Stats.Example.com/", "https://stats.example.com"),
        ("https://example.com:443", "https://example.com"),
        ("http://[2001:db8::1]:8000", "http://[2001:db8::1]:8000"),
    ],
)
def test_public_url_is_normalized_to_an_origin(monkeypatch, url, origin):
    monkeypatch.setenv("WEBMINE_URL", url)
    assert get_public_url().origin == origin


@pytest.mark.parametrize(
    "url", ["a.example", "https://a.example/stats", "https://*", "https://.a.example", "http://a:b"]
)
def test_invalid_public_url_is_rejected(monkeypatch, url):
    monkeypatch.setenv("WEBMINE_URL", url)
    with pytest.raises(UserError, match="WEBMINE_URL must look like"):
        get_public_url()


def test_deployment_check_passes(db, monkeypatch):
    monkeypatch.delenv("DJANGO_ALLOW_ASYNC_UNSAFE")
    command = [sys.executable, ROOT / "manage.py", "check", "--deploy", "--fail-level", "WARNING"]
    subprocess.run(command, env=os.environ | {"WEBMINE_URL": "https://webmine.example.com"}, check=True)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def run_process(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def run_nginx(directory, port, upstream):
    substitutions = {
        r".*listen \[::\].*": "",
        r"listen 80": f"listen unix:{directory}/plain",
        r"listen 443": f"listen 127.0.0.1:{port}",
        r"/etc/letsencrypt/live/webmine\.example\.com": str(directory),
        r"127\.0\.0\.1:8000": upstream,
    }
    servers = (ROOT / "deploy/nginx.conf").read_text()
    for old, new in substitutions.items():
        servers = re.sub(old, new, servers)
    temporary_paths = "".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    # Without `user`, conda-forge's nginx fails under root on Debian, which has no group "nobody".
    (directory / "nginx.conf").write_text(
        f"user root; daemon off; master_process off; pid pid; events {{}} http {{{temporary_paths}{servers}}}"
    )
    return run_process("nginx", "-e", "stderr", "-p", directory, "-c", "nginx.conf")


def run_caddy(directory, port, upstream):
    tls_directives = f"\tbind 127.0.0.1\n\ttls {directory}/fullchain.pem {directory}/privkey.pem\n\tencode"
    site_block = (ROOT / "deploy/Caddyfile").read_text().replace("\tencode", tls_directives)
    (directory / "Caddyfile").write_text("{\n\tadmin off\n\tauto_https off\n}\n" + site_block)
    variables = {"WEBMINE_URL": f"https://localhost:{port}", "WEBMINE_UPSTREAM": upstream, "HOME": str(directory)}
    return run_process(
        "caddy", "run", "--config", directory / "Caddyfile", env={"PATH": os.environ["PATH"], **variables}
    )


class Browser:
    def __init__(self, port, certificate):
        self.port, self.cookies, self.ssl_context = port, SimpleCookie(), ssl.create_default_context(cafile=certificate)

    def send_request(self, method, path, body=None, **headers):
        default_headers = {
            "Origin": f"https://localhost:{self.port}",
            "Content-Type": "application/x-www-form-urlencoded",
        }
        default_headers["Cookie"] = "; ".join(f"{name}={cookie.value}" for name, cookie in self.cookies.items())
        if "webmine_csrf" in self.cookies:
            default_headers["X-CSRFToken"] = self.cookies["webmine_csrf"].value
        connection = HTTPSConnection("localhost", self.port, context=self.ssl_context, timeout=60)
        connection.request(method, path, urlencode(body) if isinstance(body, dict) else body, default_headers | headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        for cookie in response.headers.get_all("Set-Cookie", []):
            self.cookies.load(cookie)
        return response

    def is_healthy(self):
        try:
            return self.send_request("GET", "/healthz").status == 200
        except ConnectionRefusedError:
            return False


@pytest.mark.parametrize(("program", "run_proxy"), [("nginx", run_nginx), ("caddy", run_caddy)])
def test_dashboard_works_behind_a_proxy(program, run_proxy, transactional_db, tmp_path):
    if not shutil.which(program):
        pytest.skip(f"needs {program} on the PATH")
    openssl_command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    )
    subprocess.run(
        [*openssl_command.split(), "-keyout", "privkey.pem", "-out", "fullchain.pem"], cwd=tmp_path, check=True
    )
    port = find_free_port()
    public_url = f"https://localhost:{port}"
    command = [sys.executable, "-m", "webmine", "up", "--port", "0", "--no-browser"]
    with run_process(
        *command, env=os.environ | {"WEBMINE_URL": public_url}, stdout=subprocess.PIPE, text=True
    ) as dashboard:
        local_url, setup_url = (urlsplit(re.search(r"http\S+", dashboard.stdout.readline())[0]) for _ in range(2))
        assert setup_url.geturl().startswith(public_url)
        with run_proxy(tmp_path, port, local_url.netloc):
            browser = Browser(port, tmp_path / "fullchain.pem")
            assert wait_until(browser.is_healthy)
            use_dashboard(browser, setup_url.path, public_url)
        direct_connection = HTTPConnection(local_url.netloc)
        direct_connection.request("GET", "/login/")
        assert direct_connection.getresponse().headers["Location"] == f"{public_url}/login/"
        direct_connection.close()


def use_dashboard(browser, setup_path, public_url):
    assert "max-age=31536000" in browser.send_request("GET", setup_path).headers["Strict-Transport-Security"]
    account = {"username": "owner", "password1": "a long phrase", "password2": "a long phrase"}
    assert browser.send_request("POST", setup_path, account, Origin="https://elsewhere.invalid").status == 403
    assert browser.send_request("POST", setup_path, account).status == 302
    assert [cookie["secure"] for cookie in browser.cookies.values()] == [True, True]

    log = (LOG_LINE.format("a" * 900) * LINE_COUNT).encode()
    key = json.loads(browser.send_request("POST", "/uploads/", json.dumps([["access.log", len(log), 0]])).text)["key"]
    for offset in range(0, len(log), CHUNK_BYTES):
        assert (
            browser.send_request("PUT", f"/uploads/{key}/0/{offset}/", log[offset : offset + CHUNK_BYTES]).status == 200
        )
    import_path = json.loads(browser.send_request("POST", "/sites/new/", {"name": "example", "upload": key}).text)[
        "url"
    ]
    assert wait_until(lambda: f"in {LINE_COUNT:,} lines" in browser.send_request("GET", import_path).text)
    site_path = import_path.partition("imports")[0]
    assert (
        f"{public_url}/shared/"
        in browser.send_request("POST", f"{site_path}settings/people/links/", {"name": "board"}).text
    )
