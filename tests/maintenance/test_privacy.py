"""No client address is stored, expired data is deleted, and deleting a site deletes all of its data."""

import gc
import gzip
import logging
import weakref
import zipfile
from datetime import timedelta
from io import BytesIO

import pytest
from django.apps import apps
from django.conf import settings
from django.utils import timezone

from apps.analysis.sessions import load_sessions
from apps.analysis.tasks import refresh_stale_results
from apps.ingestion import staging
from apps.ingestion.importing import enqueue_import, import_paths
from apps.ingestion.retention import has_expired_data
from apps.ingestion.tasks import apply_retention, enqueue_due_retention, set_retention_period, undo_import
from apps.ingestion.uploads import Upload, get_incoming_directory
from apps.jobs.dispatch import run_inline
from apps.jobs.execution import execute_job
from apps.jobs.models import Job
from apps.jobs.recovery import delete_old_jobs
from apps.sites.models import Site
from tests.maintenance.address_search import ADDRESS_PATTERN, find_files_with_addresses
from tests.maintenance.database_dump import dump_database
from tests.maintenance.make_fixture import populate_database
from tests.runtime.helpers import Home, wait_until
from tests.sessions.synthetic_traffic import CHROME, DAY, START, Hit, shift_hits, simulate_visitors, write_log
from webmine.core.base.errors import UserError

LINES_WITH_ADDRESSES = [
    Hit("2001:db8::7", 5, "/"),
    Hit("10.0.9.1", 6, "/login?ip=10.0.9.1&from=10.0.9.1", referrer="10.0.9.1"),
    Hit("10.0.9.2", 7, "/", agent=f"{CHROME} (via proxy for 10.0.9.2)"),
    str(Hit("10.0.9.3", 8, "/")).replace("Mar", "Xyz"),
    "10.0.9.4 - - [01/Mar/2026:00:0\n",
    "[error] client: 10.0.9.5, upstream 2001:db8::9 timed out\n",
]
LOG = "".join(map(str, [*simulate_visitors(200), *LINES_WITH_ADDRESSES])).encode()
CORRUPT_GZIP = gzip.compress(LOG)[:-8] + bytes(8)  # its checksum is wrong
AMBIGUOUS_DATES_CSV = b"ip,time,url\n10.0.9.6,01/02/2026 10:00,/\n"


def upload_log(site, data):
    upload = Upload.begin("owner", f'[["access.log", {len(data)}, 0]]'.encode())
    upload.write_chunk(0, 0, BytesIO(data), len(data))
    return enqueue_import(site, *upload.finish())


def build_zip(data):
    with zipfile.ZipFile(buffer := BytesIO(), "w") as archive:
        archive.writestr("access.log", data)
    return buffer.getvalue()


def test_no_file_contains_an_address_after_successful_failed_and_killed_imports(tmp_path):
    home, temporary_directory = Home(tmp_path / "home"), tmp_path / "temporary"
    temporary_directory.mkdir()

    def start_import(site_name, data):
        command = home.start_python("-m", "webmine", "import", site_name, "-", TMPDIR=str(temporary_directory))
        command.stdin.buffer.write(data)
        return command

    for data, status in [(gzip.compress(build_zip(LOG)), 0), (CORRUPT_GZIP, 1)]:
        command = start_import("example", data)
        assert not ADDRESS_PATTERN.search("".join(command.communicate()).encode())
        assert command.returncode == status
    # Each has read all but one pipe buffer: one is parsing, and one is copying a zip to a temporary file.
    for command in [start_import("plain", LOG * 100), start_import("archive", build_zip(LOG * 20))]:
        with command:
            command.stdin.flush()
            command.kill()
    assert wait_until(lambda: not home.find_processes())
    assert find_files_with_addresses(home.path, temporary_directory) == []
    assert find_files_with_addresses(write_log(tmp_path / "control", LINES_WITH_ADDRESSES))


def test_no_block_contains_an_address(transactional_db, site):
    """Blocks are compressed, so a search of the files does not cover their contents."""
    execute_job(upload_log(site, LOG).job_id)
    refresh_stale_results()
    while job := site.jobs.filter(state=Job.State.QUEUED).first():
        execute_job(job.pk)
    dump = dump_database()
    assert "'/login?ip=" in dump  # as a decoded value
    assert ADDRESS_PATTERN.findall(dump.encode()) == []


@pytest.mark.parametrize(
    ("data", "state"), [(LOG, "done"), (CORRUPT_GZIP, "failed"), (b"10.0.0.1 hello\n", "failed")], ids=range(3)
)
def test_upload_is_deleted_when_its_job_ends(transactional_db, site, data, state):
    job = upload_log(site, data).job
    execute_job(job.pk)
    assert site.jobs.get(pk=job.pk).state == state
    assert not (settings.UPLOAD_DIR / job.arguments["folder"]).exists()


def test_upload_is_deleted_when_recovery_fails_its_job(site):
    directory = settings.UPLOAD_DIR / upload_log(site, LOG).job.arguments["folder"]
    staging.delete_orphaned_files(include_shared=False)
    assert directory.exists()
    site.jobs.update(state=Job.State.FAILED)
    staging.delete_orphaned_files(include_shared=False)
    assert not directory.exists()


def test_log_formatter_redacts_addresses_in_exceptions():
    handler = next(handler for handler in logging.getLogger().handlers if handler.name == "stderr")
    error = ValueError("cannot read 10.0.9.1:443, [2001:db8::7] or 2001:db8:1:2:3:4:5:6 at 12:30:45 in v1.2.3")
    record = logging.makeLogRecord({"msg": "Job failed", "exc_info": (ValueError, error, None)})
    assert handler.format(record).endswith("cannot read …:443, […] or … at 12:30:45 in v1.2.3")


@pytest.fixture
def ten_day_log(tmp_path):
    return write_log(
        tmp_path / "access.log", shift_hits(simulate_visitors(100, days=10), ((timezone.now() - START).days - 10) * DAY)
    )


def test_retention_equals_never_importing_expired_days(site, admin_client, ten_day_log):
    log_import = import_paths(site, [ten_day_log])
    assert admin_client.post(f"/sites/{site.pk}/settings/retention/", {"days": "4"}).status_code == 302
    first_day = timezone.now().date() - timedelta(days=4)
    assert f"{first_day:%-d %B %Y}" in admin_client.get(f"/sites/{site.pk}/settings/").text
    site.jobs.all().delete()
    enqueue_due_retention()
    assert site.jobs.get().task == apply_retention.name
    run_inline(apply_retention, site)
    assert not has_expired_data(site)

    other_site = Site.objects.create(name="other")
    set_retention_period(other_site, "4")
    reference_import = import_paths(other_site, [ten_day_log])
    line_count = log_import.line_count
    log_import.refresh_from_db()
    assert load_sessions(site).format_routes().sort().equals(load_sessions(other_site).format_routes().sort())
    assert 0 < site.session_count < 100
    assert site.first_day == site.days.earliest("day").day == site.request_blocks.earliest("day").day == first_day
    assert log_import.reasons == reference_import.reasons
    assert log_import.line_count == line_count
    assert all(sample >= f"… [{first_day}" for samples in log_import.samples.values() for sample in samples)

    version = site.data_version
    repeated_import = import_paths(site, [ten_day_log])
    assert set(repeated_import.reasons) == {"EXPIRED", "DUPLICATE"}
    assert site.data_version == version
    run_inline(undo_import, site, pk=log_import.pk)
    assert site.imports.get().reasons == reference_import.reasons


def test_all_data_of_a_site_can_expire(site, tmp_path):
    import_paths(site, [write_log(tmp_path / "access.log", [*simulate_visitors(10), "no request\n"])])
    set_retention_period(site, "1")
    run_inline(apply_retention, site)
    assert len(load_sessions(site)) == site.session_count == site.request_blocks.count() == site.days.count() == 0
    assert not any(site.imports.get().samples.values())
    set_retention_period(site, "")
    assert import_paths(site, [tmp_path / "access.log"]).get_summary()["sessions"] == 10


@pytest.mark.parametrize("days", ["0", "-1", "1.5", "week", "15001", "9" * 5000], ids=lambda days: days[:5])
def test_invalid_retention_period_is_rejected(site, days):
    with pytest.raises(UserError, match="number of days"):
        set_retention_period(site, days)


def test_only_old_successful_jobs_are_deleted(site):
    for state, days in [("done", 31), ("done", 29), ("failed", 31)]:
        site.jobs.create(state=state, finished=timezone.now() - timedelta(days=days), task=f"{state} {days}")
    delete_old_jobs()
    assert [job.task for job in site.jobs.all()] == ["done 29", "failed 31"]


def test_deleting_a_site_deletes_its_rows_uploads_and_cache(transactional_db, admin_client, tmp_path):
    site = populate_database(tmp_path)
    failed_job = upload_log(site, AMBIGUOUS_DATES_CSV).job
    execute_job(failed_job.pk)
    upload_directory = get_incoming_directory() / failed_job.arguments["folder"]
    assert upload_directory.exists()
    for tab in ("", "trails/", "findings/", "profiles/", f"trails/runs/{site.results.get(name='Saved').pk}/"):
        assert admin_client.get(site.get_absolute_url() + tab).status_code == 200
    cached_sessions = weakref.ref(load_sessions(site))

    assert admin_client.post(f"/sites/{site.pk}/delete/").status_code == 302
    gc.collect()
    assert cached_sessions() is None
    assert not upload_directory.exists()
    own_models = [model for model in apps.get_models() if model.__module__.startswith("apps.")]
    assert Site in own_models
    assert [model for model in own_models if model.objects.exists()] == []
