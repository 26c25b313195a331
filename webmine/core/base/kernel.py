"""Compiling Numba functions, and loading them from the disk cache."""

from collections.abc import Callable
from typing import Any, cast

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

# `_nrt` is a private option that disables reference counting. Without it, profile mining and the tokenizer take 7–19%
# more CPU time. No public alternative closes that gap: with `inline="always"` or `forceinline=True` they take 5–19%
# more. Results do not depend on the option, so delete it if tests/profiles/test_kernel.py fails with a new Numba.
KERNEL_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` with `KERNEL_OPTIONS` and a disk cache. It cannot allocate: the caller passes all arrays."""
    return compile_cached(function, **KERNEL_OPTIONS)


def compile_cached[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Equivalent to `njit(cache=True, **options)(function)`, but faster to load in a new process."""
    dispatcher: Any = njit(**options)(function)
    dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


class _KernelCache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Unlike `FunctionCache`, skip `target_context.refresh()`, which imports the whole compiler.

        Cached machine code needs only Numba's runtime. After a cache miss, the compiler refreshes the context itself.
        """
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)
