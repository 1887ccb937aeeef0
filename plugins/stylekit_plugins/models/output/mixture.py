"""A prediction: one or two softmaxes, and optionally the attention, mixed as probabilities.

p = g p_copy + (1 - g) (α p_c + (1 - α) p_s)

`log_probs` computes it for given words, and `_probabilities` for all. `top`, `likeliest` and `over`
are fast paths.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

import stylekit
from stylekit_plugins.fast.topk import topk
from stylekit_plugins.models.output.shortlist import Shortlist
from stylekit_plugins.models.output.softmax import Softmax

TINY = 1e-30  # keeps the logarithm of an impossible word, and its gradient, finite


@dataclass(frozen=True)
class Pointer(stylekit.State):
    gate: Tensor  # [B,T,1], the logit of g
    attention: Tensor  # [B,T,S]
    source: Tensor  # [B,S], ids

    def share(self, words: Tensor) -> Tensor:
        """words [B,T] -> p_copy of each [B,T]."""
        return (self.attention * (self.source[:, None, :] == words[..., None])).sum(2)


@dataclass(frozen=True)
class Mixture(stylekit.Prediction):
    heads: Sequence[Softmax]
    shares: Tensor  # the heads' weights, α and 1 - α
    pointer: Pointer | None

    def log_probs(self, words: Tensor) -> Tensor:
        """In log space, so that a very unlikely word still has a gradient."""
        rare = words >= self.heads[0].size
        known = words.masked_fill(rare, stylekit.UNKNOWN)
        heads = torch.stack([head.log_probs(known) for head in self.heads], dim=2)
        generated = (heads + _log(self.shares)).logsumexp(2)
        if self.pointer is None:
            return generated
        gate, share = self.pointer.gate[..., 0], self.pointer.share(words)
        copied = _log(share).masked_fill((share == 0) & ~rare, -torch.inf)
        generated = generated.masked_fill(rare, -torch.inf)
        return torch.logaddexp(
            copied + functional.logsigmoid(gate), generated + functional.logsigmoid(-gate)
        )

    def distribution(self) -> Tensor:
        return _log(torch.cat(self._probabilities(), dim=2))

    def top(self, k: int) -> tuple[Tensor, Tensor]:
        known, rare = self._probabilities()
        best, ids = topk(known, k)
        rare_ids = known.size(2) + torch.arange(rare.size(2), device=rare.device)
        ids = torch.cat([ids, rare_ids.expand_as(rare)], dim=2)
        best, order = torch.cat([best, rare], dim=2).topk(min(k, ids.size(2)))
        # An id that the sentence does not use gets -inf, so that no search can choose it.
        return _log(best).masked_fill(best == 0, -torch.inf), ids.gather(2, order)

    def likeliest(self, banned: Tensor) -> Tensor:
        """A word that has over half of the probability by copying alone needs no softmax."""
        pointer = self.pointer
        if pointer is None or not banned.is_cpu:
            return super().likeliest(banned)
        words = pointer.source.gather(1, pointer.attention.argmax(2))
        copied = pointer.gate[..., 0].sigmoid() * pointer.share(words)
        rows = ((copied <= 0.5) | torch.isin(words, banned)).any(1).nonzero()[:, 0]
        if len(rows):
            heads = [replace(head, vectors=head.vectors[rows]) for head in self.heads]
            doubtful = Mixture(heads, self.shares, pointer.select(rows))
            words[rows] = stylekit.Prediction.likeliest(doubtful, banned)
        return words

    def over(self, shortlist: Shortlist) -> "Mixture":
        """The same mix, with the shortlist's columns in place of ids."""
        heads = [replace(head, shortlist=shortlist) for head in self.heads]
        pointer = self.pointer
        if pointer is not None:
            pointer = replace(pointer, source=shortlist.columns[pointer.source])
        return Mixture(heads, self.shares, pointer)

    def _probabilities(self) -> tuple[Tensor, Tensor]:
        """Those of the vocabulary [B,T,V], and of the source's rare words [B,T,S] or [B,T,0]."""
        kept = 1.0 if self.pointer is None else (-self.pointer.gate).sigmoid()
        first, *others = (head.logits().softmax(2, dtype=torch.float32) for head in self.heads)
        weight = kept * self.shares[0]
        mixed = first * weight if torch.is_grad_enabled() else first.mul_(weight)
        for head, share in zip(others, self.shares[1:], strict=True):
            mixed = mixed.addcmul_(head, kept * share)
        if self.pointer is None:
            return mixed, mixed[..., :0]
        copied = self.pointer.gate.sigmoid() * self.pointer.attention
        source, size = self.pointer.source[:, None].expand_as(copied), mixed.size(2)
        rare = source >= size
        return (
            mixed.scatter_add_(2, source * ~rare, copied * ~rare),
            torch.zeros_like(copied).scatter_add_(2, (source - size) * rare, copied * rare),
        )


def _log(probabilities: Tensor) -> Tensor:
    return probabilities.clamp_min(TINY).log()
