"""Progress messages for long work. Work that finishes quickly logs nothing."""

import logging
import time

PAUSE = 5.0  # seconds between messages
log = logging.getLogger(__name__)


class Progress:
    """Counts finished items, and logs the count at most once every `PAUSE` seconds.

    `Progress("Judging", 1000).advance(16)` logs "Judging: 16 of 1,000." if those 16 took that long.
    """

    def __init__(self, work: str, total: int | None = None) -> None:
        self.work = work
        self.total = total
        self.done = 0
        self._last_logged = time.monotonic()

    def advance(self, count: int = 1) -> None:
        """Record that `count` more items are done, and log the total if a message is due."""
        self.done += count
        if time.monotonic() - self._last_logged >= PAUSE:
            of_total = f" of {self.total:,}" if self.total else ""
            log.info("%s: %s%s.", self.work, f"{self.done:,}", of_total)
            self._last_logged = time.monotonic()
