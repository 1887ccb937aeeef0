"""The two output layers, their learnt balance α, and the copy gate."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import stylekit
from stylekit_plugins.models.dual_encoder.mixture import Mixture, Pointer
from stylekit_plugins.models.dual_encoder.shortlist import Shortlist, Shortlisted


class Head(nn.Module):
    """σ(W LayerNorm(x) + b), where σ is the identity or the paper's sigmoid."""

    def __init__(self, sizes: stylekit.Sizes, sigmoid: bool) -> None:
        super().__init__()
        self.sigmoid = sigmoid
        self.norm = nn.LayerNorm(sizes.hidden)
        self.output = nn.Linear(sizes.hidden, sizes.words)

    def forward(self, vectors: Tensor, temperature: Tensor, shortlist: Shortlist | None) -> Tensor:
        """vectors [B,T,H] -> logits [B,T,V], or [B,T,C] for a shortlist."""
        vectors = self.norm(vectors)
        weight: Tensor = self.output.weight
        bias: Tensor = self.output.bias
        correction: Tensor | float = 0.0
        if shortlist:
            weight, bias = (each.index_select(0, shortlist.words) for each in (weight, bias))
            correction = shortlist.correction
        if self.sigmoid:
            return functional.linear(vectors, weight, bias).sigmoid() / temperature + correction
        # Dividing before the product spares a pass over [B,T,V].
        return functional.linear(vectors / temperature, weight, bias / temperature + correction)


class Heads(nn.Module):
    temperature: Tensor  # γ. A buffer, so that weights are kept with the γ that they learnt under.

    def __init__(self, sizes: stylekit.Sizes, styled: bool, sigmoid: bool, copy: bool) -> None:
        super().__init__()
        self.content = Head(sizes, sigmoid)
        self.style = Head(sizes, sigmoid) if styled else None
        self.balance = nn.Parameter(torch.zeros(())) if styled else None
        self.gate = nn.Linear(sizes.hidden, 1) if copy else None
        self.register_buffer("temperature", torch.ones(()))

    @property
    def alpha(self) -> Tensor:
        """Between 0.5 and 1, so that content always has the larger say."""
        if self.balance is None:
            return torch.ones_like(self.temperature)
        return 0.5 + 0.5 * self.balance.sigmoid()

    def prepare(self, data: stylekit.TrainingData) -> None:
        """Starts both heads at the words' frequencies. Otherwise one learns them and one dies."""
        words = self.content.output.out_features
        counts = np.bincount(data.texts.ids, minlength=words)
        counts[stylekit.UNKNOWN] += counts[words:].sum()
        frequencies = torch.from_numpy(counts[:words] + 1) / (counts[:words] + 1).sum()
        for head in filter(None, (self.content, self.style)):
            head.output.bias.data.copy_(frequencies.log())

    def forward(
        self,
        content: Tensor,
        style: Tensor | None,
        attention: Tensor,
        source: Tensor,
        shortlist: Shortlist | None,
    ) -> stylekit.Prediction:
        """content and style [B,T,H], attention [B,T,S], source ids [B,S]."""
        logits = [self.content(content, self.temperature, shortlist)]
        if self.style:
            logits.append(self.style(style, self.temperature, shortlist))
        shares = torch.stack([self.alpha, 1 - self.alpha])[: len(logits)]
        pointer = Pointer(self.gate(content).float(), attention, source) if self.gate else None
        if shortlist is None:
            return Mixture(logits, shares, pointer)
        if pointer:
            pointer = replace(pointer, source=shortlist.columns[source])
        return Shortlisted(Mixture(logits, shares, pointer), shortlist)
