"""Child processes of the supervisor, which exit when it does."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

STOP_TIMEOUT_SECONDS = 1.5


class ChildProcess:
    """Runs `python -m module arguments…` in its own process group. `module` must call `exit_with_parent`."""

    def __init__(self, module: str, *arguments: str, descriptors: Sequence[int] = ()) -> None:
        # -P keeps the current directory off `sys.path`, where another project's `apps` would shadow webmine's.
        self.command = [sys.executable, "-P", "-m", module, *arguments]
        self.descriptors = descriptors
        self.process = self._start_process()

    def restart_if_exited(self) -> None:
        if self.process.poll() is not None:
            self.stop()
            self.process = self._start_process()

    def stop(self) -> None:
        """Terminate the process, then kill its group. A running job rolls back, and job recovery requeues it."""
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(STOP_TIMEOUT_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        if self.process.stdin:
            self.process.stdin.close()
        with suppress(subprocess.TimeoutExpired):  # a system call on a hung mount can outlast SIGKILL
            self.process.wait(STOP_TIMEOUT_SECONDS)

    def _start_process(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(self.command, stdin=subprocess.PIPE, pass_fds=self.descriptors, start_new_session=True)


def exit_with_parent() -> None:
    """Kill this process group at the end of standard input, a pipe that closes however the parent exits."""

    def wait_for_parent_exit() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=wait_for_parent_exit, daemon=True).start()
