"""The command as a process of its own, which may tune Python and the allocator as it likes."""

import ctypes
import gc
import platform

from stylekit.cli import main

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def start() -> None:
    # Importing torch makes a million objects that never die. Python would search them for garbage
    # again and again, and once more on exit: a second in all.
    gc.set_threshold(200_000, 10, 100)
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each large tensor's memory goes back to the system, to be faulted in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(M_TRIM_THRESHOLD, 256 << 20)
    try:
        main(prog_name="stylekit")
    finally:
        gc.freeze()
