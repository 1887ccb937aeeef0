"""oneDNN kernels that speed up `nn.Linear` and one-step `nn.LSTM` during search on a CPU.

In fp32, torch multiplies matrices with MKL, which lays the weights out afresh at every call and
runs at half speed on some processors. oneDNN can keep them laid out, or "packed". The results
differ only by rounding. Where packing is not possible, the plain layers are used.

In bf16 and int8, only the matrix products have fewer bits. Every layer still takes and returns
fp32. In tensor shapes, I and O are a layer's input and output widths.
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

SMALLEST = 1 << 14  # the fewest weights for which packing a layer gains anything
USUAL_ROWS = 128  # the number of input rows for which the weights are laid out
# The operators that the packed layers call. They are private to torch, so any version may drop one.
OPERATORS = (
    ("mkldnn", "_reorder_linear_weight"),
    ("mkldnn", "_linear_pointwise"),
    ("onednn", "qlinear_prepack"),
    ("onednn", "qlinear_pointwise"),
)


def packed_layers(model: nn.Module) -> AbstractContextManager[None]:
    """Return a context in which the model runs packed, and its weights must not change."""
    return PackedLayers(model).in_use()


def can_pack() -> bool:
    """Return whether layers can be packed, which takes an x86 CPU and torch's oneDNN operators."""
    return (
        torch.backends.mkldnn.is_available()
        and platform.machine() in ("x86_64", "AMD64")
        and all(hasattr(getattr(torch.ops, library), name) for library, name in OPERATORS)
    )


class PackedLayers:
    """Packed replacements for the `forward` of a model's linear and LSTM layers.

    Each layer is packed at its first use, so keep this object only while the weights stay the same.

    Args:
        model: The network whose layers are to be replaced.
        precision: The precision of the matrix products: "fp32", "bf16" or "int8".
    """

    def __init__(self, model: nn.Module, precision: str = "fp32") -> None:
        linear_class = {"fp32": _Linear, "bf16": _Bf16Linear, "int8": _Int8Linear}[precision]
        layers = model.modules() if can_pack() else ()
        candidates = [(layer, _packed_forward(layer, linear_class)) for layer in layers]
        self.forwards = [(layer, forward) for layer, forward in candidates if forward]

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Make the model run its packed layers for the duration of the context."""
        for layer, forward in self.forwards:
            vars(layer)["forward"] = forward
        try:
            yield
        finally:
            for layer, _ in self.forwards:
                vars(layer).pop("forward", None)


def _packed_forward(layer: nn.Module, linear_class: type["_Linear"]) -> "_Linear | _LSTM | None":
    """Return a packed replacement for the layer's `forward`, or None to leave the layer alone."""
    if type(layer) not in (nn.Linear, nn.LSTM) or "forward" in vars(layer):
        return None
    # Weight normalisation and spectral normalisation recompute the weights in such a hook.
    if layer._forward_pre_hooks:
        return None
    weight = next(layer.parameters())
    if not weight.is_cpu or weight.dtype != torch.float32 or weight.numel() < SMALLEST:
        return None
    if isinstance(layer, nn.Linear):
        return linear_class(layer.weight, layer.bias, vars(layer).get("input_sizes"))
    assert isinstance(layer, nn.LSTM)
    plain = layer.num_layers == 1 and layer.bias and not (layer.bidirectional or layer.proj_size)
    return _LSTM(layer, linear_class) if plain and layer.batch_first else None


class _Linear:
    """A linear layer in fp32, whose weights [O,I] are packed once.

    `sizes` [I] says how large each input tends to be, if some dwarf the others. Only int8 reads it.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, sizes: Tensor | None = None) -> None:
        self.weight = weight
        self.bias = bias
        self.sizes = sizes

    def __call__(self, input: Tensor) -> Tensor:
        rows = input.reshape(-1, input.size(-1))
        count = len(rows)
        # A kernel is compiled for each number of rows, so the rows are padded to a round number.
        bits = count.bit_length()
        multiple = 1 << max(min(2, bits - 2), bits - 5, 0)
        padding = -count % multiple
        if padding:
            rows = functional.pad(rows, (0, 0, 0, padding))
        return self.product(rows)[:count].view(*input.shape[:-1], len(self.weight))

    @cached_property
    def packed(self) -> Any:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight, USUAL_ROWS)

    def product(self, rows: Tensor) -> Tensor:
        """Apply the layer to `rows` [N,I], and return [N,O]."""
        return torch.ops.mkldnn._linear_pointwise(rows, self.packed, self.bias, "none", [], "")


class _Bf16Linear(_Linear):
    """A linear layer whose matrix product is in bf16."""

    @cached_property
    def packed(self) -> Any:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight.bfloat16(), USUAL_ROWS)

    def product(self, rows: Tensor) -> Tensor:
        linear = torch.ops.mkldnn._linear_pointwise
        return linear(rows.bfloat16(), self.packed, self.bias, "none", [], "").float()


class _Int8Linear(_Linear):
    """A linear layer whose matrix product is in int8.

    Each row of the weights and of the input has a scale of its own, so no sentence affects another.
    """

    # The zero point of the quantised inputs. Without VNNI, a processor adds pairs of products in
    # 16 bits, which 8-bit inputs would overflow, so only 7 bits are used.
    ZERO = 128 if cpu_supports("vnni") else 64

    @cached_property
    def factors(self) -> Tensor | None:
        return None if self.sizes is None else smoothing(self.weight, self.sizes)

    @cached_property
    def packed(self) -> Any:
        weight = self.weight if self.factors is None else self.weight / self.factors
        scales = _scales(weight, 127)
        quantised = (weight / scales).round_().to(torch.int8)
        prepacked = torch.ops.onednn.qlinear_prepack(quantised, [USUAL_ROWS, quantised.size(1)])
        return prepacked, scales[:, 0], torch.zeros(1, dtype=torch.long)

    def product(self, rows: Tensor) -> Tensor:
        rows = rows if self.factors is None else rows * self.factors
        scales = _scales(rows, self.ZERO - 1)
        quantised = (rows / scales).add_(self.ZERO + 0.5).to(torch.uint8)  # the cast rounds down
        output = torch.ops.onednn.qlinear_pointwise.default(
            quantised, 1.0, self.ZERO, *self.packed, None, 1.0, 0, torch.float32, "none", [], ""
        )
        if self.bias is None:
            return output.mul_(scales)
        return torch.addcmul(self.bias, output, scales, out=output)


def smoothing(weight: Tensor, sizes: Tensor) -> Tensor:
    """Return factors [I] by which to multiply a layer's inputs and divide its weights.

    In 8 bits, a few huge inputs leave no precision for the others. These factors share the range
    between the inputs and the weights (SmoothQuant, Xiao et al. 2023), and change nothing in fp32.

    Args:
        weight: The layer's weights [O,I].
        sizes: How large each input tends to be [I].
    """
    return (weight.abs().amax(0).clamp_min(1e-6) / sizes.abs().clamp_min(1e-6)).sqrt()


def _scales(rows: Tensor, greatest: int) -> Tensor:
    """Return the divisor [N,1] that brings each row's largest magnitude to `greatest`."""
    return rows.abs().amax(1, keepdim=True).clamp_min_(1e-20).div_(greatest)


class _LSTM:
    """A one-layer LSTM that computes all four gates of a single step in one packed product."""

    def __init__(self, lstm: nn.LSTM, linear_class: type[_Linear]) -> None:
        self.lstm = lstm
        self.linear_class = linear_class

    @cached_property
    def gates(self) -> _Linear:
        weight_ih, weight_hh, bias_ih, bias_hh = cast(list[Tensor], self.lstm.all_weights[0])
        return self.linear_class(torch.cat([weight_ih, weight_hh], dim=1), bias_ih + bias_hh)

    def __call__(self, input: Any, hx: tuple[Tensor, Tensor] | None = None) -> Any:
        if hx is None or not isinstance(input, Tensor) or input.shape[1:-1] != (1,):
            return self._unpacked(input, hx)
        gates = self.gates(torch.cat([input[:, 0], hx[0][0]], dim=1))
        input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=1)
        cell = torch.addcmul(
            forget_gate.sigmoid() * hx[1][0], input_gate.sigmoid(), _tanh(candidate)
        )
        hidden = output_gate.sigmoid() * _tanh(cell)
        return hidden[:, None], (hidden[None], cell[None])

    def _unpacked(self, input: Any, hx: tuple[Tensor, Tensor] | None) -> Any:
        """Run a whole sequence through torch's own LSTM, which has bf16 but no int8."""
        if self.linear_class is _Linear or not (
            torch.is_tensor(input) and has_native_bf16(input.device)
        ):
            return nn.LSTM.forward(self.lstm, input, hx)
        with torch.autocast("cpu", torch.bfloat16):
            output, (hidden, cell) = nn.LSTM.forward(self.lstm, input, hx)
        return output.float(), (hidden.float(), cell.float())


def _tanh(values: Tensor) -> Tensor:
    """Compute tanh from the sigmoid, which is several times faster in torch."""
    return (2 * values).sigmoid_().mul_(2).sub_(1)
