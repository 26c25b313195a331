"""Text from logs and users is escaped in pages, charts, the report, the e-mail, CSV files and headers."""

import csv
import io
import re
import zipfile
from datetime import timedelta
from urllib.parse import urlencode

from apps.reports.mail import send_summary_email
from apps.reports.models import MailServer
from apps.sites.models import Site
from tests.access.injection_payloads import MARKUP, NAME, TAG, write_payload_files
from tests.access.populated_site import LAST_DAY
from tests.browser.crawler import crawl_pages, open_page, populate_browser_site
from tests.reports.smtp import run_mail_server

# Plotly reads a subset of HTML in its labels, hover labels included, so no string of a figure may hold a raw tag.
INJECTIONS_SCRIPT = """() => [
    ...[...document.querySelectorAll("[src='/injected'], [href='/injected'], a[href^='javascript:' i], .main-svg a")]
        .map((element) => element.outerHTML.slice(0, 200)),
    ...[...document.querySelectorAll(".js-plotly-plot")]
        .flatMap((plot) => JSON.stringify([plot.data, plot.layout]).match(/.{0,60}<(a[ %]|img)/)?.[0] ?? []),
    ...(document.documentElement.scrollWidth > innerWidth ? ["the page is wider than the screen"] : []),
]"""
FORMULA_PATTERN = re.compile(r"\s*[=+\-@](?![\d.e+-]*$)|\s*[=+\-@]1\+1|[\t\r]")
EXPORT_URLS_SCRIPT = '[...document.querySelectorAll(\'a[href*="csv="], a[href*=".csv"]\')].map((link) => link.href)'


def test_injection_payloads_are_escaped(page, dashboard, django_user_model, tmp_path):
    site = Site.objects.create(name=NAME)
    urls = populate_browser_site(site, write_payload_files(tmp_path), dashboard, django_user_model, label=NAME)
    site.refresh_from_db()
    problems, export_urls, payload_page_count = [], set(), 0
    block_foreign_requests(page, dashboard.url, problems)
    page.set_viewport_size({"width": 375, "height": 800})

    for url in crawl_pages(page, urls):
        problems += [f"{url[:60]}: {injection}" for injection in page.evaluate(INJECTIONS_SCRIPT)]
        export_urls.update(page.evaluate(EXPORT_URLS_SCRIPT))
        payload_page_count += TAG in page.locator("main").inner_text()
    assert payload_page_count > 25

    for name in ("source", "through", "since", "sessions.search", "sessions.sort"):
        open_page(page, f"{urls['sites:sessions']}?{urlencode({name: MARKUP})}")
        problems += page.evaluate(INJECTIONS_SCRIPT)

    for name, text in [*download_exports(page, export_urls, urls["reports:archive"])]:
        cells = [cell for row in csv.reader(io.StringIO(text, newline="")) for cell in row]
        problems += [f"{name}: {cell[:40]!r}" for cell in cells if FORMULA_PATTERN.match(cell) or "\0" in cell][:1]

    page.set_viewport_size({"width": 1280, "height": 800})
    for html in send_and_read_summary(site):
        page.goto("about:blank")  # without the content security policy, which would mask an injection
        page.set_content(html)
        assert TAG in page.locator("body").inner_text()
        problems += page.evaluate(INJECTIONS_SCRIPT)
    assert not problems, "\n".join(problems)


def block_foreign_requests(page, origin, problems):
    def abort_request(route):
        problems.append(f"a request for {route.request.url}")
        route.abort()

    page.context.route(re.compile(rf"^(?!{re.escape(origin)}/)|^{re.escape(origin)}/injected"), abort_request)
    page.on("dialog", lambda dialog: (problems.append("a script ran"), dialog.dismiss()))


def download_exports(page, export_urls, archive_url):
    assert len(export_urls) > 20
    for url in [*export_urls, archive_url]:
        response = page.request.get(url)
        assert response.ok, url
        assert re.fullmatch(r'attachment; filename="[\w.-]+"', response.headers["content-disposition"], re.ASCII)
        if url != archive_url:
            yield url[:100], response.text()
    with zipfile.ZipFile(io.BytesIO(response.body())) as archive:
        for name in archive.namelist():
            assert re.fullmatch(r"([\w-]+/)*[\w-]+\.\w+", name)
            if name.endswith(".csv"):
                yield name, archive.read(name).decode()


def send_and_read_summary(site):
    """Return the HTML of the weekly summary and of its attached report."""
    with run_mail_server() as server:
        MailServer.objects.create(host="127.0.0.1", port=server.port, security="none", sender="webmine@example.com")
        send_summary_email(site, LAST_DAY - timedelta(days=6), LAST_DAY, ["owner@example.com"])
    (email,) = server.letters
    assert email.to == ["owner@example.com"]
    assert email.message["Subject"].lstrip().startswith(NAME)
    parts = [part.get_content() for part in email.message.walk() if part.get_content_type() == "text/html"]
    assert len(parts) == 2
    return parts
