"""A decoder turns the words written so far into a vector that predicts the next one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from stylekit.contracts.state import State

# The model's content attention: query [B,T,Q] -> context [B,T,H], weights [B,T,S].
Attend = Callable[[Tensor], tuple[Tensor, Tensor]]


class Decoder(nn.Module, ABC):
    """Built as `Decoder(sizes: Sizes, *, options)`."""

    query_size: int  # Q, the width of what it passes to `attend`

    @abstractmethod
    def start(self, content: Tensor, mask: Tensor) -> State:
        """content [B,S,H], mask [B,S] -> the state before the first word."""

    @abstractmethod
    def forward(self, previous: Tensor, state: Any, attend: Attend) -> tuple[Tensor, Tensor, State]:
        """previous [B,T,E] -> output [B,T,H], the weights from `attend`, the state after T words.

        One call with T words must equal T calls with one word each.
        """
