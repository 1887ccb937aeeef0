"""The named cells of CSV, TSV and JSON Lines files, as people and programs save them."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import stylekit
from stylekit_plugins.datasets.splits import ENCODING, Skipped, log

Row = tuple[int, dict[str, list[str]]]  # a line number, and the texts under each column's name
DELIMITERS = "\t,;|"
HEADER_WITHIN = 50  # rows
QUOTED_CELL = re.compile(r'(?<![^\t\r\n])"((?:[^"]|"")*+)"(?![^\t\r\n])')
WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods", ".numbers"}


@dataclass(frozen=True)
class RowReader:
    required: Sequence[str]
    optional: Sequence[str]
    encoding: str
    delimiter: str | None
    quoted: bool | None

    def rows(self, path: Path, skipped: Skipped) -> Iterator[Row]:
        if path.suffix.lower() in WORKBOOKS:
            raise stylekit.StylekitError(f"{path} is a workbook. Save the sheet as CSV UTF-8.")
        text = stylekit.read_text(path, self.encoding, ENCODING)
        if not text.strip():
            raise stylekit.StylekitError(f"{path} is empty.")
        is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json")
        for line, row in (self._json if is_json else self._delimited)(path, text, skipped):
            if any(len(cell) > stylekit.MAX_LINE for cells in row.values() for cell in cells):
                raise _error(path, line, f"A text is over {stylekit.MAX_LINE:,} characters long.")
            yield line, {name: list(map(_one_line, cells)) for name, cells in row.items()}

    def _delimited(self, path: Path, text: str, skipped: Skipped) -> Iterator[Row]:
        delimiter, header_line, header = self._header(path, text)
        columns = self._columns(header, path, header_line)
        unnamed = []
        width = max(index for index, name in enumerate(header, 1) if name.strip())
        for line, cells in self._records(path, text, delimiter, strict_from=header_line):
            if line <= header_line:
                if line < header_line:
                    skipped.add(line, "above the header")
            elif cells == header:
                skipped.add(line, "repeating the header")
            elif len(cells) > len(header) and any(map(str.strip, cells[width:])):
                raise _error(
                    path,
                    line,
                    f"The row has {len(cells)} cells, and the header {len(header)}. "
                    f"Put a text that contains {delimiter!r} in double quotes.",
                )
            else:
                if any(map(str.strip, cells[width:])):
                    unnamed.append(line)
                yield line, {name: cells[index : index + 1] for name, index in columns.items()}
        if unnamed:
            log.warning(
                f"{path}: {len(unnamed)} of the rows, from line {unnamed[0]}, have text past the "
                f"last named column. If a {delimiter!r} has cut a text, put it in double quotes."
            )
        wrapped = any(re.search('""|\n', cell) for cell in QUOTED_CELL.findall(text))
        if delimiter == "\t" and self.quoted is None and wrapped and not _uses_quotes(text):
            log.warning(
                f"{path}: quotes are read as text, though some seem to wrap a cell. "
                "Set dataset.quoted to true or false to say which is meant."
            )

    def _header(self, path: Path, text: str) -> tuple[str, int, list[str]]:
        """The first row that names every required column, and the delimiter that makes it so."""
        rows = []
        for delimiter in self.delimiter or DELIMITERS:
            with suppress(stylekit.StylekitError):  # the wrong delimiter may make one vast cell
                records = self._records(path, text[: 1 << 20], delimiter, strict_from=None)
                for line, cells in itertools.islice(records, HEADER_WITHIN):
                    found = set(map(_plain, cells)) & set(map(_plain, self.required))
                    rows.append((-len(found), line, -len(cells), delimiter, cells))
        if not rows:
            raise _error(path, 1, f"The line is over {stylekit.MAX_LINE:,} characters long.")
        _, line, _, delimiter, cells = min(rows)
        return delimiter, line, cells

    def _records(
        self, path: Path, text: str, delimiter: str, strict_from: int | None
    ) -> Iterator[tuple[int, list[str]]]:
        """Each record with its first line. Quotes are checked from the line `strict_from` on."""
        quoted = (delimiter != "\t" or _uses_quotes(text)) if self.quoted is None else self.quoted
        lines, line = io.StringIO(text, newline=""), 1
        # A title above the header may use quotes freely, so it has a lenient reader of its own.
        for strict in (False, True):
            reader = csv.reader(
                lines,
                delimiter=delimiter,
                quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
                skipinitialspace=True,
                strict=strict,
            )
            first = line
            try:
                while (strict or line != strict_from) and (cells := next(reader, None)) is not None:
                    yield line, cells
                    line = first + reader.line_num
            except csv.Error as error:
                problem = (
                    f"A cell is over {stylekit.MAX_LINE:,} characters, or a quote is not closed."
                    if "field limit" in str(error)
                    else "A cell that opens with a quote must close with one, and double those "
                    "inside it. If quotes are just text in this file, set dataset.quoted = false."
                )
                raise _error(path, line, problem) from error

    def _json(self, path: Path, text: str, skipped: Skipped) -> Iterator[Row]:
        keys: dict[str, None] = {}
        for line, content in enumerate(io.StringIO(text, newline=""), 1):
            if not content.strip():
                yield line, {}
                continue
            try:  # numbers stay as they are written
                record = json.loads(content, parse_int=str, parse_float=str, parse_constant=str)
                content = json.dumps(record, ensure_ascii=False)
                content.encode()  # refuses half of a surrogate pair
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", error)
                raise _error(path, line, f"Expected one JSON object a line: {reason}.") from error
            if not isinstance(record, dict):
                raise _error(path, line, "Expected one JSON object a line.")
            keys |= dict.fromkeys(record)
            values, row = list(record.values()), {}
            for name, index in self._columns(list(record), path, line, whole=False).items():
                cells = values[index] if isinstance(values[index], list) else [values[index]]
                if any(isinstance(cell, dict | list) for cell in cells):
                    raise _error(path, line, f"{name!r} must be a text, or a list of texts.")
                row[name] = [
                    json.dumps(cell) if isinstance(cell, bool) else cell or "" for cell in cells
                ]
            yield line, row
        self._columns(list({_plain(key): key for key in keys}.values()), path, 1)

    def _columns(
        self, header: Sequence[str], path: Path, line: int, whole: bool = True
    ) -> dict[str, int]:
        """Where each column is. An exact name wins over one in another case or spacing."""
        columns = {}
        for name in (*self.required, *self.optional):
            found = [index for index, cell in enumerate(header) if cell == name]
            found = found or [i for i, cell in enumerate(header) if _plain(cell) == _plain(name)]
            if len(found) > 1:
                raise _error(path, line, f"{len(found)} columns are called {name!r}.")
            if found:
                columns[name] = found[0]
            elif whole and name in self.required:
                names = [cell.strip()[:60] for cell in header[:30] if cell.strip()]
                message = f"There is no column {name!r}. {stylekit.choices(name, names)}"
                raise _error(path, line, message)
        return columns


def _uses_quotes(text: str) -> bool:
    """Whether a TSV file's quotes wrap its cells, as a spreadsheet's do, or are part of the text.

    They wrap if they stand only around whole cells, and either those cells need them or the file
    quotes everything.
    """
    cells = QUOTED_CELL.findall(text)
    if '"' in QUOTED_CELL.sub("", text) or any("\t" in cell and "\n" in cell for cell in cells):
        return False
    return text.lstrip().startswith('"') or all(re.search('^$|[",;\t\r\n]', cell) for cell in cells)


def _plain(name: str) -> str:
    return " ".join(name.casefold().split())


def _one_line(cell: str) -> str:
    """A line break within a cell becomes a space."""
    return " ".join(filter(None, (part.strip() for part in cell.replace("\r", "\n").split("\n"))))


def _error(path: Path, line: int, message: str) -> stylekit.StylekitError:
    return stylekit.StylekitError(f"{path}, line {line}: {message}")
