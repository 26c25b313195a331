"""A real `webmine up` on its own home, driven over HTTP and inspected through SQL."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from typing import NamedTuple

import psycopg

from tests.runtime.helpers import Home, wait_until

CSRF_TOKEN = "c" * 32
TIMEOUT_SECONDS = 300  # workers may first have to compile their kernels
SETUP_SCRIPT = """
from webmine.infra.startup import run_services

with run_services():
    from django.contrib.auth.models import User
    from django.test import Client
    from apps.api.models import Token
    from apps.sites.models import Site

    user, browser = User.objects.create_superuser("owner"), Client()
    browser.force_login(user)
    site = Site.objects.create(name="example")
    print(site.pk, browser.session.session_key, Token.create_with_secret(user=user, name="script", may_upload=True))
"""


class Response(NamedTuple):
    status: int  # 0 if the connection broke
    text: str

    def json(self):
        return json.loads(self.text)


class Installation(Home):
    def __init__(self, path, output_path):
        super().__init__(path)
        self.output_path = output_path  # standard error of `webmine up`; outside the home, whose disk may be filled
        self.database = None

    def __enter__(self):
        self.launch_dashboard()
        self.site_id, session_key, self.token = self.start_python("-c", SETUP_SCRIPT).communicate()[0].split()
        self.headers = {
            "Authorization": f"Bearer {self.token}",
            "Cookie": f"webmine_session={session_key}; webmine_csrf={CSRF_TOKEN}",
            "X-CSRFToken": CSRF_TOKEN,
        }
        return self

    def __exit__(self, *error):
        if self.database:
            self.database.close()
        self.dashboard.terminate()
        for command in [self.dashboard, *self.commands]:
            with command:
                pass
        assert wait_until(lambda: not self.find_processes())

    def launch_dashboard(self):
        command = [sys.executable, "-m", "webmine", "up", "--no-browser", "--port", "0"]
        with self.output_path.open("a") as output:
            environment = {**os.environ, "WEBMINE_HOME": str(self.path)}
            self.dashboard = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=output)
        match = re.search(rb"127.0.0.1:(\d+)", self.dashboard.stdout.readline())
        assert match, self.output_path.read_text()
        self.port = int(match[1])

    def send_request(self, method, path, body=None):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)
        try:
            connection.request(method, path, body, self.headers)
            response = connection.getresponse()
            return Response(response.status, response.read().decode())
        except ConnectionError, HTTPException:
            return Response(0, "")
        finally:
            connection.close()

    def request_site_page(self, path, method="GET"):
        return self.send_request(method, f"/sites/{self.site_id}/{path}")

    def upload_log(self, log):
        return self.send_request("POST", f"/api/v1/sites/{self.site_id}/imports?name={log.name}", log.read_bytes())

    def export_sessions(self):
        response = self.send_request("GET", f"/api/v1/sites/{self.site_id}/tables/sessions?format=csv")
        assert response.status == 200, response
        return response.text

    def fetch_rows(self, query):
        if self.database is None or self.database.closed:
            socket_directory = str(self.path / "services/postgresql")
            self.database = psycopg.connect(host=socket_directory, user="webmine", dbname="postgres", autocommit=True)
        return self.database.execute(query).fetchall()

    def wait_until_idle(self):
        """Block until the installation is healthy and no job is queued or running."""

        def is_idle():
            assert self.dashboard.poll() is None, f"webmine up exited:\n{self.output_path.read_text()[-3000:]}"
            with suppress(psycopg.OperationalError):
                has_no_jobs = not self.fetch_rows("SELECT 1 FROM jobs_job WHERE state IN ('queued', 'running')")
                return has_no_jobs and self.send_request("GET", "/healthz").status == 200
            return False

        assert wait_until(is_idle, TIMEOUT_SECONDS), self.fetch_rows("SELECT * FROM jobs_job WHERE finished IS NULL")


@contextmanager
def mount_small_disk(directory):
    """Mount a 400 MB tmpfs on `directory` if this user is permitted to, and yield whether it is mounted."""
    directory.mkdir()
    is_mounted = not subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", directory], check=False
    ).returncode
    try:
        yield is_mounted
    finally:
        if is_mounted:
            subprocess.run(["umount", "--lazy", directory], check=True)
