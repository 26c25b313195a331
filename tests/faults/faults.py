"""Faults to inject into a running webmine. Each affects only the processes or the disk of one `Installation`."""

import os
import shutil
import time
from contextlib import suppress

import psutil

from tests.runtime.helpers import wait_until


def _kill_process(installation, rng, command_text):
    """Kill a random process of the home whose command line contains `command_text`. Return it and its children."""
    process = rng.choice(wait_until(lambda: installation.find_processes(command_text)))
    process_tree = {process}
    with suppress(psutil.NoSuchProcess):
        process_tree.update(process.children())
        process.kill()
    return process_tree


def kill_worker(installation, rng):
    _kill_process(installation, rng, rng.choice(["worker home,slow", "worker home,slow", "worker quick"]))


def kill_web_server(installation, rng):
    """A killed gunicorn master's worker serves a moment longer and then drops its connections, so wait for it."""
    killed_processes = _kill_process(installation, rng, "webmine.runtime.web")
    assert wait_until(lambda: killed_processes.isdisjoint(installation.find_processes("webmine.runtime.web")))


def kill_scheduler(installation, rng):
    _kill_process(installation, rng, "webmine.runtime.scheduler")


def kill_redis(installation, rng):
    _kill_process(installation, rng, "redis-server")


def kill_postgresql(installation, rng):
    """Kill the postmaster, its watchdog or one of its children, and wait until the crash has closed all connections.

    The wait times out if the child was already exiting, as the server then keeps running.
    """
    [(backend_pid,)] = installation.fetch_rows("SELECT pg_backend_pid()")
    _kill_process(installation, rng, rng.choice(["bin/postgres", "postgres: "]))
    wait_until(lambda: not psutil.pid_exists(backend_pid), 3)


def delete_partition_cache(installation, rng):
    for directory in installation.path.rglob("partitions"):
        shutil.rmtree(directory, ignore_errors=True)


def kill_command(installation, rng):
    installation.commands[-1].kill()


def kill_dashboard(installation, rng):
    with installation.dashboard:
        installation.dashboard.kill()
    installation.launch_dashboard()


def fill_disk(installation, rng):
    """Fill the disk for up to 2.5 seconds, leaving between 0 and 200 kB free."""
    filler_path, free_bytes = installation.path / "filler", rng.choice([0, 0, 20_000, 200_000])
    with filler_path.open("wb") as file:
        while (byte_count := shutil.disk_usage(installation.path).free - free_bytes) > 0:
            with suppress(OSError):  # another process wrote concurrently
                os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, byte_count)
    time.sleep(rng.uniform(0.5, 2.5))
    filler_path.unlink()
