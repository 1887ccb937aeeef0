"""Rules from a user's list."""

import csv
import logging
import re
from collections.abc import Sequence
from pathlib import Path

import stylekit
from stylekit_plugins.datasets import structured
from stylekit_plugins.systems.lexicon.rules import Rules, tokens_of

DELIMITERS = "\t;；,，|"
ARROW = re.compile(r"\s*(?:→|[-=]>)\s*")
HEADINGS = {"word", "words", "phrase", "term", "from", "to", "source", "target", "replacement"}
log = logging.getLogger("stylekit")


def read_list(path: Path, encoding: str, styles: Sequence[str]) -> list[tuple[str, str]]:
    """Each line's phrase and its replacement, which is "" for one to delete."""
    rows = {
        number: cells
        for number, row in enumerate(_rows(path, encoding), 1)
        if any(cells := [cell.strip() for cell in row])
    }
    first = min(rows, default=0)
    named = {cell.lower() for cell in rows.get(first, ()) if cell}
    if named and (named <= HEADINGS or named == {style.lower() for style in styles}):
        log.info(f"{path}, line {first}: It is taken for a heading.")
        del rows[first]
    if not rows:
        raise stylekit.StylekitError(f"{path} has no words. Put one on each line.")
    for number, cells in rows.items():
        if not cells[0] or any(cells[2:]):
            raise stylekit.StylekitError(
                f"{path}, line {number}: Expected a phrase and perhaps its replacement, as in "
                f"awful,great. It has {cells!r:.80}."
            )
    return [(cells[0], "".join(cells[1:2])) for cells in rows.values()]


def rules_from(pairs: Sequence[tuple[str, str]]) -> Rules:
    """The first line that names a phrase wins. Each serves for any case, after its own."""
    rules: dict[str, str] = {}
    for case in (str, str.lower):
        for phrase, replacement in pairs:
            new = replacement if case(phrase) == phrase else case(replacement)
            rules.setdefault(" ".join(tokens_of(case(phrase))), new)
    return rules


def _rows(path: Path, encoding: str) -> list[Sequence[str]]:
    if path.suffix.lower() in structured.WORKBOOKS:
        return [row for sheet in structured.sheets(path).values() for row in sheet]
    (lines,) = stylekit.read_aligned([path], encoding, "system.encoding")
    lines = ["" if re.match(r"#( |$)|sep=.$", line) else ARROW.sub("\t", line) for line in lines]
    delimiter = max(DELIMITERS, key=lambda mark: sum(mark in line for line in lines))
    return [
        next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []) for line in lines
    ]
