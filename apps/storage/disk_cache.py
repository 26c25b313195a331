"""Values derived from a site's sessions, in memory-mapped files that all processes of a host share.

A file's name is a digest of its inputs, so no file is ever stale, and any can be deleted at any time.
"""

import hashlib
import mmap
import os
import pickle
import shutil
import tempfile
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl

from apps.sites.models import Site
from webmine.core.base import limits
from webmine.core.base.version import get_algorithm_version
from webmine.infra.paths import get_private_directory

BUFFER_ALIGNMENT = 64
FOOTER_BYTES = 8


def load_or_build[Value](
    site: Site, name: str, build: Callable[[], Value], should_store: Callable[[], bool] = lambda: True
) -> Value:
    """Return the value in the file `name`, which `build` creates if it is missing. NumPy arrays are read-only."""
    path = _get_site_directory(site) / name
    with suppress(OSError, ValueError, EOFError, pickle.UnpicklingError):
        return cast(Value, _read_value(path))
    value = build()
    if should_store():
        with suppress(OSError):  # as on a full disk: the value is then built again next time
            _write_value(path, value)
            _enforce_size_limit(path.parent)
    return value


@cache
def get_code_version() -> str:
    """Return a version of all that a pickle depends on, for the names of files."""
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    checksum = zlib.crc32(b"".join(map(Path.read_bytes, sources)))
    return f"{get_algorithm_version()} {checksum} {np.__version__} {pl.__version__}"


def delete_other_files(site: Site, prefixes: Collection[str]) -> None:
    """Delete each file of `site` whose name starts with none of `prefixes`."""
    for path in _get_site_directory(site).glob("*"):
        if not path.name.startswith(tuple(prefixes)):
            path.unlink(missing_ok=True)


def delete_orphaned_directories() -> None:
    """Delete the files of deleted sites."""
    directories = set(get_cache_root().glob("*"))  # listed first, or a site created meanwhile would seem deleted
    for directory in directories - set(map(_get_site_directory, Site.objects.only("key"))):
        shutil.rmtree(directory, ignore_errors=True)


def get_cache_root() -> Path:
    return get_private_directory("partitions")


def _get_site_directory(site: Site) -> Path:
    return get_cache_root() / f"{site.pk}-{hashlib.sha256(site.key).hexdigest()[:16]}"


def _enforce_size_limit(directory: Path) -> None:
    """Delete the oldest files."""
    total_bytes = 0
    for path, status in sorted(((path, path.stat()) for path in directory.iterdir()), key=lambda row: -row[1].st_mtime):
        total_bytes += status.st_size
        if total_bytes > limits.MAX_DISK_CACHE_BYTES:
            path.unlink(missing_ok=True)


def _write_value(path: Path, value: object) -> None:
    """The layout is: aligned array buffers, a pickle of their bounds and of the rest of `value`, and its offset."""
    buffers: list[pickle.PickleBuffer] = []
    body = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    path.parent.mkdir(0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=path.name, delete_on_close=False) as file:
        bounds = []
        for buffer in buffers:
            file.write(bytes(-file.tell() % BUFFER_ALIGNMENT))
            bounds.append((file.tell(), file.tell() + file.write(buffer.raw())))
        footer = file.tell().to_bytes(FOOTER_BYTES)
        file.writelines([pickle.dumps(bounds), body, footer])
        file.flush()
        os.fsync(file.fileno())
        Path(file.name).replace(path)


def _read_value(path: Path) -> Any:
    with path.open("rb") as file:
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, trackfd=False))
        file.seek(int.from_bytes(content[-FOOTER_BYTES:]))
        buffers = [content[start:stop] for start, stop in pickle.load(file)]
        return pickle.load(file, buffers=buffers)
