"""Tasks that the tests run on real workers."""

import os
import signal
import time
from pathlib import Path

from django.db import connection, transaction

from apps.jobs.registry import task
from webmine.core.base.errors import UserError


@task()
def append_pid(job, path):
    with Path(path).open("a") as file:
        file.write(f"{os.getpid()}\n")


@task(queue="slow")
def wait_for_file(job, path):
    with transaction.atomic():
        job.report_progress(0.5, "Waiting")
        while not Path(path).exists():
            time.sleep(0.01)


@task()
def raise_user_error(job):
    raise UserError("“a\0b” is not a log.")


@task()
def raise_key_error(job):
    raise KeyError("secret")


@task()
def kill_worker(job, kill_count):
    if job.attempts <= kill_count:
        os.kill(os.getpid(), signal.SIGKILL)


@task()
def terminate_connection(job):
    if job.attempts == 1:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SELECT pg_terminate_backend(pg_backend_pid())")
