"""Run a worker for a webmine on another host, until Ctrl-C.

Set DATABASE_URL, REDIS_URL and WEBMINE_UPLOADS_URL to the same values as on that host.
"""

import argparse
import os

from webmine.core.base.errors import UserError

USES_REDIS = True
REQUIRED_VARIABLES = ("DATABASE_URL", "REDIS_URL", "WEBMINE_UPLOADS_URL")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--queue",
        choices=("slow", "quick"),
        default="slow",
        help="slow runs imports, and quick runs analyses (%(default)s)",
    )


def check_environment() -> None:
    if missing_variables := [name for name in REQUIRED_VARIABLES if not os.environ.get(name)]:
        raise UserError(f"Set {' and '.join(missing_variables)} as for the “webmine up” that this worker is to join.")


def run(args: argparse.Namespace) -> None:
    from webmine.runtime.supervisor import run_remote_worker

    run_remote_worker(args.queue)
