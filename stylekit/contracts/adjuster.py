"""A style adjuster says, for each word to be written, what the target style wants there."""

from abc import ABC, abstractmethod

from torch import Tensor, nn


class StyleAdjuster(nn.Module, ABC):
    """Built as `StyleAdjuster(sizes: Sizes, *, options)`."""

    @abstractmethod
    def forward(self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor) -> Tensor:
        """states [B,S,H], mask [B,S] true on real tokens, previous [B,T,E], style [B] -> [B,T,H].

        `previous` holds the embedding of the word before each position. Training passes all T at
        once and decoding passes one, so position t may read only `previous[:, t]`.
        """

    def attention_weights(
        self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor
    ) -> Tensor | None:
        """[B,T,S], for the report, from an adjuster that attends."""
        return None
