"""A style adjuster plugin for stylekit."""

from torch import Tensor, nn

import stylekit


@stylekit.adjusters.register("starter")
class Starter(stylekit.StyleAdjuster):
    """Gates the sentence's mean state by the decoder's state and the target style."""

    # Each parameter after the * is a key of [model.adjuster], checked against its type.
    def __init__(self, sizes: stylekit.Sizes, *, scale: float = 1.0) -> None:
        super().__init__()
        self.scale = scale
        self.styles = nn.Embedding(sizes.styles, sizes.hidden)
        self.gate = nn.Linear(sizes.embedding, sizes.hidden)

    def forward(self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor) -> Tensor:
        """Return the style vector [B,T,H] of each target position.

        Decoding passes one word at a time, so position t may read only `previous[:, t]`.

        Args:
            states: The encoder's states of the source [B,S,H].
            mask: True on the source's real tokens [B,S].
            previous: The decoder's hidden state at each target position [B,T,E]. At the decoder's
                input, it is the embedding of the word before.
            style: The index of each sentence's target style [B].
        """
        mean = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return self.gate(previous).sigmoid() * (mean + self.scale * self.styles(style))[:, None]
