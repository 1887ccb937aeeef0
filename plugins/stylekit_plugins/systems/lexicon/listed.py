"""Rules from a user's list."""

import csv
import logging
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import stylekit
from stylekit_plugins.datasets import structured
from stylekit_plugins.systems.lexicon.rules import Rules, tokens_of

DELIMITERS = "\t;；,，|"
ARROW = re.compile(r"→|[-=]>| = ")
HEADINGS = {"word", "words", "phrase", "term", "from", "to", "source", "target", "replacement"}
log = logging.getLogger("stylekit")


def read_list(path: Path, encoding: str, source: str, target: str) -> list[tuple[str, str]]:
    """Each line's phrase and its replacement, which is "" for one to delete."""
    rows = {
        number: cells
        for number, row in enumerate(_rows(path, encoding), 1)
        if any(cells := [cell.strip() for cell in row])
    }
    first = min(rows, default=0)
    named = [cell.lower() for cell in rows.get(first, ()) if cell]
    if named and (
        set(named) <= HEADINGS or sorted(named) == sorted([source.lower(), target.lower()])
    ):
        log.info(f"{path}, line {first}: It is taken for a heading.")
        del rows[first]
        if named == [target.lower(), source.lower()]:
            rows = {n: [*[*cells, ""][1::-1], *cells[2:]] for n, cells in rows.items()}
            rows = {number: cells for number, cells in rows.items() if cells[0]}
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


def rules_from(pairs: Sequence[tuple[str, str]]) -> Rules:
    """The first line that names a phrase wins. Each serves for any case, unless it is like US."""
    twins = [(old.lower(), new.lower()) for old, new in pairs if not old.isupper()]
    rules: dict[str, str] = {}
    for phrase, replacement in (*pairs, *twins):
        rules.setdefault(" ".join(tokens_of(phrase)), replacement)
    return rules


def _rows(path: Path, encoding: str) -> list[Sequence[str]]:
    if path.suffix.lower() in structured.WORKBOOKS:
        return [row for sheet in structured.sheets(path).values() for row in sheet]
    (lines,) = stylekit.read_aligned([path], encoding, "system.encoding")
    lines = ["" if re.match(r"#( |$)|sep=.$", line) else line for line in lines]
    mark = max(DELIMITERS, key=lambda mark: sum(mark in line for line in lines))
    reader = partial(csv.reader, delimiter=mark, skipinitialspace=True)
    return [ARROW.split(line) if ARROW.search(line) else next(reader([line]), []) for line in lines]
