"""A bias that helps attention to move through the source in order."""

import torch
from torch import Tensor, nn
from torch.nn import functional

import stylekit

ORDERS = 3


class Follow(nn.Module):
    """Favours source positions whose preceding 1, 2 or 3 tokens are the last ones written."""

    def __init__(self, query_size: int) -> None:
        super().__init__()
        self.weights = nn.Linear(query_size, ORDERS)
        nn.init.constant_(self.weights.bias, 2.0)  # copying in order works from the first step

    def forward(self, query: Tensor, source: Tensor, written: Tensor) -> Tensor:
        """query [B,T,Q], source ids [B,S], written ids [B,T+2] -> a bias [B,T,S].

        The three words before position t are `written[:, t : t + 3]`.
        """
        weights = self.weights(query).float()
        before = functional.pad(source, (ORDERS, 0), value=stylekit.START)
        steps, positions = query.size(1), source.size(1)
        same = written[:, :, None] == before[:, None, :]
        matching = torch.ones_like(same[:, :steps, :positions])
        bias = torch.zeros((), device=query.device)
        for order in range(ORDERS):
            back = ORDERS - 1 - order
            matching = matching & same[:, back : back + steps, back : back + positions]
            bias = bias + matching * weights[:, :, order, None]
        return bias
