"""Installing the PostgreSQL and Redis binaries from conda-forge into the cache directory."""

import os
import shutil
import sys
from pathlib import Path

from webmine.core.base.errors import UserError
from webmine.infra import paths
from webmine.infra.locks import lock_file

POSTGRESQL_VERSION = 17
PACKAGES = [f"postgresql {POSTGRESQL_VERSION}.*", "redis-server >=7"]


def ensure_binary(name: str) -> Path:
    """Return the path of the executable `name`, after installing the packages if they are missing."""
    prefix = paths.get_cache_directory() / f"programs-{POSTGRESQL_VERSION}"
    marker_path = prefix / "complete"
    with lock_file(paths.get_cache_directory() / "programs.lock"):
        if not marker_path.exists():
            _install_servers(prefix)
            marker_path.touch()
    return prefix / "bin" / name


def _install_servers(prefix: Path) -> None:
    print(f"Installing PostgreSQL and Redis in {prefix} (once) …", file=sys.stderr)
    download_directory = prefix.with_name("downloads")
    shutil.rmtree(prefix, ignore_errors=True)
    umask = os.umask(0o022)  # under root, another account must execute the binaries
    try:
        install_packages(PACKAGES, prefix, download_directory)
    except Exception as error:  # rattler's errors have no common base class
        raise UserError(
            f"Could not install PostgreSQL and Redis from conda-forge: {error}\n"
            "Check the network and try again, or set DATABASE_URL and REDIS_URL to servers of your own."
        ) from None
    finally:
        os.umask(umask)
        shutil.rmtree(download_directory, ignore_errors=True)


def install_packages(packages: list[str], prefix: Path, download_directory: Path) -> None:
    import asyncio

    import rattler

    async def solve_and_install() -> None:
        gateway = rattler.Gateway(cache_dir=download_directory / "index")
        virtual_packages = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, gateway=gateway, virtual_packages=virtual_packages)
        await rattler.install(records, prefix, cache_dir=download_directory / "packages", show_progress=False)

    asyncio.run(solve_and_install())
