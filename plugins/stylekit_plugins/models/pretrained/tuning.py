"""Making a pretrained network cheaper to fine-tune."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel


def set_dropout(network: nn.Module, rate: float) -> None:
    """Set every dropout rate of a network, whether it is kept in a layer or as a number."""
    for module in network.modules():
        if isinstance(module, nn.Dropout):
            module.p = rate
        for name, value in vars(module).items():
            if name.endswith("dropout") and isinstance(value, float):
                setattr(module, name, rate)


def freeze_embeddings(network: Any) -> None:
    """Stop the word embeddings and the output layer from being trained.

    They are over a quarter of T5-small or BART-base, and a small corpus uses few of them.
    """
    for layer in (network.get_input_embeddings(), network.get_output_embeddings()):
        if layer is not None:
            layer.requires_grad_(False)


def unfused_attention(network: Any) -> AbstractContextManager[None]:
    """Return a context that turns off torch's fused attention while training on a CPU.

    There, its gradient takes several times as long as that of the plain formula.
    """
    trains_on_cpu = network.training and network.device.type == "cpu"
    return sdpa_kernel(SDPBackend.MATH) if trains_on_cpu else nullcontext()


@contextmanager
def head_skipped(network: Any) -> Iterator[list[Tensor]]:
    """Skip the network's output layer within this context, and capture its input.

    Yields:
        A list, to which each forward pass appends the layer's input [B,T,H]. The logits that the
            network returns are then empty.
    """
    inputs: list[Tensor] = []
    head = network.get_output_embeddings()

    def take(vectors: Tensor) -> Tensor:
        inputs.append(vectors)
        return vectors.new_empty(len(vectors), 0, head.out_features)

    vars(head)["forward"] = take
    try:
        yield inputs
    finally:
        del vars(head)["forward"]
