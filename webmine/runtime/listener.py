"""The dashboard's listening socket: opening it, waiting for the health check, and printing its URL."""

import errno
import os
import socket
import sys
import threading
import time
import webbrowser
from http import HTTPStatus
from http.client import HTTPConnection

from django.conf import settings

from apps.accounts.setup import get_setup_path
from webmine.core.base.errors import UserError
from webmine.runtime.processes import ChildProcess

LOOPBACK_BY_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def open_listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise UserError(f"{host} is not an address of this machine. Choose another with --host.") from None
        cause = "is in use" if error.errno == errno.EADDRINUSE else "is not permitted for this user"
        raise UserError(f"Port {port} {cause}. Choose another with --port.") from None


def wait_until_healthy(web_server: ChildProcess, listener: socket.socket) -> None:
    while not _is_healthy(_get_authority(listener)):
        if web_server.process.poll() is not None:
            raise UserError("The web server did not start. Its error is above.")
        time.sleep(0.05)


def announce_url(listener: socket.socket, open_browser: bool) -> None:
    local_url = f"http://{_get_authority(listener)}"
    public_url = settings.PUBLIC.origin if settings.PUBLIC else local_url
    setup_path = get_setup_path()
    suffix = "" if public_url == local_url else f" for {public_url}/"
    print(f"webmine is up at {local_url}/{suffix} (Ctrl-C stops it)", flush=True)
    if setup_path:
        print(f"Create the owner's account with this one-time link: {public_url}{setup_path}", flush=True)
    if not (settings.PUBLIC or listener.getsockname()[0] in LOOPBACK_BY_WILDCARD.values()):
        print("Requests from other machines are rejected until WEBMINE_URL is the URL that they use.", file=sys.stderr)
    if open_browser and _has_display():
        threading.Thread(target=webbrowser.open, args=[public_url + (setup_path or "/")], daemon=True).start()


def _get_authority(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    host = LOOPBACK_BY_WILDCARD.get(host, host)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _is_healthy(authority: str) -> bool:
    client = HTTPConnection(authority, timeout=1)
    try:
        client.request("GET", "/healthz", headers={"Host": "localhost"})
        return client.getresponse().status == HTTPStatus.OK
    except OSError:
        return False
    finally:
        client.close()


def _has_display() -> bool:
    """Without a display, `webbrowser` would start a text browser in this terminal."""
    return sys.platform == "darwin" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
