"""The embedded Redis. It persists nothing: jobs are rows in PostgreSQL, and job recovery pushes them again."""

from webmine.infra.embedded.binaries import ensure_binary
from webmine.infra.embedded.server import EmbeddedServer


class RedisServer(EmbeddedServer):
    name = "Redis"
    socket_name = "socket"

    def prepare_command(self) -> list[str]:
        self.directory.mkdir(0o700, exist_ok=True)
        options = ["--port", "0", "--unixsocket", self.socket_name, "--save", "", "--loglevel", "warning"]
        return [str(ensure_binary("redis-server")), *options]
