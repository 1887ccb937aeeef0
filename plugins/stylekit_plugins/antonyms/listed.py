"""Antonyms from a user's list."""

import logging
from collections.abc import Sequence
from pathlib import Path

import stylekit
from stylekit.tables import Skipped
from stylekit_plugins.antonyms.mining import Antonyms
from stylekit_plugins.antonyms.ngrams import NGrams, Phrase, log_odds
from stylekit_plugins.word_lists import read_entries

log = logging.getLogger("stylekit")


def read_list(path: Path, encoding: str, styles: Sequence[str] = ()) -> list[list[str]]:
    """Read a word list in which every entry is a pair. A title above the first is passed over."""
    pairs: list[list[str]] = []
    skipped = Skipped(path)
    entries = read_entries(path, encoding, "losses.transfer.encoding", styles, by_spaces=True)
    for line, phrase, antonym in entries:
        if antonym:
            pairs.append([phrase, antonym])
        elif pairs:
            raise skipped.error(line, f"Expected a pair, such as good,bad, not {phrase!r:.80}.")
        else:
            skipped.add(line, "above the first pair")
    if not pairs:
        raise stylekit.StylekitError(f"{path} has no antonyms, such as good,bad, one pair a line.")
    skipped.show()
    return pairs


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
