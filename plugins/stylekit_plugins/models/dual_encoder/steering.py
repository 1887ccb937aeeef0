"""`steer`: the path by which the adjuster steers the decoder, in place of a style head."""

import torch
from torch import Tensor, nn

import stylekit

# s_t hardly changes within a batch, so Adam moves all the weights that read it in step. At full
# size it swamps the words, and a model learns no better with the style than without it.
GAIN = 0.1


class Steering(nn.Module):
    """Puts s_t before the decoder and after it, so that it reaches attention and the copy gate.

    With u_t = GAIN · LayerNorm(s_t), the decoder reads x_{t-1} + W u_t, and the head and the gate
    read d_t + FFN([d_t, u_t]).
    """

    def __init__(self, sizes: stylekit.Sizes) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(sizes.hidden)  # so that an adjuster's scale does not matter
        self.to_input = nn.Linear(sizes.hidden, sizes.embedding)  # W
        self.to_output = nn.Sequential(
            nn.Linear(2 * sizes.hidden, sizes.hidden),
            nn.ReLU(),
            nn.Linear(sizes.hidden, sizes.hidden),
        )

    def before(self, words: Tensor, style: Tensor) -> Tensor:
        """Add s_t [B,T,H] to the previous words [B,T,E], giving the decoder's input [B,T,E]."""
        return words + self.to_input(GAIN * self.norm(style))

    def after(self, content: Tensor, style: Tensor) -> Tensor:
        """Combine d_t [B,T,H] with s_t [B,T,H], giving the head's input [B,T,H]."""
        return content + self.to_output(torch.cat([content, GAIN * self.norm(style)], dim=2))
