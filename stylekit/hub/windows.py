"""Letting a judge read the whole of a text that is longer than its window."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import regex

from stylekit.progress import Progress

MOST_TOKENS = 512
AT_A_TIME = 128  # parts, between reports of progress
CUTS = [regex.compile(each) for each in (r"[.!?]\s+|[。！？]", r"\s+", r"\X")]  # best first


def window_of(tokenizer: Any, config: Any) -> int:
    positions = getattr(config, "max_position_embeddings", MOST_TOKENS)
    return min(MOST_TOKENS, tokenizer.model_max_length, positions)


def parts_of(text: str, tokenizer: Any, window: int) -> list[str]:
    """The text is halved, at the end of a sentence if it can be, until each part fits."""
    if len(tokenizer.encode(text)) > window:
        for cut in CUTS:
            ends = [match.end() for match in cut.finditer(text)]
            if ends := [end for end in ends if len(text) / 4 <= end <= len(text) * 3 / 4]:
                middle = min(ends, key=lambda end: abs(2 * end - len(text)))
                halves = text[:middle], text[middle:]
                return [part for half in halves for part in parts_of(half, tokenizer, window)]
    return [text]


def judged_whole(
    texts: Sequence[str], tokenizer: Any, window: int, judge: Callable[[list[str]], np.ndarray]
) -> np.ndarray:
    """[N,K]: for each text, the mean by length of its parts' rows. `judge` gives a row a part."""
    cut = [parts_of(text, tokenizer, window) for text in texts]
    distinct = sorted({part for parts in cut for part in parts}, key=lambda p: (len(p), p))
    rows: dict[str, np.ndarray] = {}
    progress = Progress("Judging", len(distinct))
    for first in range(0, len(distinct), AT_A_TIME):
        group = distinct[first : first + AT_A_TIME]
        rows |= dict(zip(group, judge(group), strict=True))
        progress.advance(len(group))
    return np.array(
        [np.average([rows[p] for p in parts], 0, [len(p) or 1 for p in parts]) for parts in cut]
    )


def signed(texts: Sequence[str], tokenizer: Any, window: int) -> str:
    """The end of a signature, which says whether any text was read in parts."""
    long = any(len(tokenizer.encode(text)) > window for text in texts)
    return f"|parts:{window}" if long else ""
