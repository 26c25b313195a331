"""The in-memory cache: its byte bound, its versions and its locking."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from apps.analysis.cache import Cache, measure_objects
from apps.sites.models import Site

MEGABYTE = 10**6


def allocate_megabyte():
    return np.zeros(MEGABYTE, np.uint8)


def test_the_least_recently_used_values_are_evicted_at_the_byte_limit():
    cache, site = Cache(3.5 * MEGABYTE), Site(pk=1)
    references = {name: weakref.ref(cache.get_or_compute(site, name, allocate_megabyte)) for name in "abc"}
    cache.get_or_compute(site, "a", allocate_megabyte)
    cache.get_or_compute(site, "d", allocate_megabyte)
    assert [name for name, reference in references.items() if reference() is not None] == ["a", "c"]
    assert cache.measure_bytes() == 3 * MEGABYTE


def test_an_input_over_the_limit_is_not_evicted_by_the_value_derived_from_it():
    cache, site = Cache(MEGABYTE // 2), Site(pk=1)
    reference = weakref.ref(cache.get_or_compute(site, "input", allocate_megabyte))
    cache.get_or_compute(site, "length", lambda: len(cache.get_or_compute(site, "input", allocate_megabyte)))
    assert reference() is not None


def test_an_older_data_version_is_freed_before_the_next_is_computed():
    cache, site, other_site = Cache(10 * MEGABYTE), Site(pk=1), Site(pk=2)
    old, other = (weakref.ref(cache.get_or_compute(owner, "a", allocate_megabyte)) for owner in (site, other_site))
    site.data_version += 1
    assert cache.get_or_compute(site, "b", lambda: (old() is None, other() is None)) == (True, False)


def test_concurrent_callers_share_one_computation():
    cache, site, barrier = Cache(10 * MEGABYTE), Site(pk=1), threading.Barrier(8)

    def get_value(_):
        barrier.wait()
        return cache.get_or_compute(site, "a", allocate_megabyte)

    with ThreadPoolExecutor(8) as pool:
        assert len({id(value) for value in list(pool.map(get_value, range(8)))}) == 1


def test_a_failed_computation_is_not_cached():
    cache, site = Cache(MEGABYTE), Site(pk=1)
    with pytest.raises(ZeroDivisionError):
        cache.get_or_compute(site, "a", lambda: 1 / 0)
    assert cache.get_or_compute(site, "a", lambda: 2) == 2


def test_nested_values_are_measured_and_shared_ones_count_once():
    array = allocate_megabyte()
    value = {"twice": (array, array), "frame": pl.DataFrame({"a": array}), "many": [bytes(1000) for _ in range(1000)]}
    assert sum(measure_objects(value).values()) == pytest.approx(3 * MEGABYTE, rel=0.05)
