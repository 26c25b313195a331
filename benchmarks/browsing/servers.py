"""Runs nginx on 127.0.0.1, in front of a stack's files or its Node.js server, and reads the access log."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from string import Template

from .stacks import NODE_ENVIRONMENT, Stack

STARTUP_TIMEOUT_SECONDS = 60
SCRIPT_URL = "/webmine.js"
LOGGED_VARIABLES = (
    "msec",
    "request_method",
    "request_uri",
    "status",
    "body_bytes_sent",
    "http_referer",
    "sent_http_content_type",
    "http_sec_fetch_dest",
    "http_sec_purpose",
    "http_x_sec_purpose",
    "http_next_router_prefetch",
    "http_host",
)
NGINX_CONFIGURATION = Template("""
user root;  # ignored unless run as root, where conda-forge's nginx would need a group "nobody"
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    include "$mime_types_path";
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    log_format requests escape=json '$log_format';
    access_log access.log requests;
    map $$sent_http_content_type $$cache_control { ~^text/html "$html_cache_control"; }
    server {
        listen 127.0.0.1:$port;
        location ^~ /_webmine/ { return 204; }
        $script_directives
        location / { $content_directives }
    }
}
""")

type LogRecord = dict[str, str]


def find_mime_types() -> Path:
    """Return the `mime.types` under the prefix of the nginx on the PATH, as in a conda prefix, or else Debian's."""
    path = Path(shutil.which("nginx") or "/usr/sbin/nginx").parent.parent / "etc/nginx/mime.types"
    return path if path.exists() else Path("/etc/nginx/mime.types")


@dataclass(frozen=True)
class WebServer:
    port: int
    log_path: Path

    def create_origin(self) -> str:
        """Return an unused origin. Chromium resolves *.localhost itself, and the log tells visitors apart by host."""
        return f"http://{uuid.uuid4().hex[:12]}.localhost:{self.port}"

    def read_requests(self, origin: str) -> list[LogRecord]:
        """Return the requests to `origin` so far, in log order."""
        host = origin.removeprefix("http://")
        complete_lines = self.log_path.read_text().split("\n")[:-1]
        records = (json.loads(line) for line in complete_lines if host in line)
        return [record for record in records if record.pop("http_host") == host]


def find_free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@contextmanager
def run_process(command: Sequence[str], directory: Path, port: int) -> Iterator[None]:
    """Run `command` in `directory` for the duration of the block, which starts once `port` accepts connections."""
    environment = os.environ | NODE_ENVIRONMENT | {"HOST": "127.0.0.1", "PORT": str(port)}
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    with subprocess.Popen(command, cwd=directory, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            while True:
                try:
                    socket.create_connection(("127.0.0.1", port)).close()
                    break
                except ConnectionRefusedError:
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"{command[0]} did not start listening on port {port}") from None
                    time.sleep(0.05)
            yield
        finally:
            process.kill()


@contextmanager
def serve_stack(stack: Stack, build_directory: Path, script: str | None = None) -> Iterator[WebServer]:
    """Serve the built `stack`. If `script` is given, nginx adds a tag that loads it to the head of every page."""
    with ExitStack() as resources:
        directory = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="webmine-nginx-")))
        if stack.server_command:
            upstream_port = find_free_port()
            resources.enter_context(run_process(stack.server_command, build_directory, upstream_port))
            content_directives = f"proxy_pass http://127.0.0.1:{upstream_port}; proxy_set_header Host $http_host;"
            if script:  # sub_filter cannot edit a compressed response
                content_directives += ' proxy_set_header Accept-Encoding "";'
        else:
            content_directives = (
                f'root "{build_directory / stack.document_root}"; try_files $uri.html $uri/index.html $uri =404; '
                "add_header Cache-Control $cache_control;"
            )
        script_directives = ""
        if script:
            (directory / SCRIPT_URL.removeprefix("/")).write_text(script)
            script_directives = (
                f'location = {SCRIPT_URL} {{ root "{directory}"; expires 1d; }} sub_filter_last_modified on; '
                f"""sub_filter '</head>' '<script src="{SCRIPT_URL}" defer></script></head>';"""
            )
        port = find_free_port()
        configuration = NGINX_CONFIGURATION.substitute(
            mime_types_path=find_mime_types(),
            log_format=json.dumps({name: f"${name}" for name in LOGGED_VARIABLES}),
            html_cache_control=stack.html_cache_control,
            port=port,
            script_directives=script_directives,
            content_directives=content_directives,
        )
        (directory / "nginx.conf").write_text(configuration)
        command = ("nginx", "-p", str(directory), "-c", "nginx.conf", "-e", "stderr")
        resources.enter_context(run_process(command, directory, port))
        yield WebServer(port, directory / "access.log")
