"""Reading users' tables, of any format, for stylekit and for any plugin. Every cell is text."""

from stylekit.data.errors import TooFewExamples
from stylekit.tables.rows import RowReader
from stylekit.tables.skipped import Skipped
from stylekit.tables.structured import WORKBOOKS, sheets

__all__ = ["WORKBOOKS", "RowReader", "Skipped", "TooFewExamples", "sheets"]
