"""A faster, approximate softmax for training. Search always uses the whole vocabulary.

The heads score only the commonest words, the batch's words, and a sample of the others. Each
sampled word stands for all that it was drawn from, so the softmax's sum is right on average.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

import stylekit


class Shortlist:
    """A small vocabulary for one batch: `words` [C] holds the ids of its columns."""

    def __init__(self, size: int, vocabulary: int, source: Tensor, target: Tensor) -> None:
        listed = torch.zeros(vocabulary + source.size(1), dtype=torch.bool, device=source.device)
        listed[: size // 2] = True  # ids are in order of frequency
        listed[source] = listed[target] = True
        certain, others = (
            listed[:vocabulary].nonzero()[:, 0],
            (~listed[:vocabulary]).nonzero()[:, 0],
        )
        sampled = others[torch.randperm(len(others), device=source.device)[: size // 2]]
        self.words = torch.cat([certain, sampled])
        self.correction = torch.zeros(len(self.words), device=source.device)
        self.correction[len(certain) :] = math.log(max(1, len(others)) / max(1, len(sampled)))
        # The source's rare words come after the columns, as they come after the vocabulary.
        rare = torch.arange(vocabulary, len(listed), device=source.device)
        self.ids = torch.cat([self.words, rare])
        self.columns = torch.full_like(listed, stylekit.UNKNOWN, dtype=torch.long)
        self.columns[self.ids] = torch.arange(len(self.ids), device=source.device)


class Shortlisted(stylekit.Prediction):
    """A prediction over a shortlist's columns, answering in ordinary ids."""

    def __init__(self, inner: stylekit.Prediction, shortlist: Shortlist) -> None:
        self.inner, self.shortlist = inner, shortlist

    def log_probs(self, words: Tensor) -> Tensor:
        return self.inner.log_probs(self.shortlist.columns[words])

    def top(self, k: int) -> tuple[Tensor, Tensor]:
        log_probs, columns = self.inner.top(k)
        return log_probs, self.shortlist.ids[columns]

    def distribution(self) -> Tensor:
        """A word that is not listed gets a finite, negligible log-probability."""
        listed = self.inner.distribution()
        unlisted = len(self.shortlist.columns) - len(self.shortlist.ids)
        whole = functional.pad(torch.full_like(listed, -1e4), (0, unlisted), value=-1e4)
        return whole.index_copy(2, self.shortlist.ids[: listed.size(2)], listed)
