"""The keys that identify a finding for its dismissal. They are stored, so their computation must not change."""

import hashlib
import re
from collections.abc import Sequence
from itertools import product

HOST_PATTERN = re.compile(r"^[^/?\s]+(?=/)")
INDEX_PATTERN = re.compile(r"/(?:index\.(?:html?|php))?(?=\?|$)")


def compute_key(kind: str, subject: Sequence[str]) -> str:
    """Return the key of `subject`, which is the same for all hosts and URL variants of its pages."""
    return _hash_subject(kind, [normalize_page(name) for name in subject])


def compute_legacy_keys(kind: str, subject: Sequence[str]) -> list[str]:
    """Return the keys that earlier versions may have stored for `subject`. They hashed the page names of the day."""
    return [_hash_subject(kind, names) for names in product(*map(_list_variants, subject))]


def normalize_page(name: str) -> str:
    """Drop the host, a trailing slash and an index file from a page name, and fold its case."""
    return INDEX_PATTERN.sub("", HOST_PATTERN.sub("", name).lower(), count=1) or "/"


def _list_variants(name: str) -> list[str]:
    path = HOST_PATTERN.sub("", name)
    stem = INDEX_PATTERN.sub("", path, count=1)
    return list(dict.fromkeys([name, path, stem or "/", f"{stem}/"]))


def _hash_subject(kind: str, subject: Sequence[str]) -> str:
    return hashlib.sha256("\n".join([kind, *subject]).encode()).hexdigest()[:16]
