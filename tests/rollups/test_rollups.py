"""The daily rollups, against counts of the generated requests and against GoAccess."""

import json
import random
import shutil
import subprocess
from collections import Counter
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from apps.ingestion.importing import import_paths
from apps.ingestion.rebuild import rebuild_all_days
from apps.ingestion.undo import delete_import
from apps.jobs.models import Job
from apps.rollups.loading import load_rollup
from apps.storage.locks import lock_site
from tests.sessions.synthetic_traffic import (
    DAY,
    GOOGLEBOT,
    HOUR,
    Hit,
    make_address,
    sessionize_hits,
    simulate_visit,
    simulate_visitors,
    write_log,
)
from webmine.core.base import limits
from webmine.core.rollups import bots, health
from webmine.core.rollups.daily import Rollups, build_rollups, merge_rollups
from webmine.core.segments.segment import Segment
from webmine.core.traffic.pages import build_page_table
from webmine.core.traffic.sources import build_source_table

AGENTS = [GOOGLEBOT, "GPTBot/1.2", "gptbot/1.0", "curl/8.5.0"]


def simulate_mixed_traffic():
    rng = random.Random(0)
    return simulate_visitors(40, days=2) + [
        Hit(
            "192.0.2.1",
            second,
            f"/item/{rng.randrange(30)}",
            agent=rng.choice(AGENTS),
            status=rng.choice([200, 200, 301, 404, 500]),
            size=rng.randrange(10**6),
        )
        for second in range(0, 2 * DAY, 400)
    ]


def sum_by_status(rows):
    return {status: tuple(sums) for status, *sums in rows.group_by("status").agg(pl.sum("requests", "bytes")).rows()}


def test_totals_stay_exact_beyond_the_limits(monkeypatch):
    hits = [*simulate_mixed_traffic(), Hit("192.0.2.9", 5, "/.env", agent="curl/8.5.0")]
    expected = {
        status: (count, sum(hit.size for hit in hits if hit.status == status))
        for status, count in Counter(hit.status for hit in hits).items()
    }
    monkeypatch.setattr(limits, "MAX_ROLLUP_URLS", 5)
    monkeypatch.setattr(limits, "MAX_ROLLUP_AGENTS", 3)
    rollups = build_rollups(sessionize_hits(hits).requests)
    assert sum_by_status(rollups.totals) == sum_by_status(rollups.urls) == expected
    assert rollups.urls.drop_nulls("url")["day"].value_counts()["count"].max() <= 6 * 5
    assert "/.env" in rollups.urls["url"].to_list()
    assert "(unnamed)" in rollups.totals["bot"].to_list()


def test_merged_shards_equal_one_pass():
    requests = sessionize_hits(simulate_mixed_traffic()).requests
    shards = [build_rollups(requests.filter(pl.col("visit") % 2 == number)) for number in range(2)]
    merged = merge_rollups(Rollups(*map(pl.concat, zip(*shards, strict=True))))
    for actual, expected in zip(merged, build_rollups(requests), strict=True):
        assert_frame_equal(actual, expected, check_row_order=False)


@pytest.mark.skipif(not shutil.which("goaccess"), reason="needs GoAccess")
def test_totals_agree_with_goaccess(tmp_path):
    hits, report_path = simulate_mixed_traffic(), tmp_path / "report.json"
    log_path = write_log(tmp_path / "access.log", hits)
    subprocess.run(["goaccess", log_path, "--log-format=COMBINED", "-o", report_path], check=True, capture_output=True)
    classes = json.loads(report_path.read_text())["status_codes"]["data"]
    items = [item for status_class in classes for item in status_class["items"]]
    expected = {int(item["data"][:3]): (item["hits"]["count"], item["bytes"]["count"]) for item in items}
    assert sum_by_status(build_rollups(sessionize_hits(hits).requests).totals) == expected


def test_rollups_follow_imports_rules_and_undo(site, tmp_path):
    def count_bot_requests(**period):
        site.refresh_from_db()
        totals = load_rollup(site, Segment(**period), "totals").drop_nulls("bot")
        return dict(totals.group_by("bot").agg(pl.sum("requests")).rows())

    hits = [Hit("192.0.2.1", second, "/a", agent="GPTBot/1.2") for second in (1, 2, DAY)]
    import_paths(site, [write_log(tmp_path / "a.log", simulate_visitors(5) + hits[:1])])
    import_paths(site, [write_log(tmp_path / "b.log", [*hits, Hit("192.0.2.2", 9, "/a", agent="gptbot/1.0")])])
    assert count_bot_requests() == {"GPTBot": 4}
    assert count_bot_requests(since=date(2026, 3, 2)) == {"GPTBot": 1}
    job = Job.objects.first()
    with lock_site(site):
        delete_import(site.imports.latest("pk"), job)
    assert count_bot_requests() == {"GPTBot": 1}
    with lock_site(site):
        site.rules = {"people": ["GPTBot"]}
        rebuild_all_days(site, job)
    assert count_bot_requests() == {}


def test_excluded_urls_are_counted_but_not_listed():
    hits = [*simulate_visitors(5), Hit("192.0.2.1", 1, "/private/a", agent=GOOGLEBOT)]
    urls = build_rollups(sessionize_hits(hits, excluded_paths=("/private/*",)).requests).urls
    assert urls.filter(bot="Googlebot").select("url", "requests").rows() == [(None, 1)]


def test_coverage_companies_and_uncrawled_pages():
    pages = ["/", "/docs/", "/pricing", "/hidden"]
    hits = [hit for n in range(3) for hit in simulate_visit(make_address(n), 0, pages, source="https://chatgpt.com/")]
    hits += [Hit("192.0.2.1", 1, url, agent=GOOGLEBOT) for url in ("/", "/docs/index.html", "/pricing", "/old")]
    hits += [Hit("192.0.2.2", 1, url, agent="GPTBot/1.2") for url in ("/hidden", "/hidden", "/other")]
    result = sessionize_hits(hits)
    rollups, sessions = build_rollups(result.requests), result.sessions
    page_table = build_page_table(sessions)
    rows = bots.build_bot_table(rollups.totals, rollups.urls, page_table, sessions.rules)
    assert rows.select("bot", "urls", "coverage").rows() == [("Googlebot", 4, 4 / 5), ("GPTBot", 2, 1 / 5)]
    for search_landing, expected in (("/", ["/hidden"]), ("/hidden", [])):
        rows = bots.build_uncrawled_page_table(rollups.urls, page_table, pl.Series([search_landing]), sessions.rules)
        assert rows["page"].to_list() == expected
    private_pages = page_table.head(2).with_columns(page=pl.Series(["/checkout/thanks", "/accounting"]))
    rows = bots.build_uncrawled_page_table(rollups.urls, private_pages, pl.Series(["/"]), sessions.rules)
    assert rows["page"].to_list() == ["/accounting"]
    companies = bots.build_company_table(rollups.totals, build_source_table(sessions, "sources"))
    assert companies.select("company", "requests", "sessions").rows() == [("Google", 4, 0), ("OpenAI", 3, 3)]


def test_a_partial_first_day_makes_no_trend():
    hits = [Hit("192.0.2.1", second, "/", agent="GPTBot/1.2") for second in range(DAY - HOUR, 4 * DAY, 300)]
    assert bots.build_category_table(build_rollups(sessionize_hits(hits).requests).totals)["trend"].to_list() == [0]


def test_response_times_and_exits_of_slow_pages():
    lines = []
    for number in range(120):
        pages = ["/", "/slow"] if number % 2 else ["/", "/fast", "/end" if number % 4 else "/"]
        for hit in simulate_visit(make_address(number), number * 100, pages):
            lines.append(str(hit).replace("\n", f" rt={'2.000' if hit.url == '/slow' else '0.100'}\n"))
    result = sessionize_hits(lines)
    rollups = build_rollups(result.requests)
    assert health.compute_percentiles(rollups.latencies) == pytest.approx({"median_ms": 100, "p95_ms": 2000}, rel=0.05)
    assert health.build_url_table(rollups.urls).filter(url="/slow").select("mean_ms", "slow_share").row(0) == (2000, 1)
    speeds = health.build_speed_table(rollups.urls, build_page_table(result.sessions))
    assert health.compare_exit_rates(speeds) == (1, 60 / 240, True)
