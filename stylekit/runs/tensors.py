"""Weights and checkpoints on disk. safetensors holds no code, so loading runs none."""

import textwrap
from collections.abc import Mapping
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor, nn

from stylekit.data.files import write_whole
from stylekit.errors import StylekitError


def snapshot(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Separate copies on the CPU, which further training leaves alone."""
    return {name: each.detach().to("cpu", copy=True).contiguous() for name, each in tensors.items()}


def write_tensors(path: Path, tensors: Mapping[str, Tensor], note: str | None = None) -> None:
    write_whole(path, safetensors.torch.save(snapshot(tensors), {"note": note} if note else None))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], str]:
    """The tensors, and the note that was written with them."""
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            names = file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
            return tensors, (file.metadata() or {}).get("note", "")
    except safetensors.SafetensorError as error:
        raise StylekitError(f"{path} is damaged: {error}") from error


def load_weights(module: nn.Module, tensors: Mapping[str, Tensor], origin: Path) -> None:
    try:
        module.load_state_dict(tensors)
    except RuntimeError as error:
        # torch gives a heading, and then a line for each fault, which may list hundreds of names.
        fault = textwrap.shorten(str(error).split("\n\t", 1)[-1], 250)
        raise StylekitError(
            f"The weights in {origin} do not fit the model. {fault}\n"
            "The recipe's [model] must have the sizes and the parts of that run's recipe.toml."
        ) from error
