"""Running functions on threads. Polars and the Numba kernels release the GIL."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import islice
from threading import Lock

import polars as pl

THREAD_COUNT = min(6, pl.thread_pool_size())


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int = THREAD_COUNT
) -> Iterator[Result]:
    """Yield `function(item)` for each of `items`, in order.

    `items` is consumed in the caller's thread, and only about `thread_count` ahead of the results, to bound memory.
    """
    items = iter(items)
    first_items = list(islice(items, 2))
    if len(first_items) < 2:  # a single item needs no thread pool
        yield from map(function, first_items)
        return
    with ThreadPoolExecutor(thread_count) as pool:
        futures: deque[Future[Result]] = deque(pool.submit(function, first_items.pop(0)) for _ in range(2))
        for item in items:
            futures.append(pool.submit(function, item))
            del item
            if len(futures) > thread_count:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()


def cache_with_lock[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Like `functools.cache`, but concurrent callers wait for the first one instead of repeating its work."""
    cached_function, lock = cache(function), Lock()

    def call_with_lock(*arguments: Hashable) -> Result:
        with lock:
            return cached_function(*arguments)

    return call_with_lock


def call_in_threads[Result](*functions: Callable[[], Result]) -> list[Result]:
    """Call the independent `functions` concurrently, and return their results in order."""
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        return [future.result() for future in [pool.submit(function) for function in functions]]
