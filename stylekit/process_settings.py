"""Memory and thread settings for stylekit's own processes. Tuning workers take only the first."""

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


def let_idle_threads_sleep() -> None:
    """Make torch's idle threads sleep almost at once. Call it before torch is imported.

    By default they spin for milliseconds. If another program holds a core, a spinning thread keeps
    the one that it waits for from running, and training can take twenty times as long.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "300")
