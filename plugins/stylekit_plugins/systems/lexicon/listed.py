"""Rules from a user's list."""

import csv
import logging
import re
from collections.abc import Sequence
from pathlib import Path

import stylekit
from stylekit_plugins.systems.lexicon.rules import Rules, tokens_of
from stylekit_plugins.word_lists import count_delimiters, is_workbook, workbook_rows

ARROW = re.compile(r"→|[-=]>| = ")
PHRASE_HEADINGS = {"word", "words", "phrase", "term", "from", "source"}
REPLACEMENT_HEADINGS = {"replacement", "to", "target"}
HEAD_ROWS = 5  # among which a heading may stand
log = logging.getLogger("stylekit")


def read_list(path: Path, encoding: str, source: str, target: str) -> list[tuple[str, str]]:
    """Read a word list, and return each phrase with its replacement, which is "" for a deletion.

    Args:
        path: A text file or a spreadsheet.
        encoding: The encoding of a text file.
        source: The name of the source style, which may head the column of phrases.
        target: The name of the target style, which may head the column of replacements.
    """
    rows = {}
    for number, row in enumerate(_rows(path, encoding), 1):
        cells = [" ".join(cell.split()) for cell in row]
        if any(cells):
            rows[number] = cells
    phrase_headings = PHRASE_HEADINGS | {source.lower()}
    replacement_headings = REPLACEMENT_HEADINGS | {target.lower()}
    rows = _below_heading(path, rows, phrase_headings, replacement_headings)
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
    path: Path,
    rows: dict[int, list[str]],
    phrase_headings: set[str],
    replacement_headings: set[str],
) -> dict[int, list[str]]:
    """If the list has a heading, keep only the rows below it and the two columns that it names."""
    for line in list(rows)[:HEAD_ROWS]:
        names = [cell.lower() for cell in rows[line]]
        phrase = _column_named(names, phrase_headings)
        replacement = _column_named(names, replacement_headings)
        if phrase is not None and replacement is not None:
            log.info(f"{path}: The list starts below the heading on line {line}.")
            padding = [""] * len(names)
            below = {number: row + padding for number, row in rows.items() if number > line}
            # A row with no phrase would only insert, which a rule cannot do.
            return {n: [row[phrase], row[replacement]] for n, row in below.items() if row[phrase]}
    return rows


def _column_named(names: Sequence[str], headings: set[str]) -> int | None:
    return next((column for column, name in enumerate(names) if name in headings), None)


def rules_from(pairs: Sequence[tuple[str, str]]) -> Rules:
    """Turn listed phrases and their replacements into rules.

    The first line that names a phrase wins. A phrase matches in any case, unless it is listed in
    capitals, like US.
    """
    lower_case = [(old.lower(), new.lower()) for old, new in pairs if not old.isupper()]
    rules: dict[str, str] = {}
    for phrase, replacement in (*pairs, *lower_case):
        rules.setdefault(" ".join(tokens_of(phrase)), replacement)
    return rules


def _rows(path: Path, encoding: str) -> list[Sequence[str]]:
    if is_workbook(path):
        return workbook_rows(path)
    (lines,) = stylekit.read_aligned([path], encoding, "system.encoding")
    lines = ["" if re.match(r"#( |$)|sep=.$|```", line) else line for line in lines]
    delimiter = next(iter(count_delimiters(lines)))
    lines = [ARROW.sub(delimiter, line) + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return list(reader)
    except csv.Error as error:
        raise stylekit.StylekitError(
            f"{path}, by line {reader.line_num}: A quotation mark is not closed at its cell's end."
        ) from error
