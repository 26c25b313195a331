"""The behaviour that all commands share."""

import os
import subprocess
import sys

from webmine.cli.main import COMMANDS

LARGE_LIBRARIES = {"django", "numba", "numpy", "plotly", "polars", "psycopg", "rattler", "redis", "rq", "scipy"}


def parse_imported_modules(result):
    return {line.split("|")[-1].strip() for line in result.stderr.splitlines()}


def test_help_imports_no_large_library_and_creates_no_home(home):
    command = home.start_python("-X", "importtime", "-m", "webmine", "--help")
    result = subprocess.CompletedProcess([], 0, *command.communicate())
    assert all(name in result.stdout for name in COMMANDS)
    assert parse_imported_modules(result) & LARGE_LIBRARIES == set()
    assert not home.path.exists()


def test_import_command_loads_neither_numba_nor_rq(webmine, tmp_path):
    (tmp_path / "a.seq").write_text("1 2 3\n")
    result = webmine("import", "example", tmp_path / "a.seq", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0
    assert parse_imported_modules(result) & LARGE_LIBRARIES <= {"django", "numpy", "polars", "psycopg"}


def test_tables_are_utf8_in_any_locale(webmine, tmp_path):
    (tmp_path / "a.seq").write_text("/café /чай\n", encoding="utf-8")
    webmine("import", "example", tmp_path / "a.seq", check=True)
    ascii_environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "/café > /чай" in webmine("sessions", "example", env=ascii_environment, encoding="utf-8").stdout


def test_closed_output_pipe_is_not_an_error(webmine, tmp_path):
    (tmp_path / "a.seq").write_text("1 2 3\n" * 50_000)
    webmine("import", "example", tmp_path / "a.seq", check=True)
    command = [sys.executable, "-m", "webmine", "sessions", "example"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"pages" in process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0
