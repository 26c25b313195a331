"""Fixtures for Chromium on a real `webmine up` that shares the tests' database. A console error fails the test."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple
from unittest.mock import patch

import pytest
from django.db import OperationalError
from django.db.backends.postgresql.operations import DatabaseOperations
from playwright.sync_api import expect, sync_playwright

from benchmarks.browsing.visitors import find_chromium, launch_chromium
from tests.conftest import Workers

# Long, because a new installation compiles its kernels on first use.
TIMEOUT_MS = int(os.environ.get("BROWSER_TIMEOUT_MS", 90_000))
# Chromium logs every status 400 as an error, but tests cause those on purpose.
USER_ERROR_PATTERN = re.compile("status of 400")
MAX_FLUSH_RETRIES = 5


class Dashboard(NamedTuple):
    url: str
    setup_link: str

    def wait_until_idle(self):
        """Enqueue stale results without waiting for the scheduler, and block until no job is active."""
        from apps.analysis.tasks import refresh_stale_results

        refresh_stale_results()
        Workers({}).wait_until_idle()


@pytest.fixture(scope="package")
def browser():
    executable_path = find_chromium()
    if executable_path is None:
        pytest.skip("needs chromium on the PATH")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)


@pytest.fixture(scope="module")
def visitor_browser(browser):
    """A second Chromium, with the back/forward cache, for the visitors of a site behind nginx."""
    if shutil.which("nginx") is None:
        pytest.skip("needs nginx on the PATH")
    with launch_chromium(browser.browser_type) as visitor_browser:
        yield visitor_browser


@pytest.fixture(scope="package")
def dashboard(browser, django_db_setup):
    command = [sys.executable, "-m", "webmine", "up", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url, link = (re.search(r"http://\S+", process.stdout.readline())[0] for _ in range(2))
            yield Dashboard(url.rstrip("/"), link)
        finally:
            process.send_signal(signal.SIGINT)


@pytest.fixture
def console_errors():
    """The console errors of the page. A test that causes one on purpose must remove it."""
    errors = []
    yield errors
    assert not errors


@pytest.fixture(scope="package")
def flush_with_retries():
    """Tables are truncated after each test while the dashboard still queries them, which can deadlock."""
    execute_sql_flush = DatabaseOperations.execute_sql_flush

    def retry_flush(operations, statements):
        for _ in range(MAX_FLUSH_RETRIES):
            with suppress(OperationalError):
                return execute_sql_flush(operations, statements)
        return execute_sql_flush(operations, statements)

    with patch.object(DatabaseOperations, "execute_sql_flush", retry_flush):
        yield


@pytest.fixture
def shared_database(dashboard, flush_with_retries, transactional_db):
    """The database that the dashboard also uses."""
    yield
    dashboard.wait_until_idle()


@pytest.fixture
def anonymous_page(browser, dashboard, console_errors, shared_database):
    """A page without a login. Paths are relative to `dashboard.url`."""

    def record_console_error(message):
        if message.type == "error" and not USER_ERROR_PATTERN.search(message.text):
            console_errors.append(f"{message.text} at {message.location['url']}")

    with browser.new_context(base_url=dashboard.url, viewport={"width": 1280, "height": 800}) as context:
        context.set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        page.on("console", record_console_error)
        page.on("pageerror", lambda error: console_errors.append(str(error)))
        yield page


@pytest.fixture
def page(anonymous_page, dashboard, client, django_user_model):
    """A page logged in as the administrator, whose username is `owner`."""
    client.force_login(django_user_model.objects.create_superuser("owner"))
    cookies = [{"name": name, "value": cookie.value, "url": dashboard.url} for name, cookie in client.cookies.items()]
    anonymous_page.context.add_cookies(cookies)
    return anonymous_page


@pytest.fixture
def shop(shared_database, shop_log_file):
    """A site with the sample log. `dashboard.wait_until_idle()` waits for its default results."""
    from apps.ingestion.importing import import_paths
    from apps.sites.models import Site

    site = Site.objects.create(name="shop")
    import_paths(site, [shop_log_file])
    site.refresh_from_db()
    return site


@pytest.fixture(scope="package")
def shop_log_file(tmp_path_factory):
    from datetime import date

    from webmine.core.sample.generator import generate_sample_log

    path = tmp_path_factory.mktemp("shop") / "access.log"
    path.write_text(generate_sample_log(date(2026, 2, 28)))
    return path
