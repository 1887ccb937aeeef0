"""What the checks of every network share."""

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
    """What to mend."""


def require(sound: Any, advice: str) -> None:
    if not sound:
        raise Fault(advice)


def require_same(first: Tensor, second: Tensor, advice: str) -> None:
    alike = first.shape == second.shape and torch.allclose(first, second, TOLERANCE, TOLERANCE)
    require(alike, advice)


def require_shape(value: Any, what: str, letters: str, shape: Sequence[int]) -> None:
    found = list(value.shape) if isinstance(value, Tensor) else type(value).__name__
    require(found == list(shape), f"{what} must be [{letters}], here {list(shape)}, not {found}.")
    require(value.isfinite().all(), f"{what} holds NaN or infinity.")


@torch.no_grad()
def perturbed(network: Network) -> Network:
    """As if trained a little: a layer that starts at zero would hide the faults behind it."""
    for parameter in network.parameters():
        if parameter.requires_grad:
            parameter.add_(torch.randn_like(parameter), alpha=0.05)
    return network.eval()


def check_learning(
    network: Network, fresh: Callable[[], Network], output: Callable[[Network], Tensor]
) -> None:
    """That it is repeatable, that it is saved whole, and that gradients reach every parameter.

    The pass in training mode is made on the copy, since it may change running statistics.
    """
    expected = output(network)
    require_same(
        output(network),
        expected,
        "It gives two results for one input in eval mode. Draw at random only if `self.training`, "
        "and change no argument or attribute in place.",
    )
    loaded, weights = fresh().eval(), snapshot(network.state_dict())
    saved = safetensors.torch.save({name: each.clone() for name, each in weights.items()})
    loaded.load_state_dict(safetensors.torch.load(saved))
    require_same(
        output(loaded),
        expected,
        "It gives another result once saved and loaded. Keep each tensor in an nn.Parameter or a "
        "buffer, and each list of layers in an nn.ModuleList.",
    )
    if (result := output(loaded.train())).requires_grad:
        (result * torch.randn_like(result)).sum().backward()
    require_gradients(loaded)


def require_gradients(network: nn.Module) -> None:
    trained = [(name, each) for name, each in network.named_parameters() if each.requires_grad]
    broken = [
        name for name, each in trained if not (each.grad is None or each.grad.isfinite().all())
    ]
    require(not broken, f"The gradient of {', '.join(broken[:5])} is NaN or infinite.")
    idle = [name for name, each in trained if each.grad is None]
    # One of a list, such as an expert or a style's own head, may just not have had its turn.
    busy = {_role(name) for name, each in trained if each.grad is not None}
    unused = [name for name in idle if _role(name) not in busy]
    require(
        not unused,
        f"No gradient reaches {', '.join(unused[:5])}. Use it with no `detach` or `argmax` on the "
        "way, or freeze it with `requires_grad_(False)`, or remove it.",
    )
    if idle := idle + [n for n, each in trained if each.grad is not None and not each.grad.any()]:
        log.warning("The trial batch taught nothing to %s.", ", ".join(idle[:5]))


def _role(name: str) -> str:
    return re.sub(r"\.\d+\b", "", name)
