"""Activation steering by a difference of means, as a style adjuster."""

import torch
from pydantic import FiniteFloat
from torch import Tensor

import stylekit


class MeanDifference(stylekit.StyleAdjuster):
    """The difference between the styles' mean activations. It needs no training and no pairs.

    μ_β is the mean hidden state of a pretrained network as it writes the training sentences of the
    style β. With more than two styles, the others' means are averaged:

        s_t = scale · (μ_β - μ_others)

    Paper: Rimsky et al. (2023), https://arxiv.org/abs/2312.06681
    Paper: Konen et al. (2024), https://arxiv.org/abs/2402.01618

    Options:
        scale: Multiplies the difference. Too much of it garbles the text, so choose it on dev.
    """

    differences: Tensor  # [styles,H]

    def __init__(self, sizes: stylekit.Sizes, *, scale: FiniteFloat = 0.5) -> None:
        super().__init__()
        self.scale = scale
        self.register_buffer("differences", torch.zeros(sizes.styles, sizes.hidden))

    def prepare(self, data: stylekit.AdjusterData) -> None:
        activations, styles = data.activations()  # [N,H] and [N]
        count = len(self.differences)
        for style in {*range(count)} - {*styles.tolist()}:
            raise stylekit.StylekitError(
                "`mean_difference` needs training text in every style, and there is none in "
                f"{data.corpus.styles[style]!r}."
            )
        means = torch.stack([activations[styles == style].mean(0) for style in range(count)])
        others = (means.sum(0) - means) / (count - 1)
        self.differences.copy_(means - others)

    def forward(self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor) -> Tensor:
        """states [B,S,H], mask [B,S], previous [B,T,E], style [B] -> s [B,T,H]."""
        return self.scale * self.differences[style, None].expand(-1, previous.size(1), -1)
