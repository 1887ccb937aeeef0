"""The layers of a Transformer (Vaswani et al. 2017), with LayerNorm before each sublayer."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

import stylekit
from stylekit_plugins.fast.dropout import Dropout

Rate = Annotated[float, Field(ge=0, lt=1)]
Layers = Annotated[int, Field(ge=1, le=1000)]
Memory = tuple[Tensor, Tensor]  # keys and values, each [B,heads,S,H/heads]


def positions(first: int, like: Tensor) -> Tensor:
    """Sinusoids [T,H] for the positions of `like` [B,T,H], counted from `first`."""
    _, length, width = like.shape
    places = torch.arange(first, first + length, device=like.device)[:, None]
    angles = places / 10_000 ** (torch.arange(0, width, 2, device=like.device) / width)
    return torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width]


class MultiHeadAttention(nn.Module):
    """Keys and values are made apart from their use, so that search can keep them."""

    def __init__(self, hidden: int, heads: int) -> None:
        super().__init__()
        if hidden % heads:
            raise stylekit.StylekitError(
                f"A Transformer's {heads} heads must divide model.hidden, which is {hidden}."
            )
        self.heads = heads
        self.query = nn.Linear(hidden, hidden)
        self.key_and_value = nn.Linear(hidden, 2 * hidden)
        self.output = nn.Linear(hidden, hidden)

    def keys_and_values(self, states: Tensor) -> Memory:
        """states [B,S,H]."""
        keys, values = self.key_and_value(states).chunk(2, dim=2)
        return self._by_head(keys), self._by_head(values)

    def forward(self, states: Tensor, memory: Memory, visible: Tensor) -> Tensor:
        """states [B,T,H], visible [B or 1,T or 1,S] -> [B,T,H]."""
        queries = self._by_head(self.query(states))
        found = functional.scaled_dot_product_attention(queries, *memory, visible[:, None])
        return self.output(found.transpose(1, 2).flatten(2))

    def _by_head(self, vectors: Tensor) -> Tensor:
        return vectors.unflatten(2, (self.heads, -1)).transpose(1, 2)


class Layer(nn.Module):
    """Self-attention, then in a decoder attention to the source, then a feed-forward network."""

    def __init__(self, hidden: int, heads: int, width: int, dropout: float, decoder: bool) -> None:
        super().__init__()
        self.own_norm, self.own = nn.LayerNorm(hidden), MultiHeadAttention(hidden, heads)
        if decoder:
            self.source_norm, self.source = nn.LayerNorm(hidden), MultiHeadAttention(hidden, heads)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(hidden), nn.Linear(hidden, width), nn.ReLU(), nn.Linear(width, hidden)
        )
        self.dropout = Dropout(dropout)

    def forward(
        self,
        states: Tensor,
        visible: Tensor,
        past: Memory | None = None,
        source: tuple[Memory, Tensor] | None = None,
    ) -> tuple[Tensor, Memory]:
        """states [B,T,H] -> the next layer's, and the keys and values of the past and of these."""
        normed = self.own_norm(states)
        keys, values = self.own.keys_and_values(normed)
        if past is not None:
            keys, values = torch.cat([past[0], keys], dim=2), torch.cat([past[1], values], dim=2)
        states = states + self.dropout(self.own(normed, (keys, values), visible))
        if source is not None:
            states = states + self.dropout(self.source(self.source_norm(states), *source))
        return states + self.dropout(self.feed_forward(states)), (keys, values)
