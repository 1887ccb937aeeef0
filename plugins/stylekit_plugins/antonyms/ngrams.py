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
    """Pad a sentence so that every word has two tokens of context on each side."""
    return (START, START, *sentence, END, END)


class NGrams:
    """The phrases of one style's sentences, and a trigram language model made from them."""

    def __init__(self, sentences: Sequence[Phrase]) -> None:
        self.tokens = [token for sentence in sentences for token in padded(sentence)]
        self.counts: Counter[Phrase] = Counter()
        for n in ORDERS:
            self.counts.update(zip(*(self.tokens[i:] for i in range(n)), strict=False))
        self.followers = Counter(phrase[:-1] for phrase in self.counts)

    def probability(self, phrase: Phrase) -> float:
        """Return p(the phrase's last token | its other tokens), by absolute discounting."""
        count = self.counts.get(phrase, 0)
        context = phrase[:-1]
        if not context:
            return (count + DISCOUNT) / len(self.tokens)
        shorter = self.probability(phrase[1:])
        followers = self.followers.get(context)
        if not followers:
            return shorter
        return (max(count - DISCOUNT, 0) + DISCOUNT * followers * shorter) / self.counts[context]


def log_odds(phrase: Phrase, source: NGrams, target: NGrams) -> float:
    """Return the log of the ratio of a phrase's frequency in the target to that in the source."""
    longest = ORDERS[-1]
    if len(phrase) > longest:  # it was not counted, so take the mean over its trigrams
        starts = range(len(phrase) - longest + 1)
        return fmean(log_odds(phrase[i : i + longest], source, target) for i in starts)
    prior = PRIOR / (len(source.tokens) + len(target.tokens))
    in_source = source.counts.get(phrase, 0) / len(source.tokens) + prior
    in_target = target.counts.get(phrase, 0) / len(target.tokens) + prior
    return math.log(in_target / in_source)
