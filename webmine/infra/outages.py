"""Recognising transient failures of the host and the database, and the messages that users see for them."""

import errno
import shutil

from django.db import InterfaceError, OperationalError
from psycopg.errors import DiskFull

from webmine.infra import paths

DISK_FULL_MESSAGE = "The server’s disk is full. No stored data is lost: free some space and try again."
DATABASE_UNAVAILABLE_MESSAGE = (
    "PostgreSQL is not responding. No stored data is lost: try again shortly, or run “webmine doctor”."
)
OUT_OF_MEMORY_MESSAGE = "The machine ran out of memory."
MIN_FREE_BYTES = 1024**2


def describe_outage(error: BaseException | None) -> str:
    """Return the message for `error` if an outage caused it, and otherwise ""."""
    match error:
        case MemoryError():
            return OUT_OF_MEMORY_MESSAGE
        case OSError(errno=errno.ENOSPC | errno.EDQUOT) | OperationalError(__cause__=DiskFull()):
            return DISK_FULL_MESSAGE
        case OperationalError() | InterfaceError():  # PostgreSQL stops if it cannot write its write-ahead log
            return (
                DISK_FULL_MESSAGE
                if shutil.disk_usage(paths.get_home_directory()).free < MIN_FREE_BYTES
                else DATABASE_UNAVAILABLE_MESSAGE
            )
    return ""
