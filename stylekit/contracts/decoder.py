"""The contract for decoders, which read the words of a rewrite as it is written."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from stylekit.contracts.state import State

# The model's attention over the content states: query [B,T,Q] -> context [B,T,H], weights [B,T,S].
Attend = Callable[[Tensor], tuple[Tensor, Tensor]]


class Decoder(nn.Module, ABC):
    """Turns the words written so far into a vector that predicts the next word.

    A subclass is built as `Decoder(sizes: Sizes, *, options)`.
    """

    query_size: int  # Q, the width of the queries that the decoder passes to `attend`

    @abstractmethod
    def start(self, content: Tensor, mask: Tensor) -> State:
        """Return the decoder's state before the first word.

        Args:
            content: The encoder's content states [B,S,H].
            mask: True on the source's real tokens and false on padding [B,S].
        """

    @abstractmethod
    def forward(self, previous: Tensor, state: Any, attend: Attend) -> tuple[Tensor, Tensor, State]:
        """Advance the decoder by T words.

        One call with T words must give the same result as T calls with one word each.

        Args:
            previous: The embedding of the word before each position [B,T,E].
            state: The state that `start` or the previous call returned.
            attend: The model's attention over the source.

        Returns:
            The output vectors [B,T,H], the weights from `attend` [B,T,S], and the new state.
        """
