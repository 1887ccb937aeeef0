"""Fine-tuning a chat model's low-rank adapters, by peft and transformers' trainer."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

import stylekit
from stylekit_plugins.systems.fine_tuning import UNSCORED, Settings, fine_tune

FILE = "lora.safetensors"
BASE = "base"


def with_adapters(network: Any, rank: int) -> Any:
    from peft import LoraConfig, get_peft_model

    layers = {"target_modules": "all-linear", "task_type": "CAUSAL_LM"}
    return get_peft_model(network, LoraConfig(r=rank, lora_alpha=2 * rank, **layers))


def save(network: Any, folder: Path) -> None:
    adapters = {name: each.cpu() for name, each in network.state_dict().items() if "lora_" in name}
    stylekit.write_whole(folder / FILE, safetensors.torch.save(adapters | {BASE: _sample(network)}))


def load(network: Any, folder: Path) -> None:
    try:
        adapters = safetensors.torch.load_file(folder / FILE)
        if not torch.equal(adapters.pop(BASE), _sample(network)):
            raise stylekit.StylekitError(f"{folder / FILE} was trained on another system.base.")
        unexpected = network.load_state_dict(adapters, strict=False).unexpected_keys
    except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
        raise stylekit.StylekitError(f"Cannot load {folder / FILE}: {error!s:.250}") from error
    if unexpected:
        raise stylekit.StylekitError(f"{folder / FILE} is for another model: {unexpected[0]}")


def _sample(network: Any) -> Tensor:
    """A few of each frozen layer's weights, which tell one base from another in any precision."""
    frozen = (each for name, each in network.named_parameters() if "lora_" not in name)
    return torch.cat([each.detach().flatten()[:8].cpu().bfloat16() for each in frozen])


def train(
    network: Any,
    pairs: Sequence[Any],
    lesson: Callable[..., tuple[list[int], list[int]]],
    settings: Settings,
    training: stylekit.Training,
) -> None:
    """`lesson(*pair)` gives the ids of a prompt and of its answer. Only the answer has a loss."""

    def collate(batch: Sequence[Any]) -> dict[str, Tensor]:
        lessons = [lesson(*pair) for pair in batch]
        ids = pad_sequence([torch.tensor(p + a) for p, a in lessons], True, -1)  # [B,T]
        labels = [torch.tensor([UNSCORED] * len(p) + a) for p, a in lessons]
        return {
            "input_ids": ids.clamp_min(0),
            "attention_mask": ids >= 0,
            "labels": pad_sequence(labels, True, UNSCORED),
        }

    fine_tune(network, pairs, collate, settings, training, "answer")
