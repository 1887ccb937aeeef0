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
    """A small vocabulary for one batch: `words` [C] holds the ids of its columns."""

    def __init__(self, size: int, vocabulary: int, source: Tensor, target: Tensor) -> None:
        half, self.target = size // 2, target
        ids = max(vocabulary + source.size(1), int(source.max()) + 1, int(target.max()) + 1)
        listed = torch.zeros(ids, dtype=torch.bool)
        listed[:half] = True  # ids are in order of frequency
        listed[source] = listed[target] = True
        certain, others = (
            listed[:vocabulary].nonzero()[:, 0],
            (~listed[:vocabulary]).nonzero()[:, 0],
        )
        # C is a round number, because each new shape of a product costs a compilation.
        sampled = others[torch.randperm(len(others))[: half + -len(certain) % half]]
        self.words = torch.cat([certain, sampled])
        self.correction = torch.zeros(len(self.words))
        self.correction[len(certain) :] = math.log(max(1, len(others)) / max(1, len(sampled)))
        # The source's rare words come after the columns, as they come after the vocabulary.
        self.ids = torch.cat([self.words, torch.arange(vocabulary, len(listed))])
        self.columns = torch.full_like(listed, stylekit.UNKNOWN, dtype=torch.long)
        self.columns[self.ids] = torch.arange(len(self.ids))


@dataclass(frozen=True)
class Shortlisted(stylekit.Prediction):
    """Approximates the target's probability and the best words. Any other question is exact."""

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
