"""The two streams, and users' text made safe to show on them."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console

# Control characters, which a terminal would obey, and those that reorder what follows them.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return text with each character that a terminal would obey spelt as an escape."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def make_console(stderr: bool = False) -> Console:
    """Return a console on which `[red]` and `:smile:` are text. Output to a file is not wrapped."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 10_000
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        # Looked up each time: a live progress bar redirects it, to print above itself.
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


@contextmanager
def messages_shown() -> Iterator[None]:
    """Print the `stylekit` logger's messages on standard error, as the command line does.

    The Python functions leave logging to the program that calls them.
    """
    logger = logging.getLogger("stylekit")
    handler = _Messages()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # a library may have given the root logger a handler of its own
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
