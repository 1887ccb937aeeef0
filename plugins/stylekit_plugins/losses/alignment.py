"""The losses that make one encoder keep content and the other keep style.

The paper pushes states apart by reversing a distance's gradient. A cosine distance d is at most
2, so minimising 2 - d has that same gradient, and gives a logged value that falls as it is learnt.
"""

from torch import Tensor
from torch.nn import functional

import stylekit
from stylekit import Ability
from stylekit.layers import masked_mean


def distance(first: Tensor, second: Tensor) -> Tensor:
    """Return the mean cosine distance between the rows of two [B,H] tensors."""
    return 1 - functional.cosine_similarity(first.float(), second.float(), dim=1).mean()


class ContentAlignment(stylekit.Loss):
    """Content states: a sentence near its rewrite, and far from another sentence.

    With d the cosine distance between mean content states, x̂ the model's rewrite of x, and x'
    another sentence of the batch:

        loss = d(x, x̂) + 2 - d(x, x')

    Paper: Hao et al. (2020), https://doi.org/10.12677/CSA.2020.1010199
    """

    needs = frozenset({Ability.CONTENT_STATES, Ability.SOFT_INPUT})

    def forward(self, step: stylekit.Step) -> Tensor:
        encoded_source = step.encoded
        encoded_rewrite = step.transfer.encoded_rewrite
        source = masked_mean(encoded_source.content, encoded_source.mask)
        rewrite = masked_mean(encoded_rewrite.content, encoded_rewrite.mask)
        if len(source) == 1:  # the batch has no other sentence
            return distance(source, rewrite)
        return distance(source, rewrite) + 2 - distance(source, source.roll(1, dims=0))


class StyleAlignment(stylekit.Loss):
    """Style states: a sentence near its rewrite in its own style, and far from that in another.

    With d the cosine distance between mean style states, and x̂ the model's rewrite of x:

        loss = d(x, x̂_own) + 2 - d(x, x̂_other)

    Paper: Hao et al. (2020), https://doi.org/10.12677/CSA.2020.1010199

    Options:
        centred: First takes away the mean over the batch. All sentences' states share a large
            common part, so every cosine is otherwise near 1, where it has almost no gradient.
    """

    needs = frozenset({Ability.STYLE_STATES, Ability.SOFT_INPUT})

    def __init__(self, *, centred: bool = False) -> None:
        super().__init__()
        self.centred = centred

    def forward(self, step: stylekit.Step) -> Tensor:
        reconstructed = step.reconstruction.encoded_rewrite
        transferred = step.transfer.encoded_rewrite
        source = _mean_style(step.encoded)
        own_style = _mean_style(reconstructed)
        other_style = _mean_style(transferred)
        if self.centred:
            centre = (source + other_style).mean(0) / 2
            source = source - centre
            own_style = own_style - centre
            other_style = other_style - centre
        return distance(source, own_style) + 2 - distance(source, other_style)


def _mean_style(encoding: stylekit.Encoding) -> Tensor:
    assert encoding.style is not None
    return masked_mean(encoding.style, encoding.mask)
