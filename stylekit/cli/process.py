"""The command as a process of its own, which may tune Python and the allocator as it likes."""

import gc

from stylekit.cli import main
from stylekit.process_settings import keep_freed_memory, let_idle_threads_sleep


def start() -> None:
    """Run the command line. This is the entry point of `stylekit`."""
    # Importing torch makes a million objects that never die. Python would search them for garbage
    # again and again, and once more on exit: a second in all.
    gc.set_threshold(200_000, 10, 100)
    keep_freed_memory()
    let_idle_threads_sleep()
    try:
        main(prog_name="stylekit")
    finally:
        gc.freeze()
