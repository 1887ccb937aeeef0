"""Recognising a rewrite in which the model lost its place, and said something again."""

from collections import Counter
from itertools import pairwise

import regex

from stylekit.data.writing import UNSPACED

# Commas between words or digits, which a rewrite may add to a source's own repeats.
COMMA = regex.compile(r"(?<=\w),(?= ?\w)")
# A word or a run of marks. A very long one is cut up, so that "hahahaha..." is seen to repeat.
TOKEN = regex.compile(rf"[\w--{UNSPACED}]{{1,12}}|[^\w\s]{{1,6}}|\S", regex.V1)
# A phrase, and then its copies. The text has a space after each token.
ECHO = regex.compile(r"(?<!\S)((?:\S+ ){1,100}?)(\1+)")
FEWEST = 3  # tokens that must be said again, since people too write "very very" and "had had"
# The share of a source's bigrams that a rewrite may say again, anywhere in it. Splitting a sentence
# in two repeats its predicate, so less is allowed only if the rewrite starts over.
GREATEST_SHARE = 0.7
GREATEST_SHARE_ON_RESTART = 0.4


def repeats_itself(source: str, rewrite: str) -> bool:
    """Return whether a rewrite has a loop or a doubled sentence that its source lacks.

    Either much of the source is said twice, or a phrase comes twice running. Such echoes are
    counted and not matched, so a source's own may be reworded.
    """
    source_tokens = TOKEN.findall(COMMA.sub("", source.casefold()))
    tokens = TOKEN.findall(COMMA.sub("", rewrite.casefold()))
    bigrams = Counter(pairwise(tokens))
    if bigrams.total() == len(bigrams):  # as in most rewrites, nothing is said twice
        return False
    source_bigrams = Counter(pairwise(source_tokens))
    said_again = sum(bigrams[bigram] > count for bigram, count in source_bigrams.items())
    restarts = any(tokens.count(first) > source_tokens.count(first) for first in source_tokens[:1])
    share = GREATEST_SHARE_ON_RESTART if restarts else GREATEST_SHARE
    if said_again >= max(FEWEST, share * len(source_bigrams)):
        return True
    return _echoed_tokens(tokens) - _echoed_tokens(source_tokens) >= FEWEST


def _echoed_tokens(tokens: list[str]) -> int:
    """Count the tokens of phrases that come straight after a copy of themselves."""
    text = "".join(f"{token} " for token in tokens)
    return sum(copies.count(" ") for _, copies in ECHO.findall(text))
