"""What the readers of users' word lists share: lists of antonyms, and the lists of `lexicon`.

The two kinds follow different rules. A line with one word is a deletion in a lexicon, for example,
and a title or a mistake among antonyms. So each has its own parser, in its package's `listed.py`.
"""

from collections.abc import Sequence
from pathlib import Path

from stylekit.tables import WORKBOOKS, sheets

DELIMITERS = "\t;；,，|"


def is_workbook(path: Path) -> bool:
    """Say whether a list is a spreadsheet, as opposed to a text file."""
    return path.suffix.lower() in WORKBOOKS


def workbook_rows(path: Path) -> list[Sequence[str]]:
    """Read the rows of all of a spreadsheet's sheets, one sheet after another."""
    return [row for sheet in sheets(path).values() for row in sheet]


def count_delimiters(lines: Sequence[str]) -> dict[str, int]:
    """Count the lines that contain each possible delimiter. The commonest delimiter comes first."""
    counts = {delimiter: sum(delimiter in line for line in lines) for delimiter in DELIMITERS}
    return dict(sorted(counts.items(), key=lambda item: -item[1]))
