"""An encoder gives each source token a state."""

from abc import ABC, abstractmethod

from torch import Tensor, nn


class Encoder(nn.Module, ABC):
    """Built as `Encoder(sizes: Sizes, *, options)`."""

    @abstractmethod
    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        """inputs [B,S,F], mask [B,S] true on real tokens -> [B,S,H].

        Padding, which is on the right and may be in every row, must not change real tokens' states.
        """
