"""Small pieces that any plugin's network can use."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from stylekit.data.vocabulary import START
from stylekit.errors import StylekitError
from stylekit.registry import Part


def previous_words(target: Tensor) -> Tensor:
    """target [B,T] -> the word before each position."""
    return torch.cat([torch.full_like(target[:, :1], START), target[:, :-1]], dim=1)


def last_states(states: Tensor, mask: Tensor) -> Tensor:
    """states [B,S,H], mask [B,S] -> those of each row's last real token [B,H]."""
    last = mask.sum(1) - 1
    return states.take_along_dim(last[:, None, None], dim=1)[:, 0]


def masked_mean(states: Tensor, mask: Tensor) -> Tensor:
    """states [B,S,H], mask [B,S] -> [B,H]."""
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def checked(part: Part[Any], vectors: Tensor, *shape: int) -> Tensor:
    """Names a part whose output has the wrong shape, which might otherwise broadcast."""
    found = list(vectors.shape) if isinstance(vectors, Tensor) else type(vectors).__name__
    if found != list(shape):
        raise StylekitError(f"{part.label} must return the shape {[*shape]}, not {found}.")
    return vectors


class Attention(nn.Module):
    """Scaled dot-product attention with a linear map on each of query, keys and values.

        weights = softmax(Q(q) · K(h) / √H),  context = Σ weights · V(h)

    Since K and V are linear, Q(q) · K(h) = Kᵀ Q(q) · h and Σ w V(h) = V(Σ w h). Applying them on
    the query's side means that a decoding step never maps the S source states.
    """

    def __init__(self, query_size: int, hidden: int) -> None:
        super().__init__()
        self.query = nn.Linear(query_size, hidden)
        self.key = nn.Linear(hidden, hidden, bias=False)  # Kᵀ; a bias would cancel in the softmax
        self.value = nn.Linear(hidden, hidden)

    def forward(
        self, query: Tensor, states: Tensor, mask: Tensor, bias: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """query [B,T,Q], states [B,S,H], mask [B,S], bias [B,T,S] -> [B,T,H], weights [B,T,S]."""
        probe = self.key(self.query(query))
        scores = (probe @ states.mT).float() / math.sqrt(states.size(2))
        if bias is not None:
            scores = scores + bias
        weights = scores.masked_fill(~mask[:, None], -torch.inf).softmax(2)
        return self.value(weights @ states), weights
