"""The version of the algorithms, which invalidates stored results and compiled kernels."""

import zlib
from functools import cache
from pathlib import Path


@cache
def get_algorithm_version() -> str:
    """Return a checksum of the source of `webmine.core`, so that no change can leave the version as it was."""
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return f"{zlib.crc32(b''.join(map(Path.read_bytes, sources))):08x}"
