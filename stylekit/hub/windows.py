"""Splitting a text that is longer than a model's context window, and scoring it in parts."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import regex

from stylekit.progress import Progress

T = TypeVar("T")

MOST_TOKENS = 512
AT_A_TIME = 128  # parts, between reports of progress
# Best first: the end of a sentence, a space, and the end of any character.
BOUNDARIES = [regex.compile(pattern) for pattern in (r"[.!?]\s+|[。！？]", r"\s+", r"\X")]


def split_to_fit(whole: T, fits: Callable[[T], bool], halve: Callable[[T], Sequence[T]]) -> list[T]:
    """Halve something again and again until every part fits, and return the parts in order.

    Args:
        whole: What to split, such as a text, a list of words or a pair of texts.
        fits: Says whether a part is short enough.
        halve: Returns a part's two halves, or an empty sequence if it cannot be split. Such a
            part is returned as it is, although it does not fit.
    """
    if fits(whole):
        return [whole]
    halves = halve(whole)
    if not halves:
        return [whole]
    return [part for half in halves for part in split_to_fit(half, fits, halve)]


def nearest_boundary(
    text: str, boundaries: Iterable[regex.Pattern[str]], position: float, reach: float
) -> int | None:
    """Find the index at which to cut a text near a position, or None if there is no boundary.

    Args:
        text: The text to cut.
        boundaries: Patterns whose matches end where a cut is allowed, best first. A later pattern
            is tried only if the earlier ones have no match within reach.
        position: Where the cut would ideally be, in characters.
        reach: How many characters from that position the cut may be.
    """
    for boundary in boundaries:
        ends = [match.end() for match in boundary.finditer(text)]
        within_reach = [end for end in ends if abs(end - position) <= reach]
        if within_reach:
            return min(within_reach, key=lambda end: abs(end - position))
    return None


def window_of(tokenizer: Any, config: Any) -> int:
    """Return how many tokens a pretrained model should read at a time, which is at most 512."""
    positions = getattr(config, "max_position_embeddings", MOST_TOKENS)
    return min(MOST_TOKENS, tokenizer.model_max_length, positions)


def parts_of(text: str, tokenizer: Any, window: int) -> list[str]:
    """Split a text into parts of at most `window` tokens, between sentences where possible."""
    return split_to_fit(text, lambda part: len(tokenizer.encode(part)) <= window, _halves)


def _halves(text: str) -> list[str]:
    cut = nearest_boundary(text, BOUNDARIES, position=len(text) / 2, reach=len(text) / 4)
    return [] if cut is None else [text[:cut], text[cut:]]


def judged_whole(
    texts: Sequence[str], tokenizer: Any, window: int, judge: Callable[[list[str]], np.ndarray]
) -> np.ndarray:
    """Score texts of any length with a model that reads only `window` tokens at a time.

    Args:
        texts: The N texts to score.
        tokenizer: The model's tokenizer, which measures their lengths.
        window: The most tokens in a part.
        judge: Returns a row of K numbers, such as probabilities, for each part that it is given.

    Returns:
        An array [N,K]. A text's row is the mean of its parts' rows, weighted by their lengths.
    """
    parts_by_text = [parts_of(text, tokenizer, window) for text in texts]
    distinct = {part for parts in parts_by_text for part in parts}
    by_length = sorted(distinct, key=lambda part: (len(part), part))
    scores: dict[str, np.ndarray] = {}
    progress = Progress("Judging", len(by_length))
    for first in range(0, len(by_length), AT_A_TIME):
        batch = by_length[first : first + AT_A_TIME]
        scores |= dict(zip(batch, judge(batch), strict=True))
        progress.advance(len(batch))
    means = []
    for parts in parts_by_text:
        lengths = [len(part) or 1 for part in parts]
        means.append(np.average([scores[part] for part in parts], axis=0, weights=lengths))
    return np.array(means)


def signed(texts: Sequence[str], tokenizer: Any, window: int) -> str:
    """Return a suffix for a metric's signature if any text is read in parts, and otherwise ""."""
    any_split = any(len(tokenizer.encode(text)) > window for text in texts)
    return f"|parts:{window}" if any_split else ""
