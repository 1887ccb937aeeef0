"""The model's prediction: two softmaxes, and optionally the attention, mixed as probabilities.

p = g p_copy + (1 - g) (α p_c + (1 - α) p_s)
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

import stylekit

TINY = 1e-30  # keeps the logarithm of an impossible word, and its gradient, finite


@dataclass(frozen=True)
class Pointer:
    gate: Tensor  # [B,T,1], the logit of g
    attention: Tensor  # [B,T,S]
    source: Tensor  # [B,S], ids


class Mixture(stylekit.Prediction):
    def __init__(self, logits: Sequence[Tensor], shares: Tensor, pointer: Pointer | None) -> None:
        """logits: [B,T,V] from each head. shares: the heads' weights, α and 1 - α."""
        self.logits, self.shares, self.pointer = logits, shares, pointer
        self.words = logits[0].size(2)

    def log_probs(self, words: Tensor) -> Tensor:
        """In log space, so that a very unlikely word still has a gradient."""
        rare = words >= self.words
        known = words.masked_fill(rare, stylekit.UNKNOWN)[..., None]
        heads = torch.cat([head.gather(2, known) for head in self._log_softmaxes], dim=2)
        generated = (heads + self.shares.clamp_min(TINY).log()).logsumexp(2)
        if self.pointer is None:
            return generated
        gate = self.pointer.gate[..., 0]
        found = self.pointer.source[:, None, :] == words[..., None]
        copied = (self.pointer.attention * found).sum(2).clamp_min(TINY).log()
        copied = copied.masked_fill(~found.any(2), -torch.inf) + functional.logsigmoid(gate)
        generated = generated.masked_fill(rare, -torch.inf) + functional.logsigmoid(-gate)
        return torch.logaddexp(generated, copied)

    def distribution(self) -> Tensor:
        return _log(self._probabilities())

    def top(self, k: int) -> tuple[Tensor, Tensor]:
        probabilities = self._probabilities()
        best, ids = probabilities.topk(min(k, probabilities.size(2)))
        return _log(best), ids

    @cached_property
    def _log_softmaxes(self) -> list[Tensor]:
        return [functional.log_softmax(head, dim=2, dtype=torch.float32) for head in self.logits]

    def _probabilities(self) -> Tensor:
        """[B,T,V], or [B,T,V+S] with a pointer."""
        kept = 1.0 if self.pointer is None else (-self.pointer.gate).sigmoid()
        heads = [functional.softmax(head, dim=2, dtype=torch.float32) for head in self.logits]
        mixed = heads[0] * (kept * self.shares[0])
        for head, share in zip(heads[1:], self.shares[1:], strict=True):
            mixed = mixed.addcmul_(head, kept * share)
        if self.pointer is None:
            return mixed
        copied = self.pointer.gate.sigmoid() * self.pointer.attention
        source = self.pointer.source[:, None].expand_as(copied)
        return functional.pad(mixed, (0, copied.size(2))).scatter_add_(2, source, copied)


def _log(probabilities: Tensor) -> Tensor:
    """An id that the sentence does not use gets -inf, so that no search can choose it."""
    return probabilities.clamp_min(TINY).log().masked_fill(probabilities == 0, -torch.inf)
