"""A model's belief about the word at each of T positions."""

from abc import ABC, abstractmethod

from torch import Tensor
from torch.nn import functional

from stylekit.data.vocabulary import UNKNOWN


class Prediction(ABC):
    """Asked for only what the caller needs, so that a model can avoid building [B,T,V]."""

    @abstractmethod
    def distribution(self) -> Tensor:
        """Log-probabilities [B,T,V], or [B,T,V+S] from a model that copies rare words.

        An id that cannot be written is below -60. It is best kept finite, for losses that sum.
        """

    def log_probs(self, words: Tensor) -> Tensor:
        """words [B,T] -> their log-probabilities [B,T]."""
        distribution = self.distribution()
        words = words.masked_fill(words >= distribution.size(2), UNKNOWN)
        return distribution.gather(2, words[..., None]).squeeze(2)

    def top(self, k: int) -> tuple[Tensor, Tensor]:
        """The log-probabilities and the ids of the k likeliest words, each [B,T,k], best first.

        There are fewer than k if the vocabulary is smaller.
        """
        distribution = self.distribution()
        return distribution.topk(min(k, distribution.size(2)))

    def likeliest(self, banned: Tensor) -> Tensor:
        """The likeliest word [B,T] that is not among the `banned` ids. Greedy search asks this."""
        log_probs, words = self.top(len(banned) + 1)
        allowed = log_probs.masked_fill((words[..., None] == banned).any(3), float("-inf"))
        return words.gather(2, allowed.argmax(2, keepdim=True))[..., 0]


class Logits(Prediction):
    """The usual prediction: a softmax over scores [B,T,V]."""

    def __init__(self, scores: Tensor) -> None:
        self.scores = scores

    def distribution(self) -> Tensor:
        return functional.log_softmax(self.scores.float(), dim=2)
