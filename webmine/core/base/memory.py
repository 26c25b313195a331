"""Controlling how glibc obtains memory from the operating system, and when it returns it."""

import ctypes
import mmap

M_TOP_PAD, M_MMAP_THRESHOLD, M_ARENA_MAX = -2, -3, -8  # the parameters of mallopt(3)
HEAP_BYTES = 2**28  # of address space; a page is resident only once it has been used
MAX_HEAP_BLOCK_BYTES = 2**25  # the largest M_MMAP_THRESHOLD that glibc accepts


def reserve_heap() -> None:
    """Let all threads allocate from one heap of huge pages, which keeps freed blocks. Both save page faults."""
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "mallopt"):
        return
    for parameter, value in {M_TOP_PAD: HEAP_BYTES, M_MMAP_THRESHOLD: MAX_HEAP_BLOCK_BYTES, M_ARENA_MAX: 1}.items():
        libc.mallopt(parameter, value)
    libc.malloc.restype = ctypes.c_void_p
    address = libc.malloc(MAX_HEAP_BLOCK_BYTES // 2)  # grows the heap by M_TOP_PAD
    libc.madvise(ctypes.c_void_p(address & -mmap.PAGESIZE), ctypes.c_size_t(HEAP_BYTES), mmap.MADV_HUGEPAGE)
    libc.free(ctypes.c_void_p(address))


def release_free_memory() -> None:
    """Trim glibc's heaps, which retain freed NumPy arrays and `bytes` where Polars' allocator cannot reuse them."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)
