"""Settings from environment variables: PostgreSQL, Redis, upload storage and the public URL.

PostgreSQL and Redis default to the embedded servers. Commands import this module before Django, so that those
servers start while Django is being imported.
"""

import os
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from webmine.core.base.errors import UserError
from webmine.infra.embedded import postgres
from webmine.infra.embedded.redis import RedisServer
from webmine.infra.embedded.server import EmbeddedServer

DEFAULT_MAX_WEB_PROCESSES, MAX_WEB_PROCESSES = 4, 8  # each thread of each holds a database connection
CONNECT_TIMEOUT_SECONDS = 10
APPLICATION_NAME = "webmine"  # identifies webmine's connections in pg_stat_activity
DEFAULT_PORTS = {"http": 80, "https": 443}


class PublicUrl(NamedTuple):
    origin: str  # as a browser sends it in the Origin header
    host: str

    @property
    def is_https(self) -> bool:
        return self.origin.startswith("https:")


def create_embedded_servers(with_redis: bool) -> list[EmbeddedServer]:
    """Return the servers, not yet started, that the environment does not replace with external ones."""
    servers: list[EmbeddedServer] = []
    if not os.environ.get("DATABASE_URL"):
        servers.append(postgres.PostgresServer())
    if with_redis and not os.environ.get("REDIS_URL"):
        servers.append(RedisServer())
    return servers


def get_database_settings() -> dict[str, Any]:
    """Return an entry for Django's DATABASES."""
    if url := os.environ.get("DATABASE_URL"):
        database = _parse_database_url(url)
    else:
        socket_directory = str(postgres.PostgresServer().socket_path.parent)
        database = {"HOST": socket_directory, "PORT": postgres.PORT, "USER": postgres.ROLE, "NAME": postgres.DATABASE}
    options = {
        "server_side_binding": True,  # sends a `bytea` as bytes, not as hexadecimal text inside the statement
        "connect_timeout": CONNECT_TIMEOUT_SECONDS,
        **database.get("OPTIONS", {}),
        "application_name": APPLICATION_NAME,
    }
    return {
        **database,
        "ENGINE": "django.db.backends.postgresql",
        "CONN_MAX_AGE": None,
        "CONN_HEALTH_CHECKS": True,
        "OPTIONS": options,
    }


def get_redis_settings() -> dict[str, Any]:
    """Return an entry for django-rq's RQ_QUEUES."""
    url = os.environ.get("REDIS_URL")
    if not url:
        return {"UNIX_SOCKET_PATH": str(RedisServer().socket_path), "DB": 0}
    if not url.startswith(("redis://", "rediss://", "unix://")):
        raise UserError("REDIS_URL must look like redis://HOST:6379/0. Unset it to use the embedded Redis.")
    return {"URL": url}


def get_upload_storage_settings() -> dict[str, Any]:
    """Return entries for Django's STORAGES. boto3 reads the endpoint and credentials from its own variables."""
    url = os.environ.get("WEBMINE_UPLOADS_URL")
    if not url:
        return {}
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    if not (url.startswith("s3://") and bucket):
        raise UserError("WEBMINE_UPLOADS_URL must look like s3://BUCKET/PREFIX. Unset it to keep uploads on this host.")
    # webmine deletes orphaned files under `location`, so that must be a prefix that nothing else uses.
    options = {"bucket_name": bucket, "location": f"{prefix.strip('/')}/webmine-uploads".lstrip("/")}
    return {"uploads": {"BACKEND": "storages.backends.s3.S3Storage", "OPTIONS": options}}


def get_public_url() -> PublicUrl | None:
    """Parse WEBMINE_URL, at which browsers on other machines reach the dashboard. Return None if it is unset."""
    from django.http.request import split_domain_port

    url = os.environ.get("WEBMINE_URL")
    if not url:
        return None
    error = UserError("WEBMINE_URL must look like https://webmine.example.com: a host name of its own, with no path.")
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise error from None
    host, _ = split_domain_port(parts.netloc)
    if parts.scheme not in DEFAULT_PORTS or host[:1] in ("", ".") or parts.path.strip("/") or parts.query:
        raise error
    port_suffix = "" if port in (None, DEFAULT_PORTS[parts.scheme]) else f":{port}"
    return PublicUrl(f"{parts.scheme}://{host}{port_suffix}", host)


def _parse_database_url(url: str) -> dict[str, Any]:
    import dj_database_url

    example = "postgresql://USER:PASSWORD@HOST:5432/NAME"
    error = UserError(f"DATABASE_URL must look like {example}. Unset it to use the embedded PostgreSQL.")
    try:
        database = dict(dj_database_url.parse(url))
    except ValueError:
        raise error from None
    if database["ENGINE"] != "django.db.backends.postgresql" or not database["NAME"]:
        raise error
    return database


def get_web_process_count() -> int:
    text = os.environ.get("WEBMINE_WEB_PROCESSES") or str(min(os.process_cpu_count() or 1, DEFAULT_MAX_WEB_PROCESSES))
    if not (text.isdecimal() and 1 <= int(text) <= MAX_WEB_PROCESSES):
        raise UserError(f"WEBMINE_WEB_PROCESSES must be a number from 1 to {MAX_WEB_PROCESSES}, not “{text}”.")
    return int(text)
