"""File locks. The operating system releases a lock when its holder dies, so none is ever stale."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def open_lock_file(path: Path) -> Iterator[int]:
    """Yield a descriptor of `path`. A lock on it lasts until every process that has or inherits it has closed it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def lock_file(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[int]:
    with open_lock_file(path) as descriptor:
        fcntl.flock(descriptor, mode)
        yield descriptor


def try_lock(descriptor: int) -> bool:
    """Take an exclusive lock without blocking, and return whether that succeeded."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
