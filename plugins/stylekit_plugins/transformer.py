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
    """Return sinusoidal position encodings [T,H] to add to `like` [B,T,H].

    `first` is the position of its first token, which in decoding is the number already written.
    """
    _, length, width = like.shape
    places = torch.arange(first, first + length, device=like.device)[:, None]
    angles = places / 10_000 ** (torch.arange(0, width, 2, device=like.device) / width)
    return torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width]


class MultiHeadAttention(nn.Module):
    """Multi-head attention whose keys and values are computed separately, to be cached."""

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
        """Project states [B,S,H] to keys and values, each [B,heads,S,H/heads]."""
        keys, values = self.key_and_value(states).chunk(2, dim=2)
        return self._by_head(keys), self._by_head(values)

    def forward(self, states: Tensor, memory: Memory, visible: Tensor) -> Tensor:
        """Attend from states [B,T,H] over a memory, and return the contexts [B,T,H].

        `visible` [B or 1,T or 1,S] is true where a query may attend to a key.
        """
        queries = self._by_head(self.query(states))
        contexts = functional.scaled_dot_product_attention(queries, *memory, visible[:, None])
        return self.output(contexts.transpose(1, 2).flatten(2))

    def _by_head(self, vectors: Tensor) -> Tensor:
        return vectors.unflatten(2, (self.heads, -1)).transpose(1, 2)


class Layer(nn.Module):
    """One Transformer layer, of an encoder or of a decoder.

    It applies self-attention, then in a decoder attention to the source, and then a feed-forward
    network. Each of those adds its result to the states.
    """

    def __init__(self, hidden: int, heads: int, width: int, dropout: float, decoder: bool) -> None:
        super().__init__()
        self.own_norm = nn.LayerNorm(hidden)
        self.own = MultiHeadAttention(hidden, heads)
        if decoder:
            self.source_norm = nn.LayerNorm(hidden)
            self.source = MultiHeadAttention(hidden, heads)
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
        """Apply the layer to a batch of states.

        Args:
            states: The input [B,T,H].
            visible: The mask of the self-attention, true where a query may attend to a key.
            past: The keys and values of the positions that have already been decoded.
            source: In a decoder, the source's keys and values, and its mask.

        Returns:
            The new states [B,T,H], and the keys and values to pass as `past` at the next step.
        """
        normed = self.own_norm(states)
        keys, values = self.own.keys_and_values(normed)
        if past is not None:
            keys = torch.cat([past[0], keys], dim=2)
            values = torch.cat([past[1], values], dim=2)
        states = states + self.dropout(self.own(normed, (keys, values), visible))
        if source is not None:
            states = states + self.dropout(self.source(self.source_norm(states), *source))
        return states + self.dropout(self.feed_forward(states)), (keys, values)
