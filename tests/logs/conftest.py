from unittest.mock import patch

import pytest

from tests.logs.helpers import join_lines, read_path
from webmine.core.logs import fast_path, text


@pytest.fixture
def log_reader(tmp_path):
    """A function that reads lines, text or bytes as one file, and asserts that the fast path gives the same result."""

    def read_content(content, **options):
        content = join_lines(content) if isinstance(content, list) else content
        path = tmp_path / "access.log"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        result = read_path(path, **options)
        with patch.object(fast_path, "MIN_IMPORT_BYTES", 0):
            assert read_path(path, **options).get_unordered_contents() == result.get_unordered_contents()
        return result

    return read_content


@pytest.fixture
def small_chunks(monkeypatch):
    """Small block and chunk sizes, so that a few dozen lines cross the boundaries that occur in a large file."""
    monkeypatch.setattr(text, "READ_BYTES", 701)
    monkeypatch.setattr(text, "CHUNK_CHARACTERS", 2_000)
