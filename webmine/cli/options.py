"""Options that several commands share: the fields of a `Parameters` class, and segment filters."""

import argparse
import sys
from typing import Any

from webmine.core.base.errors import UserError
from webmine.core.base.parameters import Parameters, group_values


def add_parameter_options(parser: argparse.ArgumentParser, parameters: type[Parameters]) -> None:
    for setting in parameters.get_settings():
        default = "" if setting.default is None or setting.value_type is bool else f" Default: {setting.default}."
        help_text = f"{setting.metadata.help}{default}".replace("%", "%%")
        options: dict[str, Any] = {"action": "store_true"} if setting.value_type is bool else {"metavar": "VALUE"}
        parser.add_argument(f"--{setting.name.replace('_', '-')}", default=None, help=help_text, **options)


def get_parameter_values(args: argparse.Namespace, parameters: type[Parameters]) -> dict[str, Any]:
    """Return the fields of `parameters` that the command line sets, for `Parameters.from_mapping`."""
    values = {setting.name: getattr(args, setting.name) for setting in parameters.get_settings()}
    return {name: value for name, value in values.items() if value is not None}


def parse_key_values(arguments: list[str]) -> dict[str, Any]:
    for argument in arguments:
        if "=" not in argument:
            raise UserError(f"“{argument}” must be NAME=VALUE, as in since=2026-01-31.")
    return group_values(argument.partition("=")[::2] for argument in arguments)


def add_segment_option(parser: argparse.ArgumentParser, name: str = "--segment", subject: str = "sessions") -> None:
    help_text = f"Filter the {subject}, as in since=2026-01-31 or device=phone. May be repeated."
    parser.add_argument(name, action="append", default=[], metavar="NAME=VALUE", help=help_text)


def check_output_is_redirected(file_name: str) -> None:
    if sys.stdout.isatty():
        raise UserError(f"Redirect the output to a file, as in “> {file_name}”.")
