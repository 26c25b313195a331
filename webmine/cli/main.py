"""The entry point: parses the arguments, starts the services, runs a command and sets the exit status.

A command is a module of this package with a docstring, `add_arguments(parser)` and `run(args)`. It imports Django
and other large libraries inside `run`, so that `--help` is fast. It may also set `USES_REDIS = True`, and define
`check_environment()`, which is called before any service starts.
"""

import argparse
import gc
import importlib
import os
import signal
import sys
from contextlib import suppress
from io import TextIOWrapper
from typing import NoReturn, cast

from webmine.core.base.errors import UserError

COMMANDS = {
    "up": "up",
    "worker": "worker",
    "import": "imports",
    "sessions": "sessions",
    "trails": "trails",
    "profiles": "profiles",
    "findings": "findings",
    "changes": "changes",
    "table": "table",
    "report": "report",
    "backup": "backup",
    "restore": "restore",
    "doctor": "doctor",
    "password": "password",
}


def main() -> NoReturn:
    gc.set_threshold(250_000)  # importing the libraries allocates nearly this many objects, and no garbage
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")  # the output is the same in every locale
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, _raise_interrupt)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup ignores it
        signal.signal(signal.SIGHUP, _raise_interrupt)
    status = _run_command(build_parser(sys.argv[1:2]).parse_args())
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)  # everything is closed, and interpreter shutdown is slow


def build_parser(command_names: list[str]) -> argparse.ArgumentParser:
    """Build a parser for the known commands among `command_names`, or for all commands if there are none."""
    parser = argparse.ArgumentParser("webmine", description="See how people really move through your site.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in [name for name in command_names if name in COMMANDS] or COMMANDS:
        module = importlib.import_module(f"webmine.cli.{COMMANDS[name]}")
        description = module.__doc__ or ""
        command = commands.add_parser(name, help=description.partition("\n")[0], description=description)
        command.set_defaults(command=module)
        module.add_arguments(command)
    return parser


def _raise_interrupt(signal_number: int, frame: object) -> NoReturn:
    raise KeyboardInterrupt(signal_number)


def _run_command(args: argparse.Namespace) -> int:
    """Return the exit status."""
    try:
        _run_with_services(args)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader closed the pipe, as with `| head`
        return 0
    except KeyboardInterrupt as interrupt:
        return 128 + int(interrupt.args[0] if interrupt.args else signal.SIGINT)
    except (UserError, OSError) as error:
        print(f"webmine: {error}", file=sys.stderr)
        return 1
    return 0


def _run_with_services(args: argparse.Namespace) -> None:
    from webmine.infra.startup import run_services

    if hasattr(args.command, "check_environment"):
        args.command.check_environment()
    with run_services(with_redis=getattr(args.command, "USES_REDIS", False)) as args.servers:
        from django.db import Error, InterfaceError, OperationalError

        from apps.maintenance.tasks import upgrade_site
        from webmine.infra.schema import migrate_database

        gc.freeze()
        try:
            migrate_database()
        except Error as error:
            database = "the database in DATABASE_URL" if os.environ.get("DATABASE_URL") else "the embedded database"
            raise UserError(f"Cannot use {database}: {error}") from None
        try:
            if site_name := getattr(args, "site", None):
                upgrade_site(site_name)
            args.command.run(args)
        except (InterfaceError, OperationalError) as error:
            raise UserError(f"PostgreSQL failed: {error}") from None
