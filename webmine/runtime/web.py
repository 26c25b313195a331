"""The web server: gunicorn, on a socket that `webmine up` has opened."""

import sys
import threading
from typing import Any

from django.urls import reverse
from gunicorn.app.base import BaseApplication

from webmine.infra.environment import get_web_process_count
from webmine.runtime.processes import exit_with_parent

THREAD_COUNT = 8


class WebServer(BaseApplication):
    """Several processes with threads. They share the files of the disk cache, and each has a memory cache."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        super().__init__()

    def load_config(self) -> None:
        options = {
            "bind": f"fd://{self.descriptor}",
            "worker_class": "gthread",
            "workers": get_web_process_count(),
            "threads": THREAD_COUNT,
            "timeout": 120,
            "graceful_timeout": 1,
            "limit_request_line": 8190,  # a URL holds all of a page's filters and parameters
            "loglevel": "warning",
            "control_socket_disable": True,
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        from webmine.wsgi import application

        reverse("healthz")  # imports every view before the warm-up thread can race for the same modules
        threading.Thread(target=_warm_up_kernels, daemon=True).start()
        return application


def _warm_up_kernels() -> None:
    from webmine.runtime.warmup import warm_up_kernels  # importing Numba would delay the first response

    warm_up_kernels()


if __name__ == "__main__":
    exit_with_parent()
    WebServer(int(sys.argv[1])).run()
