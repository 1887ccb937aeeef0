"""The form in which a model gives its probabilities for the next word."""

from abc import ABC, abstractmethod

from torch import Tensor
from torch.nn import functional

from stylekit.data.vocabulary import UNKNOWN


class Prediction(ABC):
    """A probability distribution over words at each of T positions.

    Only `distribution` must be defined. Callers use the narrowest method that serves them, so a
    subclass can override the others to avoid building a tensor of [B,T,V].
    """

    @abstractmethod
    def distribution(self) -> Tensor:
        """Return log-probabilities [B,T,V], or [B,T,V+S] from a model that copies rare words.

        An id that cannot be written must have a value below -60. Keep that value finite if you can,
        since some losses sum over the whole distribution.
        """

    def log_probs(self, words: Tensor) -> Tensor:
        """Return the log-probability [B,T] of the given word [B,T] at each position."""
        distribution = self.distribution()
        words = words.masked_fill(words >= distribution.size(2), UNKNOWN)
        return distribution.gather(2, words[..., None]).squeeze(2)

    def top(self, k: int) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities and ids of the k likeliest words, each [B,T,k].

        The likeliest comes first. There are fewer than k if the vocabulary is smaller.
        """
        distribution = self.distribution()
        return distribution.topk(min(k, distribution.size(2)))

    def likeliest(self, banned: Tensor) -> Tensor:
        """Return the likeliest word [B,T] that is not among the `banned` ids, for greedy search."""
        log_probs, words = self.top(len(banned) + 1)
        allowed = log_probs.masked_fill((words[..., None] == banned).any(3), float("-inf"))
        return words.gather(2, allowed.argmax(2, keepdim=True))[..., 0]


class Logits(Prediction):
    """The usual prediction: a softmax over unnormalised scores [B,T,V]."""

    def __init__(self, scores: Tensor) -> None:
        self.scores = scores

    def distribution(self) -> Tensor:
        """Return the log-softmax of the scores [B,T,V], in fp32."""
        return functional.log_softmax(self.scores.float(), dim=2)
