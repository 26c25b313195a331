"""Each finding about requests is detected when it is planted, and not in traffic that only resembles it."""

import random
import re
from dataclasses import replace

import pytest

from tests.sessions.synthetic_traffic import (
    DAY,
    GOOGLEBOT,
    SITE,
    Hit,
    make_address,
    sessionize_hits,
    simulate_visit,
    simulate_visitors,
)
from webmine.core.findings.detection import detect_request_findings
from webmine.core.findings.finding import build_finding_table
from webmine.core.rollups.daily import build_rollups

DAY_COUNT = 8
END = DAY_COUNT * DAY
SCANNER = "203.0.113.9"
PROBES = ["/.env", "/.git/config", "/backup.zip", "/db.sql", "/debug.log", "/.aws/credentials", "/wp-config.php.bak"]


def simulate_clean_site(seed=0):
    """People, a moderate crawler, a few mistyped passwords, and a single server error."""
    hits = simulate_visitors(300, seed, DAY_COUNT)
    hits += [Hit("192.0.2.1", second, "/about", agent=GOOGLEBOT) for second in range(0, END, END // 250)]
    hits += [Hit(make_address(n), n * 2000, "/login", f"{SITE}/login", method="POST") for n in range(1, 300)]
    return [*hits, Hit(make_address(1), 50, "/about", f"{SITE}/", status=500)]


def detect_in_hits(hits, seed=0):
    result = sessionize_hits(simulate_clean_site(seed) + hits)
    findings = detect_request_findings(build_rollups(result.requests), len(result.sessions))
    return build_finding_table(findings).to_dicts()


def build_probe(url, size=150, status=200, second=DAY):
    return Hit(SCANNER, second, url, agent="python-requests/2.32", status=status, size=size)


def simulate_image_loads(load_count, size, image_count=1):
    hits = []
    for number in range(load_count):
        client, second = make_address(2000 + number), number * END // load_count
        image_load = Hit(client, second + 1, f"/hero-{number % image_count}.jpg", f"{SITE}/", size=size)
        hits += [*simulate_visit(client, second, ["/"]), image_load]
    return hits


def simulate_bot_posts(post_count, url, status):
    seconds = (index * END // post_count for index in range(post_count))
    return [replace(build_probe(url, status=status, second=second), method="POST") for second in seconds]


def simulate_removal(url, first_client):
    hits = [hit for n in range(8) for hit in simulate_visit(make_address(first_client + n), n * 9000, ["/", url])]
    return hits + [Hit(make_address(first_client + 9 + n), n * DAY, url, f"{SITE}/", status=404) for n in range(2, 8)]


@pytest.mark.parametrize("seed", range(3))
def test_a_clean_site_has_no_findings(seed):
    assert detect_in_hits([build_probe(url, status=404) for url in PROBES], seed) == []


@pytest.mark.parametrize(("end", "status"), [(END, "open"), (3 * DAY, "resolved")])
def test_heavy_bot(end, status):
    hits = [Hit(SCANNER, second, "/about", agent="GPTBot/1.2", size=90_000) for second in range(0, end, 1000)]
    (row,) = detect_in_hits(hits)
    assert (row["kind"], row["status"], row["requests"]) == ("heavy_bot", status, len(hits))
    assert "GPTBot" in row["sentence"]
    assert row["evidence"].endswith("100% of these bytes are for /about.")


def test_a_past_crawl_is_described_as_past():
    (row,) = detect_in_hits([Hit(SCANNER, n * 9, "/about", agent="GPTBot/1.2", size=90_000) for n in range(300)])
    assert re.fullmatch(r"GPTBot \(AI crawler\) took \d+% of all bytes, but 0% in the last 7 days\.", row["sentence"])
    assert row["evidence"].endswith("100% of these bytes were on 1 Mar 2026.")


def test_a_heavy_bot_with_mostly_404s_is_described_as_a_scan():
    (row,) = detect_in_hits([Hit(SCANNER, second, f"/{second}/.env", status=404) for second in range(0, END, 200)])
    assert row["evidence"].endswith("100% of the requests were refused or not found, as in a scan for vulnerabilities.")


def test_a_heavy_bot_with_many_urls_has_no_main_url():
    seconds = range(0, END, 1000)
    (row,) = detect_in_hits([Hit(SCANNER, n, f"/post/{n % 3}", agent="GPTBot/1.2", size=90_000) for n in seconds])
    assert (row["kind"], row["pages"]) == ("heavy_bot", [])


@pytest.mark.parametrize(
    ("load_count", "size", "expected"), [(30, 300_000, ["/hero-0.jpg"]), (30, 200_000, None), (10, 9_000_000, None)]
)
def test_heavy_image(load_count, size, expected):
    rows = detect_in_hits(simulate_image_loads(load_count, size))
    assert [(row["kind"], row["pages"], row["bytes"]) for row in rows] == (
        [("heavy_image", expected, load_count * size)] if expected else []
    )


def test_heavy_images_that_are_each_loaded_once():
    (row,) = detect_in_hits(simulate_image_loads(25, 5_000_000, image_count=25))
    assert row["sentence"].startswith("/hero-0.jpg and 24 other large images make up")


def test_scattered_server_errors_name_no_url():
    (row,) = detect_in_hits([Hit(make_address(n), n * 9000, f"/post/{n}", f"{SITE}/", status=500) for n in range(40)])
    assert row["evidence"].startswith("They are spread over 41 URLs")
    assert "/post/" not in row["advice"]


def test_server_errors_do_not_name_a_url_that_is_usually_missing():
    hits = [Hit(make_address(n), n * 9000, "/send", f"{SITE}/", status=500 if n < 12 else 200) for n in range(30)]
    hits += [Hit(make_address(n), n * 9000, "/a.js", f"{SITE}/", status=500 if n < 20 else 404) for n in range(60)]
    (row,) = detect_in_hits(hits)
    assert row["evidence"].startswith("Most affected: /send (12 of its 30 requests).")


def test_an_old_outage_does_not_hide_the_current_errors():
    hits = [Hit(make_address(n), n, "/about", f"{SITE}/", status=502) for n in range(200)]
    hits += [Hit(make_address(n), END - 100 - n, "/send", f"{SITE}/", status=500) for n in range(6)]
    (row,) = detect_in_hits(hits)
    assert row["evidence"] == "Since 8 Mar 2026, there were 6. Most affected: /send (6 of its 6 requests)."
    assert "8 Mar 2026" in row["advice"]


def test_every_503_counts_on_a_day_when_the_site_is_down():
    (row,) = detect_in_hits([Hit(make_address(900 + n), END + DAY + n * 900, f"/{n}", status=503) for n in range(30)])
    assert (row["kind"], row["requests"]) == ("server_errors", 31)


def test_a_sites_own_cron_is_no_heavy_bot():
    hits = [
        Hit(SCANNER, n, "/wp-cron.php", agent="WordPress/6.8; https://example.org", size=0) for n in range(0, END, 200)
    ]
    assert detect_in_hits(hits) == []


@pytest.mark.parametrize("url", ["/send", "/wp-json/contact-form-7/v1/contact-forms/12/feedback"])
def test_server_errors_of_a_form(url):
    hits = [Hit(make_address(n), n * DAY, url, f"{SITE}/contact", status=500, method="POST") for n in range(8)]
    (row,) = detect_in_hits(hits)
    assert (row["kind"], row["pages"][0], row["requests"]) == ("server_errors", url, 9)
    assert row["sentence"].endswith("including 8 of the 307 forms that people submitted.")


@pytest.mark.parametrize(("url", "status"), [("/shell{}.php", 503), ("/?author={}", 500)])
def test_probes_that_a_firewall_rejects_are_no_server_errors(url, status):
    assert detect_in_hits([build_probe(url.format(number), status=status) for number in range(60)]) == []


@pytest.mark.parametrize(
    ("url", "status", "is_reported"),
    [
        ("/wp-comments-post.php", 302, True),
        ("/en/contact-us", 303, True),
        ("/wp-comments-post.php", 403, False),
        ("/contact", 200, False),
        ("/commentary", 302, False),
    ],
)
def test_form_spam(url, status, is_reported):
    rows = detect_in_hits(simulate_bot_posts(30, url, status))
    assert [(row["kind"], row["pages"], row["requests"]) for row in rows] == [("form_spam", [url], 30)] * is_reported


def test_a_form_that_mostly_people_submit_has_no_spam():
    hits = [Hit(make_address(n), n * 2000, "/contact", f"{SITE}/", status=302, method="POST") for n in range(60)]
    assert detect_in_hits([*hits, *simulate_bot_posts(30, "/contact", 302)]) == []


@pytest.mark.parametrize("address_count", [1, 120])
def test_login_attack(address_count):
    hits = [Hit(make_address(999 + n % address_count), 7 * DAY + n, "/wp-login.php", method="POST") for n in range(120)]
    (row,) = detect_in_hits(hits)
    assert (row["kind"], row["pages"], row["requests"]) == ("login_attack", ["/wp-login.php"], 120)


@pytest.mark.parametrize(("url", "status"), [("/api/token/", 401), ("/session", 422), ("/my-account/", 200)])
def test_login_attack_on_other_frameworks(url, status):
    (row,) = detect_in_hits(simulate_bot_posts(480, url, status))
    assert (row["kind"], row["pages"], row["requests"]) == ("login_attack", [url], 480)


@pytest.mark.parametrize(("user", "expected"), [("admin", ["login_attack"]), ("-", [])])
def test_refused_http_passwords_are_attempts(user, expected):
    lines = [str(build_probe("/private/", status=401, second=n)).replace("- - [", f"- {user} [") for n in range(60)]
    assert [row["kind"] for row in detect_in_hits(lines)] == expected


def test_log_ins_of_people_who_send_no_referrer_are_no_attack():
    hits = []
    for number in range(60):
        client, second = make_address(3000 + number), DAY + number * 900
        visit = simulate_visit(client, second, ["/login", "/docs/start"])
        hits += [*(replace(hit, referrer="-") for hit in visit), Hit(client, second + 9, "/login", method="POST")]
    assert detect_in_hits(hits) == []


@pytest.mark.parametrize(
    ("url", "status"), [("/wp-login.php", 404), ("/xmlrpc.php?for=jetpack", 200), ("/session", 200)]
)
def test_posts_that_guess_no_password(url, status):
    assert detect_in_hits([replace(build_probe(url, status=status, second=n), method="POST") for n in range(120)]) == []


def test_exposed_files_until_they_are_refused():
    hits = [
        build_probe("/.env", 900),
        build_probe("/.git/config", 260),
        build_probe("/.git/HEAD", 23),
        build_probe("/db.sql", 10**5),
    ]
    hits += [build_probe("/db.sql", status=403, second=2 * DAY), build_probe("/backup.zip", status=404)]
    assert sorted((row["kind"], row["pages"][0], row["status"]) for row in detect_in_hits(hits)) == [
        ("exposed_file", "/.env", "open"),
        ("exposed_file", "/.git/", "open"),
        ("exposed_file", "/db.sql", "resolved"),
    ]


@pytest.mark.parametrize(
    ("urls", "min_size", "max_size"), [(PROBES, 4000, 6000), (PROBES[:2], 900, 900), (["/.env"], 512, 512)]
)
def test_a_catch_all_exposes_nothing(urls, min_size, max_size):
    rng = random.Random(0)
    assert detect_in_hits([build_probe(url, rng.randint(min_size, max_size)) for url in urls]) == []


def test_many_files_of_different_sizes_are_no_catch_all():
    rows = detect_in_hits([build_probe(url, 1000 * 3**index) for index, url in enumerate(PROBES)])
    assert sorted(row["pages"][0] for row in rows) == sorted(PROBES)


def test_an_uncompressed_home_page_and_an_example_file_are_not_exposed():
    assert detect_in_hits([build_probe("/", 1490), build_probe("/.env", 1490), build_probe("/.env.example", 900)]) == []


def test_an_exposure_ends_when_the_catch_all_answers():
    (row,) = detect_in_hits([build_probe("/.env", 9000), build_probe("/.env", 512, second=3 * DAY)])
    assert (row["kind"], row["status"]) == ("exposed_file", "resolved")


def test_a_real_file_is_found_beside_a_catch_all():
    rows = detect_in_hits([*(build_probe(url, 5000) for url in PROBES), build_probe("/dump.sql", 80_000)])
    assert [row["pages"] for row in rows] == [["/dump.sql"]]


@pytest.mark.parametrize(("last_status", "expected"), [(200, "open"), (403, "resolved")])
def test_exposed_tool_until_it_is_refused(last_status, expected):
    hits = [build_probe(url, 13_000) for url in ("/phpMyAdmin/", "/phpMyAdmin/index.php")]
    (row,) = detect_in_hits([*hits, build_probe("/phpMyAdmin/", 13_000, last_status, 2 * DAY)])
    assert (row["kind"], row["pages"], row["status"]) == ("exposed_tool", ["/phpMyAdmin/"], expected)


def test_a_tool_is_not_exposed_by_a_catch_all_or_by_an_article_of_its_name():
    assert detect_in_hits([build_probe(url, 5000) for url in (*PROBES, "/adminer.php", "/phpinfo.php")]) == []
    assert detect_in_hits([Hit("192.0.2.1", DAY, "/phpmyadmin/", agent=GOOGLEBOT, size=13_000)]) == []


def test_a_file_that_the_site_links_to_is_not_exposed():
    assert (
        detect_in_hits([Hit(make_address(n), n, "/docs/sample.log", f"{SITE}/docs/start", size=9000) for n in range(5)])
        == []
    )


def test_gone_pages_of_one_directory_are_one_finding():
    urls = ["/offer", "/guides/a", "/guides/b", "/guides/c"]
    rows = detect_in_hits(
        [hit for number, url in enumerate(urls) for hit in simulate_removal(url, 1000 + 100 * number)]
    )
    assert [(row["kind"], row["pages"], row["requests"]) for row in rows] == [
        ("page_gone", urls[1:], 18),
        ("page_gone", urls[:1], 6),
    ]


@pytest.mark.parametrize(("status", "expected"), [(200, []), (301, ["resolved"])])
def test_a_page_that_is_restored_or_redirected(status, expected):
    rows = detect_in_hits(
        [*simulate_removal("/offer", 1000), Hit("192.0.2.1", END - 9, "/offer", "-", GOOGLEBOT, status)]
    )
    assert [row["status"] for row in rows if row["kind"] == "page_gone"] == expected


def test_a_redirect_that_predates_the_failures_resolves_nothing():
    redirects = [Hit("192.0.2.1", second, "/offer", "-", GOOGLEBOT, 301) for second in (9, END - 9)]
    rows = detect_in_hits([*simulate_removal("/offer", 1000), *redirects])
    assert [(row["kind"], row["status"]) for row in rows] == [("page_gone", "open")]


@pytest.mark.parametrize(
    ("url", "interval_seconds", "is_reported"),
    [
        ("/files/tool-2.jar", 20_000, True),
        ("/files/tool-2.jar", 60, False),
        ("/files/backup.zip", 20_000, False),
        ("/other/tool-2.jar", 20_000, False),
    ],
)
def test_missing_download_that_a_script_requests(url, interval_seconds, is_reported):
    hits = [build_probe(url, status=404, second=index * interval_seconds) for index in range(30)]
    rows = detect_in_hits([*hits, build_probe("/files/tool-1.jar")])
    assert [row["pages"] for row in rows] == [["(no referrer)", url]] * is_reported


@pytest.mark.parametrize(
    ("served_urls", "expected"),
    [
        ([], [["/favicon.ico", "/robots.txt"]]),
        (["/img/favicon-32.png"], [["/robots.txt"]]),
        (["/favicon.ico", "/robots.txt"], []),
    ],
)
def test_missing_standard_files_are_one_finding(served_urls, expected):
    hits = [Hit("192.0.2.1", index * 20_000, "/robots.txt", agent=GOOGLEBOT, status=404) for index in range(30)]
    for index in range(30):
        hits += simulate_visit(address := make_address(1000 + index), index * 20_000, ["/"])
        hits.append(Hit(address, index * 20_000 + 1, "/favicon.ico", f"{SITE}/", status=404))
    assert [row["pages"] for row in detect_in_hits([*hits, *map(build_probe, served_urls)])] == expected
