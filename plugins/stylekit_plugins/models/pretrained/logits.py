"""A pretrained network's logits, as a prediction in stylekit's ids."""

from dataclasses import dataclass

import torch
from torch import Tensor

import stylekit

NEVER = -1e4


@dataclass(frozen=True)
class PieceLogits(stylekit.Prediction):
    """A prediction made from a pretrained network's logits over its own V' pieces.

    Search asks only for the best few pieces, so only those are converted to stylekit's ids.
    """

    logits: Tensor  # [B,T,V'], in the network's order
    pieces: Tensor  # [V], the network's id for each of ours
    banned: Tensor  # [V], 0 or NEVER

    @property
    def scores(self) -> Tensor:
        """The logits [B,T,V] in the order of stylekit's ids, with banned words ruled out."""
        return self.logits.index_select(2, self.pieces) + self.banned

    def distribution(self) -> Tensor:
        return stylekit.Logits(self.scores).distribution()

    def top(self, k: int) -> tuple[Tensor, Tensor]:
        scores, id_of_piece = self._writable()
        log_probs, pieces = scores.log_softmax(2).topk(min(k, scores.size(2)))
        return log_probs, id_of_piece[pieces]

    def likeliest(self, banned: Tensor) -> Tensor:
        scores, id_of_piece = self._writable(banned)
        return id_of_piece[scores.argmax(2)]

    def _writable(self, banned: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return logits that rule out the pieces we cannot write, and each piece's id [V']."""
        allowed = self.banned == 0
        allowed = allowed if banned is None else allowed.index_fill(0, banned, False)
        ids = torch.arange(len(allowed), device=allowed.device) * allowed  # PAD is 0
        id_of_piece = ids.new_zeros(self.logits.size(2)).index_add_(0, self.pieces, ids)
        return self.logits.float() + NEVER * (id_of_piece == stylekit.PAD), id_of_piece
