"""Process-wide resources: the CPU core count, and the C library's allocator."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8  # from glibc's malloc.h
_MEGABYTE = 1 << 20


def count_usable_cores() -> int:
    """Return the number of CPU cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def enable_memory_reuse(include_large_blocks: bool = False) -> None:
    """Keep freed image-sized blocks in the heap, and with `include_large_blocks` also those above 32 MB.

    By default glibc returns each large block to the kernel, and every frame then incurs its page faults again.
    """
    if (glibc := _load_glibc()) is None:
        return
    glibc.mallopt(_M_MMAP_THRESHOLD, 32 * _MEGABYTE)  # the maximum that glibc accepts
    glibc.mallopt(_M_TRIM_THRESHOLD, (2047 if include_large_blocks else 256) * _MEGABYTE)
    if include_large_blocks:
        glibc.mallopt(_M_MMAP_MAX, 0)


def limit_malloc_arenas() -> None:
    """Make all threads share one heap. Call it before threads start: each arena would retain its own peak size."""
    if glibc := _load_glibc():
        glibc.mallopt(_M_ARENA_MAX, 1)


def release_freed_memory() -> None:
    """Return freed memory to the kernel, such as the file buffers and copies left by loading a model."""
    if glibc := _load_glibc():
        glibc.malloc_trim(0)


def _load_glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
