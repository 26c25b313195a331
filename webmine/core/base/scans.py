"""Running a sequential scan over rows: compiled by Numba where there are many, interpreted where there are few."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from webmine.core.base.threads import cache_with_lock

type Record = Any  # one element of a structured array; assigning to its fields writes to the array
type Records = NDArray[np.void]

MIN_COMPILED_ROWS = 3_000  # on fewer, the interpreter finishes before Numba has loaded
_always_compiles = ContextVar("always_compiles", default=False)


def run_scan[Result](scan: Callable[..., Result], rows: NDArray[Any], *arguments: Any) -> Result:
    """Return `scan(rows, *arguments)`. `scan` and the module-level functions that it calls must compile in Numba."""
    min_rows = MIN_COMPILED_ROWS // 5 if "numba" in sys.modules else MIN_COMPILED_ROWS
    is_compiled = len(rows) >= min_rows or _always_compiles.get()
    result: Result = (_compile_scan(scan) if is_compiled else scan)(rows, *arguments)
    return result


@contextmanager
def compile_all_scans() -> Iterator[None]:
    """Within this context, scans are compiled regardless of their row count."""
    token = _always_compiles.set(True)
    try:
        yield
    finally:
        _always_compiles.reset(token)


def allocate_records(count: int, allocate: Callable[..., Records] = np.zeros, /, **fields: type) -> Records:
    return allocate(count, np.dtype(list(fields.items()), align=True))


@cache_with_lock
def _compile_scan(scan: Callable[..., Any]) -> Any:
    from webmine.core.base.kernel import compile_cached

    _register_callees(scan)
    return compile_cached(scan, nogil=True)


@cache
def _register_callees(function: Callable[..., Any]) -> None:
    from numba.extending import register_jitable

    for callee in map(function.__globals__.get, function.__code__.co_names):
        if inspect.isfunction(callee):
            register_jitable(callee)
            _register_callees(callee)
