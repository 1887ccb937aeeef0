"""An encoder plugin for stylekit."""

from torch import Tensor, nn

import stylekit


@stylekit.encoders.register("starter")
class Starter(stylekit.Encoder):
    """A convolution over each token's neighbours."""

    # Each parameter after the * is a key of [model.encoder], checked against its type.
    def __init__(self, sizes: stylekit.Sizes, *, reach: int = 2) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(sizes.features, sizes.hidden, 2 * reach + 1, padding=reach)

    def forward(self, inputs: Tensor, mask: Tensor, ids: Tensor) -> Tensor:
        """Return the state [B,S,H] of each source token.

        Args:
            inputs: The embeddings of `ids` [B,S,F].
            mask: True on real tokens and false on padding [B,S].
            ids: The token ids [B,S].
        """
        real = inputs * mask[..., None]  # so that padding looks like the sentence's edge
        return self.convolution(real.mT).mT.tanh()
