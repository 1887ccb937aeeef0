"""The assertions that the contract checks of all plugins are built from."""

import logging
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import safetensors.torch
import torch
from torch import Tensor, nn

from stylekit.runs.tensors import snapshot

Network = TypeVar("Network", bound=nn.Module)
TOLERANCE = 1e-4
log = logging.getLogger(__name__)


class Fault(Exception):
    """Raised when a plugin breaks its contract. The message says what to mend."""


def require(sound: Any, advice: str) -> None:
    """Raise a `Fault` with `advice` unless `sound` is true."""
    if not sound:
        raise Fault(advice)


def require_same(first: Tensor, second: Tensor, advice: str) -> None:
    """Raise a `Fault` with `advice` unless two tensors have one shape and nearly equal values."""
    alike = first.shape == second.shape and torch.allclose(first, second, TOLERANCE, TOLERANCE)
    require(alike, advice)


def require_shape(value: Any, what: str, letters: str, shape: Sequence[int]) -> None:
    """Raise a `Fault` unless `value` is a finite tensor of the expected shape.

    Args:
        value: What the plugin returned.
        what: What the message calls it, such as "Its result".
        letters: The expected shape in the contract's letters, such as "B,S,H".
        shape: The expected shape in numbers.
    """
    actual = list(value.shape) if isinstance(value, Tensor) else type(value).__name__
    require(actual == list(shape), f"{what} must be [{letters}], here {list(shape)}, not {actual}.")
    require(value.isfinite().all(), f"{what} holds NaN or infinity.")


@torch.no_grad()
def perturbed(network: Network) -> Network:
    """Add noise to a network's weights, as if it had been trained a little, and set eval mode.

    A layer that starts at zero would otherwise hide the faults behind it.
    """
    for parameter in network.parameters():
        if parameter.requires_grad:
            parameter.add_(torch.randn_like(parameter), alpha=0.05)
    return network.eval()


def check_learning(
    network: Network, fresh: Callable[[], Network], output: Callable[[Network], Tensor]
) -> None:
    """Check that a network is repeatable, is saved whole, and gets gradients everywhere.

    The pass in training mode is made on a copy, since it may change running statistics.

    Args:
        network: The network to check, in eval mode.
        fresh: Builds another network of the same kind, to load the weights into.
        output: Runs a network on a fixed input.
    """
    expected = output(network)
    require_same(
        output(network),
        expected,
        "It gives two results for one input in eval mode. Draw at random only if `self.training`, "
        "and change no argument or attribute in place.",
    )
    loaded = fresh().eval()
    weights = snapshot(network.state_dict())
    saved = safetensors.torch.save({name: tensor.clone() for name, tensor in weights.items()})
    loaded.load_state_dict(safetensors.torch.load(saved))
    require_same(
        output(loaded),
        expected,
        "It gives another result once saved and loaded. Keep each tensor in an nn.Parameter or a "
        "buffer, and each list of layers in an nn.ModuleList.",
    )
    result = output(loaded.train())
    if result.requires_grad:
        (result * torch.randn_like(result)).sum().backward()
    require_gradients(loaded)


def require_gradients(network: nn.Module) -> None:
    """Check, after a backward pass, that every trained parameter has a finite gradient."""
    trained = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    gradients = {name: weight.grad for name, weight in trained.items() if weight.grad is not None}
    broken = [name for name, gradient in gradients.items() if not gradient.isfinite().all()]
    require(not broken, f"The gradient of {', '.join(broken[:5])} is NaN or infinite.")
    idle = [name for name in trained if name not in gradients]
    # One of a list, such as an expert or a style's own head, may just not have had its turn.
    active_roles = {_role(name) for name in gradients}
    unused = [name for name in idle if _role(name) not in active_roles]
    require(
        not unused,
        f"No gradient reaches {', '.join(unused[:5])}. Use it with no `detach` or `argmax` on the "
        "way, or freeze it with `requires_grad_(False)`, or remove it.",
    )
    idle += [name for name, gradient in gradients.items() if not gradient.any()]
    if idle:
        log.warning("The trial batch taught nothing to %s.", ", ".join(idle[:5]))


def _role(name: str) -> str:
    """Remove list indices from a parameter's name, so that the members of a list share one."""
    return re.sub(r"\.\d+\b", "", name)
