"""Writing a running job's progress on a separate connection, so that it is visible before the job commits."""

import sys
import time
from contextlib import suppress

from django.db import DEFAULT_DB_ALIAS, Error, connections

WRITE_INTERVAL_SECONDS = 0.2
CLEAR_LINE = "\r\x1b[K"

# SKIP LOCKED avoids a deadlock when the job's own transaction has locked the row.
UPDATE_PROGRESS_SQL = """
    UPDATE jobs_job SET progress = %s, message = %s
    WHERE id = (SELECT id FROM jobs_job WHERE id = %s FOR NO KEY UPDATE SKIP LOCKED)
"""


def sanitize_text(text: str) -> str:
    """Replace characters that PostgreSQL or a terminal cannot take. `text` may quote file names and log lines."""
    return "".join(char if char.isprintable() or char == "\n" else "\N{REPLACEMENT CHARACTER}" for char in text)


class ProgressWriter:
    """A rate-limited `Job.progress_callback`. With `on_terminal`, it also prints the progress to standard error."""

    def __init__(self, job_id: int, on_terminal: bool) -> None:
        self.job_id, self.on_terminal = job_id, on_terminal
        self.connection = connections.create_connection(DEFAULT_DB_ALIAS)
        self.connection.inc_thread_sharing()
        self.next_write_time = 0.0

    def __call__(self, fraction: float, message: str) -> None:
        if time.monotonic() < self.next_write_time:
            return
        self.next_write_time = time.monotonic() + WRITE_INTERVAL_SECONDS
        message = sanitize_text(message)
        self._print_line(f"{fraction:4.0%} {message:.70}")
        with suppress(Error), self.connection.cursor() as cursor:  # a failed progress update must not fail the job
            cursor.execute(UPDATE_PROGRESS_SQL, [fraction, message, self.job_id])

    def close(self) -> None:
        self._print_line("")
        self.connection.close()

    def _print_line(self, line: str) -> None:
        if self.on_terminal:
            print(CLEAR_LINE + line, end="", file=sys.stderr, flush=True)
