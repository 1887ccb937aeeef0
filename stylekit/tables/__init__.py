"""Reading users' tables in any format, for stylekit and its plugins. Every cell is text."""

from stylekit.data.errors import TooFewExamples
from stylekit.tables.demonstrations import demonstrated_styles, read_demonstrations
from stylekit.tables.rows import RowReader
from stylekit.tables.skipped import Skipped
from stylekit.tables.structured import split_named
from stylekit.tables.workbooks import WORKBOOKS, sheets

__all__ = [
    "WORKBOOKS",
    "RowReader",
    "Skipped",
    "TooFewExamples",
    "demonstrated_styles",
    "read_demonstrations",
    "sheets",
    "split_named",
]
