"""Reporting the rows of a file that were skipped, and why."""

import logging

from stylekit.errors import StylekitError

log = logging.getLogger(__name__)


class Skipped:
    """Collects the rows of a file that give no example, so that they are reported together.

    A row's place is its number in the file, counted in `unit`s, such as lines or items.
    """

    def __init__(self, file: object) -> None:
        self.file = file
        self.unit = "line"
        self.places: dict[str, list[int]] = {}

    def add(self, place: int, reason: str) -> None:
        """Record a skipped row. `reason` follows the word "rows", as "with no source" does."""
        self.places.setdefault(reason, []).append(place)

    def error(self, place: int, message: str) -> StylekitError:
        """Return an error whose message starts with the file and the row's place."""
        return StylekitError(f"{self.file}, {self.unit} {place}: {message}")

    def show(self) -> None:
        """Log a warning for each reason, with the number of rows and their first few places."""
        for reason, places in self.places.items():
            s = "s" if places[1:] else ""
            listed = ", ".join(map(str, places[:5])) + (", ..." if places[5:] else "")
            log.warning(
                f"{self.file}: skipped {len(places)} row{s} {reason} ({self.unit}{s} {listed})."
            )
