"""Faster `nn.Linear` and one-word `nn.LSTM` for search on a CPU, for any model that has them.

In fp32 torch multiplies by MKL, which lays the weights out afresh at every call and runs at half
speed on some processors. oneDNN can keep them laid out. The results differ only by rounding.

In bf16 and int8 only the products have fewer bits. Every layer still takes and gives fp32.
"""

import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from stylekit.hardware import cpu_supports, has_native_bf16

SMALLEST = 1 << 14  # weights; a smaller layer gains nothing
USUAL_ROWS = 128  # the number of input rows for which the weights are laid out
# The operators that the packed layers call. They are private to torch, so any version may drop one.
OPERATORS = (
    ("mkldnn", "_reorder_linear_weight"),
    ("mkldnn", "_linear_pointwise"),
    ("onednn", "qlinear_prepack"),
    ("onednn", "qlinear_pointwise"),
)


def packed_layers(model: nn.Module) -> AbstractContextManager[None]:
    """The weights must not change within it."""
    return PackedLayers(model).in_use()


def can_pack() -> bool:
    """Return whether layers can be packed, which takes an x86 CPU and torch's oneDNN operators."""
    return (
        torch.backends.mkldnn.is_available()
        and platform.machine() in ("x86_64", "AMD64")
        and all(hasattr(getattr(torch.ops, library), name) for library, name in OPERATORS)
    )


class PackedLayers:
    """Each layer is packed at its first use. Keep this only while the weights stay the same."""

    def __init__(self, model: nn.Module, precision: str = "fp32") -> None:
        product = {"fp32": _Linear, "bf16": _Bf16Linear, "int8": _Int8Linear}[precision]
        layers = model.modules() if can_pack() else ()
        self.forms = [(layer, form) for layer in layers if (form := _faster(layer, product))]

    @contextmanager
    def in_use(self) -> Iterator[None]:
        for layer, form in self.forms:
            vars(layer)["forward"] = form
        try:
            yield
        finally:
            for layer, _ in self.forms:
                vars(layer).pop("forward", None)


def _faster(layer: nn.Module, product: type["_Linear"]) -> "_Linear | _LSTM | None":
    if type(layer) not in (nn.Linear, nn.LSTM) or "forward" in vars(layer):
        return None
    if layer._forward_pre_hooks:  # weight and spectral normalisation remake the weights in one
        return None
    weight = next(layer.parameters())
    if not weight.is_cpu or weight.dtype != torch.float32 or weight.numel() < SMALLEST:
        return None
    if isinstance(layer, nn.Linear):
        return product(layer.weight, layer.bias, vars(layer).get("input_sizes"))
    assert isinstance(layer, nn.LSTM)
    plain = layer.num_layers == 1 and layer.bias and not (layer.bidirectional or layer.proj_size)
    return _LSTM(layer, product) if plain and layer.batch_first else None


class _Linear:
    def __init__(self, weight: Tensor, bias: Tensor | None, sizes: Tensor | None = None) -> None:
        """`sizes` [I] says how large each input tends to be, if some dwarf the others."""
        self.weight, self.bias, self.sizes = weight, bias, sizes

    def __call__(self, input: Tensor) -> Tensor:
        rows = input.reshape(-1, input.size(-1))
        count = len(rows)
        # Each number of rows gets a kernel compiled for it, so only round numbers are used.
        if spare := -count % (1 << max(min(2, count.bit_length() - 2), count.bit_length() - 5, 0)):
            rows = functional.pad(rows, (0, 0, 0, spare))
        return self.product(rows)[:count].view(*input.shape[:-1], len(self.weight))

    @cached_property
    def packed(self) -> Any:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight, USUAL_ROWS)

    def product(self, rows: Tensor) -> Tensor:
        """rows [N,I] -> [N,O]."""
        return torch.ops.mkldnn._linear_pointwise(rows, self.packed, self.bias, "none", [], "")


class _Bf16Linear(_Linear):
    @cached_property
    def packed(self) -> Any:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight.bfloat16(), USUAL_ROWS)

    def product(self, rows: Tensor) -> Tensor:
        linear = torch.ops.mkldnn._linear_pointwise
        return linear(rows.bfloat16(), self.packed, self.bias, "none", [], "").float()


class _Int8Linear(_Linear):
    """Each row of the weights and of the input has a scale, so no sentence affects another."""

    # Without VNNI, a processor adds pairs of products in 16 bits, which 8-bit inputs overflow.
    ZERO = 128 if cpu_supports("vnni") else 64

    @cached_property
    def factors(self) -> Tensor | None:
        return None if self.sizes is None else smoothing(self.weight, self.sizes)

    @cached_property
    def packed(self) -> Any:
        weight = self.weight if self.factors is None else self.weight / self.factors
        scales = _scales(weight, 127)
        whole = (weight / scales).round_().to(torch.int8)
        laid_out = torch.ops.onednn.qlinear_prepack(whole, [USUAL_ROWS, whole.size(1)])
        return laid_out, scales[:, 0], torch.zeros(1, dtype=torch.long)

    def product(self, rows: Tensor) -> Tensor:
        rows = rows if self.factors is None else rows * self.factors
        scales = _scales(rows, self.ZERO - 1)
        whole = (rows / scales).add_(self.ZERO + 0.5).to(torch.uint8)  # which rounds down
        output = torch.ops.onednn.qlinear_pointwise.default(
            whole, 1.0, self.ZERO, *self.packed, None, 1.0, 0, torch.float32, "none", [], ""
        )
        if self.bias is None:
            return output.mul_(scales)
        return torch.addcmul(self.bias, output, scales, out=output)


def smoothing(weight: Tensor, sizes: Tensor) -> Tensor:
    """Factors [I] to multiply a layer's inputs by, and divide its weights [O,I] by.

    In 8 bits, a few huge inputs leave none for the others. This shares the range between the inputs
    and the weights (SmoothQuant, Xiao et al. 2023), and changes nothing in fp32.
    """
    return (weight.abs().amax(0).clamp_min(1e-6) / sizes.abs().clamp_min(1e-6)).sqrt()


def _scales(rows: Tensor, greatest: int) -> Tensor:
    return rows.abs().amax(1, keepdim=True).clamp_min_(1e-20).div_(greatest)


class _LSTM:
    def __init__(self, lstm: nn.LSTM, product: type[_Linear]) -> None:
        self.lstm, self.product = lstm, product

    @cached_property
    def gates(self) -> _Linear:
        into, across, bias, other_bias = cast(list[Tensor], self.lstm.all_weights[0])
        return self.product(torch.cat([into, across], dim=1), bias + other_bias)

    def __call__(self, input: Any, hx: tuple[Tensor, Tensor] | None = None) -> Any:
        if hx is None or not isinstance(input, Tensor) or input.shape[1:-1] != (1,):
            return self._whole(input, hx)
        gates = self.gates(torch.cat([input[:, 0], hx[0][0]], dim=1))
        enter, forget, new, leave = gates.chunk(4, dim=1)
        cell = torch.addcmul(forget.sigmoid() * hx[1][0], enter.sigmoid(), _tanh(new))
        hidden = leave.sigmoid() * _tanh(cell)
        return hidden[:, None], (hidden[None], cell[None])

    def _whole(self, input: Any, hx: tuple[Tensor, Tensor] | None) -> Any:
        """torch's own layer, which has bf16 and no int8."""
        if self.product is _Linear or not (
            torch.is_tensor(input) and has_native_bf16(input.device)
        ):
            return nn.LSTM.forward(self.lstm, input, hx)
        with torch.autocast("cpu", torch.bfloat16):
            output, (hidden, cell) = nn.LSTM.forward(self.lstm, input, hx)
        return output.float(), (hidden.float(), cell.float())


def _tanh(values: Tensor) -> Tensor:
    """torch's own is several times slower than its sigmoid."""
    return (2 * values).sigmoid_().mul_(2).sub_(1)
