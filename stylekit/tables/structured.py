"""Reading JSON and Parquet, whose cells have types. Every value is read as text."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stylekit.data.text import MAX_FILE, TOO_LARGE
from stylekit.errors import StylekitError
from stylekit.tables.lines import check_counts, filled_lines
from stylekit.tables.skipped import log

SPLIT_NAMES = {
    "train": ("train", "training"),
    "dev": ("dev", "development", "val", "valid", "validation", "eval"),
    "test": ("test", "testing"),
}
BATCH_ROWS = 256  # the most that are unpacked at a time, while a Parquet file is measured


def split_named(name: str) -> str | None:
    """Return the split that a name stands for, such as "dev" for "Validation", or None."""
    name = name.strip().lower()
    return next((split for split, names in SPLIT_NAMES.items() if name in names), None)


def json_objects(path: Path, text: str, split: str | None) -> tuple[str, list[tuple[int, Any]]]:
    """Read the rows of a JSON or JSON Lines file.

    The file may be a list of objects, an object that holds one such list, an object with a list for
    each column, an object with rows for each split, or an object on each line.

    Args:
        path: The file, which messages name.
        text: Its text.
        split: The split to read, if the file has rows for each. None reads them all.

    Returns:
        The word for a place in the file, such as "item" or "line", and each object with its place.
    """
    if text.lstrip().startswith("["):
        return "item", list(enumerate(_parsed(path, text), 1))
    document = _as_object(path, text)
    if document is None:
        return "line", [(n, _parsed(path, line, n)) for n, line in filled_lines(text)]
    keys = _split_keys(document)
    unread = [key for key in document if _is_row_list(document[key]) and key not in keys.values()]
    if not keys or (unread and len(keys) == 1):  # one split's name does not say what the rest are
        return "item", list(enumerate(_objects_in(path, document), 1))
    if split is None or len(keys) == 1:
        rows = [row for key in keys.values() for row in _objects_in(path, document[key])]
        unit = "item"
    elif split in keys:
        rows = _objects_in(path, document[keys[split]])
        unit = f"{keys[split]} item"
    else:
        raise StylekitError(f"{path} has no {split} rows, only: {', '.join(keys.values())}.")
    if unread and split in (None, "train"):
        log.warning(f"{path}: the rows under {', '.join(map(repr, unread))} are not read.")
    return unit, list(enumerate(rows, 1))


def json_splits(path: Path, text: str) -> list[str]:
    """Return which of train, dev and test a JSON file has rows for, if it has several splits."""
    keys = _split_keys(_as_object(path, text) or {})
    return list(keys) if len(keys) > 1 else []


def parquet_objects(path: Path) -> list[tuple[int, Any]]:
    """Read a Parquet file's rows as dicts, each with its number from 1."""
    from pyarrow import parquet

    with reading(path, "Parquet"), parquet.ParquetFile(path) as file:
        _check_unpacked_size(path, file)
        return list(enumerate(file.read().to_pylist(), 1))


def _check_unpacked_size(path: Path, file: Any) -> None:
    """Refuse a `ParquetFile` that is past a limit, without holding it all in memory."""
    groups = [file.metadata.row_group(n) for n in range(file.num_row_groups)]
    chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
    check_counts(path, file.metadata.num_rows, sum(chunk.num_values for chunk in chunks))
    if sum(group.total_byte_size for group in groups) > MAX_FILE:
        raise ValueError(TOO_LARGE)
    # That size counts a repeated text once, so the rows must be unpacked to be measured. A group's
    # size bounds each of its values, and thus says how many rows can safely be unpacked together.
    size = 0
    for number, group in enumerate(groups):
        rows = min(BATCH_ROWS, MAX_FILE // max(1, group.total_byte_size))
        for batch in file.iter_batches(rows, row_groups=[number], use_threads=False):
            size += batch.nbytes + sum(map(_repeated_bytes, batch.columns))
            if size > MAX_FILE:
                raise ValueError(TOO_LARGE)


def _repeated_bytes(column: Any) -> int:
    """Return what a categorical column gains when each row gets its own copy of its value."""
    if not hasattr(column, "dictionary"):
        return 0
    return column.dictionary_decode().nbytes - column.nbytes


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


def _as_object(path: Path, text: str) -> dict[str, Any] | None:
    """Parse a file that is a single JSON object. One with an object on each line gives None."""
    try:
        document = _parsed(path, text)
    except StylekitError:
        _, first_line = next(filled_lines(text))
        if first_line.rstrip().endswith(("{", "[", ",")):  # its object goes on to further lines
            raise
        return None
    return document if isinstance(document, dict) else None


def _split_keys(document: dict[str, Any]) -> dict[str, str]:
    """Return the key of each split's rows, by the split's usual name: {"dev": "validation"}."""
    keys: dict[str, str] = {}
    for split in SPLIT_NAMES:
        for key, value in document.items():
            columns = value.values() if isinstance(value, dict) else ()
            has_rows = _is_row_list(value) or any(map(_is_column, columns))
            if split_named(key) == split and has_rows:
                keys.setdefault(split, key)
    return keys


def _is_column(value: Any) -> bool:
    """Say whether a value is a list of cells, or pandas' object from row numbers to cells."""
    is_numbered = isinstance(value, dict) and bool(value) and all(map(str.isdecimal, value))
    return is_numbered or isinstance(value, list)


def _is_row_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _objects_in(path: Path, document: dict[str, Any] | list[Any]) -> list[Any]:
    """Find the rows in a JSON list or object."""
    if isinstance(document, list):
        return document
    values = list(document.values())
    row_lists = [key for key, value in document.items() if _is_row_list(value)]
    if len(row_lists) == 1:
        return document[row_lists[0]]
    if row_lists:
        raise StylekitError(
            f"{path} has several lists of rows: {', '.join(row_lists[:10])}. "
            "Keep one, or call them train, dev and test."
        )
    # pandas writes each column as an object from row numbers to cells.
    if all(type(column) is dict and all(map(str.isdecimal, column)) for column in values):
        rows = dict.fromkeys(row for column in values for row in column)
        return [{name: column.get(row) for name, column in document.items()} for row in rows]
    if all(type(column) is list and len(column) == len(values[0]) for column in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return [document]


def _parsed(path: Path, text: str, line: int | None = None) -> Any:
    try:  # numbers stay as they are written
        value = json.loads(text, parse_int=str, parse_float=str)
        json.dumps(value, ensure_ascii=False).encode()  # refuses half of a surrogate pair
    except (ValueError, RecursionError) as error:
        expected = "one JSON object a line" if line else "a JSON list or object"
        raise StylekitError(
            f"{path}, line {line or getattr(error, 'lineno', 1)}: "
            f"Expected {expected}: {getattr(error, 'msg', error)}."
        ) from error
    return value


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Refuse a file that is too large, and report any error in reading it as this kind of file."""
    try:
        if path.stat().st_size > MAX_FILE:
            raise ValueError(TOO_LARGE)
        yield
    except StylekitError:
        raise
    except Exception as error:  # each library has errors of its own
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise StylekitError(f"Cannot read {path} as {kind}: {reason}") from error
