"""A faster, approximate softmax for training on a CPU. Search always uses the whole vocabulary.

The heads score only the commonest words, the batch's words, and a sample of the others. Each
sampled word stands for all that it was drawn from, so the softmax's sum is right on average.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

import stylekit


class Shortlist:
    """The small vocabulary of one batch's sampled softmax.

    Args:
        size: Half this many of the commonest words are listed, and at least as many are sampled.
        vocabulary: The size of the whole vocabulary.
        source: The batch's source ids [B,S], all of which are listed.
        target: The batch's target ids [B,T], all of which are listed.

    Attributes:
        words: The id of each of the softmax's C columns.
        correction: What to add to each column's score [C], so that a sampled word stands for all
            the words that it was drawn from.
        ids: `words`, followed by the ids of the source's rare words.
        columns: The inverse of `ids`: each id's column.
    """

    def __init__(self, size: int, vocabulary: int, source: Tensor, target: Tensor) -> None:
        self.target = target
        half = size // 2
        id_count = max(vocabulary + source.size(1), int(source.max()) + 1, int(target.max()) + 1)
        listed = torch.zeros(id_count, dtype=torch.bool)
        listed[:half] = True  # ids are in order of frequency
        listed[source] = True
        listed[target] = True
        certain = listed[:vocabulary].nonzero()[:, 0]
        others = (~listed[:vocabulary]).nonzero()[:, 0]
        # C is a round number, because each new shape of a product costs a compilation.
        sample_size = half + -len(certain) % half
        sampled = others[torch.randperm(len(others))[:sample_size]]
        self.words = torch.cat([certain, sampled])
        self.correction = torch.zeros(len(self.words))
        self.correction[len(certain) :] = math.log(max(1, len(others)) / max(1, len(sampled)))
        # The source's rare words come after the columns, as they come after the vocabulary.
        self.ids = torch.cat([self.words, torch.arange(vocabulary, len(listed))])
        self.columns = torch.full_like(listed, stylekit.UNKNOWN, dtype=torch.long)
        self.columns[self.ids] = torch.arange(len(self.ids))


@dataclass(frozen=True)
class Shortlisted(stylekit.Prediction):
    """A prediction that uses a shortlist for the target's probability and for the top words.

    Anything else that is asked of it is computed exactly, over the whole vocabulary.
    """

    exact: stylekit.Prediction
    listed: stylekit.Prediction  # over the shortlist's columns
    shortlist: Shortlist

    def log_probs(self, words: Tensor) -> Tensor:
        if torch.equal(words, self.shortlist.target):
            return self.listed.log_probs(self.shortlist.columns[words])
        return self.exact.log_probs(words)

    def top(self, k: int) -> tuple[Tensor, Tensor]:
        log_probs, columns = self.listed.top(k)
        return log_probs, self.shortlist.ids[columns]

    def distribution(self) -> Tensor:
        return self.exact.distribution()
