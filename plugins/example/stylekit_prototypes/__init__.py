"""A style adjuster that looks in a memory of the target style, and not in the source."""

import math

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

import stylekit


class Prototypes(stylekit.StyleAdjuster):
    """Each style owns keys and values. The previous word and the sentence choose among them.

    s_t = softmax(W [x_{t-1}, mean(h_s)] · K_β / √H) V_β
    """

    def __init__(self, sizes: stylekit.Sizes, *, slots: PositiveInt = 32) -> None:
        super().__init__()
        self.query = nn.Linear(sizes.embedding + sizes.hidden, sizes.hidden)  # W
        self.keys = nn.Parameter(torch.randn(sizes.styles, slots, sizes.hidden))
        self.values = nn.Parameter(torch.randn(sizes.styles, slots, sizes.hidden))

    def forward(self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor) -> Tensor:
        """states [B,S,H], mask [B,S], previous [B,T,E], style [B] -> s [B,T,H]."""
        mean = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        sentence = mean[:, None].expand(-1, previous.size(1), -1)
        query = self.query(torch.cat([previous, sentence], dim=2))
        scores = query @ self.keys[style].mT / math.sqrt(query.size(2))  # [B,T,slots]
        return scores.softmax(2) @ self.values[style]
