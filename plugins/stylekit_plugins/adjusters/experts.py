"""A mixture of experts (Jacobs et al. 1991) as a style adjuster."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

import stylekit
from stylekit.layers import Attention


class Experts(stylekit.StyleAdjuster):
    """Small networks, of which the target style and the previous word choose a mix.

    This is a mixture of experts. The target style β owns a bias R_β on the choice among them:

        u_t = [x_{t-1}, attention(x_{t-1}, h_s)]
        s_t = Σ_k softmax(W u_t + R_β)_k · expert_k(u_t)

    Paper: Jacobs et al. (1991), Adaptive Mixtures of Local Experts

    Options:
        experts: The number of networks.
        width: The width of each one's hidden layer.
    """

    def __init__(
        self, sizes: stylekit.Sizes, *, experts: PositiveInt = 4, width: PositiveInt = 64
    ) -> None:
        super().__init__()
        self.attention = Attention(sizes.embedding, sizes.hidden)
        self.router = nn.Linear(sizes.embedding + sizes.hidden, experts)  # W
        self.preferences = nn.Embedding(sizes.styles, experts)  # R
        # Every expert's two layers, side by side.
        self.inner = nn.Linear(sizes.embedding + sizes.hidden, experts * width)
        self.outer = nn.Linear(experts * width, sizes.hidden, bias=False)

    def forward(self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor) -> Tensor:
        """states [B,S,H], mask [B,S], previous [B,T,E], style [B] -> s [B,T,H]."""
        context, _ = self.attention(previous, states, mask)
        inputs = torch.cat([previous, context], dim=2)  # u_t
        gates = (self.router(inputs) + self.preferences(style)[:, None]).softmax(2)  # [B,T,K]
        hidden = self.inner(inputs).relu().unflatten(2, (gates.size(2), -1))  # [B,T,K,W]
        return self.outer((gates[..., None] * hidden).flatten(2))

    def attention_weights(
        self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor
    ) -> Tensor:
        return self.attention(previous, states, mask)[1]
