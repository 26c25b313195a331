"""The embedded PostgreSQL."""

import os
import pwd
import shutil
import subprocess
import sys
from typing import Any

from webmine.core.base.errors import UserError
from webmine.infra import paths
from webmine.infra.embedded.binaries import ensure_binary
from webmine.infra.embedded.server import EmbeddedServer

ROLE = "webmine"
DATABASE = "postgres"
PORT = 5432  # used only in the socket's file name
SERVER_OPTIONS = {
    "listen_addresses": "",
    "unix_socket_directories": ".",
    "timezone": "UTC",
    "log_timezone": "UTC",
    "log_checkpoints": "off",
    "log_min_error_statement": "panic",  # a statement may hold text from a log
    "jit": "off",
    "shared_buffers": "32MB",  # most data is blocks, which are written once and seldom read
    "backend_flush_after": "1MB",  # writes blocks out during an import, which shortens the checkpoint after it
    "max_wal_size": "2GB",
    "wal_buffers": "16MB",
    "wal_init_zero": "off",
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "max_logical_replication_workers": "0",
}


class PostgresServer(EmbeddedServer):
    name = "PostgreSQL"
    socket_name = f".s.PGSQL.{PORT}"

    def get_account(self) -> pwd.struct_passwd | None:
        if not paths.is_root():
            return None
        if sys.platform != "linux":
            raise UserError("PostgreSQL does not run as root. Run webmine as an ordinary user.")
        try:
            owner_uid = paths.get_home_directory().stat().st_uid  # under sudo, an ordinary user may own the home
            return pwd.getpwuid(owner_uid) if owner_uid else pwd.getpwnam("webmine")
        except KeyError:
            return pwd.getpwnam("nobody")

    def prepare_command(self) -> list[str]:
        if not self.directory.exists():
            self._create_cluster()
        self._fix_ownership()
        # After a crash, these files hold a process id that may have been reused.
        for file_name in ("postmaster.pid", f"{self.socket_name}.lock"):
            (self.directory / file_name).unlink(missing_ok=True)
        options = (f"--{name}={value}" for name, value in SERVER_OPTIONS.items())
        return [str(ensure_binary("postgres")), "-D", self._get_data_directory_argument(), *options]

    def is_ready(self) -> bool:
        """The socket opens before crash recovery ends, so also check the status in the pid file, as pg_ctl does."""
        try:
            lines = (self.directory / "postmaster.pid").read_bytes().splitlines()
        except FileNotFoundError:
            return False
        return b"ready" in map(bytes.strip, lines) and super().is_ready()

    def _get_data_directory_argument(self) -> str:
        """PostgreSQL makes "." absolute, and under root its account may be unable to traverse the parents."""
        return "/proc/self/cwd" if self.get_account() else "."

    def _create_cluster(self) -> None:
        """Run initdb in a temporary directory, and rename that when it is complete."""
        command = [str(ensure_binary("initdb")), "-D", self._get_data_directory_argument(), "-U", ROLE, "--auth=trust"]
        command += ["--encoding=UTF8", "--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
        temporary_directory = self.directory.with_suffix(".new")
        shutil.rmtree(temporary_directory, ignore_errors=True)
        temporary_directory.mkdir(0o700)
        account_options: dict[str, Any] = {}
        if account := self.get_account():
            os.chown(temporary_directory, account.pw_uid, account.pw_gid)
            account_options = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        with self.log_path.open("ab") as log:
            try:
                subprocess.run(
                    command,
                    cwd=temporary_directory,
                    env={"TZ": "UTC"},
                    stdout=log,
                    stderr=log,
                    check=True,
                    **account_options,
                )
            except subprocess.CalledProcessError:
                raise self.build_startup_error() from None
            except PermissionError:
                raise UserError(f"Cannot run {command[0]}. Set WEBMINE_CACHE to a world-readable directory.") from None
        temporary_directory.rename(self.directory)

    def _fix_ownership(self) -> None:
        """Return the data directory to PostgreSQL's account after root has copied or restored the home."""
        account = self.get_account()
        if account and self.directory.stat().st_uid != account.pw_uid:
            for path in [*self.directory.rglob("*"), self.directory]:
                os.lchown(path, account.pw_uid, account.pw_gid)
