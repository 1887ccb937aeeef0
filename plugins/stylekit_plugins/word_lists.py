"""Reading a user's list of words: the antonyms of `transfer`, or the rules of `lexicon`.

A line has a word or a phrase, and perhaps its partner. The list is a text file or a workbook.
"""

import csv
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import stylekit
from stylekit.tables import WORKBOOKS, Skipped, sheets

DELIMITERS = "\t;|,"  # of two that are on as many lines, the one that is rarer within a phrase
FULL_WIDTH = {";": "；", ",": "，"}
ARROW = re.compile(r"(?<=[^\s,;|]) ?(?:→|--?>|==?>| = )")
NO_ENTRY = re.compile(r"\s*#+(\s|$)|sep=.$|```|[\s|:-]+$")  # a comment, or Excel's or Markdown's
NUMBER = re.compile(r"[-+]?\d[\d.,]*%?")

# A heading names the column of phrases, and then that of their partners.
PHRASE_NAMES = {"word", "phrase", "term", "source"}
PARTNER_NAMES = {"replacement", "substitute", "antonym", "opposite", "target"}
# These are also words that a list may hold, as in old,new.
EVERYDAY_PHRASE_NAMES = {
    *("old", "from", "before", "original", "find", "search", "input", "wrong"),
}
EVERYDAY_PARTNER_NAMES = {
    *("new", "to", "after", "rewrite", "replace", "with", "output", "correct"),
    *("suggestion", "alternative", "synonym"),
}
HEADING_WITHIN = 5  # rows
AS_HEADING = "a heading. If it is an entry, put the heading word,replacement above it."
AS_ENTRY = "an entry. If it is a heading or a title, delete it."

Rows = dict[int, list[str]]  # each row's cells, by its line
log = logging.getLogger("stylekit")


class Entry(NamedTuple):
    """One line of a list."""

    line: int
    phrase: str
    partner: str  # "" if the phrase stands alone


def read_entries(
    path: Path, encoding: str, option: str, styles: Sequence[str], by_spaces: bool = False
) -> list[Entry]:
    """Read a word list. A first line that may be either a heading or an entry gets a warning.

    Args:
        path: A text file, or a workbook, whose visible sheets are read one after another.
        encoding: The encoding of a text file.
        option: The key that sets the encoding, which an error names.
        styles: The styles' names, which may head the columns. The earlier style has the phrases.
        by_spaces: Whether a space may part a pair, in a file where most lines have no delimiter.
    """
    skipped = Skipped(path)
    if path.suffix.lower() in WORKBOOKS:
        skipped.unit = "row"
        tables = [dict(enumerate(sheet, 1)) for sheet in sheets(path).values()]
    else:
        (lines,) = stylekit.read_aligned([path], encoding, option)
        tables = [_split_lines(lines, skipped, by_spaces)]
    entries = []
    for table in tables:
        rows = {
            line: [" ".join(cell.split()) for cell in cells]
            for line, cells in table.items()
            if "".join(cells).strip()
        }
        if rows:
            entries += _entries(rows, styles, skipped)
    skipped.show()
    return entries


def _split_lines(lines: Sequence[str], skipped: Skipped, by_spaces: bool) -> Rows:
    """Cut a text file's lines into cells, at arrows and at the delimiter that most lines have."""
    lines = ["" if NO_ENTRY.match(line) else line for line in lines]
    plain = [line for line in lines if line and not _has_arrow(line)]
    counts = {
        mark: sum(mark in line or FULL_WIDTH.get(mark, mark) in line for line in plain)
        for mark in DELIMITERS
    }
    delimiter = max(counts, key=counts.__getitem__)
    undivided = len(plain) - counts[delimiter]
    if by_spaces and 2 * undivided > sum(map(bool, lines)):
        return {number: _between_spaces(line) for number, line in enumerate(lines, 1)}

    def as_csv(line: str) -> str:
        # Where most lines are parted by the delimiter, an arrow beside one is part of a phrase.
        is_delimited = delimiter in line and 2 * counts[delimiter] >= sum(map(bool, lines))
        if _has_arrow(line) and not is_delimited:
            return delimiter.join(f'"{cell}"' for cell in ARROW.split(line)) + "\n"
        if delimiter not in line and '"' not in line:
            line = line.replace(FULL_WIDTH.get(delimiter, delimiter), delimiter)
        return line + "\n"

    rows = {}
    start = 1  # the line that the next row starts on, since a quoted cell may have several
    reader = csv.reader(map(as_csv, lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            rows[start] = cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise skipped.error(start, "A quotation mark is not closed at its cell's end.") from error
    return rows


def _has_arrow(line: str) -> bool:
    return '"' not in line and ARROW.search(line) is not None


def _between_spaces(line: str) -> list[str]:
    """Split a line of two words. Three are a title, or phrases that cannot be told apart."""
    words = [word for word in line.split() if not NUMBER.fullmatch(word)]
    return words if len(words) == 2 else [" ".join(words)]


def _entries(rows: Rows, styles: Sequence[str], skipped: Skipped) -> list[Entry]:
    """Find the two columns of a file or a sheet, by its heading if it has one, and read them."""
    width = max(2, *map(len, rows.values()))
    rows = {line: cells + [""] * (width - len(cells)) for line, cells in rows.items()}
    for line, heading in list(rows.items())[:HEADING_WITHIN]:
        columns = _named(heading, PHRASE_NAMES, PARTNER_NAMES)
        if columns:
            for above in (number for number in rows if number < line):
                skipped.add(above, "above the heading")
            below = {n: cells for n, cells in rows.items() if n > line and cells != heading}
            return _in_columns(below, columns, heading, skipped)
    return _with_doubtful_heading(rows, styles, skipped)


def _with_doubtful_heading(rows: Rows, styles: Sequence[str], skipped: Skipped) -> list[Entry]:
    """Read rows whose heading, if they have one, could also be an entry. Say how it is read."""
    top = min(rows)
    if _name("".join(rows[top])) in PHRASE_NAMES:  # it heads a single column
        _warn(skipped, top, rows.pop(top), AS_HEADING)
    first = next((line for line in rows if _is_wide(rows[line])), None)
    alone = [
        Entry(line, "".join(rows.pop(line)), "")
        for line in list(rows)
        if first is None or line < first
    ]
    if first is None:
        return alone
    cells = rows[first]
    columns = _style_columns(cells, styles) or _named(
        cells, PHRASE_NAMES | EVERYDAY_PHRASE_NAMES, PARTNER_NAMES | EVERYDAY_PARTNER_NAMES
    )
    if columns:
        _warn(skipped, first, rows.pop(first), AS_HEADING)
    elif _may_be_heading(first, rows):
        _warn(skipped, first, cells, AS_ENTRY)
    return alone + _in_columns(rows, columns or _text_columns(rows, skipped), cells, skipped)


def _in_columns(
    rows: Rows, columns: tuple[int, int], first: Sequence[str], skipped: Skipped
) -> list[Entry]:
    """Read the phrases and their partners. The `first` row shows how many columns there are."""
    last = max(*columns, *(index for index, cell in enumerate(first) if cell))
    entries = []
    for line, cells in rows.items():
        if any(cell and not NUMBER.fullmatch(cell) for cell in cells[last + 1 :]):
            raise skipped.error(
                line,
                f"Expected a phrase and perhaps its partner, as in awful,great, not "
                f"{[*filter(None, cells)]!r:.80}. Put a phrase with a comma in double quotes, or "
                "name the columns in a heading, such as word,replacement,note.",
            )
        phrase, partner = (cells[column] for column in columns)
        if phrase:
            entries.append(Entry(line, phrase, partner))
        else:
            skipped.add(line, "with no phrase")
    return entries


def _text_columns(rows: Rows, skipped: Skipped) -> tuple[int, int]:
    """Choose the first two columns that are not empty, passing over any of ranks or scores."""
    wide = [cells for cells in rows.values() if _is_wide(cells)]
    filled = {n: column for n, column in enumerate(zip(*wide, strict=True)) if any(column)}
    worded = [n for n in filled if not all(map(NUMBER.fullmatch, filter(None, filled[n])))]
    if len(worded) > 2:
        log.warning(f"{skipped.file} has a third column of words. Only the first two are read.")
    chosen = worded if len(worded) > 1 else list(filled)
    return chosen[0], chosen[1]


def _named(cells: Sequence[str], phrases: set[str], partners: set[str]) -> tuple[int, int] | None:
    """Return the columns that a heading gives to the phrases and the partners, if it names both."""
    names = list(map(_name, cells))
    phrase = next((n for n, name in enumerate(names) if name in phrases), None)
    partner = next((n for n, name in enumerate(names) if name in partners), None)
    return None if phrase is None or partner is None else (phrase, partner)


def _style_columns(cells: Sequence[str], styles: Sequence[str]) -> tuple[int, int] | None:
    names = list(map(_name, cells))
    columns = [names.index(name) for name in map(_name, styles) if name in names]
    return (columns[0], columns[1]) if len(set(columns)) > 1 else None


def _may_be_heading(line: int, rows: Rows) -> bool:
    """Say whether a row has a word that headings use, or is the only one with capitals."""
    words = {_name(word) for cell in rows[line] for word in re.findall(r"[^\W\d_]+", cell)}
    capitalised = [n for n, cells in rows.items() if any(cell[:1].isupper() for cell in cells)]
    stands_out = capitalised == [line] and len(rows) > 1
    return stands_out or not words.isdisjoint(PHRASE_NAMES | PARTNER_NAMES)


def _is_wide(cells: Sequence[str]) -> bool:
    return sum(map(bool, cells)) > 1


def _name(cell: str) -> str:
    """Normalise a heading's cell, so that "Words:" is "word"."""
    return cell.casefold().strip("#*: ").removesuffix("s")


def _warn(skipped: Skipped, line: int, cells: Sequence[str], reading: str) -> None:
    text = ",".join(filter(None, cells))
    log.warning(f"{skipped.file}, {skipped.unit} {line}: {text!r:.60} is read as {reading}")
