"""The owner's decisions keep their meaning through random imports and undoes that respell pages and add hosts."""

import random
from typing import NamedTuple

import pytest
from django.urls import reverse

from apps.analysis.sessions import load_sessions
from apps.analysis.tables import get_tables
from apps.findings.results import load_all_findings
from apps.ingestion.importing import import_paths
from apps.ingestion.tasks import enqueue_undo
from apps.trails.analyses import get_trail_runs, load_trails
from tests.access.inline_jobs import fetch_page, run_queued_jobs
from tests.sessions.synthetic_traffic import DAY, Hit, make_address
from webmine.core.segments.segment import Segment

SUFFIXES = ["", "/", "/index.html"]
HOSTS = ["example.org", "shop.example.org"]
BUYER_ROUTE, READER_ROUTE = ["/start", "/frame", "/cart", "/thanks"], ["/news", "/frame", "/story", "/archive"]
PROFILE_NAME = "The owner’s own name"


class Log(NamedTuple):
    """One day on one host, with one spelling of each page. Every reader follows a broken link on the last page."""

    day: int
    host: str
    suffix: str
    buyer_count: int
    reader_count: int

    def format_lines(self):
        for index in range(self.buyer_count + self.reader_count):
            is_buyer, client = index < self.buyer_count, make_address(1000 * self.day + index)
            second, referrer = self.day * DAY + 600 * index, "-"
            for step, page in enumerate(BUYER_ROUTE if is_buyer else READER_ROUTE):
                second += 20 + 7 * step + index % 11
                yield Hit(client, second, page + self.suffix, referrer)
                referrer = f"https://{self.host}{page}{self.suffix}"
                yield Hit(client, second + 1, "/site.css", referrer)
            if not is_buyer:
                yield Hit(client, second + 30, "/gone", referrer, status=404)


def import_log(site, log, directory):
    path = directory / f"{log.day}.log"
    path.write_text("".join(f"{log.host}:443 {hit}" for hit in log.format_lines()))
    return import_paths(site, [path])


def post_form(client, site, view_name, *arguments, query="", **fields):
    response = client.post(f"{reverse(view_name, args=[site.pk, *arguments])}?{query}", fields)
    assert response.status_code < 400, response.text
    run_queued_jobs()
    site.refresh_from_db()


def load_broken_links(site):
    return load_all_findings(site, Segment(), with_profiles=False).filter(kind="broken_link")


def make_decisions(client, site, rng):
    """Name each page in a random spelling. Return the named profile and the saved run."""
    post_form(
        client,
        site,
        "rules:amend",
        setting=rng.choice(["not_pages", "excluded_paths"]),
        line=f"/frame{rng.choice(SUFFIXES)}",
    )
    post_form(
        client, site, "goals:add", name="Order", steps=f"/cart{rng.choice(SUFFIXES)}\n/thanks{rng.choice(SUFFIXES)}"
    )
    post_form(client, site, "goals:add", name="Main host", steps=f"https://www.{HOSTS[0]}/thanks/?utm_source=mail")
    post_form(client, site, "findings:dismiss", key=load_broken_links(site)["key"].item())
    post_form(client, site, "trails:keep", query=f"through=/thanks{rng.choice(SUFFIXES)}", name="Buyers")
    assignments = get_tables()["assignments"].load_data(site, {"through": "/thanks"})
    profile = site.profiles.get(number=assignments.get_slice(0, 1)["profile"].item())
    post_form(client, site, "profiles:edit", profile.number, action="rename", name=PROFILE_NAME)
    return profile, get_trail_runs(site).get(name="Buyers")


@pytest.mark.parametrize("seed", range(2))
def test_decisions_survive_imports_undoes_and_respelling(site, member_client, tmp_path, seed):
    rng, client = random.Random(seed), member_client("owner", site)
    first_log = Log(0, HOSTS[0], rng.choice(SUFFIXES), 12, 12)
    imports = {first_log: import_log(site, first_log, tmp_path)}
    profile, run = make_decisions(client, site, rng)
    saved_trails, cart_names = load_trails(run).build_table(), set()

    for day in range(1, 6):
        if len(imports) > 1 and rng.random() < 0.4:
            enqueue_undo(imports.pop(rng.choice(list(imports))))
        else:  # each log is larger than the one before it, so that its spelling tends to become the name
            log = Log(day, rng.choice(HOSTS), rng.choice(SUFFIXES), 12 + 8 * day, 12 + rng.randrange(10))
            imports[log] = import_log(site, log, tmp_path)
        run_queued_jobs()
        site.refresh_from_db()
        buyer_count, page_names = sum(log.buyer_count for log in imports), load_sessions(site).page_names
        cart_names |= set(page_names.filter(page_names.str.contains("/cart")))

        conversions = get_tables()["goals"].load_data(site, {}).frame["reached"].to_list()
        assert conversions[0] == buyer_count
        if main_buyer_count := sum(log.buyer_count for log in imports if log.host == HOSTS[0]):
            assert conversions[1] == main_buyer_count
        assert not page_names.str.contains("frame").any()
        assert set(load_broken_links(site)["dismissed"]) == {True}

        profile_page = fetch_page(client, reverse("profiles:profile", args=[site.pk, profile.number]))
        assert (profile_page.status_code, PROFILE_NAME in profile_page.text) == (200, True)
        profile_routes = load_sessions(site, Segment(profile=str(profile.number))).format_routes()
        assert len(profile_routes) > 0
        assert profile_routes.str.contains("/thanks").all()

        post_form(client, site, "trails:rerun", run.pk)
        assert get_trail_runs(site).filter(name="Buyers").latest("pk").metadata["search"]["sessions"] == buyer_count
        assert load_trails(get_trail_runs(site).get(pk=run.pk)).build_table().equals(saved_trails)

    assert len(cart_names) > 2, "the seed renames too few pages for a test"
