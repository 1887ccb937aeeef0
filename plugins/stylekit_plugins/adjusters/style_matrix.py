"""The paper's style adjuster."""

from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import layer_norm

import stylekit
from stylekit.layers import Attention


class StyleMatrix(stylekit.StyleAdjuster):
    """Attends over the style states with a mix of the target style's attribute vectors.

    Each style β owns a matrix M_β of attribute vectors and a bias B_β. The previous word x_{t-1}
    chooses the mix, which queries the style states h_s:

        k_t = sigmoid(W x_{t-1} + b)ᵀ M_β
        s_t = attention(k_t, h_s) + B_β

    Paper: Hao et al. (2020), https://doi.org/10.12677/CSA.2020.1010199

    Options:
        attributes: The number of attribute vectors of each style: the rows of M_β.
        balanced: Normalises the attention's result, and starts B_β at the same size. Otherwise that
            result soon grows far larger than B_β in training, and hides it.
    """

    def __init__(
        self, sizes: stylekit.Sizes, *, attributes: PositiveInt = 8, balanced: bool = False
    ) -> None:
        super().__init__()
        self.balanced = balanced
        self.mix = nn.Linear(sizes.embedding, attributes)  # W and b
        self.matrices = nn.Embedding(sizes.styles, attributes * sizes.hidden)  # M, flattened
        self.biases = nn.Embedding(sizes.styles, sizes.hidden)  # B
        self.attention = Attention(sizes.hidden, sizes.hidden)
        nn.init.normal_(self.matrices.weight, std=attributes**-0.5)
        nn.init.normal_(self.biases.weight, std=1.0 if balanced else 0.02)

    def forward(self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor) -> Tensor:
        """states [B,S,H], mask [B,S], previous [B,T,E], style [B] -> s [B,T,H]."""
        context, _ = self.attention(self.query(previous, style), states, mask)
        if self.balanced:
            context = layer_norm(context, context.shape[-1:])
        return context + self.biases(style)[:, None]

    def attention_weights(
        self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor
    ) -> Tensor:
        return self.attention(self.query(previous, style), states, mask)[1]

    def query(self, previous: Tensor, style: Tensor) -> Tensor:
        """Compute the query k_t [B,T,H] from the previous words [B,T,E] and the styles [B]."""
        matrices = self.matrices(style).unflatten(1, (self.mix.out_features, -1))  # [B,A,H]
        return self.mix(previous).sigmoid() @ matrices
