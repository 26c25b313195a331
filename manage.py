#!/usr/bin/env python
"""Django's management commands, such as makemigrations, shell and rqstats, on webmine's PostgreSQL and Redis."""

from django.core.management import execute_from_command_line

from webmine.infra.startup import run_services

if __name__ == "__main__":
    with run_services(with_redis=True):
        execute_from_command_line()
