"""The named cells of a table, whatever kind of file holds it."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from stylekit.data.errors import MissingHeader
from stylekit.data.text import MAX_LINE, OPENERS, read_text
from stylekit.errors import StylekitError, choices
from stylekit.tables import delimited, structured, workbooks
from stylekit.tables.delimited import Record
from stylekit.tables.lines import check_text_size
from stylekit.tables.skipped import Skipped, log

Row = tuple[int, dict[str, list[str]]]  # its place, and the texts under each column's name
DELIMITERS = "\t|;,"  # of two that fit, the one that is rarer within a text
HEADER_WITHIN = 50  # rows


@dataclass(frozen=True)
class RowReader:
    """Reads the named columns of a CSV, TSV, JSON, Parquet or Excel file."""

    required: Sequence[str]  # the columns that every file must have
    optional: Sequence[str] = ()  # the columns to read if they are there
    encoding: str = "utf-8"  # of a text file
    delimiter: str | None = None  # between cells. None tries the usual ones
    quoted: bool | None = None  # whether double quotes wrap cells. None judges by the file
    header: bool = True  # without one, a column's name is its number, from 1
    sheet: str | None = None  # of a workbook. None takes the first visible one with the columns
    one_will_do: bool = False  # whether a file may lack all but one of the required columns
    others: bool = False  # whether a row also holds every column that was not asked for
    encoding_option: str = "dataset.encoding"  # how a user can name an encoding, for messages
    extras: bool = False  # as `others`, but a cell or a column that cannot be read is passed over
    split: str | None = None  # of a JSON file with rows for each split. None reads them all

    def splits_in(self, path: Path) -> list[str]:
        """Return which of train, dev and test a file keeps apart, as only a JSON file can."""
        if _kind(path) != ".json":
            return []
        return structured.json_splits(path, self._text(path))

    def rows(self, path: Path, skipped: Skipped) -> Iterator[Row]:
        """Yield each row with its place in the file.

        Empty rows are passed over. Any others that are left out are counted in `skipped`.
        """
        for place, row in self._rows(path, skipped):
            readable = {}
            for name, cells in row.items():
                if all(len(cell) <= MAX_LINE for cell in cells):
                    readable[name] = list(map(_one_line, cells))
                elif self._is_needed(name):
                    raise skipped.error(place, f"A text is over {MAX_LINE:,} characters long.")
            yield place, readable

    def _is_needed(self, name: str) -> bool:
        return self.others or name in self.required or name in self.optional

    def _rows(self, path: Path, skipped: Skipped) -> Iterator[Row]:
        kind = _kind(path)
        if kind == ".numbers":
            raise StylekitError(f"{path} is a Numbers file. Export it as CSV or Excel.")
        if kind in workbooks.WORKBOOKS:
            skipped.unit = "row"
            return self._workbook(path, skipped)
        if kind in (".parquet", ".pq"):
            skipped.unit = "row"
            return self._objects(structured.parquet_objects(path), skipped)
        text = self._text(path)
        if kind in (".jsonl", ".ndjson", ".json"):
            skipped.unit, objects = structured.json_objects(path, text, self.split)
            return self._objects(objects, skipped)
        return self._delimited(path, text, skipped)

    def _text(self, path: Path) -> str:
        text = read_text(path, self.encoding, self.encoding_option)
        if not text.strip():
            raise StylekitError(f"{path} is empty.")
        check_text_size(path, text, self.delimiter or DELIMITERS)
        return text

    def _delimited(self, path: Path, text: str, skipped: Skipped) -> Iterator[Row]:
        starts: dict[str, list[Record]] = {}
        for mark in self.delimiter or DELIMITERS:
            with suppress(StylekitError):  # the wrong delimiter may make one vast cell
                every = delimited.records(path, text, mark, self.quoted)
                for record in itertools.islice(every, HEADER_WITHIN):
                    starts.setdefault(mark, []).append(record)
        if not starts:
            raise skipped.error(1, f"The line is over {MAX_LINE:,} characters long.")
        delimiter = self._best(starts)[0]
        header = self._header(starts[delimiter])
        above = [record for record in starts[delimiter] if record[0] < header[0]]
        table = delimited.records(path, text, delimiter, self.quoted, start=header[0])
        body = [record for record in table if record[0] > header[0]]
        rows = list(self._under(header, [*above, *body], skipped))
        delimited.check_widths(path, text, delimiter, header, body)
        if delimiter == "\t" and self.quoted is None:
            delimited.warn_of_wrapping_quotes(path, text)
        return iter(rows)

    def _workbook(self, path: Path, skipped: Skipped) -> Iterator[Row]:
        sheets = workbooks.sheets(path, hidden=self.sheet is not None)
        if self.sheet is not None and self.sheet not in sheets:
            advice = choices(self.sheet, sheets)
            raise StylekitError(f"{path} has no sheet {self.sheet!r}. {advice}")
        filled = {}
        for name in sheets if self.sheet is None else [self.sheet]:
            records = [(n, row) for n, row in enumerate(sheets[name], 1) if "".join(row).strip()]
            if records:
                filled[name] = records
        if not filled:
            raise StylekitError(f"{path} is empty.")
        first, *others = self._best({name: rows[:HEADER_WITHIN] for name, rows in filled.items()})
        if others:
            log.warning(
                f"{path}: the sheet {first!r} is read, and not {', '.join(map(repr, others))}. "
                "dataset.sheet chooses one."
            )
        return self._under(self._header(filled[first][:HEADER_WITHIN]), filled[first], skipped)

    def _best(self, readings: dict[str, list[Record]]) -> list[str]:
        """The delimiters, or the sheets, that give most of the columns."""
        if not self.header:  # those that cut most rows alike
            even = {key: _evenness(records) for key, records in readings.items()}
            return [key for key in readings if even[key] == max(even.values())]
        headers = {key: self._header(records) for key, records in readings.items()}
        found = {key: self._found(names) for key, (_, names) in headers.items()}
        best = [key for key in readings if found[key] == max(found.values())]
        # Failing that, the first and widest row is the one to offer names from.
        return best if found[best[0]] else [min(best, key=lambda key: -len(headers[key][1]))]

    def _header(self, records: Sequence[Record]) -> Record:
        """The first row that names most of the columns, or else numbers for the usual row's."""
        if self.header:
            return max(records, key=lambda record: self._found(record[1]))
        named = max(map(int, self.optional), default=0)  # few rows may have further references
        return 0, [str(n + 1) for n in range(max(_usual_width(records), named))]

    def _found(self, names: Iterable[str]) -> int:
        return len(set(map(_plain, names)) & set(map(_plain, (*self.required, *self.optional))))

    def _under(self, header: Record, records: Iterable[Record], skipped: Skipped) -> Iterator[Row]:
        header_line, names = header
        try:
            columns = self._columns(names, skipped, header_line or 1)
        except StylekitError as error:
            if self._found(names) or not self.header or self.others:
                raise
            advice = "For a file with no header, set dataset.header = false."
            raise MissingHeader(str(error), advice) from None
        # Headings that are merged over two rows come again in the second, beside any subheadings.
        needed = [columns[name] for name in self.required if name in columns]

        def is_header(cells: Sequence[str]) -> bool:
            same = [cells[index : index + 1] == names[index : index + 1] for index in needed]
            return cells == names or (len(same) > 1 and all(same))

        for line, cells in records:
            if line < header_line:
                skipped.add(line, "above the header")
            elif line > header_line > 0 and is_header(cells):
                skipped.add(line, "repeating the header")
            elif line > header_line:
                yield line, {name: cells[index : index + 1] for name, index in columns.items()}

    def _objects(self, objects: Iterable[tuple[int, Any]], skipped: Skipped) -> Iterator[Row]:
        flat = []
        for place, record in objects:
            if not isinstance(record, dict):
                raise skipped.error(place, 'Expected an object, such as {"plain": "Hi."}.')
            flat.append((place, structured.flattened(record)))
        keys = {_plain(key): key for _, record in flat for key in record}
        # A nested key goes by its last part too, if nothing else in the file is called that.
        ends = Counter(key.rpartition(".")[2] for key in keys)
        wanted = set(map(_plain, (*self.required, *self.optional)))
        for key in keys.keys() - wanted:
            if "." in key and ends[end := key.rpartition(".")[2]] == 1:
                keys[key] = end if end in wanted else keys[key]
        self._columns(list(keys.values()), skipped, 1)
        for place, record in flat:
            names = [keys[_plain(key)] if "." in key else key for key in record]
            values, row = list(record.values()), {}
            for name, index in self._columns(names, skipped, place, whole=False).items():
                cells = values[index] if isinstance(values[index], list) else [values[index]]
                problem = ""
                if any(isinstance(cell, dict | list | tuple) for cell in cells):
                    problem = "must be a text, or a list of texts"
                else:
                    try:
                        row[name] = list(map(structured.as_text, cells))
                    except UnicodeError:
                        problem = "is not UTF-8 text"
                if problem and self._is_needed(name):
                    raise skipped.error(place, f"{name!r} {problem}.")
            yield place, row

    def _columns(
        self, header: Sequence[str], skipped: Skipped, place: int, whole: bool = True
    ) -> dict[str, int]:
        """Where each column is. An exact name wins over one in another case or spacing."""
        columns = {}
        for name in (*self.required, *self.optional):
            found = [index for index, cell in enumerate(header) if cell == name]
            found = found or [i for i, cell in enumerate(header) if _plain(cell) == _plain(name)]
            if len(found) > 1:
                raise skipped.error(place, f"{len(found)} columns are called {name!r}.")
            if found:
                columns[name] = found[0]
            elif whole and name in self.required and not self._may_lack(name, header):
                names = [cell.strip()[:60] for cell in header[:30] if cell.strip()]
                message = f"There is no column {name!r}. {choices(name, names)}"
                raise skipped.error(place, message)
        for index, name in enumerate(map(str.strip, header)) if self.others or self.extras else ():
            if name and index not in columns.values():
                if name in columns and self.others:
                    raise skipped.error(place, f"Two columns are called {name!r}.")
                columns.setdefault(name, index)
        return columns

    def _may_lack(self, name: str, header: Sequence[str]) -> bool:
        """Not if the header seems to have it, misspelt."""
        others = set(map(_plain, header)) - set(map(_plain, (*self.required, *self.optional)))
        misspelt = self.header and get_close_matches(_plain(name), others)
        return self.one_will_do and bool(self._found(header)) and not misspelt


def _kind(path: Path) -> str:
    """Return the ending that says what a file holds, such as ".csv" for pairs.CSV.gz."""
    return Path(path.stem if path.suffix.lower() in OPENERS else path).suffix.lower()


def _usual_width(records: Sequence[Record]) -> int:
    widths = Counter(len(cells) for _, cells in records)
    return min(widths, key=lambda width: (-widths[width], width), default=1)


def _evenness(records: Sequence[Record]) -> int:
    usual = _usual_width(records)
    return sum(len(cells) == usual > 1 for _, cells in records)


def _plain(name: str) -> str:
    return " ".join(name.casefold().split())


def _one_line(cell: str) -> str:
    """A line break within a cell becomes a space."""
    return " ".join(filter(None, (part.strip() for part in cell.replace("\r", "\n").split("\n"))))
