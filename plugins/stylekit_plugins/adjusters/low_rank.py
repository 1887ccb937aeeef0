"""A low-rank edit of the hidden state, after ReFT (Wu et al. 2024), as a style adjuster."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

import stylekit


class LowRank(stylekit.StyleAdjuster):
    """A vector for each style, and a low-rank map of the hidden state.

    It reads a few directions of the hidden state h_t, and writes along a few others. The styles
    share those directions, and the target style β owns the small matrix M_β between them:

        s_t = U M_β D h_t + B_β

    ReFT edits a few positions of a prompt for one task. This edits every word that is written.

    Paper: Wu et al. (2024), for ReFT, https://arxiv.org/abs/2404.03592

    Options:
        rank: The number of directions that it reads, and that it writes.
    """

    def __init__(self, sizes: stylekit.Sizes, *, rank: PositiveInt = 8) -> None:
        super().__init__()
        self.down = nn.Linear(sizes.embedding, rank, bias=False)  # D
        self.mixes = nn.Parameter(torch.eye(rank).repeat(sizes.styles, 1, 1))  # M
        self.up = nn.Linear(rank, sizes.hidden, bias=False)  # U
        self.biases = nn.Embedding(sizes.styles, sizes.hidden)  # B

    def forward(self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor) -> Tensor:
        """states [B,S,H], mask [B,S], previous [B,T,E], style [B] -> s [B,T,H]."""
        mixed = self.down(previous) @ self.mixes[style]  # [B,T,R]
        return self.up(mixed) + self.biases(style)[:, None]
