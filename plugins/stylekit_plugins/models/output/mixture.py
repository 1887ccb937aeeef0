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
from stylekit_plugins.models.output.shortlist import Shortlist
from stylekit_plugins.models.output.softmax import Softmax

TINY = 1e-30  # keeps the logarithm of an impossible word, and its gradient, finite


@dataclass(frozen=True)
class Pointer(stylekit.State):
    """The copy mechanism's part of a prediction: how likely copying is, and from where."""

    gate: Tensor  # [B,T,1], the logit of g
    attention: Tensor  # [B,T,S]
    source: Tensor  # [B,S], ids

    def share(self, words: Tensor) -> Tensor:
        """Return p_copy of words [B,T]: the attention on the source positions that hold them."""
        return (self.attention * (self.source[:, None, :] == words[..., None])).sum(2)


@dataclass(frozen=True)
class Mixture(stylekit.Prediction):
    """A distribution over the next word that mixes output heads and, optionally, copying."""

    heads: Sequence[Softmax]
    shares: Tensor  # the heads' weights, α and 1 - α
    pointer: Pointer | None

    def log_probs(self, words: Tensor) -> Tensor:
        """Return log p of words [B,T]. Mixing in log space gives unlikely words a gradient too."""
        rare = words >= self.heads[0].size
        known = words.masked_fill(rare, stylekit.UNKNOWN)
        heads = torch.stack([head.log_probs(known) for head in self.heads], dim=2)
        generated = (heads + _log(self.shares)).logsumexp(2)
        if self.pointer is None:
            return generated
        gate = self.pointer.gate[..., 0]
        share = self.pointer.share(words)
        copied = _log(share).masked_fill((share == 0) & ~rare, -torch.inf)
        generated = generated.masked_fill(rare, -torch.inf)
        return torch.logaddexp(
            copied + functional.logsigmoid(gate), generated + functional.logsigmoid(-gate)
        )

    def distribution(self) -> Tensor:
        return _log(torch.cat(self._probabilities(), dim=2))

    def top(self, k: int) -> tuple[Tensor, Tensor]:
        known, rare = self._probabilities()
        best, ids = known.topk(min(k, known.size(2)))
        rare_ids = known.size(2) + torch.arange(rare.size(2), device=rare.device)
        ids = torch.cat([ids, rare_ids.expand_as(rare)], dim=2)
        best, order = torch.cat([best, rare], dim=2).topk(min(k, ids.size(2)))
        # An id that the sentence does not use gets -inf, so that no search can choose it.
        return _log(best).masked_fill(best == 0, -torch.inf), ids.gather(2, order)

    def likeliest(self, banned: Tensor) -> Tensor:
        """Return the likeliest words [B,T], skipping the softmax where copying alone decides.

        A word that gets over half of the probability from copying must be the likeliest.
        """
        pointer = self.pointer
        if pointer is None or not banned.is_cpu:
            return super().likeliest(banned)
        words = pointer.source.gather(1, pointer.attention.argmax(2))
        copied = pointer.gate[..., 0].sigmoid() * pointer.share(words)
        needs_softmax = (copied <= 0.5) | torch.isin(words, banned)
        rows = needs_softmax.any(1).nonzero()[:, 0]
        if len(rows):
            heads = [replace(head, vectors=head.vectors[rows]) for head in self.heads]
            undecided = Mixture(heads, self.shares, pointer.select(rows))
            words[rows] = stylekit.Prediction.likeliest(undecided, banned)
        return words

    def over(self, shortlist: Shortlist) -> "Mixture":
        """Return the same mixture over a shortlist, whose columns take the place of ids."""
        heads = [replace(head, shortlist=shortlist) for head in self.heads]
        pointer = self.pointer
        if pointer is not None:
            pointer = replace(pointer, source=shortlist.columns[pointer.source])
        return Mixture(heads, self.shares, pointer)

    def _probabilities(self) -> tuple[Tensor, Tensor]:
        """Return the probabilities of the vocabulary [B,T,V] and of the source's rare words.

        The second tensor is [B,T,S], or [B,T,0] if the model does not copy.
        """
        generating = 1.0 if self.pointer is None else (-self.pointer.gate).sigmoid()
        first, *others = (head.logits().softmax(2, dtype=torch.float32) for head in self.heads)
        weight = generating * self.shares[0]
        mixed = first * weight if torch.is_grad_enabled() else first.mul_(weight)
        for head, share in zip(others, self.shares[1:], strict=True):
            mixed = mixed.addcmul_(head, generating * share)
        if self.pointer is None:
            return mixed, mixed[..., :0]
        copied = self.pointer.gate.sigmoid() * self.pointer.attention
        source = self.pointer.source[:, None].expand_as(copied)
        size = mixed.size(2)
        rare = source >= size
        return (
            mixed.scatter_add_(2, source * ~rare, copied * ~rare),
            torch.zeros_like(copied).scatter_add_(2, (source - size) * rare, copied * rare),
        )


def _log(probabilities: Tensor) -> Tensor:
    return probabilities.clamp_min(TINY).log()
