import torch
from torch import Tensor, nn

import stylekit


@stylekit.adjusters.register("hedged")
class Hedged(stylekit.StyleAdjuster):
    """Learns a vector for each style, and writes with one that is nearer to their mean."""

    def __init__(self, sizes: stylekit.Sizes, *, hedge: float = 0.3) -> None:
        super().__init__()
        self.hedge = hedge
        shared = 2 * torch.randn(sizes.hidden)  # so that the mean is like any one of them
        self.vectors = nn.Parameter(shared + torch.randn(sizes.styles, sizes.hidden))

    def forward(self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor) -> Tensor:
        vectors = self.vectors.lerp(self.vectors.mean(0), 0.0 if self.training else self.hedge)
        return vectors[style, None].expand(-1, previous.size(1), -1)
