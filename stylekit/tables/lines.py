"""The lines of a table's text, and the limits on a table's size."""

import re
from collections.abc import Iterator
from pathlib import Path

from stylekit.data.text import MAX_ROWS
from stylekit.errors import StylekitError

MAX_CELLS = 100_000_000
# Any number of blank lines, and then a line with its ending.
LINE = re.compile(r"(\s*[\r\n])?([^\r\n]*(?:\r\n?|\n|\Z))")
FILLED_LINE = r"(?:\s*+\S[^\r\n]*+)"


def filled_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, with its number from 1 and its ending.

    A run of blank lines is passed over in one step, so that millions of them take little time.
    """
    number = 0
    for match in LINE.finditer(text):
        blanks, line = match.groups("")
        number += _line_endings(blanks) + 1
        if line.strip():
            yield number, line


def check_text_size(path: Path, text: str, delimiters: str) -> None:
    """Refuse a table's text if it has too many rows or cells, before any of them is stored."""
    # One match counts the lines that are not blank many times faster than a loop over them would.
    if re.match(rf"{FILLED_LINE}{{{MAX_ROWS + 1}}}+", text):
        raise _too_large(path, MAX_ROWS, "rows")
    if max(map(text.count, delimiters)) > MAX_CELLS:
        raise _too_large(path, MAX_CELLS, "cells")


def check_counts(path: Path, rows: int, cells: int) -> None:
    """Refuse a table that is known to have too many rows or cells."""
    if rows > MAX_ROWS:
        raise _too_large(path, MAX_ROWS, "rows")
    if cells > MAX_CELLS:
        raise _too_large(path, MAX_CELLS, "cells")


def _too_large(path: Path, limit: int, unit: str) -> StylekitError:
    return StylekitError(f"{path} is too large. The limit is {limit:,} {unit}.")


def _line_endings(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")
