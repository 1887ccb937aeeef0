"""Rules from a user's list."""

import csv
import logging
import re
from collections.abc import Sequence
from pathlib import Path

import stylekit
from stylekit.tables import WORKBOOKS, sheets
from stylekit_plugins.antonyms.listed import DELIMITERS
from stylekit_plugins.systems.lexicon.rules import Rules, tokens_of

ARROW = re.compile(r"→|[-=]>| = ")
OLD, NEW = {"word", "words", "phrase", "term", "from", "source"}, {"replacement", "to", "target"}
HEAD_ROWS = 5  # among which a heading may stand
log = logging.getLogger("stylekit")


def read_list(path: Path, encoding: str, source: str, target: str) -> list[tuple[str, str]]:
    """Each line's phrase and its replacement, which is "" for one to delete."""
    rows = {
        number: cells
        for number, row in enumerate(_rows(path, encoding), 1)
        if any(cells := [" ".join(cell.split()) for cell in row])
    }
    rows = _below_heading(path, rows, OLD | {source.lower()}, NEW | {target.lower()})
    if not rows:
        raise stylekit.StylekitError(f"{path} has no words. Put one on each line.")
    for number, cells in rows.items():
        if not cells[0] or any(cells[2:]):
            raise stylekit.StylekitError(
                f"{path}, line {number}: Expected a phrase and perhaps its replacement, as in "
                f"awful,great. It has {cells!r:.80}."
            )
    pairs = [(cells[0], "".join(cells[1:2])) for cells in rows.values()]
    if all(re.fullmatch(r"[-+]?[\d.]+", new) for _, new in pairs):
        log.warning(f"{path}: Its second column is all numbers, and they replace the words.")
    deletions = sum(not new for _, new in pairs)
    log.info(f"{path}: {len(pairs) - deletions:,} replacements and {deletions:,} deletions.")
    return pairs


def _below_heading(
    path: Path, rows: dict[int, list[str]], old: set[str], new: set[str]
) -> dict[int, list[str]]:
    """A heading says which two columns to read, and that what is above it is a title."""
    for line in list(rows)[:HEAD_ROWS]:
        names = [cell.lower() for cell in rows[line]]
        columns = [next((i for i, n in enumerate(names) if n in each), None) for each in (old, new)]
        if columns[0] is not None and columns[1] is not None:
            log.info(f"{path}: The list starts below the heading on line {line}.")
            below = {n: [*row, *[""] * len(names)] for n, row in rows.items() if n > line}
            picked = {n: [row[columns[0]], row[columns[1]]] for n, row in below.items()}
            return {n: row for n, row in picked.items() if row[0]}  # the others only insert
    return rows


def rules_from(pairs: Sequence[tuple[str, str]]) -> Rules:
    """The first line that names a phrase wins. Each serves for any case, unless it is like US."""
    twins = [(old.lower(), new.lower()) for old, new in pairs if not old.isupper()]
    rules: dict[str, str] = {}
    for phrase, replacement in (*pairs, *twins):
        rules.setdefault(" ".join(tokens_of(phrase)), replacement)
    return rules


def _rows(path: Path, encoding: str) -> list[Sequence[str]]:
    if path.suffix.lower() in WORKBOOKS:
        return [row for sheet in sheets(path).values() for row in sheet]
    (lines,) = stylekit.read_aligned([path], encoding, "system.encoding")
    lines = ["" if re.match(r"#( |$)|sep=.$|```", line) else line for line in lines]
    mark = max(DELIMITERS, key=lambda mark: sum(mark in line for line in lines))
    lines = [ARROW.sub(mark, line) + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=mark, skipinitialspace=True, strict=True)
    try:
        return list(reader)
    except csv.Error as error:
        raise stylekit.StylekitError(
            f"{path}, by line {reader.line_num}: A quotation mark is not closed at its cell's end."
        ) from error
