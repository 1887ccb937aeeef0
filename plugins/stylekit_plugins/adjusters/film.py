"""Feature-wise linear modulation (Perez et al. 2018) as a style adjuster."""

from torch import Tensor, nn

import stylekit
from stylekit.layers import Attention


class FiLM(stylekit.StyleAdjuster):
    """Scales and shifts what the previous word finds in the style states, by the target style.

    This is feature-wise linear modulation. The target style β owns a gain G_β and a bias B_β:

        s_t = (1 + G_β) ⊙ attention(x_{t-1}, h_s) + B_β

    Paper: Perez et al. (2018), https://arxiv.org/abs/1709.07871
    """

    def __init__(self, sizes: stylekit.Sizes) -> None:
        super().__init__()
        self.attention = Attention(sizes.embedding, sizes.hidden)
        self.gains = nn.Embedding(sizes.styles, sizes.hidden)  # G
        self.biases = nn.Embedding(sizes.styles, sizes.hidden)  # B
        nn.init.normal_(self.gains.weight, std=0.5)  # so that the styles differ from the start
        nn.init.normal_(self.biases.weight, std=0.02)

    def forward(self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor) -> Tensor:
        """states [B,S,H], mask [B,S], previous [B,T,E], style [B] -> s [B,T,H]."""
        context, _ = self.attention(previous, states, mask)
        return (1 + self.gains(style)[:, None]) * context + self.biases(style)[:, None]

    def attention_weights(
        self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor
    ) -> Tensor:
        return self.attention(previous, states, mask)[1]
