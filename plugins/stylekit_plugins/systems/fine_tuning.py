"""Fine-tuning a system's own network, by transformers' trainer. It can be resumed."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

import stylekit

UNSCORED = -100  # transformers' label for a token that has no loss
LOG_STEPS = 10


class Settings(NamedTuple):
    steps: int
    learning_rate: float
    dev_steps: int | None
    checkpoint_steps: int
    batch_size: int
    context: stylekit.Context
    bf16: bool = False


def fine_tune(
    network: Any,
    items: Sequence[Any],
    collate: Callable[[Sequence[Any]], dict[str, Tensor]],
    settings: Settings,
    training: stylekit.Training,
    loss: str,
) -> None:
    """`collate` makes the network's arguments from some items. `loss` is the log's name for it."""
    import transformers

    class Reporting(transformers.TrainerCallback):
        def on_log(self, args: Any, state: Any, control: Any, logs: Any, **_: Any) -> None:
            if "loss" in logs:
                if not torch.tensor(float(logs["loss"])).isfinite():
                    raise stylekit.StylekitError(
                        f"The loss became {logs['loss']}. Try a lower system.learning_rate."
                    )
                training.report(state.global_step, steps, {loss: float(logs["loss"])})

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
        bf16=settings.bf16,
        use_cpu=device == "cpu",
        dataloader_pin_memory=device != "cpu",
        remove_unused_columns=False,
        disable_tqdm=True,
        report_to="none",
    )
    trainer = transformers.Trainer(
        network, arguments, collate, train_dataset=items, callbacks=[Reporting()]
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
