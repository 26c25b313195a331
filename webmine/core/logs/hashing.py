"""Keyed hashes that replace client addresses and other identifiers in stored requests."""

import hashlib
from collections.abc import Iterable

import numpy as np
import polars as pl

from webmine.core.logs.addresses import get_network_key


def hash_addresses(addresses: pl.Series, key: bytes) -> pl.Series:
    """Hash normalized `addresses` with `key`. An IPv6 address is hashed by its /64 prefix."""
    return hash_values(
        [get_network_key(address) if address and ":" in address else address for address in addresses.to_list()], key
    )


def hash_values(values: Iterable[str | None], key: bytes) -> pl.Series:
    """Return a 64-bit hash of each value, keyed by `key` and stable across library versions. Empty values give 0."""
    keyed_hasher = hashlib.blake2s(key=key, digest_size=8)

    def compute_digest(value: str) -> bytes:
        hasher = keyed_hasher.copy()
        hasher.update(value.encode())
        return hasher.digest()

    return pl.Series(np.frombuffer(b"".join([compute_digest(value) if value else bytes(8) for value in values]), "<u8"))
