"""Cutting a line that a model cannot read whole into parts that it can.

A model that has seen only its training text loses its place in a line far longer than that, and
skips or repeats words. A pretrained one reads any sentence, and loops on half of one, but if it
was tuned on single sentences it drops some of a paragraph's.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import numpy as np
import regex

from stylekit.hub.windows import nearest_boundary, split_to_fit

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
    """Return the length in characters that 95% of the texts keep within, and at least 40."""
    return max(40, int(np.percentile([len(text) for text in texts], 95)))


def segments(line: str, usual: int) -> list[str]:
    """Split a line into parts of at most `usual` characters, for a model trained from scratch.

    The parts join to give the line. A line of up to 1.5 times the usual length is left whole.
    """
    return [line] if len(line.strip()) <= 1.5 * usual else list(_cut(line, usual))


def whole_sentences(line: str, usual: int, fits: Callable[[str], bool]) -> list[str]:
    """Split a line into its sentences, for a pretrained model. The parts join to give the line.

    Args:
        line: The text to split.
        usual: The usual length of a training text, in characters. A line of up to 1.5 times that
            length is treated as one sentence.
        fits: Says whether the model can read a text. A sentence is cut only if it does not fit.
    """
    is_long = len(line.strip()) > 1.5 * usual
    ends = [match.end() for match in SENTENCE_END.finditer(line)] if is_long else []
    if not line.islower():  # as after "approx." or a quoted question, the sentence goes on
        ends = [end for end in ends if not line[end].islower()]
    sentences = (line[start:end] for start, end in pairwise([0, *ends, len(line)]))
    return [part for sentence in sentences for part in split_to_fit(sentence, fits, _halves)]


def _halves(text: str) -> list[str]:
    """Cut a text at its best boundary that is less than 45% of its length from the middle."""
    middle = len(text) // 2
    reach = math.ceil(0.45 * len(text)) - 1
    cut = nearest_boundary(text, BOUNDARIES, middle, reach)
    if cut is None:
        cut = middle
    return [text[:cut], text[cut:]] if 0 < cut < len(text) else []


def _cut(line: str, usual: int) -> Iterator[str]:
    start = 0
    while len(line) - start > usual:
        length = _first_part(line[start : start + usual], usual // 5)
        yield line[start : start + length]
        start += length
    yield line[start:]


def _first_part(window: str, shortest: int) -> int:
    """Return the length up to the first end of a sentence, or else the last lesser boundary."""
    for rank, boundary in enumerate(BOUNDARIES):
        ends = [match.end() for match in boundary.finditer(window)]
        ends = [end for end in ends if shortest <= end < len(window)]
        if ends:
            return ends[-1] if rank else ends[0]
    return len(window)
