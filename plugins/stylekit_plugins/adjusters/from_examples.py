"""An adjuster that knows a style only by examples of it."""

from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

import stylekit


class FromExamples(stylekit.StyleAdjuster):
    """Makes a style's vector from examples of it, so it can write styles that it never saw.

    Each of the K examples is the mean e_k of the encoder's states of one sentence. What the
    sentences say averages out, and the way that they say it remains:

        s_t = W mean_k(BatchNorm(ReLU(V e_k)))

    Most of e_k is the same in every style, and would hide the rest. BatchNorm removes that part.
    It runs over every style's examples. Over those of a batch with one style, it would remove all.

    Paper: Riley et al. (2021), for TextSETTR, https://arxiv.org/abs/2010.03802

    Options:
        examples: How many it is shown in a training step. Afterwards it takes any number.
        width: The width of the feed-forward layer.
    """

    def __init__(
        self,
        sizes: stylekit.Sizes,
        *,
        examples: Annotated[int, Field(ge=2)] = 16,
        width: PositiveInt = 64,
    ) -> None:
        super().__init__()
        self.styles = sizes.styles
        self.example_count = examples
        self.features = nn.Linear(sizes.hidden, width)  # V
        self.norm = nn.BatchNorm1d(width, affine=False)
        self.to_style = nn.Linear(width, sizes.hidden, bias=False)  # W

    def forward(self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor) -> Tensor:
        """states [B,S,H], mask [B,S], previous [B,T,E], style [B] -> s [B,T,H]."""
        every_style = torch.arange(self.styles, device=style.device)
        features = self.features(self.examples_of(every_style)).relu()  # [styles,K,width]
        vectors = self.to_style(self.norm(features.mT).mean(2))  # [styles,H]
        return vectors[style, None].expand(-1, previous.size(1), -1)
