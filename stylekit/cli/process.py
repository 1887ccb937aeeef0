"""The command as a process of its own, which may tune Python and the allocator as it likes."""

import gc

from stylekit.allocator import keep_freed_memory
from stylekit.cli import main


def start() -> None:
    """Run the command line. This is the entry point of `stylekit`."""
    # Importing torch makes a million objects that never die. Python would search them for garbage
    # again and again, and once more on exit: a second in all.
    gc.set_threshold(200_000, 10, 100)
    keep_freed_memory()
    try:
        main(prog_name="stylekit")
    finally:
        gc.freeze()
