"""The paper's ablation Ours-DE: its adjuster, with a query that never moves."""

from torch import Tensor, nn

import stylekit
from stylekit.layers import Attention


class FixedQuery(stylekit.StyleAdjuster):
    """Attends over the style states with one vector for each style, the same at every word.

    It is the paper's ablation Ours-DE. The target style β owns a query H_β and a bias B_β:

        s_t = attention(H_β, h_s) + B_β

    Paper: Hao et al. (2020), https://doi.org/10.12677/CSA.2020.1010199
    """

    def __init__(self, sizes: stylekit.Sizes) -> None:
        super().__init__()
        self.queries = nn.Embedding(sizes.styles, sizes.hidden)  # H
        self.biases = nn.Embedding(sizes.styles, sizes.hidden)  # B
        self.attention = Attention(sizes.hidden, sizes.hidden)
        nn.init.normal_(self.queries.weight, std=0.5)  # the size of StyleMatrix's first queries
        nn.init.normal_(self.biases.weight, std=0.02)

    def forward(self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor) -> Tensor:
        """states [B,S,H], mask [B,S], previous [B,T,E], style [B] -> s [B,T,H]."""
        context, _ = self.attention(self.queries(style)[:, None], states, mask)
        return (context + self.biases(style)[:, None]).expand(-1, previous.size(1), -1)

    def attention_weights(
        self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor
    ) -> Tensor:
        _, weights = self.attention(self.queries(style)[:, None], states, mask)
        return weights.expand(-1, previous.size(1), -1)
