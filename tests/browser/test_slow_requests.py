"""Page behaviour when requests are slow or fail."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

from apps.jobs.execution import try_advisory_lock
from tests.browser.helpers import intercept_requests, open_tab, wait_for_first_route

TWO_POLLING_INTERVALS_MS = 2000  # an upper bound, for the progress bar of a job


def test_text_typed_during_a_search_request_is_searched_too(page, shop):
    page.goto(shop.get_absolute_url())
    open_tab(page, "Sessions")
    search_routes = intercept_requests(page, re.compile("q=gift$"))
    page.get_by_role("searchbox").fill("gift")
    search_route = wait_for_first_route(page, search_routes)
    response = search_route.fetch()
    page.keyboard.type("s/wrap")
    search_route.fulfill(response=response)
    expect(page).to_have_url(re.compile("q=gifts%2Fwrap"))
    expect(page.get_by_role("searchbox")).to_have_value("gifts/wrap")


def test_failed_request_shows_an_alert_and_keeps_the_table_and_url(page, shop, console_errors):
    page.goto(shop.get_absolute_url())
    open_tab(page, "Sessions")
    url = page.url
    page.route(re.compile(r"page=2"), lambda route: route.fulfill(status=500, body="<h1>Server Error</h1>"))
    page.route(re.compile(r"sort="), lambda route: route.abort())
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_role("alert")).to_contain_text("That did not work")
    page.get_by_role("link", name="Views").click()
    expect(page.get_by_role("alert")).to_contain_text("webmine does not answer")
    expect(page.locator(".pager")).to_contain_text("1–25")
    assert page.url == url
    console_errors.clear()


@contextmanager
def show_running_job(page, site):
    """Open a page that polls a running job. The job finishes when the block exits."""
    job = site.jobs.create(task="test.task", queue="slow", state="done")
    with try_advisory_lock(job.pk):
        site.jobs.filter(pk=job.pk).update(state="running")
        page.goto(f"/sites/{site.pk}/rules/")
        expect(page.locator(".job")).to_be_visible()
        yield
        site.jobs.filter(pk=job.pk).update(state="done")


def test_finished_job_reloads_a_slow_page_once(page, shop):
    with show_running_job(page, shop):
        reload_routes = intercept_requests(page, page.url)
    wait_for_first_route(page, reload_routes)
    page.wait_for_timeout(TWO_POLLING_INTERVALS_MS)
    assert len(reload_routes) == 1
    reload_routes[0].continue_()
    expect(page.locator(".job")).to_be_hidden()


def test_finished_job_does_not_cancel_a_pending_navigation(page, shop):
    with show_running_job(page, shop):
        reload_routes = intercept_requests(page, page.url)
        link_routes = intercept_requests(page, "**/traffic/")
        page.get_by_role("link", name="Traffic", exact=True).click(no_wait_after=True)
        link_route = wait_for_first_route(page, link_routes)
    page.wait_for_timeout(TWO_POLLING_INTERVALS_MS)
    assert not reload_routes
    link_route.continue_()
    expect(page).to_have_url(f"/sites/{shop.pk}/traffic/")
