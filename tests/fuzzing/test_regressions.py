"""Inputs on which the fuzzer found a crash."""

import pytest

from tests.fuzzing.readers import CASES, CRASH_DIRECTORY, count_sessions
from webmine.core.logs import fast_path


@pytest.mark.parametrize("min_import_bytes", [0, fast_path.MIN_IMPORT_BYTES], ids=["fast_path", "general_parser"])
@pytest.mark.parametrize("crash_path", sorted(CRASH_DIRECTORY.iterdir()), ids=lambda path: path.name)
def test_crash_input_does_not_affect_sessions_of_another_file(crash_path, min_import_bytes, monkeypatch):
    monkeypatch.setattr(fast_path, "MIN_IMPORT_BYTES", min_import_bytes)
    valid_log = (CASES / "format-combined.log").read_bytes()
    assert count_sessions(crash_path.read_bytes(), valid_log) >= count_sessions(valid_log) > 0
