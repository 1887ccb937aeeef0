"""Antonyms from a user's list."""

import csv
import logging
import re
from collections.abc import Sequence
from pathlib import Path

import stylekit
from stylekit.tables import Skipped
from stylekit_plugins.antonyms.mining import Antonyms
from stylekit_plugins.antonyms.ngrams import NGrams, Phrase, log_odds
from stylekit_plugins.word_lists import count_delimiters, is_workbook, workbook_rows

NUMBER = re.compile(r"[-+]?\d[\d.,]*%?")
log = logging.getLogger("stylekit")


def read_list(path: Path, encoding: str) -> list[list[str]]:
    """Read a file of antonyms, and return the first two words or phrases of each line.

    Numbers, such as ranks or scores, are ignored, and so is a title above the first pair.
    """
    rows: list[list[str]] = []
    skipped = Skipped(path)
    wide_rows = 0
    for number, cells in _cells(path, encoding).items():
        words = [cell for cell in cells if not NUMBER.fullmatch(cell)] if cells[2:] else cells
        if words[1:]:
            rows.append(words[:2])
            if len(words) > 2:
                wide_rows += 1
        elif not rows:
            skipped.add(number, "above the first pair")
        else:
            line = " ".join(cells)
            raise skipped.error(number, f"Expected a pair, such as good,bad, not {line!r:.80}.")
    if not rows:
        raise stylekit.StylekitError(f"{path} has no antonyms, such as good,bad, one pair a line.")
    skipped.show()
    if wide_rows:
        log.warning(
            f"{path}: {wide_rows} of the rows have a third word. Only the first two are read."
        )
    return rows


def _cells(path: Path, encoding: str) -> dict[int, list[str]]:
    """Return the filled cells of each line, by its number. Comments and empty lines are omitted."""
    parses_by_line: list[list[Sequence[str]]]
    if is_workbook(path):
        parses_by_line = [[row] for row in workbook_rows(path)]
    else:
        (lines,) = stylekit.read_aligned([path], encoding, "losses.transfer.encoding")
        lines = ["" if line.startswith("#") else line for line in lines]
        delimiters = count_delimiters(lines)
        # Spaces part words only if most lines have nothing else, since a title may have a comma.
        if 2 * sum(delimiters.values()) < sum(map(bool, lines)):
            return _cells_between_spaces(lines)
        parses_by_line = [
            [next(csv.reader([line], delimiter=delimiter), []) for delimiter in delimiters]
            for line in lines
        ]
    cells_by_line = {}
    for number, parses in enumerate(parses_by_line, 1):
        filled = [[cell.strip() for cell in cells if cell.strip()] for cells in parses]
        if all(filled):  # a line is read by the commonest delimiter that splits it
            cells_by_line[number] = next((cells for cells in filled if len(cells) > 1), filled[0])
    return cells_by_line


def _cells_between_spaces(lines: Sequence[str]) -> dict[int, list[str]]:
    cells_by_line = {}
    for number, line in enumerate(lines, 1):
        words = [word for word in line.split() if not NUMBER.fullmatch(word)]
        if words:  # three words are a title, or phrases that cannot be told apart
            cells_by_line[number] = words if len(words) == 2 else [" ".join(words)]
    return cells_by_line


def known_pairs(rows: list[list[str]], data: stylekit.TrainingData) -> list[tuple[Phrase, Phrase]]:
    """Convert listed antonyms to pairs of ids, and warn of those that the vocabulary lacks.

    Each pair is returned both ways round, and in three cases: as listed, in lower case, and
    capitalised as at the start of a sentence.
    """

    def ids(text: str) -> Phrase:
        return tuple(data.vocabulary.ids.get(token, stylekit.UNKNOWN) for token in data.split(text))

    pairs = []
    unknown = []
    for first, second in rows:
        cased = [(ids(case(first)), ids(case(second))) for case in (str, str.lower, str.capitalize)]
        known = [(a, b) for a, b in cased if stylekit.UNKNOWN not in a + b]
        pairs += [*known, *((b, a) for a, b in known)]
        if not known:
            unknown.append(f"{first}/{second}")
    if unknown:
        log.warning(
            f"{len(unknown)} of {len(rows)} lines of antonyms are left out, because the vocabulary "
            f"lacks their words: {', '.join(unknown[:5])}{', ...' if len(unknown) > 5 else ''}"
        )
    return pairs


def directed(pairs: list[tuple[Phrase, Phrase]], source: NGrams, target: NGrams) -> Antonyms:
    """Keep the swaps that lead towards the target style, whichever word a line lists first."""
    antonyms: Antonyms = {}
    for phrase, antonym in pairs:
        if log_odds(antonym, source, target) > log_odds(phrase, source, target):
            antonyms.setdefault(phrase, {})[antonym] = 1.0
    return antonyms
