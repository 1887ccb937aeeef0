"""Saying how far long work has got. Quick work says nothing."""

import logging
import time

PAUSE = 5.0  # seconds between messages
log = logging.getLogger(__name__)


class Progress:
    """`Progress("Judging", 1000).advance(16)` logs "Judging: 16 of 1,000." if that took long."""

    def __init__(self, work: str, total: int | None = None) -> None:
        self.work, self.total, self.done = work, total, 0
        self._said = time.monotonic()

    def advance(self, count: int = 1) -> None:
        self.done += count
        if time.monotonic() - self._said >= PAUSE:
            whole = f" of {self.total:,}" if self.total else ""
            log.info("%s: %s%s.", self.work, f"{self.done:,}", whole)
            self._said = time.monotonic()
