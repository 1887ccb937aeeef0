"""Choosing the device and precision, and making computation on them repeatable."""

import os
import random
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from types import MethodType
from typing import Any

import numpy as np
import psutil
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from stylekit.errors import StylekitError

_judging: ContextVar[torch.device | None] = ContextVar("judging", default=None)


def choose_device(name: str) -> torch.device:
    """Return the device for "auto", "cpu", "cuda" or "cuda:N", checking that it exists."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise StylekitError(f"There is no device {name!r}. Use auto, cpu, cuda or cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise StylekitError(
            f"The device {name!r} was asked for, but torch {torch.__version__} finds "
            f"{torch.cuda.device_count()} CUDA devices here. Use 'auto' or 'cpu'."
        )
    return device


def judge_device() -> torch.device:
    """Return the device for a metric's network: that of the current run or command."""
    return _judging.get() or choose_device("auto")


@contextmanager
def judging_on(device: torch.device | None) -> Iterator[None]:
    """Make `judge_device` return `device` within the context. None chooses automatically."""
    token = _judging.set(device)
    try:
        yield
    finally:
        _judging.reset(token)


@contextmanager
def within_memory() -> Iterator[None]:
    """Refuse a network built in this context if its weights outgrow the machine's memory.

    The check is made as each parameter is registered, before its values are filled in.
    """
    sizes: dict[tuple[int, str], int] = {}
    memory = psutil.virtual_memory().total

    def count(module: nn.Module, name: str, weights: nn.Parameter) -> None:
        if not nn.parameter.is_lazy(weights) and weights.is_cpu:
            sizes[id(module), name] = weights.nbytes
        if sum(sizes.values()) > memory:
            raise StylekitError(
                f"The model's weights alone need more than this machine's {memory / 10**9:.0f} GB "
                "of memory. Make the sizes in [model] smaller."
            )

    with nn.modules.module.register_module_parameter_registration_hook(count):
        yield


def cpu_supports(feature: str) -> bool:
    """Return whether the processor has a set of instructions, such as "vnni" or "amx_tile".

    Only private functions of torch can tell. If this torch lacks them, the answer is no.
    """
    check = getattr(torch.cpu, f"_is_{feature}_supported", None)
    return check is not None and check()


def has_native_bf16(device: torch.device) -> bool:
    """Return whether the device computes in bf16 natively. Emulation is far slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    if not (cpu_supports("avx512_bf16") or cpu_supports("amx_tile")):
        return False
    # oneDNN, which runs the LSTMs, can be told to use less than the processor has.
    onednn_check = getattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", None)
    return onednn_check is not None and onednn_check()


def choose_precision(name: str, device: torch.device) -> str:
    """Resolve `train.precision` to "bf16" or "fp32". "auto" takes bf16 where it is native."""
    native = has_native_bf16(device)
    if name == "bf16" and not native:
        raise StylekitError(
            f"train.precision is 'bf16', but this {device.type} has no native bf16. "
            "Use 'auto' or 'fp32'."
        )
    return "bf16" if native and name != "fp32" else "fp32"


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Move a tensor to `device`. Pinned memory lets a copy to a GPU proceed without waiting."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def raw_bytes(tensor: torch.Tensor) -> memoryview:
    """Return the bytes of a tensor's values, of any dtype, for hashing or saving."""
    dense = tensor.detach().cpu().contiguous()
    # A tensor of one number, or none, counts as contiguous with any stride.
    return dense.as_strided([dense.numel()], [1]).view(torch.uint8).numpy().data


def has_bf16_weights(network: nn.Module) -> bool:
    """Return whether any of the network's parameters is stored in bf16."""
    return any(parameter.dtype == torch.bfloat16 for parameter in network.parameters())


def seed_of(*keys: int) -> int:
    """Derive one seed from several numbers, such as a run's seed and a step."""
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


def seed_everything(*keys: int) -> None:
    """Seed the global generators of Python, NumPy and torch, any of which a plugin may use."""
    seed = seed_of(*keys)
    random.seed(seed)
    np.random.seed(seed)
    # torch.manual_seed would also format a stack trace for each kind of device that is absent.
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_available():
        torch.cuda.manual_seed_all(seed)


@contextmanager
def forked_random_state() -> Iterator[None]:
    """Restore the global random generators on exit, so that draws inside affect none outside."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices=gpus):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def repeatable(threads: int | None) -> Iterator[None]:
    """Fix the order of floating-point sums, so that a resumed run equals an unbroken one.

    Args:
        threads: The number of CPU threads to use, or None to keep torch's current number.
    """
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    usual_mode = torch.get_deterministic_debug_mode()
    usual_threads = torch.get_num_threads()
    # With only a warning, a plugin's nondeterministic operations still run.
    torch.set_deterministic_debug_mode("warn")
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.set_num_threads(threads or usual_threads)
    try:
        with forked_random_state():
            yield
    finally:
        torch.set_deterministic_debug_mode(usual_mode)
        torch.set_num_threads(usual_threads)


def repeatable_attention(device: torch.device) -> AbstractContextManager[None]:
    """Return a context in which a GPU computes attention by the plain formula.

    The gradients of its fused kernels are summed in an order that differs from run to run.
    """
    return sdpa_kernel(SDPBackend.MATH) if device.type == "cuda" else nullcontext()


@contextmanager
def denormals_flushed() -> Iterator[None]:
    """Treat numbers under 1e-38 as zero within the context.

    A saturated softmax produces such denormal numbers, on which a CPU is many times slower.
    """
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Compute in true fp32 within the context, with neither autocast nor TF32.

    With fewer bits, rounding depends enough on the batch to change the words that are decoded.
    """
    cudnn: Any = torch.backends.cudnn
    switches: list[tuple[Any, str, Any]] = []
    if device.type == "cuda" and hasattr(cudnn, "rnn"):
        backends = cudnn.rnn, cudnn.conv, torch.backends.cuda.matmul
        switches = [(backend, "fp32_precision", "ieee") for backend in backends]
    elif device.type == "cuda":  # before torch 2.9
        switches = [
            (backend, "allow_tf32", False) for backend in (cudnn, torch.backends.cuda.matmul)
        ]
    with ExitStack() as stack:
        for owner, name, value in switches:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        with torch.autocast(device.type, enabled=False):
            yield


def keep_recurrent_in_fp32(network: nn.Module) -> None:
    """Make the network's recurrent layers run in fp32, even under autocast.

    cuDNN's LSTMs and GRUs may take autocast to mean fp16, in which small gradients vanish.
    """

    def in_fp32(layer: nn.RNNBase, input: Any, hx: Any = None) -> Any:
        if isinstance(hx, tuple):
            hx = tuple(state.float() for state in hx)
        elif hx is not None:
            hx = hx.float()
        with torch.autocast(input.data.device.type, enabled=False):
            return type(layer).forward(layer, input.float(), hx)

    for layer in network.modules():
        if type(layer) in (nn.LSTM, nn.GRU, nn.RNN):
            vars(layer)["forward"] = MethodType(in_fp32, layer)
