"""Cutting a line that is far longer than the training sentences into parts like them.

A model loses its place in such a line, and skips or repeats text. It rewrites the parts well.
"""

from collections.abc import Iterable, Iterator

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


def usual_length(texts: Iterable[str]) -> int:
    """The length in characters that 95% of the texts keep within, and at least 40."""
    return max(40, int(np.percentile([len(text) for text in texts], 95)))


def segments(line: str, usual: int) -> list[str]:
    """Parts that join to give the line. Up to 1.5 times the usual length, it is its only part."""
    return [line] if len(line.strip()) <= 1.5 * usual else list(_cut(line, usual))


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
