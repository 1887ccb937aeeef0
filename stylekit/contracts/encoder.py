"""An encoder gives each source token a state."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from stylekit.data.batches import TrainingData


class Encoder(nn.Module, ABC):
    """Built as `Encoder(sizes: Sizes, *, options)`."""

    @abstractmethod
    def forward(self, inputs: Tensor, mask: Tensor, ids: Tensor) -> Tensor:
        """inputs [B,S,F], mask [B,S] true on real tokens, ids [B,S] -> [B,S,H].

        `inputs` are the embeddings of `ids`, and most encoders read nothing else. An id from V up
        is a rare word. Padding is on the right, may be in every row, and must change no real state.
        """

    def prepare(self, data: TrainingData) -> None:
        """Called before training, to set parameters or buffers from the corpus."""
