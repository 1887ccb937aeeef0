"""Saying which rows of a file were of no use."""

import logging

from stylekit.errors import StylekitError

log = logging.getLogger(__name__)


class Skipped:
    """Counts the rows of a file that give no example, to show them."""

    def __init__(self, file: object) -> None:
        self.file, self.unit = file, "line"
        self.places: dict[str, list[int]] = {}

    def add(self, place: int, reason: str) -> None:
        self.places.setdefault(reason, []).append(place)

    def error(self, place: int, message: str) -> StylekitError:
        return StylekitError(f"{self.file}, {self.unit} {place}: {message}")

    def show(self) -> None:
        for reason, places in self.places.items():
            s = "s" if places[1:] else ""
            listed = ", ".join(map(str, places[:5])) + (", ..." if places[5:] else "")
            log.warning(
                f"{self.file}: skipped {len(places)} row{s} {reason} ({self.unit}{s} {listed})."
            )
