"""An embedded server that all commands of one home share: the first starts it and the last stops it.

Its whole state is two file locks. Each client process holds a shared lock on `NAME.users`, and the server's processes
hold an exclusive lock on `NAME.running`. So a killed process leaves nothing to clean up.
"""

import fcntl
import functools
import os
import pwd
import signal
import socket
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from webmine.core.base.errors import UserError
from webmine.infra import paths
from webmine.infra.locks import lock_file, open_lock_file, try_lock

WATCHDOG_SCRIPT = Path(__file__).with_name("watchdog.py")
POLL_INTERVAL_SECONDS = 0.005
MAX_START_ATTEMPTS = 3
PID_BYTES = 32
MAX_SOCKET_DIRECTORY_BYTES = 70  # the whole path of a Unix socket is limited to about 100 bytes


class EmbeddedServer(ABC):
    name: str
    socket_name: str

    def __init__(self) -> None:
        self.directory = paths.get_private_directory("services") / self.name.lower()
        self.log_path = paths.get_private_directory("logs") / f"{self.name.lower()}.log"
        self.socket_path = _shorten_path(self.directory.parent) / self.directory.name / self.socket_name
        self._watchdog: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def prepare_command(self) -> list[str]:
        """Prepare `directory` and return the server's command line. Called only while the server is not running."""

    def get_account(self) -> pwd.struct_passwd | None:
        """Return the account that runs the server, or None for the current user."""
        return None

    def is_ready(self) -> bool:
        with socket.socket(socket.AF_UNIX) as client:
            return client.connect_ex(str(self.socket_path)) == 0

    @contextmanager
    def keep_running(self) -> Iterator[None]:
        """Start the server if necessary, without waiting. On exit, stop it unless another process uses it."""
        with lock_file(self.directory.with_suffix(".users"), fcntl.LOCK_SH) as users_lock:
            try:
                self.ensure_started()
                yield
            finally:
                if try_lock(users_lock):
                    self._stop_server()

    def wait_until_ready(self) -> None:
        """Block until the server accepts connections. There is no timeout, as crash recovery may take long."""
        start_count = 0
        while not self.is_ready():
            start_count += self.ensure_started()
            if start_count > MAX_START_ATTEMPTS:
                raise self.build_startup_error()
            time.sleep(POLL_INTERVAL_SECONDS)

    def ensure_started(self) -> bool:
        """Start the server unless it is running, and return whether it was started."""
        with open_lock_file(self.directory.with_suffix(".running")) as running_lock:
            if not try_lock(running_lock):
                return False
            os.pwrite(running_lock, b" " * PID_BYTES, 0)  # overwriting needs no free disk space
            self._watchdog = self._start_watchdog(running_lock)
            os.pwrite(running_lock, str(self._watchdog.pid).encode(), 0)
            return True

    def build_startup_error(self) -> UserError:
        last_lines = self.log_path.read_text(errors="replace").splitlines()[-5:]
        return UserError("\n".join([f"{self.name} did not start. The end of {self.log_path}:", *last_lines]))

    def _start_watchdog(self, running_lock: int) -> subprocess.Popen[bytes]:
        command, account = self.prepare_command(), self.get_account()
        account_ids = [account.pw_uid, account.pw_gid] if account else ["", ""]
        watchdog_command = [
            sys.executable,
            "-IS",
            WATCHDOG_SCRIPT,
            self.directory.with_suffix(".users"),
            running_lock,
            *account_ids,
        ]
        with self.log_path.open("ab") as log:
            return subprocess.Popen(
                [*map(str, watchdog_command), *command],
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[running_lock],
                start_new_session=True,
            )

    def _stop_server(self) -> None:
        with open_lock_file(self.directory.with_suffix(".running")) as running_lock:
            while not try_lock(running_lock):
                # The signal is repeated, because a server that is still starting misses it.
                with suppress(ValueError, ProcessLookupError):
                    os.killpg(int(os.pread(running_lock, PID_BYTES, 0)), signal.SIGINT)
                time.sleep(POLL_INTERVAL_SECONDS)
        if self._watchdog:
            self._watchdog.wait()


@functools.cache
def _shorten_path(directory: Path) -> Path:
    """Return a path of `directory` that fits a socket address and has no comma, which libpq reads as a host list."""
    if len(bytes(directory)) <= MAX_SOCKET_DIRECTORY_BYTES and "," not in str(directory):
        return directory
    if sys.platform != "linux":
        raise UserError(
            f"The path {directory} is unusable for a socket. Set WEBMINE_HOME to a shorter path with no comma."
        )
    return Path(f"/proc/self/fd/{os.open(directory, os.O_RDONLY)}")
