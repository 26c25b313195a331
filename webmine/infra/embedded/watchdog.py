"""Runs one embedded server, and stops it when no process holds its users lock, even if the last one was killed.

This script runs without site-packages, to start quickly: watchdog.py USERS_LOCK_PATH RUNNING_LOCK UID GID COMMAND…
"""

import fcntl
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any


def run_server(users_lock_path: str, running_lock: str, uid: str, gid: str, *command: str) -> None:
    """`running_lock` is a locked descriptor that the server inherits. An empty `uid` means the current user."""
    signal.signal(signal.SIGINT, lambda *_: None)  # sent to the whole process group, but meant for the server
    account_options: dict[str, Any] = {"user": int(uid), "group": int(gid), "extra_groups": []} if uid else {}
    with Path(users_lock_path).open() as users_lock:
        server = subprocess.Popen(command, env={}, pass_fds=[int(running_lock)], **account_options)

        def stop_when_unused() -> None:
            fcntl.flock(users_lock, fcntl.LOCK_EX)
            server.send_signal(signal.SIGINT)

        threading.Thread(target=stop_when_unused, daemon=True).start()
        server.wait()


if __name__ == "__main__":
    run_server(*sys.argv[1:])
