import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

import stylekit


@stylekit.adjusters.register("lookahead")
class Lookahead(stylekit.StyleAdjuster):
    """Finds the previous word in the source, and reads what comes next through the target style."""

    def __init__(self, sizes: stylekit.Sizes, *, sharpness: float = 16.0) -> None:
        super().__init__()
        self.sharpness, self.query = sharpness, nn.Linear(sizes.embedding, sizes.hidden)
        self.vectors, self.gains = (nn.Embedding(sizes.styles, sizes.hidden) for _ in range(2))

    def forward(self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor) -> Tensor:
        cosines = normalize(self.query(previous), dim=2) @ normalize(states, dim=2).mT
        weights = (self.sharpness * cosines).masked_fill(~mask[:, None], -torch.inf).softmax(2)
        following = weights[..., :-1] @ (states * mask[..., None])[:, 1:]
        return self.vectors(style)[:, None] + (1 + self.gains(style)[:, None]) * following
