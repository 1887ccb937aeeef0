"""Weights and checkpoints on disk. safetensors holds no code, so loading runs none."""

import json
import textwrap
from collections.abc import Mapping
from functools import cache
from itertools import chain
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from stylekit.data.files import write_whole
from stylekit.errors import StylekitError
from stylekit.hardware import raw_bytes


def snapshot(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copy tensors to the CPU, where training leaves them alone. Tied ones are copied once."""
    copies: dict[object, Tensor] = {}
    for tensor in tensors.values():
        if _place(tensor) not in copies:
            copies[_place(tensor)] = tensor.detach().to("cpu", copy=True).contiguous()
    return {name: copies[_place(tensor)] for name, tensor in tensors.items()}


def write_tensors(path: Path, tensors: Mapping[str, Tensor], note: str | None = None) -> None:
    """Write a safetensors file in one move, with any `note` in its header.

    safetensors' own writers refuse tied weights, and would first copy a whole checkpoint.
    """
    header: dict[str, object] = {"__metadata__": {"note": note}} if note else {}
    names = sorted(tensors, key=lambda name: (-tensors[name].itemsize, name))  # so all are aligned
    start = 0
    for name in names:
        tensor = tensors[name]
        header[name] = {
            "dtype": _type_name(tensor.dtype),
            "shape": tensor.shape,
            "data_offsets": (start, start + tensor.nbytes),
        }
        start += tensor.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    values = (raw_bytes(tensors[name]) for name in names)
    write_whole(path, chain([len(text).to_bytes(8, "little"), text], values))


@cache
def _type_name(dtype: torch.dtype) -> str:
    ((_, written),) = safetensors.deserialize(safetensors.torch.save({"": torch.ones(1).to(dtype)}))
    return written["dtype"]


def _place(tensor: Tensor) -> object:
    return tensor.device, tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


def read_tensors(path: Path) -> tuple[dict[str, Tensor], str]:
    """Return a file's tensors, and the note that was written with them."""
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            names = file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
            return tensors, (file.metadata() or {}).get("note", "")
    except safetensors.SafetensorError as error:
        raise StylekitError(f"{path} is damaged: {error}") from error


def load_weights(module: nn.Module, tensors: Mapping[str, Tensor], origin: Path) -> None:
    """Give a module its weights. If they do not fit, the error names the file `origin`."""
    try:
        module.load_state_dict(tensors)
    except RuntimeError as error:
        # torch gives a heading, and then a line for each fault, which may list hundreds of names.
        fault = textwrap.shorten(str(error).split("\n\t", 1)[-1], 250)
        raise StylekitError(
            f"The weights in {origin} do not fit the model. {fault}\n"
            "The recipe's [model] must have the sizes and the parts of that run's recipe.toml."
        ) from error
