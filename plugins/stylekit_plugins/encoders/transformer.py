"""A Transformer in the place of either of the paper's encoders."""

from pydantic import PositiveInt
from torch import Tensor, nn

import stylekit
from stylekit_plugins.transformer import Layer, Layers, Rate, positions


class TransformerEncoder(stylekit.Encoder):
    """Layers of self-attention over the embeddings and their positions.

    Positions are sinusoids, and LayerNorm comes before each sublayer.

    Paper: Vaswani et al. (2017), https://arxiv.org/abs/1706.03762

    Options:
        layers: The number of layers.
        heads: The attention heads of a layer. They must divide model.hidden.
        width: The width of the feed-forward network.
        dropout: The rate on each sublayer's output.
    """

    def __init__(
        self,
        sizes: stylekit.Sizes,
        *,
        layers: Layers = 2,
        heads: PositiveInt = 4,
        width: PositiveInt = 512,
        dropout: Rate = 0.1,
    ) -> None:
        super().__init__()
        self.input = nn.Sequential(
            nn.Linear(sizes.features, sizes.hidden), nn.LayerNorm(sizes.hidden)
        )
        self.layers = nn.ModuleList(
            Layer(sizes.hidden, heads, width, dropout, decoder=False) for _ in range(layers)
        )
        self.norm = nn.LayerNorm(sizes.hidden)

    def forward(self, inputs: Tensor, mask: Tensor, ids: Tensor) -> Tensor:
        """inputs [B,S,F], mask [B,S] -> [B,S,H]."""
        states = self.input(inputs)
        states = states + positions(0, states)
        for layer in self.layers:
            states, _ = layer(states, mask[:, None])
        return self.norm(states)
