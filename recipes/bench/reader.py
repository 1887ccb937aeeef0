import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

import stylekit


@stylekit.adjusters.register("reader")
class Reader(stylekit.StyleAdjuster):
    """Reads the source as the target style would: as a whole, and just after the previous word."""

    def __init__(self, sizes: stylekit.Sizes, *, width: int = 256, sharpness: float = 16.0) -> None:
        super().__init__()
        self.sharpness, self.query = sharpness, nn.Linear(sizes.embedding, sizes.hidden)
        self.vectors, self.cues = (nn.Embedding(sizes.styles, n) for n in (sizes.hidden, width))
        self.inner = nn.Linear(sizes.hidden, width)
        self.whole, self.ahead = nn.Linear(width, sizes.hidden), nn.Linear(width, sizes.hidden)

    def forward(self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor) -> Tensor:
        noticed = (self.inner(states) + self.cues(style)[:, None]).relu() * mask[..., None]
        cosines = normalize(self.query(previous), dim=2) @ normalize(states, dim=2).mT
        weights = (self.sharpness * cosines).masked_fill(~mask[:, None], -torch.inf).softmax(2)
        vector = self.vectors(style) + self.whole(noticed.amax(1))
        return vector[:, None] + self.ahead(weights[..., :-1] @ noticed[:, 1:])
