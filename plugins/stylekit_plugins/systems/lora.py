"""Fine-tuning a chat model's low-rank adapters, by peft and transformers' trainer."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

import stylekit

FILE = "lora.safetensors"
BASE = "base"
UNSCORED = -100  # transformers' label for a token that has no loss
LOG_STEPS = 10


class Settings(NamedTuple):
    steps: int
    learning_rate: float
    dev_steps: int | None
    checkpoint_steps: int
    batch_size: int
    context: stylekit.Context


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


def fine_tune(
    network: Any,
    pairs: Sequence[Any],
    lesson: Callable[..., tuple[list[int], list[int]]],
    settings: Settings,
    training: stylekit.Training,
) -> None:
    """`lesson(*pair)` gives the ids of a prompt and of its answer. Only the answer has a loss."""
    import transformers

    def collate(batch: Sequence[Any]) -> dict[str, Tensor]:
        lessons = [lesson(*pair) for pair in batch]
        ids = pad_sequence([torch.tensor(p + a) for p, a in lessons], True, -1)  # [B,T]
        labels = [torch.tensor([UNSCORED] * len(p) + a) for p, a in lessons]
        return {
            "input_ids": ids.clamp_min(0),
            "attention_mask": ids >= 0,
            "labels": pad_sequence(labels, True, UNSCORED),
        }

    class Reporting(transformers.TrainerCallback):
        def on_log(self, args: Any, state: Any, control: Any, logs: Any, **_: Any) -> None:
            if "loss" in logs:
                if not torch.tensor(float(logs["loss"])).isfinite():
                    raise stylekit.StylekitError(
                        f"The loss became {logs['loss']}. Try a lower system.learning_rate."
                    )
                training.report(state.global_step, steps, {"answer": float(logs["loss"])})

        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            training.report(state.global_step, steps)
            if settings.dev_steps and state.global_step % settings.dev_steps == 0:
                training.score(state.global_step, steps)

    steps, device = 1 if training.dry_run else settings.steps, settings.context.device
    arguments = transformers.TrainingArguments(
        output_dir=str(training.folder),
        max_steps=steps,
        per_device_train_batch_size=settings.batch_size,
        learning_rate=settings.learning_rate,
        warmup_steps=steps // 10,
        logging_steps=min(LOG_STEPS, steps),
        logging_nan_inf_filter=False,
        save_steps=settings.checkpoint_steps,
        save_total_limit=2,
        seed=settings.context.seed % 2**32,
        use_cpu=device == "cpu",
        dataloader_pin_memory=device != "cpu",
        remove_unused_columns=False,
        disable_tqdm=True,
        report_to="none",
    )
    trainer = transformers.Trainer(
        network, arguments, collate, train_dataset=pairs, callbacks=[Reporting()]
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train(resume_from_checkpoint=_last_whole_checkpoint(training.folder))


def _last_whole_checkpoint(folder: Path) -> str | None:
    """The trainer writes its state last, so a checkpoint that was cut off lacks that."""
    whole = {}
    for state in folder.glob("checkpoint-*/trainer_state.json"):
        with suppress(ValueError):
            whole[json.loads(state.read_bytes())["global_step"]] = str(state.parent)
    return whole[max(whole)] if whole else None
