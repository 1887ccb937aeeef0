"""A tracker plugin for stylekit."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import stylekit


@stylekit.trackers.register("starter")
class Starter(stylekit.Tracker):
    """Writes the log as a table in the run's folder."""

    # Each parameter after the * is a key of its table, checked against its type.
    def __init__(self, *, file: str = "log.csv") -> None:
        self.file = file

    def start(self, name: str, folder: Path, recipe: Mapping[str, Any]) -> None:
        """Choose the file to write. This is called again when a run resumes."""
        self.path = folder / self.file

    def log(self, step: int, values: Mapping[str, float]) -> None:
        """Append a row for each of one step's values."""
        with self.path.open("a", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([step, name, value] for name, value in values.items())
