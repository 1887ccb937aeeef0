"""Memory allocator settings for stylekit's own processes: the command and tuning workers."""

import ctypes
import os
import platform
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """Make glibc keep freed memory for reuse.

    Otherwise each large tensor's memory goes back to the system, and must be faulted in again.
    """
    if platform.libc_ver()[0] == "glibc":
        # Huge pages give fewer faults and faster reads. torch reads this when it is imported.
        if Path("/sys/kernel/mm/transparent_hugepage").exists():
            os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(M_TRIM_THRESHOLD, 2047 << 20)  # the most that mallopt accepts
