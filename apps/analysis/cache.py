"""The cache of values derived from a site's data: in memory, bounded in bytes, and optionally on disk."""

import itertools
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from sys import getsizeof
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from apps.analysis.models import compute_digest, get_assignments_version
from apps.sites.models import Site
from apps.storage import disk_cache
from apps.storage.loading import Snapshot, read_current_snapshot
from webmine.core.base import limits
from webmine.core.segments.segment import Segment

# Longer containers are measured by extrapolating from their first items.
MAX_MEASURED_ITEMS = 50
BLOCK_INFO_BYTES = 300


class CacheKey(NamedTuple):
    site: tuple[int, bytes]  # the secret key tells apart sites that have the same id in different databases
    data_version: int
    name: Hashable


@dataclass
class CacheEntry:
    last_used: int
    lock: threading.Lock = field(default_factory=threading.Lock)
    data_version: int | None = None  # of `value`; None until it is computed
    value: Any = None
    # Bytes by object id, so that an array that several entries share counts once. None until it is measured again.
    sizes: dict[int, int] | None = None


class Cache:
    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._entries: dict[CacheKey, CacheEntry] = {}
        self._lock = threading.Lock()
        self._clock = itertools.count()

    def get_or_compute[Value](self, site: Site, name: Hashable, compute: Callable[[], Value]) -> Value:
        """Return the value of `name` for `site.data_version`. Concurrent callers share one call of `compute`."""
        key = CacheKey((site.pk, bytes(site.key)), site.data_version, name)
        with self._lock:
            start_time = next(self._clock)
            if key not in self._entries:
                self._evict_older_versions(key)
            entry = self._entries.setdefault(key, CacheEntry(start_time))
            entry.last_used, entry.sizes = start_time, None  # a value may grow by its cached properties
        with entry.lock:
            if entry.data_version is None:
                try:
                    entry.value = compute()
                    entry.data_version = site.data_version
                finally:
                    self._finish_entry(key, entry, start_time)
            if entry.data_version == site.data_version:
                return cast(Value, entry.value)
        # Another thread computed the value of a newer version, to which only its own `site` was refreshed.
        return self.get_or_compute(site, name, compute)

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()

    def measure_bytes(self) -> int:
        sizes: dict[int, int] = {}
        for entry in list(self._entries.values()):
            if entry.sizes is None:
                entry.sizes = measure_objects(entry.value)
            sizes |= entry.sizes
        return sum(sizes.values())

    def _evict_older_versions(self, key: CacheKey) -> None:
        """Runs before the new value is computed, so that two versions of a site are never in memory at once."""
        for other in list(self._entries):
            if other.site == key.site and other.data_version < key.data_version:
                del self._entries[other]

    def _finish_entry(self, key: CacheKey, entry: CacheEntry, start_time: int) -> None:
        """Entries used since `start_time` are the inputs of `entry`: evicting them would only cause a reload."""
        with self._lock:
            entry.sizes = None
            self._entries.pop(key, None)
            if entry.data_version is not None:  # under the newer version if an import ended during the computation
                self._entries[key._replace(data_version=entry.data_version)] = entry
            evictable = [other for other, candidate in self._entries.items() if candidate.last_used < start_time]
            evictable.sort(key=lambda other: self._entries[other].last_used, reverse=True)
            while evictable and (
                len(self._entries) > limits.MAX_CACHE_ENTRIES or self.measure_bytes() > self.max_bytes
            ):
                del self._entries[evictable.pop()]


def measure_objects(value: object) -> dict[int, int]:
    """Return the approximate bytes of each object that `value` refers to, by object id."""
    sizes: dict[int, int] = {}
    stack = [(value, 1.0)]
    while stack:
        item, weight = stack.pop()
        if id(item) in sizes or callable(item):
            continue
        if isinstance(item, pl.DataFrame | pl.Series):
            sizes[id(item)] = int(weight * item.estimated_size())
        elif isinstance(item, np.ndarray):
            sizes[id(item)] = int(weight * item.nbytes)
        elif isinstance(item, Snapshot):  # traversing it on each use would take longer than most pages
            sizes[id(item)] = int(weight * len(item.blocks) * BLOCK_INFO_BYTES)
        else:
            sizes[id(item)] = int(weight * getsizeof(item))
            stack.extend(_sample_children(item, weight))
    return sizes


def _sample_children(item: object, weight: float) -> Iterator[tuple[object, float]]:
    container = item if isinstance(item, dict | list | tuple | set | frozenset) else getattr(item, "__dict__", ())
    # `list` copies in one step, as another thread may add a cached property.
    children = list(
        itertools.islice(container.values() if isinstance(container, dict) else container, MAX_MEASURED_ITEMS)
    )
    return ((child, weight * len(container) / len(children)) for child in children)


_process_cache = Cache(limits.MAX_CACHE_BYTES)
current_cache = ContextVar("current_cache", default=_process_cache)


def clear_cache() -> None:
    _process_cache.clear()


def get_input_version(site: Site, arguments: Iterable[object]) -> str | None:
    """A segment that filters by profile can select other sessions, as after a merge, at the same data version."""
    has_profile_filter = any(isinstance(argument, Segment) and argument.has_profile_filter for argument in arguments)
    return get_assignments_version(site) if has_profile_filter else None


def cached[Function: Callable[..., Any]](function: Function) -> Function:
    """Cache `function(site, *key_arguments, **inputs)`. Callers must not modify the value that it returns.

    `key_arguments` must be hashable. `inputs` are not part of the key, so the key must determine them.
    """

    @wraps(function)
    def get_cached_value(site: Site, /, *key_arguments: Hashable, **inputs: object) -> Any:
        name = function, key_arguments, get_input_version(site, key_arguments)
        return current_cache.get().get_or_compute(site, name, lambda: function(site, *key_arguments, **inputs))

    return cast(Function, get_cached_value)


def cached_on_disk[Function: Callable[..., Any]](function: Function) -> Function:
    """`cached`, and also shared between the processes of a host and across restarts. Use it for slow functions.

    The value must be picklable, and its NumPy arrays may be read-only. `repr` must identify `key_arguments`.
    """

    @wraps(function)
    def load_value(site: Site, /, *key_arguments: Hashable, **inputs: object) -> Any:
        prefix, data_version = get_snapshot(site).version, site.data_version
        function_name = f"{function.__module__}.{function.__qualname__}"
        key = [function_name, repr(key_arguments), data_version, get_input_version(site, key_arguments)]
        return disk_cache.load_or_build(
            site,
            f"{prefix}-{compute_digest(key)[:32]}",
            lambda: function(site, *key_arguments, **inputs),
            should_store=lambda: site.data_version == data_version,
        )

    return cached(cast(Function, load_value))


@cached
def get_snapshot(site: Site) -> Snapshot:
    """Return the snapshot of `site.data_version`. An import may have replaced some of its blocks since."""
    return read_current_snapshot(site)
