"""Fine-tuning a chat model's low-rank adapters, by peft and transformers' trainer."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

import stylekit
from stylekit_plugins.systems.fine_tuning import Settings, answers_batch, fine_tune

FILE = "lora.safetensors"
BASE = "base"


def with_adapters(network: Any, rank: int) -> Any:
    """Freeze a causal language model, and add LoRA adapters of this rank to its linear layers."""
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(
        r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM"
    )
    return get_peft_model(network, config)


def save(network: Any, folder: Path) -> None:
    """Write the adapters' weights."""
    adapters = {name: weight for name, weight in network.state_dict().items() if "lora_" in name}
    save_weights(adapters, network, folder / FILE)


def load(network: Any, folder: Path) -> None:
    """Read the adapters' weights."""
    adapters = load_weights(network, folder / FILE)
    try:
        unexpected = network.load_state_dict(adapters, strict=False).unexpected_keys
    except RuntimeError as error:
        raise stylekit.StylekitError(f"Cannot load {folder / FILE}: {error!s:.250}") from error
    if unexpected:
        raise stylekit.StylekitError(f"{folder / FILE} is for another model: {unexpected[0]}")


def save_weights(weights: Mapping[str, Tensor], network: Any, file: Path) -> None:
    """Write weights that were added to a frozen network, with a sample of its own to know it by."""
    on_cpu = {name: weight.cpu() for name, weight in weights.items()}
    stylekit.write_whole(file, safetensors.torch.save(on_cpu | {BASE: _sample(network)}))


def load_weights(network: Any, file: Path) -> dict[str, Tensor]:
    """Read what `save_weights` wrote, and check that it was for this network."""
    try:
        weights = safetensors.torch.load_file(file)
        sample = weights.pop(BASE)
    except (safetensors.SafetensorError, KeyError) as error:
        raise stylekit.StylekitError(f"Cannot load {file}: {error!s:.250}") from error
    if not torch.equal(sample, _sample(network)):
        raise stylekit.StylekitError(f"{file} was trained on another system.base.")
    return weights


def _sample(network: Any) -> Tensor:
    """Take a few of each frozen layer's weights, which identify a base in any precision."""
    frozen = (weight for name, weight in network.named_parameters() if "lora_" not in name)
    return torch.cat([weight.detach().flatten()[:8].cpu().bfloat16() for weight in frozen])


def train(
    network: Any,
    pairs: Sequence[Any],
    tokenize: Callable[..., tuple[list[int], list[int]]],
    settings: Settings,
    training: stylekit.Training,
    loss: str = "answer",
) -> None:
    """Fine-tune the adapters to write each pair's answer after its prompt.

    `tokenize(*pair)` returns the ids of the prompt and those of the answer. Only the answer's
    tokens count towards the loss, whose name in the log is `loss`.
    """

    def collate(batch: Sequence[Any]) -> dict[str, Tensor]:
        return answers_batch([tokenize(*pair) for pair in batch])

    fine_tune(network, pairs, collate, settings, training, loss)
