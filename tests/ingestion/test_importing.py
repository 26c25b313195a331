"""Imports by command, by worker and from a watched directory."""

import csv
import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

from apps.analysis.sessions import load_sessions
from apps.dashboard.bots import load_excluded_visitors
from apps.dashboard.rule_preview import preview_rules
from apps.ingestion.importing import import_paths
from apps.ingestion.models import Import, WatchedDirectory
from apps.ingestion.rules import change_rules, get_latest_rules
from apps.ingestion.tasks import import_watched_directory, poll_watched_directories, undo_import
from apps.ingestion.watching import set_watched_directory
from apps.jobs.dispatch import run_inline
from apps.sites.models import Site
from tests.sessions.synthetic_traffic import Hit, simulate_visitors, write_log
from webmine.core.base.errors import UserError
from webmine.core.base.outcomes import Outcome
from webmine.core.classification.rules import Rules

GENERATOR = Path(__file__).parents[3] / "shared/tools/make_log.py"


@pytest.mark.skipif(not GENERATOR.exists(), reason="needs ../shared")
@pytest.mark.parametrize("options", [["--seed", "3"], ["--seed", "4", "--mirrored", "--days", "2", "--pages", "60"]])
def test_generated_log_matches_its_ground_truth(webmine, tmp_path, options):
    command = [sys.executable, GENERATOR, "a.log", "--lines", "30000", "--truth", "truth", "--sessions", "sessions"]
    subprocess.run([*command, *options], cwd=tmp_path, check=True)
    truth = json.loads((tmp_path / "truth").read_text())
    assert truth.items() <= json.loads(webmine("import", "a", tmp_path / "a.log", "--json").stdout).items()
    expected_routes = [json.loads(line)["pages"] for line in (tmp_path / "sessions").read_text().splitlines()]
    actual_routes = [row["pages"].split(" > ") for row in csv.DictReader(webmine("sessions", "a").stdout.splitlines())]
    assert sorted(actual_routes) == sorted(expected_routes)


def test_the_commands_read_standard_input_and_print_sessions(webmine):
    lines = f"{Hit('10.0.0.1', 0, '/a')}{Hit('10.0.0.1', 9, '/b,c')}nonsense\n"
    counts = json.loads(webmine("import", "new", "-", "--json", input=lines).stdout)
    assert {name: count for name, count in counts.items() if count} == {
        "lines": 3,
        "unreadable": 1,
        "page_views": 2,
        "sessions": 1,
        "pages": 2,
    }
    assert webmine("sessions", "new").stdout == 'start,pages\n2026-03-01T00:00:00Z,"/a > /b,c"\n'


def test_file_that_is_not_a_log_changes_nothing(webmine, tmp_path):
    process = webmine("import", "new", write_log(tmp_path / "notes.txt", ["Buy milk\n", "and bread\n"]))
    assert (process.returncode, process.stdout) == (1, "")
    assert "notes.txt is not an access log" in process.stderr
    assert not Site.objects.exists()


def test_missing_file_rolls_back_the_import(site, tmp_path):
    with pytest.raises(UserError, match="gone"):
        import_paths(site, [write_log(tmp_path / "a.log", simulate_visitors(3)), tmp_path / "gone"])
    assert not Import.objects.exists()
    assert not site.request_blocks.exists()


def test_empty_file_is_imported(site, tmp_path):
    assert not any(import_paths(site, [write_log(tmp_path / "a.log", [])]).get_summary().values())


def test_log_without_page_views_is_imported(site, tmp_path):
    counts = import_paths(site, [write_log(tmp_path / "a.log", [Hit("10.0.0.1", 0, "/a.css")])]).get_summary()
    assert (counts["assets"], counts["sessions"]) == (1, 0)


def test_growing_file_truncated_mid_line_stores_each_request_once(site, tmp_path):
    text, path = "".join(map(str, simulate_visitors(20))), tmp_path / "access.log"
    for end in (1000, 1001, 3210, len(text)):
        import_paths(site, [write_log(path, [text[:end]])])
    assert sum(block.request_count for block in site.request_blocks.all()) == text.count("\n")


def test_sequences_remain_while_any_import_contains_them(site, tmp_path):
    compressed_path = tmp_path / "b.seq.gz"
    compressed_path.write_bytes(gzip.compress(b"a b\r\nc\r\n"))
    first, second = (
        import_paths(site, [write_log(tmp_path / "a.seq", ["a b\nc\n"])]),
        import_paths(site, [compressed_path]),
    )
    assert second.get_summary()["duplicates"] == 3
    run_inline(undo_import, site, pk=first.pk)
    second.refresh_from_db()
    assert (second.get_summary()["page_views"], second.get_summary()["sessions"]) == (3, 2)
    run_inline(undo_import, site, pk=second.pk)
    assert Site.objects.get().session_count == 0


def test_watched_directory_imports_only_new_requests(site, tmp_path):
    hits = sorted(simulate_visitors(10), key=lambda hit: hit.second)
    write_log(tmp_path / "error.log", ["[notice] started\n"])
    log = write_log(tmp_path / "access.log", hits[:10])
    set_watched_directory(site, str(tmp_path))
    poll_watched_directories()
    assert site.jobs.filter(task=import_watched_directory.name).count() == 1
    run_inline(import_watched_directory, site)
    write_log(log, hits).rename(tmp_path / "access.log.1")
    run_inline(import_watched_directory, site)
    (tmp_path / "access.log.2.gz").write_bytes(gzip.compress((tmp_path / "access.log.1").read_bytes()))
    run_inline(import_watched_directory, site)
    assert (Site.objects.get().session_count, site.imports.count()) == (10, 2)
    assert WatchedDirectory.objects.get().error == ""
    with pytest.raises(UserError, match="Cannot read"):
        set_watched_directory(site, str(tmp_path / "gone"))


def test_rules_preview_matches_the_applied_change(site, tmp_path, workers):
    import_paths(site, [write_log(tmp_path / "a.log", simulate_visitors(30))])
    rules = Rules(not_pages=("/about",))
    preview = preview_rules(site, rules)
    assert (preview.removed_pages["page"].to_list(), preview.is_complete) == (["/about"], True)
    change_rules(site, Rules(idle_minutes=1))
    change_rules(site, rules)
    assert get_latest_rules(site) == rules
    workers.wait_until_idle()
    counts = Import.objects.get().get_summary()
    expected_counts = (preview.after.sessions, preview.after.pages, preview.after.outcomes[Outcome.ASSETS])
    assert (counts["sessions"], counts["pages"], counts["assets"]) == expected_counts


def test_bots_are_listed_with_their_reasons(site, tmp_path):
    hits = [
        *simulate_visitors(10),
        Hit("10.1.0.1", 0, "/robots.txt"),
        *(Hit(f"10.2.0.{n}", 0, "/", agent="curl/8") for n in (1, 2)),
    ]
    import_paths(site, [write_log(tmp_path / "a.log", hits)])
    assert load_excluded_visitors(site).select("reason", "requests").rows() == [
        ("The agent names a bot", 2),
        ("Read robots.txt", 1),
    ]


def test_sessions_and_their_version_are_read_together(site, tmp_path):
    stale_site = Site.objects.get()
    import_paths(site, [write_log(tmp_path / "a.log", simulate_visitors(3))])
    assert (len(load_sessions(stale_site)), stale_site.session_count, stale_site.data_version) == (3, 3, 1)


def test_sessions_with_equal_start_times_have_the_same_order_on_every_site(site, tmp_path):
    """Profiles depend on that order, and each site hashes its visitors with its own key."""
    hits = [Hit(f"10.0.0.{n}", second, url) for n in range(20) for second, url in ((0, "/"), (9, f"/page/{n}"))]
    other_site = Site.objects.create(name="other")
    import_paths(site, [write_log(tmp_path / "a.log", hits)])
    import_paths(other_site, [write_log(tmp_path / "b.log", hits[::-1])])
    first, second = (load_sessions(Site.objects.get(pk=source.pk)) for source in (site, other_site))
    assert len(first) == 20
    assert first.page_ids.tolist() == second.page_ids.tolist()
