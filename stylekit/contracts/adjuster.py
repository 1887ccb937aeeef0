"""The contract for style adjusters, which tell the model what the target style wants."""

from abc import ABC, abstractmethod

from torch import Tensor, nn


class StyleAdjuster(nn.Module, ABC):
    """Computes a style vector for each word that the model is about to write.

    A subclass is built as `StyleAdjuster(sizes: Sizes, *, options)`.
    """

    @abstractmethod
    def forward(self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor) -> Tensor:
        """Return the style vector [B,T,H] of each target position.

        Training passes all T positions at once and decoding passes one, so position t may read only
        `previous[:, t]`.

        Args:
            states: The encoder's states of the source [B,S,H].
            mask: True on the source's real tokens and false on padding [B,S].
            previous: The embedding of the word before each target position [B,T,E].
            style: The index of each sentence's target style [B].
        """

    def attention_weights(
        self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor
    ) -> Tensor | None:
        """Return the attention weights [B,T,S] for the report, or None if it does not attend.

        The arguments are those of `forward`.
        """
        return None
