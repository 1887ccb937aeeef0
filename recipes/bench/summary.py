from torch import Tensor, nn

import stylekit


@stylekit.adjusters.register("summary")
class Summary(stylekit.StyleAdjuster):
    """A vector for the target style, plus what that style notices in the source."""

    def __init__(self, sizes: stylekit.Sizes, *, width: int = 256) -> None:
        super().__init__()
        self.vectors, self.cues = (nn.Embedding(sizes.styles, n) for n in (sizes.hidden, width))
        self.inner, self.outer = nn.Linear(sizes.hidden, width), nn.Linear(width, sizes.hidden)

    def forward(self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor) -> Tensor:
        noticed = (self.inner(states) + self.cues(style)[:, None]).relu() * mask[..., None]
        vector = self.vectors(style) + self.outer(noticed.amax(1))
        return vector[:, None].expand(-1, previous.size(1), -1)
