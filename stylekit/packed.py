"""Faster `nn.Linear` and one-word `nn.LSTM` for search on a CPU, for any model that has them.

In fp32 torch multiplies by MKL, which lays the weights out afresh at every call and runs at half
speed on some processors. oneDNN can keep them laid out. The results differ only by rounding.
"""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

SMALLEST = 1 << 14  # weights; a smaller layer gains nothing


@contextmanager
def packed_layers(model: nn.Module) -> Iterator[None]:
    """The weights must not change within it."""
    usable = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")
    faster = [(layer, form) for layer in model.modules() if usable and (form := _faster(layer))]
    for layer, form in faster:
        vars(layer)["forward"] = form
    try:
        yield
    finally:
        for layer, _ in faster:
            vars(layer).pop("forward", None)


def _faster(layer: nn.Module) -> "_Linear | _LSTM | None":
    if type(layer) not in (nn.Linear, nn.LSTM) or "forward" in vars(layer):
        return None
    if layer._forward_pre_hooks:  # weight and spectral normalisation remake the weights in one
        return None
    weight = next(layer.parameters())
    if not weight.is_cpu or weight.dtype != torch.float32 or weight.numel() < SMALLEST:
        return None
    if isinstance(layer, nn.Linear):
        return _Linear(layer.weight, layer.bias)
    assert isinstance(layer, nn.LSTM)
    plain = layer.num_layers == 1 and layer.bias and not (layer.bidirectional or layer.proj_size)
    return _LSTM(layer) if plain and layer.batch_first else None


class _Linear:
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight, self.bias = weight, bias

    @cached_property
    def packed(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight, 128)

    def __call__(self, input: Tensor) -> Tensor:
        rows = input.reshape(-1, input.size(-1))
        count = len(rows)
        # Each number of rows gets a kernel compiled for it, so only round numbers are used.
        if spare := -count % max(8, 1 << max(0, count.bit_length() - 5)):
            rows = functional.pad(rows, (0, 0, 0, spare))
        output = torch.ops.mkldnn._linear_pointwise(rows, self.packed, self.bias, "none", [], "")
        return output[:count].view(*input.shape[:-1], len(self.weight))


class _LSTM:
    def __init__(self, lstm: nn.LSTM) -> None:
        self.lstm = lstm

    @cached_property
    def gates(self) -> _Linear:
        into, across, bias, other_bias = cast(list[Tensor], self.lstm.all_weights[0])
        return _Linear(torch.cat([into, across], dim=1), bias + other_bias)

    def __call__(self, input: Any, hx: tuple[Tensor, Tensor] | None = None) -> Any:
        if hx is None or not isinstance(input, Tensor) or input.shape[1:-1] != (1,):
            return nn.LSTM.forward(self.lstm, input, hx)
        gates = self.gates(torch.cat([input[:, 0], hx[0][0]], dim=1))
        enter, forget, new, leave = gates.chunk(4, dim=1)
        cell = torch.addcmul(forget.sigmoid() * hx[1][0], enter.sigmoid(), _tanh(new))
        hidden = leave.sigmoid() * _tanh(cell)
        return hidden[:, None], (hidden[None], cell[None])


def _tanh(values: Tensor) -> Tensor:
    """torch's own is several times slower than its sigmoid."""
    return (2 * values).sigmoid_().mul_(2).sub_(1)
