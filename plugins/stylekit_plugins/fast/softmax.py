"""`linear(vectors, weight, bias).log_softmax(-1).gather(-1, words)`, with its gradient by hand.

Autograd would make five tensors of N × V in fp32. Here one is kept, in the precision of the
products, and the scores that it is made from are taken a chunk at a time. In bf16 a
probability above 0.998 rounds to 1, so such a word's loss and its own gradient are 0.
"""

from typing import Any

import torch
from torch import Tensor

CHUNK = 24 << 20  # bytes; each chunk lays out the weights again, and a larger one is faulted in


def picked_log_softmax(vectors: Tensor, weight: Tensor, bias: Tensor, words: Tensor) -> Tensor:
    """Apply an output layer, and return the log-probabilities of the given words only.

    Args:
        vectors: The layer's input [...,H].
        weight: Its weights [V,H].
        bias: Its bias [V].
        words: The id to score at each position [...], which is also the shape of the result.
    """
    device = vectors.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype
    inputs = (tensor.to(dtype) for tensor in (vectors.flatten(0, -2), weight, bias))
    return _Picked.apply(*inputs, words.reshape(-1, 1)).view(words.shape)


class _Picked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, weight: Tensor, bias: Tensor, words: Tensor) -> Tensor:
        errors = vectors.new_empty(len(vectors), len(weight))  # softmax - one-hot
        log_probs = []
        size = max(64, CHUNK // (len(weight) * weight.itemsize))
        for rows, targets, error in zip(
            vectors.split(size), words.split(size), errors.split(size), strict=True
        ):
            scores = torch.addmm(bias, rows, weight.T)
            torch.softmax(scores, 1, out=error)
            # Measured from the likeliest word, whose probability cannot underflow.
            below_best = scores.gather(1, targets).float() - scores.amax(1, keepdim=True)
            log_probs.append(below_best + error.amax(1, keepdim=True).float().log())
        errors[torch.arange(len(words), device=words.device), words[:, 0]] -= 1
        ctx.save_for_backward(vectors, weight, errors)
        return torch.cat(log_probs)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        vectors, weight, errors = ctx.saved_tensors
        scale = -gradient.to(errors.dtype)  # [N,1]
        return (errors @ weight) * scale, errors.T @ (vectors * scale), (scale.T @ errors)[0], None
