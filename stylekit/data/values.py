"""Turning the values that a program passes, such as lists or pandas columns, into sentences."""

from collections.abc import Iterable, Mapping
from collections.abc import Set as AbstractSet
from typing import Any

import numpy as np

from stylekit.data.text import MAX_LINE, too_long
from stylekit.errors import StylekitError

MISSING = ("None", "nan", "<NA>", "NaT")  # how Python, NumPy and pandas print an empty cell


def sentences_in(values: Any, name: str, *, allow_missing: bool = False) -> list[str]:
    """Return the strings of a list, a generator, an array, a Series or a table with one column.

    Args:
        values: What the caller passed.
        name: The name of the argument, for messages.
        allow_missing: Whether None and NaN are read as "". By default they are refused, since
            pandas also gives NaN for a text such as "None" or "N/A".
    """
    sentences = []
    for index, row in enumerate(_items(values, name)):
        cells = row if isinstance(row, list | tuple) else [row]
        if len(cells) != 1:
            raise StylekitError(
                f"{name} must have one column, and {name}[{index}] has {len(cells)}. Choose one."
            )
        sentences.append(_text(cells[0], f"{name}[{index}]", allow_missing))
    return sentences


def lines_in(values: Any, name: str, *, allow_missing: bool = False) -> list[str]:
    """Return the sentences of `sentences_in`, with each put on one line."""
    return [_one_line(text) for text in sentences_in(values, name, allow_missing=allow_missing)]


def references_in(values: Any, name: str) -> list[list[str]]:
    """Return each row's references, where a row is a string or several. An empty cell is none."""
    references = []
    for index, row in enumerate(_items(values, name)):
        is_one_cell = isinstance(row, str) or not isinstance(row, Iterable)
        if is_one_cell:
            lines = [_one_line(_text(row, f"{name}[{index}]", allow_missing=True))]
        else:
            lines = lines_in(row, f"{name}[{index}]", allow_missing=True)
        references.append([line for line in lines if line])
    return references


def _items(values: Any, name: str) -> list[Any]:
    """Return the items of a collection, or the rows of a table, in order."""
    if hasattr(values, "__array__"):  # iterating over a DataFrame would give its headings
        values = np.asarray(values, dtype=object).tolist()
    if isinstance(values, str):
        raise StylekitError(f"{name} must be a list of sentences. Put the one in [brackets].")
    if isinstance(values, bytes | Mapping | AbstractSet) or not isinstance(values, Iterable):
        raise StylekitError(f"{name} must be a list of strings, not a {type(values).__name__}.")
    return list(values)


def _text(cell: Any, place: str, allow_missing: bool) -> str:
    if isinstance(cell, str):
        if len(cell) > MAX_LINE:
            raise StylekitError(f"{place}: {too_long()}")
        return cell
    if str(cell) not in MISSING:
        raise StylekitError(f"{place} must be a string, not {cell!r:.60}.")
    if not allow_missing:
        raise StylekitError(
            f'{place} must be a string, not {cell}. If the cell is meant to be empty, give "".'
        )
    return ""


def _one_line(text: str) -> str:
    if not text:
        return text  # a failed rewrite is an empty string that carries its reason
    parts = (part.strip() for part in text.splitlines())
    return " ".join(filter(None, parts))
