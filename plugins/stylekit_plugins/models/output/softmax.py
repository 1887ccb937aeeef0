"""One head's softmax, computed only as far as it is asked for."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional

from stylekit_plugins.fast.softmax import picked_log_softmax
from stylekit_plugins.models.output.shortlist import Shortlist


@dataclass(frozen=True)
class Softmax:
    """One head's distribution over the vocabulary, or over a shortlist's columns.

    It is softmax(squash(output(vectors))). Nothing is computed until a method asks for it.
    """

    output: nn.Linear
    vectors: Tensor  # [B,T,H]
    squash: Callable[[Tensor], Tensor] | None = None
    shortlist: Shortlist | None = None

    @property
    def size(self) -> int:
        """The number of words that the softmax covers."""
        return len(self.shortlist.words) if self.shortlist else self.output.out_features

    def logits(self) -> Tensor:
        """Return the scores before the softmax [B,T,V]."""
        squash = self.squash or (lambda scores: scores)
        if self.shortlist is None:
            return squash(self.output(self.vectors))
        return squash(functional.linear(self.vectors, *self._rows())) + self.shortlist.correction

    def log_probs(self, words: Tensor) -> Tensor:
        """Return the log-probability [B,T] of each of the words [B,T]."""
        if self.squash or not words.is_cpu:
            return self.logits().float().log_softmax(2).gather(2, words[..., None])[..., 0]
        # A fast path to the same numbers.
        weight, bias = self._rows()
        bias = bias + self.shortlist.correction if self.shortlist else bias
        return picked_log_softmax(self.vectors, weight, bias, words)

    def _rows(self) -> tuple[Tensor, Tensor]:
        weight = self.output.weight
        bias = self.output.bias
        if self.shortlist is None:
            return weight, bias
        words = self.shortlist.words
        return weight.index_select(0, words), bias.index_select(0, words)
