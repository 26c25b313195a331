"""Each kind of finding is detected where it is planted, and nowhere else."""

import random
from dataclasses import replace

import pytest

from tests.findings.synthetic_site import (
    ASSET,
    BROKEN_LINK,
    DEAD_END,
    DETOUR,
    LOOP,
    add_visits,
    build_hits,
    build_sessions,
    generate_visits,
    make_failure_planter,
)
from tests.sessions.synthetic_traffic import DAY, SITE, Hit, sessionize_hits
from webmine.core.findings.crawler_errors import find_crawled_broken_links
from webmine.core.findings.detection import detect_findings
from webmine.core.rollups.daily import build_rollups
from webmine.core.segments.segment import Segment
from webmine.core.sessions.dataset import Sessions

CRAWLER_AGENTS = [
    "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
    "Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)",
]
EXPECTED_FINDINGS = {
    "shortcut": ("shortcut", DETOUR),
    "loop": ("loop", LOOP),
    "dead_end": ("dead_end", [DEAD_END]),
    "broken_link": ("broken_link", BROKEN_LINK),
    "external_link": ("broken_link", ["forum.example.net/thread/7", "/spring-sale"]),
    "missing_asset": ("missing_asset", [ASSET]),
}


def sessionize_visits(visits):
    return sessionize_hits(build_hits(visits)).sessions


def list_findings(sessions):
    return detect_findings(sessions, sessions).select("kind", "pages").rows()


@pytest.mark.parametrize("plant", EXPECTED_FINDINGS)
def test_planted_finding_is_the_only_one(plant):
    assert list_findings(sessionize_visits(generate_visits(1200, seed=1, plant=[plant]))) == [EXPECTED_FINDINGS[plant]]


@pytest.mark.parametrize(("visit_count", "seed"), [(1, 0), (100, 1), (100, 2), (600, 3), (8000, 4)])
def test_site_without_planted_findings_has_none(visit_count, seed):
    assert list_findings(sessionize_visits(generate_visits(visit_count, seed))) == []


def test_findings_are_sorted_and_their_segments_select_their_sessions():
    sessions = sessionize_visits(generate_visits(1500, seed=2, plant=EXPECTED_FINDINGS))
    table = detect_findings(sessions, sessions)
    assert sorted(table.select("kind", "pages").rows()) == sorted(EXPECTED_FINDINGS.values())
    assert table["harm"].is_sorted(descending=True)
    for row in table.filter(~table["evidence"].str.contains("viewed no page")).iter_rows(named=True):
        selection = Segment.from_query(row["segment"]).select_sessions(sessions)
        assert (len(selection), selection.attributes["visitor"].n_unique()) == (row["sessions"], row["visitors"])
        assert row["last_seen"].date() == selection.attributes["start"].max().date()
        assert f"{row['sessions']:,} sessions" in row["sentence"]


def test_a_page_whose_link_is_broken_is_no_dead_end():
    visits = generate_visits(1200, seed=1, plant=["dead_end"])
    make_failure_planter(DEAD_END, "/maps/removed")(random.Random(0), visits, 15, range(28))
    assert list_findings(sessionize_visits(visits)) == [("broken_link", [DEAD_END, "/maps/removed"])]


def test_detour_by_back_button_is_no_shortcut():
    sessions = build_sessions(generate_visits(800, plant=["shortcut"]))
    assert list_findings(sessions) == [EXPECTED_FINDINGS["shortcut"]]
    assert list_findings(replace(sessions, clicked_mask=sessions.page_ids != sessions.get_page_id("/hours"))) == []


def test_detour_with_a_more_used_direct_link_is_no_shortcut():
    visits = generate_visits(800, plant=["shortcut"])
    add_visits(random.Random(0), visits, 60, range(28), lambda: ["/", "/hours"])
    assert "shortcut" not in dict(list_findings(build_sessions(sorted(visits, key=lambda visit: visit.second))))


@pytest.mark.parametrize("plant", ["shortcut", "loop"])
def test_few_regular_visitors_make_no_finding(plant):
    visits = generate_visits(800, plant=[plant])
    regular_visits = [
        replace(visit, visitor=10**6 + visit.visitor % 3) if visit.visitor >= 800 else visit for visit in visits
    ]
    assert list_findings(build_sessions(regular_visits)) == []


def test_three_page_cycle_is_one_loop():
    routes = [visit.pages for visit in generate_visits(500)] + [["/log-in", "/code", "/expired"] * 3 for _ in range(20)]
    assert list_findings(Sessions.from_routes(routes)) == [("loop", ["/log-in", "/code", "/expired"])]


def test_exit_after_a_download_is_no_dead_end():
    hits = build_hits(generate_visits(1200, seed=1, plant=["dead_end"]))
    views = [hit for hit in hits if hit.url == DEAD_END]
    downloads = [Hit(hit.client, hit.second + 2, "/map.pdf", SITE + hit.url) for hit in views]
    assert list_findings(sessionize_hits(hits + downloads).sessions) == []


def test_page_that_is_named_as_a_gallery_is_no_dead_end():
    visits = generate_visits(1200, seed=1, plant=["dead_end"])
    for visit in visits:
        visit.pages = ["/maps/city-photos.html" if page == DEAD_END else page for page in visit.pages]
    assert list_findings(sessionize_visits(visits)) == []


def test_broken_link_on_every_page_is_one_finding():
    rng, visits = random.Random(0), generate_visits(1500)
    for visit in rng.sample(visits, 90):
        visit.errors.append((SITE + rng.choice(visit.pages), "/imprint"))
    sessions = sessionize_visits(visits)
    (row,) = detect_findings(sessions, sessions).to_dicts()
    assert (row["kind"], row["pages"][1], row["sessions"]) == ("broken_link", "/imprint", 90)


def test_page_with_a_low_failure_rate_is_no_broken_link():
    rng, hits = random.Random(0), build_hits(generate_visits(3000))
    failed_hits = [
        replace(hit, status=503, second=hit.second - 1) for hit in hits if hit.url == "/books/" and rng.random() < 0.03
    ]
    assert list_findings(sessionize_hits(hits + failed_hits).sessions) == []


def test_referrer_is_inferred_in_a_log_without_referrers():
    hits = build_hits(generate_visits(1200, plant=["broken_link"]))
    assert list_findings(sessionize_hits([replace(hit, referrer="-") for hit in hits]).sessions) == [
        EXPECTED_FINDINGS["broken_link"]
    ]


def test_referrer_is_inferred_in_common_log_format():
    lines = [str(hit).rsplit(' "', 2)[0] + "\n" for hit in build_hits(generate_visits(1200, plant=["broken_link"]))]
    assert list_findings(sessionize_hits(lines).sessions) == [EXPECTED_FINDINGS["broken_link"]]


@pytest.mark.parametrize("file_count", [10, 60])
def test_images_of_one_template_are_one_finding(file_count):
    visits, files = generate_visits(400), [f"/static/icon-{number:02}.png" for number in range(file_count)]
    for visit in visits[::8]:
        visit.errors += [(SITE + visit.pages[0], file) for file in files]
    for visit in visits[1::10]:
        visit.errors.append((SITE + visit.pages[0], ASSET))
    sessions = sessionize_visits(visits)
    rows = detect_findings(sessions, sessions).sort("sessions")
    assert rows.select("pages", "sessions").rows() == [([ASSET], 40), (files, 50)]
    assert len(Segment.from_query(rows["segment"][1]).select_sessions(sessions)) == 50


def test_missing_uploads_of_several_months_are_one_finding():
    visits, files = generate_visits(400), [f"/uploads/2025/{month:02}/photo.jpg" for month in range(1, 5)]
    for index, visit in enumerate(visits[::4]):
        visit.errors.append((SITE + visit.pages[0], files[index % 4]))
    sessions = sessionize_visits(visits)
    assert [sorted(pages) for pages in detect_findings(sessions, sessions)["pages"]] == [files]


def test_links_from_one_page_into_one_directory_are_one_finding():
    visits, urls = generate_visits(600), ["/files/notes.txt", "/files/readme.txt", "/imprint"]
    for index, visit in enumerate([visit for visit in visits if "/" in visit.pages][:60]):
        visit.errors.append((SITE + "/", urls[index % 3]))
    sessions = sessionize_visits(visits)
    rows = detect_findings(sessions, sessions).sort("sessions")
    assert rows.select("pages", "sessions").rows() == [(["/", "/imprint"], 20), (["/", *urls[:2]], 40)]
    assert len(Segment.from_query(rows["segment"][1]).select_sessions(sessions)) == 40


def test_stopped_finding_is_resolved_and_recent_harm_ranks_first():
    visits = generate_visits(1400)
    for url, days, step in (("/fixed", range(20), 4), ("/fading", range(28), 40), ("/recent", range(25, 28), 4)):
        for visit in [visit for visit in visits if visit.second // DAY in days][::step]:
            visit.errors.append((SITE + visit.pages[0], url))
    sessions = sessionize_visits(visits)
    rows = detect_findings(sessions, sessions)
    assert [(pages[-1], status) for pages, status in rows.select("pages", "status").rows()] == [
        ("/recent", "open"),
        ("/fading", "open"),
        ("/fixed", "resolved"),
    ]
    assert rows["sessions"].arg_max() == 2


def test_dead_end_whose_exit_rate_fell_is_resolved():
    broken, mended = generate_visits(2500, days=range(24), plant=["dead_end"]), generate_visits(800, 1, range(24, 32))
    for visits, expected_status in ((broken, "open"), (broken + mended, "resolved")):
        sessions = build_sessions(visits)
        assert detect_findings(sessions, sessions).select("pages", "status").rows() == [([DEAD_END], expected_status)]


@pytest.mark.parametrize(
    ("url_pattern", "delay_seconds", "is_opened"),
    [
        ("/photos/{}.jpg", 15, True),
        ("/film.mp4", 15, True),
        ("/photos/{}.jpg", 1, False),  # loaded with the page
        ("/film.mp4", 1, False),  # plays automatically
        ("/banner.jpg", 15, False),  # loaded slowly, but by every viewer
    ],
)
def test_opened_media_are_downloads_and_their_gallery_is_no_dead_end(url_pattern, delay_seconds, is_opened):
    visits = generate_visits(800, seed=1, days=range(4), plant=["dead_end"])
    hits = build_hits(visits)
    last_views = {hit.client: hit for hit in hits if hit.status == 200 and not hit.url.endswith(".css")}
    files = [
        Hit(hit.client, hit.second + delay_seconds, url_pattern.format(index % 12), SITE + DEAD_END, size=90_000)
        for index, hit in enumerate(hit for hit in last_views.values() if hit.url == DEAD_END)
    ]
    sessions = sessionize_hits(hits + files).sessions
    assert list_findings(sessions) == ([] if is_opened else [EXPECTED_FINDINGS["dead_end"]])
    downloads = sessions.actions.filter(action="download")
    assert len(downloads) == pytest.approx(len(files) * is_opened, rel=0.1)


def list_crawled_findings(hits):
    result = sessionize_hits(hits)
    crawled = find_crawled_broken_links(build_rollups(result.requests).urls, len(result.sessions))
    return detect_findings(result.sessions, result.sessions, list(crawled)).select("pages", "sessions").rows()


def test_404s_of_several_crawlers_are_a_broken_link():
    def simulate_crawl(url, agents=CRAWLER_AGENTS, status=404):
        return [
            Hit(f"66.249.66.{index}", day * DAY, url, agent=agent, status=status)
            for day in range(0, 28, 6)
            for index, agent in enumerate(agents)
        ]

    hits = build_hits(generate_visits(300, plant=["broken_link"]))
    hits += simulate_crawl("/en-about") + simulate_crawl("/en-contact") + simulate_crawl(BROKEN_LINK[1])
    hits += simulate_crawl("/en-photos", CRAWLER_AGENTS[:1] * 2)
    hits += (
        simulate_crawl("/forgotten", CRAWLER_AGENTS[:1] * 2)
        + simulate_crawl("/wp-admin/")
        + simulate_crawl("/removed", status=410)
    )
    assert list_crawled_findings(hits) == [
        (BROKEN_LINK, 12),
        (["(crawlers)", "/en-about", "/en-contact", "/en-photos"], 0),
    ]
