"""Searching files for the client addresses of synthetic traffic."""

import re
from contextlib import suppress

# Matches `synthetic_traffic.make_address`. The literal prefix keeps a search of the database's files fast.
ADDRESS_PATTERN = re.compile(rb"10\.0\.\d{1,3}\.\d{1,3}|2001:db8:")


def find_files_with_addresses(*roots):
    """Return the files at or under `roots` that match ADDRESS_PATTERN."""
    matches = []
    for path in (path for root in roots for path in (root, *root.rglob("*")) if path.is_file()):
        with suppress(FileNotFoundError):
            if ADDRESS_PATTERN.search(path.read_bytes()):
                matches.append(path)
    return matches
