"""Reading JSON, Parquet and workbooks, whose cells have types. Every value is read as text."""

import io
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from stylekit.errors import StylekitError

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
MOST_BYTES = 2 * 10**9  # the greatest size of a file, as for a text file


def json_objects(path: Path, text: str) -> tuple[str, list[tuple[int, Any]]]:
    """Read the rows of a JSON or JSON Lines file.

    The file may be a list of objects, an object that holds one such list, an object with a list for
    each column, or an object on each line.

    Returns:
        The word for a place in the file ("item" or "line"), and each object with its place.
    """
    if text.lstrip().startswith("["):
        return "item", list(enumerate(_parsed(path, text), 1))
    with suppress(StylekitError):
        document = _parsed(path, text)
        if isinstance(document, dict):
            return "item", list(enumerate(_objects_in(document), 1))
    lines = enumerate(io.StringIO(text, newline=""), 1)
    return "line", [(n, _parsed(path, line, n) if line.strip() else {}) for n, line in lines]


def parquet_objects(path: Path) -> list[tuple[int, Any]]:
    """Read a Parquet file's rows as dicts, each with its number from 1."""
    from pyarrow import parquet

    with _reading(path, "Parquet"), parquet.ParquetFile(path) as file:
        return list(enumerate(file.read().to_pylist(), 1))


def sheets(path: Path) -> dict[str, list[list[str]]]:
    """Read a workbook, and return each sheet's rows by name. A formula is read as its result."""
    from python_calamine import CalamineWorkbook

    with _reading(path, "a workbook"), CalamineWorkbook.from_path(path) as book:
        grids = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    return {name: [list(map(as_text, row)) for row in grid] for name, grid in grids.items()}


def flattened(record: dict[str, Any], within: str = "") -> dict[str, Any]:
    """Flatten nested objects, so that {"translation": {"en": x}} gives {"translation.en": x}."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        nested = isinstance(value, dict)
        flat |= flattened(value, f"{within}{key}.") if nested else {within + key: value}
    return flat


def as_text(value: Any) -> str:
    """Convert a typed value to a cell's text. Null and NaN give an empty cell."""
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    if isinstance(value, float):  # a workbook keeps 3 as 3.0
        return str(value).removesuffix(".0")
    if isinstance(value, bytes):
        return value.decode()
    return json.dumps(value) if isinstance(value, bool) else str(value)


def _objects_in(document: dict[str, Any]) -> list[Any]:
    """Find the rows in a JSON file that is a single object."""
    values = list(document.values())
    row_lists = [v for v in values if v and type(v) is list and type(v[0]) is dict]
    if len(row_lists) == 1:
        return row_lists[0]
    # pandas writes each column as an object from row numbers to cells.
    if all(type(column) is dict and all(map(str.isdecimal, column)) for column in values):
        rows = dict.fromkeys(row for column in values for row in column)
        return [{name: column.get(row) for name, column in document.items()} for row in rows]
    if not row_lists and all(
        type(column) is list and len(column) == len(values[0]) for column in values
    ):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return [document]


def _parsed(path: Path, text: str, line: int | None = None) -> Any:
    try:  # numbers stay as they are written
        value = json.loads(text, parse_int=str, parse_float=str)
        json.dumps(value, ensure_ascii=False).encode()  # refuses half of a surrogate pair
    except (ValueError, RecursionError) as error:
        expected = "one JSON object a line" if line else "a JSON list"
        raise StylekitError(
            f"{path}, line {line or getattr(error, 'lineno', 1)}: "
            f"Expected {expected}: {getattr(error, 'msg', error)}."
        ) from error
    return value


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"The limit is {MOST_BYTES / 10**9:g} GB.")
        yield
    except Exception as error:  # each library has errors of its own
        reason = getattr(error, "strerror", None) or error
        raise StylekitError(f"Cannot read {path} as {kind}: {reason}") from error
