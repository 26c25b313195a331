"""The home directory, which holds the installation's data, and the cache directory, which can be rebuilt."""

import functools
import os
import secrets
import shutil
from pathlib import Path

import platformdirs

from webmine.core.base.errors import UserError
from webmine.core.base.version import get_algorithm_version
from webmine.infra.locks import lock_file


def is_root() -> bool:
    return os.geteuid() == 0


@functools.cache
def get_home_directory() -> Path:
    default_path = "/var/lib/webmine" if is_root() else platformdirs.user_data_dir("webmine")
    return _ensure_directory(os.environ.get("WEBMINE_HOME") or default_path, 0o700, "WEBMINE_HOME")


@functools.cache
def get_cache_directory() -> Path:
    """Return the directory of binaries and kernels that a user's homes share. PostgreSQL's account must read it."""
    if configured_path := os.environ.get("WEBMINE_CACHE"):
        return _ensure_directory(configured_path, 0o755, "WEBMINE_CACHE")
    default_path = "/var/cache/webmine" if is_root() else platformdirs.user_cache_dir("webmine")
    try:
        return _ensure_directory(default_path, 0o755, "WEBMINE_CACHE")
    except UserError:  # a service account may have no writable home directory
        return get_private_directory("cache")


def ensure_kernel_cache_directory() -> Path:
    """Return a directory for this algorithm version, because Numba misses changes to what a kernel imports.

    The directories of other versions are deleted.
    """
    directory = get_cache_directory() / "kernels" / get_algorithm_version()
    for other_directory in set(directory.parent.glob("*")) - {directory}:
        shutil.rmtree(other_directory, ignore_errors=True)
    return directory


def get_private_directory(name: str) -> Path:
    """Return the subdirectory `name` of the home, with mode 0700 regardless of the home's own mode."""
    return _ensure_directory(get_home_directory() / name, 0o700, "WEBMINE_HOME")


def load_secret_key() -> str:
    """Return the home's secret key, which the first call generates."""
    with lock_file(get_home_directory() / "secret-key") as descriptor:
        if not os.fstat(descriptor).st_size:
            os.write(descriptor, secrets.token_urlsafe(50).encode())
        return os.pread(descriptor, 1024, 0).decode().strip()


def _ensure_directory(path: str | Path, mode: int, variable: str) -> Path:
    directory = Path(path).expanduser().absolute()
    hint = f"Set {variable} to a directory that you can write to."
    try:
        if not directory.is_dir():
            directory.mkdir(mode, parents=True, exist_ok=True)
            directory.chmod(mode)  # the umask restricts the mode of `mkdir`
    except OSError as error:
        raise UserError(f"Cannot create the directory {directory}: {error.strerror}. {hint}") from None
    if not os.access(directory, os.W_OK | os.X_OK):
        raise UserError(f"Cannot write to {directory}. {hint}")
    return directory
