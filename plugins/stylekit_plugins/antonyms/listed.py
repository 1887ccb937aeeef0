"""Antonyms from a user's list."""

import csv
import logging
import re
from pathlib import Path

import stylekit
from stylekit.tables import WORKBOOKS, Skipped, sheets
from stylekit_plugins.antonyms.mining import Antonyms
from stylekit_plugins.antonyms.ngrams import NGrams, Phrase, log_odds

DELIMITERS = "\t;；,，|"
NUMBER = re.compile(r"[-+]?\d[\d.,]*%?")
log = logging.getLogger("stylekit")


def read_list(path: Path, encoding: str) -> list[list[str]]:
    """Each line's first two words or phrases. A number, such as a rank or a score, is not one."""
    rows: list[list[str]] = []
    skipped, wide = Skipped(path), 0
    for number, cells in _cells(path, encoding).items():
        words = [cell for cell in cells if not NUMBER.fullmatch(cell)] if cells[2:] else cells
        if words[1:]:
            rows.append(words[:2])
            if len(words) > 2:
                wide += 1
        elif not rows:
            skipped.add(number, "above the first pair")
        else:
            line = " ".join(cells)
            raise skipped.error(number, f"Expected a pair, such as good,bad, not {line!r:.80}.")
    if not rows:
        raise stylekit.StylekitError(f"{path} has no antonyms, such as good,bad, one pair a line.")
    skipped.show()
    if wide:
        log.warning(f"{path}: {wide} of the rows have a third word. Only the first two are read.")
    return rows


def _cells(path: Path, encoding: str) -> dict[int, list[str]]:
    """The filled cells of each line that has any, and is no comment."""
    if path.suffix.lower() in WORKBOOKS:
        readings = [[row] for sheet in sheets(path).values() for row in sheet]
    else:
        (lines,) = stylekit.read_aligned([path], encoding, "losses.transfer.encoding")
        lines = ["" if line.startswith("#") else line for line in lines]
        # Spaces part words only if most lines have nothing else, since a title may have a comma.
        counts = {mark: sum(mark in line for line in lines) for mark in DELIMITERS}
        spaced = 2 * sum(counts.values()) < sum(map(bool, lines))
        if spaced:  # three words are then a title, or phrases that cannot be told apart
            worded = ([w for w in line.split() if not NUMBER.fullmatch(w)] for line in lines)
            return {n: w if len(w) == 2 else [" ".join(w)] for n, w in enumerate(worded, 1) if w}
        marks = [*sorted(counts, key=lambda mark: -counts[mark])]
        readings = [[next(csv.reader([line], delimiter=m), []) for m in marks] for line in lines]
    found = {}
    for number, ways in enumerate(readings, 1):
        filled = [[*filter(None, map(str.strip, cells))] for cells in ways]
        if all(filled):
            found[number] = next((cells for cells in filled if cells[1:]), filled[0])
    return found


def known_pairs(rows: list[list[str]], data: stylekit.TrainingData) -> list[tuple[Phrase, Phrase]]:
    """As ids, both ways round: as listed, in lower case, and as they would start a sentence."""

    def ids(text: str) -> Phrase:
        return tuple(data.vocabulary.ids.get(token, stylekit.UNKNOWN) for token in data.split(text))

    pairs, unknown = [], []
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
    """The swaps that lead towards the target style, so the order within a line does not matter."""
    antonyms: Antonyms = {}
    for phrase, antonym in pairs:
        if log_odds(antonym, source, target) > log_odds(phrase, source, target):
            antonyms.setdefault(phrase, {})[antonym] = 1.0
    return antonyms
