"""Helpers for tests that run webmine in subprocesses."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import psutil


def wait_until(condition, timeout=60):
    """Poll `condition` until its result is true or `timeout` seconds have passed, and return the last result."""
    deadline = time.monotonic() + timeout
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return result


def get_http_status(url):
    try:
        with build_opener(ProxyHandler({})).open(url, timeout=30) as response:
            return response.status
    except HTTPError as error:
        with error:
            return error.code


class Home:
    """A WEBMINE_HOME other than the test run's own, and the commands started on it."""

    def __init__(self, path):
        self.path = path
        self.commands = []

    def start_python(self, *arguments, **variables):
        environment = {**os.environ, "WEBMINE_HOME": str(self.path), **variables}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.commands.append(subprocess.Popen([sys.executable, *arguments], env=environment, **pipes))
        return self.commands[-1]

    def start_dashboard(self, *arguments, **variables):
        return self.start_python("-m", "webmine", "up", "--no-browser", "--port", "0", *arguments, **variables)

    def find_processes(self, command_text=""):
        """Return the home's processes whose command line contains `command_text`.

        Commands and their children have its WEBMINE_HOME, and servers have their working directory inside it.
        """
        processes = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_server = process.cwd().startswith(str(self.path))
                belongs_to_home = is_server or process.environ().get("WEBMINE_HOME") == str(self.path)
                if belongs_to_home and command_text in " ".join(process.cmdline()):
                    processes.append(process)
        return processes

    def get_postmaster(self):
        return psutil.Process(int((self.path / "services/postgresql/postmaster.pid").read_text().split()[0]))
