"""A table's other columns: controls, and those that scores are broken down by."""

import ast
from collections.abc import Sequence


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
