"""Undoing a rewrite's change of opinion, so that a judge of facts does not take it for an error."""

from collections.abc import Iterable

import regex
from textblob.en import sentiment

import stylekit

WORD = regex.compile(r"\w+(?:['’]\w+)*|\S")
LONGEST = 3  # words, on either side of an edit that is undone
FAINT = 0.1  # a polarity under this is no opinion


def polarity(words: Iterable[str]) -> list[float]:
    """Return each word's polarity, from -1 to 1, by TextBlob's English lexicon."""
    return [sentiment.get(word, {}).get(None, [0.0])[0] for word in words]


def with_old_opinion(source: str, output: str) -> str:
    """Undo the short edits by which an output turns praise into blame, or the reverse.

    An output that does not reverse its source's opinion is returned as it is.
    """
    old = list(WORD.finditer(source))
    new = list(WORD.finditer(output))
    before = [match[0].lower() for match in old]
    after = [match[0].lower() for match in new]
    lost = sorted({*before} - {*after})
    gained = sorted({*after} - {*before})
    if sum(polarity(lost)) * sum(polarity(gained)) >= 0:
        return output
    pieces = []
    for change, i, j, k, m in stylekit.diff(before, after):
        of_opinion = any(abs(score) >= FAINT for score in polarity(before[i:j] + after[k:m]))
        undone = change != "equal" and of_opinion and max(j - i, m - k) <= LONGEST
        text, span = (source, old[i:j]) if undone else (output, new[k:m])
        if span:
            pieces.append(text[span[0].start() : span[-1].end()])
    return " ".join(pieces)
