"""Letting glibc's malloc keep freed memory while a fit runs.

A nanny has its worker hand every block of over 128 KiB back to the system. Each round would then
pay for the page faults of all its arrays anew.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3

# Where malloc starts, and where it ends up in a process that leaves it to itself.
FIRST_MMAP_BYTES, LAST_MMAP_BYTES = 2**17, 2**25


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """malloc cannot be asked for its settings, so they are restored from the environment."""
    trim_bytes = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    is_tuned = "MALLOC_MMAP_THRESHOLD_" in os.environ
    if not trim_bytes.isdigit() or is_tuned or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    try:
        libc.mallopt(M_MMAP_THRESHOLD, LAST_MMAP_BYTES)
        libc.mallopt(M_TRIM_THRESHOLD, 2 * LAST_MMAP_BYTES)
        yield
    finally:
        libc.mallopt(M_MMAP_THRESHOLD, FIRST_MMAP_BYTES)
        libc.mallopt(M_TRIM_THRESHOLD, int(trim_bytes))
        libc.malloc_trim(0)
