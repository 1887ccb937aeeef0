"""What counting says about a style: how usual a phrase is in it, and how marked."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from stylekit import END, START

Phrase = tuple[int, ...]
ORDERS = (1, 2, 3)
DISCOUNT = 0.8
PRIOR = 4  # imagined sightings of every phrase, so that a rare one is not marked by chance


def padded(sentence: Sequence[int]) -> Phrase:
    """With two tokens of context on each side of every word."""
    return (START, START, *sentence, END, END)


class NGrams:
    """The phrases of one style's sentences, and a trigram language model made from them."""

    def __init__(self, sentences: Sequence[Phrase]) -> None:
        self.tokens = tokens = [token for sentence in sentences for token in padded(sentence)]
        self.counts: Counter[Phrase] = Counter()
        for n in ORDERS:
            self.counts.update(zip(*(tokens[i:] for i in range(n)), strict=False))
        self.followers = Counter(phrase[:-1] for phrase in self.counts)

    def probability(self, phrase: Phrase) -> float:
        """Of the last token, given the others, by absolute discounting."""
        count, context = self.counts.get(phrase, 0), phrase[:-1]
        if not context:
            return (count + DISCOUNT) / len(self.tokens)
        shorter = self.probability(phrase[1:])
        if not (followers := self.followers.get(context)):
            return shorter
        return (max(count - DISCOUNT, 0) + DISCOUNT * followers * shorter) / self.counts[context]


def log_odds(phrase: Phrase, source: NGrams, target: NGrams) -> float:
    """The log of how many times more often the target style uses the phrase than the source."""
    if (spare := len(phrase) - (n := ORDERS[-1])) > 0:  # too long to have been counted
        return fmean(log_odds(phrase[i : i + n], source, target) for i in range(spare + 1))
    prior = PRIOR / (len(source.tokens) + len(target.tokens))
    before, after = (
        each.counts.get(phrase, 0) / len(each.tokens) + prior for each in (source, target)
    )
    return math.log(after / before)
