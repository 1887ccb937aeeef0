"""A Transformer in the place of the paper's decoder."""

from dataclasses import dataclass, replace

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

import stylekit
from stylekit_plugins.transformer import Layer, Layers, Memory, Rate, positions


@dataclass(frozen=True)
class Cache(stylekit.State):
    """Each layer's keys and values, so that a step of search computes only its own word's."""

    mask: Tensor  # [B,S]
    source: tuple[Memory, ...]
    past: tuple[Memory | None, ...]
    length: int  # how many positions have been decoded


class TransformerDecoder(stylekit.Decoder):
    """Layers of attention to the past and to the source give d_t, which then queries the model.

    The output is W [d_t, attend(d_t)], as the LSTM's is. So `copy` and `follow` work with it too.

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
        hidden = sizes.hidden
        self.query_size = hidden
        self.input = nn.Sequential(nn.Linear(sizes.embedding, hidden), nn.LayerNorm(hidden))
        self.layers = nn.ModuleList(
            Layer(hidden, heads, width, dropout, decoder=True) for _ in range(layers)
        )
        self.norm = nn.LayerNorm(hidden)
        self.combine = nn.Linear(2 * hidden, hidden)

    def start(self, content: Tensor, mask: Tensor) -> Cache:
        source = tuple(layer.source.keys_and_values(content) for layer in self.layers)  # type: ignore[operator,union-attr]
        return Cache(mask, source, (None,) * len(source), 0)

    def forward(
        self, previous: Tensor, state: Cache, attend: stylekit.Attend
    ) -> tuple[Tensor, Tensor, Cache]:
        """previous [B,T,E] -> output [B,T,H], attention weights [B,T,S], the next state."""
        states = self.input(previous)
        length = state.length + previous.size(1)
        states = states + positions(state.length, states)
        causal_mask = state.mask.new_ones(1, previous.size(1), length).tril(state.length)
        past = []
        for layer, layer_past, source in zip(self.layers, state.past, state.source, strict=True):
            states, layer_past = layer(
                states, causal_mask, layer_past, (source, state.mask[:, None])
            )
            past.append(layer_past)
        states = self.norm(states)
        context, weights = attend(states)
        output = self.combine(torch.cat([states, context], dim=2))
        return output, weights, replace(state, past=tuple(past), length=length)
