"""Process startup: configuring Django and starting the embedded servers."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from webmine.infra.embedded.server import EmbeddedServer
from webmine.infra.environment import create_embedded_servers


def set_up_django(with_redis: bool = True) -> None:
    """Without `with_redis`, skip the slow import of RQ, and leave pushing new jobs to the scheduler."""
    import django
    from django.conf import settings

    # Both are read on import. Idle BLAS threads only spin, and with few jemalloc arenas Polars reuses freed memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    arena_count = max(1, (os.cpu_count() or 1) // 4)
    decay_options = "dirty_decay_ms:1500,muzzy_decay_ms:0"  # NumPy cannot reuse the pages that jemalloc retains
    os.environ.setdefault("_RJEM_MALLOC_CONF", f"narenas:{arena_count},oversize_threshold:0,{decay_options}")
    os.environ["DJANGO_SETTINGS_MODULE"] = "webmine.settings"
    if not with_redis:
        settings.INSTALLED_APPS = [app for app in settings.INSTALLED_APPS if app != "django_rq"]
        settings.PUSH_JOBS = False
    django.setup()


@contextmanager
def run_services(with_redis: bool = False) -> Iterator[list[EmbeddedServer]]:
    """Set up Django and yield the embedded servers, ready for connections. They start during Django's import."""
    servers = create_embedded_servers(with_redis)
    with ExitStack() as stack:
        for server in servers:
            stack.enter_context(server.keep_running())
        set_up_django(with_redis)
        from django.db import connections

        stack.callback(connections.close_all)
        for server in servers:
            server.wait_until_ready()
        yield servers
