"""Small layers and tensor functions that any plugin's network can use."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from stylekit.data.vocabulary import START
from stylekit.errors import StylekitError
from stylekit.registry import Part


def previous_words(target: Tensor) -> Tensor:
    """Shift `target` [B,T] right, to give the word before each position. The first is START."""
    return torch.cat([torch.full_like(target[:, :1], START), target[:, :-1]], dim=1)


def last_states(states: Tensor, mask: Tensor) -> Tensor:
    """Return the state [B,H] of each row's last real token, from states [B,S,H] and mask [B,S]."""
    last = mask.sum(1) - 1
    return states.take_along_dim(last[:, None, None], dim=1)[:, 0]


def masked_mean(states: Tensor, mask: Tensor) -> Tensor:
    """Average states [B,S,H] over the real tokens that mask [B,S] marks, and return [B,H]."""
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def checked(part: Part[Any], vectors: Tensor, *shape: int) -> Tensor:
    """Return a part's output `vectors`, or raise an error naming the part if its shape is wrong.

    A wrong shape might otherwise broadcast without any error.
    """
    actual = list(vectors.shape) if isinstance(vectors, Tensor) else type(vectors).__name__
    if actual != list(shape):
        raise StylekitError(f"{part.label} must return the shape {[*shape]}, not {actual}.")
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
        """Attend over the states with each of T queries.

        Args:
            query: The queries [B,T,Q].
            states: The states that serve as both keys and values [B,S,H].
            mask: True on real tokens and false on padding [B,S].
            bias: Scores to add before the softmax [B,T,S], if any.

        Returns:
            The context vectors [B,T,H] and the attention weights [B,T,S].
        """
        probe = self.key(self.query(query))
        scores = (probe @ states.mT).float() / math.sqrt(states.size(2))
        if bias is not None:
            scores = scores + bias
        weights = scores.masked_fill(~mask[:, None], -torch.inf).softmax(2)
        return self.value(weights @ states), weights
