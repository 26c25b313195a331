"""Growing, rotated and watched files are read from their checkpoints, with the result of reading them whole."""

import gzip
import io
import shutil
import subprocess

import pytest

from apps.ingestion import resuming
from apps.ingestion.importing import import_paths
from apps.ingestion.models import WatchedDirectory
from apps.ingestion.tasks import import_watched_directory, poll_watched_directories, undo_import
from apps.ingestion.watching import needs_import, set_watched_directory
from apps.jobs.dispatch import run_inline
from apps.sites.models import Site
from apps.storage.requests import count_requests_by_day, load_requests
from tests.sessions.synthetic_traffic import Hit
from webmine.core.logs import tails

needs_logrotate = pytest.mark.skipif(not shutil.which("logrotate"), reason="needs logrotate on the PATH")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(resuming, "OVERLAP_BYTES", 600)
    monkeypatch.setattr(tails, "BLOCK_BYTES", 1000)


def append_lines(path, numbers):
    with path.open("a") as file:
        file.writelines(str(Hit("10.0.0.1", 60 * number, f"/{number}")) for number in numbers)


def list_stored_numbers(site):
    urls = load_requests(site, list(count_requests_by_day(site)))["url"]
    return sorted(int(url[1:]) for url in urls)


def run_watch_job(site):
    run_inline(import_watched_directory, site)
    return WatchedDirectory.objects.get()


def test_growing_file_gives_the_result_of_a_full_read(site, tmp_path, monkeypatch):
    path = tmp_path / "access.log"
    path.write_text("# comment\n")
    append_lines(path, range(20))
    path.write_text(path.read_text() + "garbage\n\n")
    append_lines(path, range(20, 40))
    other_site = Site.objects.create(name="other")
    first_import, _ = import_paths(site, [path]), import_paths(other_site, [path])
    append_lines(path, [39, 40])  # the first equals the last stored request, and is still a new one
    other_site.checkpoints.all().delete()
    expected = import_paths(other_site, [path])
    write_tail, results = resuming.write_tail, []
    monkeypatch.setattr(resuming, "write_tail", lambda *args: results.append(write_tail(*args)) or results[-1])

    log_import = import_paths(site, [path])
    assert results[0].skipped_line_count > 35
    assert log_import.reasons == expected.reasons
    assert log_import.files.get().first == expected.files.get().first
    run_inline(undo_import, site, pk=first_import.pk)
    assert list_stored_numbers(site) == sorted([*range(41), 39])
    log_import.refresh_from_db()
    assert (log_import.line_count, log_import.get_summary()["duplicates"]) == (45, 0)


def test_file_that_was_edited_before_its_checkpoint_is_read_whole(site, tmp_path):
    append_lines(path := tmp_path / "access.log", range(30))
    import_paths(site, [path])
    path.write_text(path.read_text().replace("GET /10 ", "GET /99 "))
    import_paths(site, [path])
    assert list_stored_numbers(site) == [*range(30), 99]


@pytest.mark.parametrize(
    ("headers", "expected_header"),
    [
        ({0: "visitor,time,page\n"}, "visitor,time,page\n"),
        ({0: "#Fields: a\n", 100: "#Fields: b\n", 199: "#Fields: c\n"}, "#Fields: a\n#Fields: b\n"),
    ],
)
def test_tail_starts_with_the_header_in_effect(tmp_path, headers, expected_header):
    lines = [headers.get(index, f"{index},10:00:00,/page\n") for index in range(200)]
    (path := tmp_path / "log").write_text("".join(lines))
    output = io.BytesIO()
    tails.write_tail(path, len("".join(lines[:150])) + 3, 0, path.stat().st_size, output)
    assert output.read().decode() == expected_header + "".join(lines[150:])


@needs_logrotate
@pytest.mark.parametrize("options", ["create\ncompress\ndelaycompress", "copytruncate\ncompress", "create\nolddir old"])
def test_logrotate_neither_loses_lines_nor_restores_an_undone_import(site, tmp_path, options):
    directory, config = tmp_path / "logs", tmp_path / "logrotate.conf"
    (directory / "old").mkdir(parents=True)
    path = directory / "access.log"
    config.write_text(f"{path} {{\nrotate 5\n{options}\n}}\n")

    def rotate_log():
        subprocess.run(["logrotate", "--force", "--state", tmp_path / "state", config], check=True)

    set_watched_directory(site, str(directory), is_recursive=True)
    append_lines(path, range(20))
    run_watch_job(site)
    append_lines(path, range(20, 30))
    run_watch_job(site)
    assert site.imports.first().line_count < 15
    run_inline(undo_import, site, pk=site.imports.first().pk)
    append_lines(path, range(30, 33))
    rotate_log()
    append_lines(path, range(33, 40))
    run_watch_job(site)
    rotate_log()
    assert run_watch_job(site).error == ""
    assert list_stored_numbers(site) == [*range(20), *range(30, 40)]
    assert site.imports.count() == 2


def test_undo_of_an_earlier_watched_import_removes_exactly_its_lines(site, tmp_path):
    set_watched_directory(site, str(tmp_path))
    for numbers in (range(2), range(2, 4)):
        append_lines(tmp_path / "access.log", numbers)
        run_watch_job(site)
    run_inline(undo_import, site, pk=site.imports.last().pk)
    append_lines(tmp_path / "access.log", [4])
    run_watch_job(site)
    assert list_stored_numbers(site) == [2, 3, 4]


@pytest.mark.parametrize("line_count", [3, 2000])
def test_checkpoints_are_pruned_once_their_file_is_deleted(site, tmp_path, line_count):
    set_watched_directory(site, str(tmp_path))
    append_lines(path := tmp_path / "access.log", range(line_count))
    run_watch_job(site)
    first_id = site.checkpoints.get().pk
    (rotated_path := tmp_path / "access.log.1.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    append_lines(path, [line_count])
    run_watch_job(site)
    assert site.checkpoints.filter(pk=first_id).exists()
    rotated_path.unlink()
    append_lines(path, [line_count + 1])
    run_watch_job(site)
    assert not site.checkpoints.filter(pk=first_id).exists()
    assert site.checkpoints.count() == 2
    assert list_stored_numbers(site) == list(range(line_count + 2))


def test_skipped_entries_are_listed_and_retried_once_the_format_is_saved(site, tmp_path, admin_client):
    (tmp_path / "archive").mkdir()
    (tmp_path / "dangling.log").symlink_to(tmp_path / "gone")
    (tmp_path / "custom.log").write_text("GET /7 HTTP/1.1|200|1767261600|192.0.2.7\n")
    append_lines(tmp_path / "access.log", [1])
    set_watched_directory(site, str(tmp_path))
    run_watch_job(site)
    page = admin_client.get(f"/sites/{site.pk}/imports/").text
    assert "not read: <bdi>archive</bdi>" in page
    assert f"Cannot read {tmp_path}/dangling.log" in page
    assert "custom.log: Passed over" in page

    (tmp_path / "dangling.log").unlink()
    assert not needs_import(run_watch_job(site))
    poll_watched_directories()
    admin_client.post(f"/sites/{site.pk}/imports/format/", {"log_format": "$request|$status|$msec|$remote_addr"})
    assert needs_import(WatchedDirectory.objects.get(checked=None))
    site.refresh_from_db()
    assert run_watch_job(site).skipped_files == {}
    assert list_stored_numbers(site) == [1, 7]
