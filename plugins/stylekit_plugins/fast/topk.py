"""`Tensor.topk` over a vocabulary, which on a CPU looks at one value at a time."""

import torch
from torch import Tensor

BLOCK = 64


def topk(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """values [...,V] -> the k greatest and their places.

    They lie in the k blocks with the greatest maxima, and maxima are quick to find.
    """
    size = values.size(-1)
    whole = size - size % BLOCK
    if not values.is_cpu or whole < 4 * k * BLOCK:
        return values.topk(min(k, size))
    blocks = values.detach()[..., :whole].unflatten(-1, (-1, BLOCK)).amax(-1).topk(k).indices
    places = (blocks[..., None] * BLOCK + torch.arange(BLOCK)).flatten(-2)
    places = torch.cat([places, torch.arange(whole, size).expand(*values.shape[:-1], -1)], dim=-1)
    best, order = values.gather(-1, places).topk(k)
    return best, places.gather(-1, order)
