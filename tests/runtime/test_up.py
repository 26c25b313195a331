"""`webmine up`, run as a subprocess."""

import re
import signal
import socket

import pytest

from tests.runtime.helpers import get_http_status, wait_until
from webmine.infra import paths

# Waits until every worker is registered, then runs a job on one and prints its final state.
RUN_JOB_SCRIPT = """
import time
from webmine.infra.startup import run_services

with run_services(with_redis=True):
    from apps.ingestion.tasks import import_watched_directory
    from apps.jobs.dispatch import enqueue
    from apps.jobs.queues import count_workers
    from apps.sites.models import Site

    while count_workers("slow") < 1 or count_workers("quick") < 2:
        time.sleep(0.1)
    job = enqueue(import_watched_directory, Site.objects.get_or_create(name="example")[0])
    while job.active:
        time.sleep(0.1)
        job.refresh_from_db()
    print(job.state)
"""
STARTUP_TIMEOUT_SECONDS = 600  # workers may first have to compile their kernels


def run_job(home):
    return home.start_python("-c", RUN_JOB_SCRIPT).communicate(timeout=STARTUP_TIMEOUT_SECONDS)[0].strip()


def read_next_url(dashboard):
    return re.search(r"http://\S+", dashboard.stdout.readline() or dashboard.stderr.read())[0]


def find_workers(home):
    return home.find_processes("webmine.runtime.worker")


def test_up_serves_pages_restarts_killed_processes_and_stops_them_all(home):
    dashboard = home.start_dashboard(WEBMINE_WEB_PROCESSES="2")
    url, setup_url = read_next_url(dashboard), read_next_url(dashboard)
    assert get_http_status(url + "healthz") == 200
    assert get_http_status(setup_url) == 200
    assert get_http_status(url + "static/ui/page.js") == 200

    assert len(home.find_processes("webmine.runtime.web")) == 3  # with gunicorn's master
    assert wait_until(lambda: len(find_workers(home)) == 3)
    assert run_job(home) == "done"  # so every worker has registered with the Redis that is killed next
    killed_processes = [home.get_postmaster(), find_workers(home)[0]]
    killed_processes += [process for process in home.find_processes() if process.name() == "redis-server"]
    for process in killed_processes:
        process.kill()
    assert wait_until(lambda: len(set(find_workers(home)) - set(killed_processes)) == 3)
    assert wait_until(lambda: get_http_status(url + "healthz") == 200)
    assert home.get_postmaster() not in killed_processes
    assert run_job(home) == "done"

    dashboard.send_signal(signal.SIGINT)
    assert dashboard.wait() == 0
    assert home.find_processes() == []


@pytest.mark.parametrize(("stop_signal", "status"), [(signal.SIGTERM, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_up_installs_nothing_with_external_servers(home, external_servers, admin_user, tmp_path, stop_signal, status):
    dashboard = home.start_dashboard(**external_servers, WEBMINE_CACHE=str(tmp_path / "cache"))
    assert get_http_status(read_next_url(dashboard) + "healthz") == 200
    assert wait_until(lambda: find_workers(home))
    dashboard.send_signal(stop_signal)
    assert dashboard.communicate()[0] == ""  # no setup setup_url, because an account exists
    assert dashboard.returncode == status
    assert not list(tmp_path.glob("cache/programs*"))


def test_apps_package_in_the_current_directory_is_ignored(home, external_servers, tmp_path, monkeypatch):
    (tmp_path / "apps").mkdir()
    (tmp_path / "apps/__init__.py").write_text("raise SystemExit('imported from the current directory')")
    monkeypatch.chdir(tmp_path)
    dashboard = home.start_dashboard(**external_servers)
    assert get_http_status(read_next_url(dashboard) + "healthz") == 200


def test_port_in_use_is_reported(home, external_servers):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        stderr = home.start_dashboard("--port", str(port), **external_servers).communicate()[1]
    assert stderr == f"webmine: Port {port} is in use. Choose another with --port.\n"


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("DATABASE_URL", "nonsense"),
        ("DATABASE_URL", "sqlite:///webmine.db"),
        ("DATABASE_URL", "postgresql://me:hunter2@/webmine?host={directory}"),
        ("DATABASE_URL", "postgresql:///webmine?host={directory}&colour=red"),
        ("REDIS_URL", "nonsense"),
        ("WEBMINE_WEB_PROCESSES", "0"),
        ("REDIS_URL", "unix://{directory}/absent"),
        ("WEBMINE_HOME", "{directory}/file/home"),
        ("WEBMINE_CACHE", "{directory}/file"),
    ],
)
def test_invalid_variable_is_named_in_the_error(home, external_servers, tmp_path, variable, value):
    (tmp_path / "file").touch()
    dashboard = home.start_dashboard(**{**external_servers, variable: value.format(directory=tmp_path)})
    stderr = dashboard.communicate(timeout=120)[1]
    assert dashboard.returncode == 1
    assert stderr.startswith("webmine: ")
    assert variable in stderr
    assert "hunter2" not in stderr


def test_kernels_of_other_versions_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "get_cache_directory", lambda: tmp_path)
    directory = paths.ensure_kernel_cache_directory()
    for version in (directory.name, "older"):
        (tmp_path / "kernels" / version / "module").mkdir(parents=True)
    paths.ensure_kernel_cache_directory()
    assert list((tmp_path / "kernels").glob("*/*")) == [directory / "module"]
