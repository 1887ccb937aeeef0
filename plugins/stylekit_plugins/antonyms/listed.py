"""Antonyms from a user's list."""

import csv
import logging
from pathlib import Path

import stylekit
from stylekit_plugins.antonyms.mining import Antonyms
from stylekit_plugins.antonyms.ngrams import NGrams, Phrase, leaning

DELIMITERS = "\t;；,， "  # a space counts only in a file that has none of the others
log = logging.getLogger("stylekit")


def read_list(path: Path, encoding: str) -> list[list[str]]:
    """Each line's two words or phrases."""
    (every,) = stylekit.read_aligned([path], encoding, "losses.transfer.encoding")
    numbered = enumerate(every, 1)
    lines = {n: line for n, line in numbered if line.strip(DELIMITERS) and line[0] != "#"}
    if not lines:
        raise stylekit.StylekitError(f"{path} has no antonyms.")
    marks = [mark for mark in DELIMITERS[:-1] if any(mark in line for line in lines.values())]
    rows = []
    for number, line in lines.items():
        splits = (next(csv.reader([line], delimiter=mark)) for mark in marks or " ")
        cells = ([*filter(None, map(str.strip, each))] for each in splits)
        if not (row := next((each for each in cells if len(each) == 2), None)):
            raise stylekit.StylekitError(
                f"{path}, line {number}: Expected one pair, such as good,bad, not {line!r:.80}."
            )
        rows.append(row)
    return rows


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
            f"lacks their words: {', '.join(unknown[:5])}{', ...' * (len(unknown) > 5)}"
        )
    return pairs


def directed(pairs: list[tuple[Phrase, Phrase]], source: NGrams, target: NGrams) -> Antonyms:
    """The swaps that lead towards the target style, so the order within a line does not matter."""
    antonyms: Antonyms = {}
    for phrase, antonym in pairs:
        if leaning(antonym, source, target) > leaning(phrase, source, target):
            antonyms.setdefault(phrase, {})[antonym] = 1.0
    return antonyms
