"""A worker that also has the tests' tasks, and skips the warm-up: `python -m tests.jobs.worker QUEUE,…`."""

import sys

from webmine.infra.startup import set_up_django
from webmine.runtime.worker import run_worker

if __name__ == "__main__":
    set_up_django()
    import tests.jobs.tasks  # noqa: F401

    run_worker(sys.argv[1].split(","), warm_up=False)
