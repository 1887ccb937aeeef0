"""The two controls that an adjuster has to beat."""

from torch import Tensor, nn

import stylekit


class Zeros(stylekit.StyleAdjuster):
    """Says nothing. A model that it steers is not told the target style.

    It is a control, which shows what a model scores with no help from its adjuster:

        s_t = 0
    """

    def forward(self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor) -> Tensor:
        """states [B,S,H], mask [B,S], previous [B,T,E], style [B] -> s [B,T,H]."""
        return states.new_zeros(*previous.shape[:2], states.size(2))


class Vector(stylekit.StyleAdjuster):
    """One learnt vector for each style, whatever the sentence and the word.

    It is a control: the simplest way to tell a model the target style β.

        s_t = B_β
    """

    def __init__(self, sizes: stylekit.Sizes) -> None:
        super().__init__()
        self.vectors = nn.Embedding(sizes.styles, sizes.hidden)  # B

    def forward(self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor) -> Tensor:
        """states [B,S,H], mask [B,S], previous [B,T,E], style [B] -> s [B,T,H]."""
        return self.vectors(style)[:, None].expand(-1, previous.size(1), -1)
