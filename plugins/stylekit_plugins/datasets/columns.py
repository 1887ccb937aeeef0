"""A table's other columns: controls, and those that scores are broken down by."""

import ast
from collections.abc import Sequence

MOST_CATEGORIES = 50  # the most values that `compare --by` makes tables for
RowColumns = dict[str, list[str]]  # one row's values, by column


class Categories:
    """Finds the columns that sort rows into a few categories, and adds them to each row's own.

    Any other column, such as an id, a comment or an address, is kept nowhere.
    """

    def __init__(self) -> None:
        self.values: dict[str, set[str]] = {}
        self.rows: dict[str, list[RowColumns]] = {}  # those that have been given each column
        self.rejected: set[str] = set()

    def add(self, columns: RowColumns, name: str, cells: Sequence[str]) -> None:
        """Give a row's `columns` one more, unless that has shown too many values."""
        if name in self.rejected:
            return
        columns[name] = values_in(cells)
        self.rows.setdefault(name, []).append(columns)
        self.values.setdefault(name, set()).update(columns[name])
        if len(self.values[name]) > MOST_CATEGORIES:
            self._reject(name)

    def finish(self) -> None:
        """Take back the columns that are empty, or whose values hardly repeat."""
        for name, rows in list(self.rows.items()):
            filled = sum(bool(columns[name]) for columns in rows)
            if not 0 < 2 * len(self.values[name]) <= filled:
                self._reject(name)

    def _reject(self, name: str) -> None:
        self.rejected.add(name)
        for columns in self.rows.pop(name):
            del columns[name]


def values_in(cells: Sequence[str]) -> list[str]:
    """Return the distinct values in some cells, sorted.

    A cell holds one value, or a list as Python and JSON write it: ['growth', 'optimism'].
    """
    return sorted({" ".join(value.split()) for cell in cells for value in _listed(cell)} - {""})


def _listed(cell: str) -> list[str]:
    try:
        items = ast.literal_eval(cell) if cell.startswith("[") else None
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return [cell]
    return list(map(str, items)) if isinstance(items, list) else [cell]
