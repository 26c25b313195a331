"""Fixtures for running webmine on a separate home."""

from urllib.parse import quote

import pytest

from tests.runtime.helpers import Home, wait_until
from webmine.infra.embedded.postgres import PostgresServer
from webmine.infra.embedded.redis import RedisServer


@pytest.fixture
def home(tmp_path):
    """A home under a directory with mode 0700. Its path has special characters and is too long for a socket."""
    tmp_path.chmod(0o700)
    home = Home(tmp_path / ("it's a long, long way – " * 5) / "home")
    yield home
    for command in home.commands:
        with command:
            command.kill()
    assert wait_until(lambda: not home.find_processes())
    assert tmp_path.stat().st_mode & 0o777 == 0o700


@pytest.fixture
def external_servers(transactional_db):
    """The environment variables that name the test run's own servers as external ones."""
    host = quote(str(PostgresServer().socket_path.parent), safe="")
    return {
        "DATABASE_URL": f"postgresql://webmine@{host}/postgres",
        "REDIS_URL": f"unix://{RedisServer().socket_path}?db=1",
    }
