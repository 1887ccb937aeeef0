"""Cutting a line that a model cannot read whole into parts that it can.

A model that has seen only its training text loses its place in a line far longer than that, and
skips or repeats words. A pretrained one reads any sentence, and loops on half of one, but if it
was tuned on single sentences it drops some of a paragraph's.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import numpy as np
import regex

# Best first. Each match ends where the next part would begin.
BOUNDARIES = [
    regex.compile(pattern)
    for pattern in (
        r"""[.!?]["'’”)\]]*\s+|[。！？][”」』]*""",
        r"[;:]\s+|[；：]",
        r",\s+|[，、]",
        r"\s+",
        r"\W",
        r"\X",
    )
]
# Not after an initial, a title such as Dr., or an ellipsis.
SENTENCE_END = regex.compile(
    r"""(?:(?<!\b(?:\p{L}|mrs?|ms|dr|prof|st|mt|vs|no|fig)|\.\s?)\.|[!?])["'’”)\]]*\s+(?=\S)"""
    r"|[。！？][”」』]*+(?=\S)",
    regex.IGNORECASE,
)


def usual_length(texts: Iterable[str]) -> int:
    """The length in characters that 95% of the texts keep within, and at least 40."""
    return max(40, int(np.percentile([len(text) for text in texts], 95)))


def segments(line: str, usual: int) -> list[str]:
    """Parts that join to give the line. Up to 1.5 times the usual length, it is its only part."""
    return [line] if len(line.strip()) <= 1.5 * usual else list(_cut(line, usual))


def whole_sentences(line: str, usual: int, fits: Callable[[str], bool]) -> list[str]:
    """As `segments`, but a sentence is cut only if it does not fit."""
    long = len(line.strip()) > 1.5 * usual
    ends = [match.end() for match in SENTENCE_END.finditer(line)] if long else []
    if not line.islower():  # as after "approx." or a quoted question, the sentence goes on
        ends = [end for end in ends if not line[end].islower()]
    sentences = (line[start:end] for start, end in pairwise([0, *ends, len(line)]))
    return [part for sentence in sentences for part in _fitting(sentence, fits)]


def _fitting(line: str, fits: Callable[[str], bool]) -> list[str]:
    """As few parts as will fit: a line is halved, at its best boundary, until they do."""
    if fits(line):
        return [line]
    middle = len(line) // 2
    for boundary in BOUNDARIES:
        ends = (match.end() for match in boundary.finditer(line))
        if ends_within := [end for end in ends if abs(end - middle) < 0.45 * len(line)]:
            middle = min(ends_within, key=lambda end: abs(end - middle))
            break
    if not 0 < middle < len(line):
        return [line]
    return [*_fitting(line[:middle], fits), *_fitting(line[middle:], fits)]


def _cut(line: str, usual: int) -> Iterator[str]:
    start = 0
    while len(line) - start > usual:
        length = _first_part(line[start : start + usual], usual // 5)
        yield line[start : start + length]
        start += length
    yield line[start:]


def _first_part(window: str, shortest: int) -> int:
    """The length up to the first end of a sentence, or else to the last of a lesser boundary."""
    for rank, boundary in enumerate(BOUNDARIES):
        ends = [match.end() for match in boundary.finditer(window)]
        if ends := [end for end in ends if shortest <= end < len(window)]:
            return ends[-1] if rank else ends[0]
    return len(window)
