"""The contract for encoders, which read the source sentence."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from stylekit.data.batches import TrainingData


class Encoder(nn.Module, ABC):
    """Computes a hidden state for each source token.

    A subclass is built as `Encoder(sizes: Sizes, *, options)`.
    """

    @abstractmethod
    def forward(self, inputs: Tensor, mask: Tensor, ids: Tensor) -> Tensor:
        """Return the state [B,S,H] of each source token.

        Padding is on the right and may be in every row. It must not change a real token's state.

        Args:
            inputs: The embeddings of `ids` [B,S,F]. Most encoders read nothing else.
            mask: True on real tokens and false on padding [B,S].
            ids: The token ids [B,S]. An id of V or more is a word outside the vocabulary.
        """

    def prepare(self, data: TrainingData) -> None:
        """Set parameters or buffers from the corpus. It is called before training."""
