"""The manual names every command, option, environment variable and limit."""

import argparse
import re
from pathlib import Path

import pytest

from webmine.cli.main import build_parser
from webmine.core.base import limits

ROOT = Path(__file__).parent.parent
THIRD_PARTY_VARIABLES = {
    "OPENBLAS_NUM_THREADS",
    "_RJEM_MALLOC_CONF",
    "DJANGO_SETTINGS_MODULE",
    "DISPLAY",
    "WAYLAND_DISPLAY",
}


def get_command_parsers():
    actions = build_parser([])._actions
    return next(action for action in actions if isinstance(action, argparse._SubParsersAction)).choices


def find_missing_names(names, text):
    return sorted(name for name in names if not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))


def read_docs(pattern):
    return "\n".join(page.read_text() for page in ROOT.glob(f"docs/{pattern}.md"))


@pytest.mark.parametrize("name", get_command_parsers())
def test_command_and_its_options_are_documented(name):
    options = {action.option_strings[0] for action in get_command_parsers()[name]._actions if action.option_strings} - {
        "-h"
    }
    assert find_missing_names([f"webmine {name}"], read_docs("commands")) == []
    assert find_missing_names(options, read_docs("*")) == []


def test_environment_variables_are_documented():
    source = "\n".join(module.read_text() for module in [*ROOT.glob("webmine/**/*.py"), *ROOT.glob("apps/**/*.py")])
    variables = set(re.findall(r'(?:environ(?:\.\w+\(|\[)|getenv\()"(\w+)"', source))
    assert "WEBMINE_HOME" in variables
    assert find_missing_names(variables - THIRD_PARTY_VARIABLES, read_docs("running")) == []


def test_limits_are_documented_with_their_values():
    rows = [f"| `{name}` | {value:,} " for name, value in vars(limits).items() if name.isupper()]
    assert [row for row in rows if row not in read_docs("limits")] == []
