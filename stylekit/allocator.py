"""Memory settings for a process that is stylekit's own: the command, or a search's worker."""

import ctypes
import os
import platform
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """Otherwise each large tensor's memory goes back to the system, to be faulted in again."""
    if platform.libc_ver()[0] == "glibc":
        if Path("/sys/kernel/mm/transparent_hugepage").exists():  # fewer faults, and faster reads
            os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch's, read when it is imported
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(M_TRIM_THRESHOLD, 2047 << 20)  # the most that it takes
