"""Check the disk, the services, the jobs and every site's stored data, and report what to fix."""

import argparse

from webmine.core.base.errors import UserError

USES_REDIS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> None:
    from apps.maintenance.checks import PROBLEM, run_checks

    problem_count = 0
    for status, text in run_checks():
        print(f"{status:<8}{text}", flush=True)
        problem_count += status == PROBLEM
    if problem_count:
        raise UserError("Found 1 problem." if problem_count == 1 else f"Found {problem_count} problems.")
