"""A pretrained network's logits, as a prediction in stylekit's ids."""

from dataclasses import dataclass

import torch
from torch import Tensor

import stylekit
from stylekit_plugins.fast.topk import topk

NEVER = -1e4


@dataclass(frozen=True)
class PieceLogits(stylekit.Prediction):
    """Search asks only for the best few, so only those are put into our ids."""

    logits: Tensor  # [B,T,V'], in the network's order
    pieces: Tensor  # [V], the network's id for each of ours
    banned: Tensor  # [V], 0 or NEVER

    @property
    def scores(self) -> Tensor:
        """[B,T,V], in our order."""
        return self.logits.index_select(2, self.pieces) + self.banned

    def distribution(self) -> Tensor:
        return stylekit.Logits(self.scores).distribution()

    def top(self, k: int) -> tuple[Tensor, Tensor]:
        scores, ours = self._writable()
        log_probs, pieces = topk(scores.log_softmax(2), k)
        return log_probs, ours[pieces]

    def likeliest(self, banned: Tensor) -> Tensor:
        scores, ours = self._writable(banned)
        return ours[topk(scores, 1)[1][..., 0]]

    def _writable(self, banned: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Scores that rule out what we have no id for, and our id for each piece [V']."""
        allowed = self.banned == 0
        allowed = allowed if banned is None else allowed.index_fill(0, banned, False)
        ids = torch.arange(len(allowed), device=allowed.device) * allowed  # PAD is 0
        ours = ids.new_zeros(self.logits.size(2)).index_add_(0, self.pieces, ids)
        return self.logits.float() + NEVER * (ours == stylekit.PAD), ours
