"""Fine-tuning a system's own network, by transformers' trainer. It can be resumed."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

import stylekit

UNSCORED = -100  # transformers' label for a token that has no loss
LOG_STEPS = 10


class Settings(NamedTuple):
    """The schedule, batch size, device and precision of one fine-tuning run."""

    steps: int
    learning_rate: float
    dev_steps: int | None
    checkpoint_steps: int
    batch_size: int
    context: stylekit.Context
    bf16: bool = False


def training_pairs(
    corpus: stylekit.Corpus, training: stylekit.Training
) -> list[tuple[str, str, stylekit.Style]]:
    """List each training source with each of its references, and the style that they are in."""
    pairs = []
    for task in corpus.tasks("train", training.directions):
        own, target = task.direction
        for row, source in enumerate(task.sources):
            to = stylekit.Style(target, controls=task.controls_of(row), source=own)
            pairs += [(source, reference, to) for reference in task.references[row]]
    return pairs


def answers_batch(pairs: Sequence[tuple[list[int], list[int]]]) -> dict[str, Tensor]:
    """Pad prompts with their answers on the right, as a language model's inputs and labels."""
    sequences = [torch.tensor(prompt + answer) for prompt, answer in pairs]
    labels = [torch.tensor([UNSCORED] * len(prompt) + answer) for prompt, answer in pairs]
    ids = pad_sequence(sequences, batch_first=True, padding_value=-1)  # [B,T]
    return {
        "input_ids": ids.clamp_min(0),
        "attention_mask": ids >= 0,
        "labels": pad_sequence(labels, batch_first=True, padding_value=UNSCORED),
    }


def fine_tune(
    network: Any,
    items: Sequence[Any],
    collate: Callable[[Sequence[Any]], dict[str, Tensor]],
    settings: Settings,
    training: stylekit.Training,
    loss: str,
) -> None:
    """Train a network in place, resuming from the training folder's last checkpoint if any.

    Args:
        network: A module whose forward pass returns its loss under the key "loss".
        items: The training examples.
        collate: Makes the network's keyword arguments from a batch of items.
        settings: How long and how fast to train.
        training: Receives the progress, and scores the dev set.
        loss: The name of the loss in the log.
    """
    import transformers

    def build(arguments: Any) -> Any:
        return transformers.Trainer(network, arguments, collate, train_dataset=items)

    run_trainer(network, transformers.TrainingArguments, build, settings, training, loss)


def run_trainer(
    network: Any,
    make_arguments: Callable[..., Any],
    build: Callable[[Any], Any],
    settings: Settings,
    training: stylekit.Training,
    loss: str,
) -> None:
    """Run transformers' trainer, or a subclass of it, on the network's device.

    Args:
        network: What it trains.
        make_arguments: Takes the keywords of `TrainingArguments`, and makes the trainer's own.
        build: Makes the trainer from those arguments.
        settings: How long and how fast to train.
        training: Receives the progress, and holds the checkpoints.
        loss: The name of the loss in the log.
    """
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

    steps = 1 if training.dry_run else settings.steps
    weight = next(network.parameters())
    with torch.cuda.device_of(weight):  # afterwards, the caller's current GPU is as it was
        arguments = make_arguments(**_arguments(settings, steps, training.folder))
        if weight.is_cuda:
            _keep_to_one_gpu(arguments, weight.device)
        trainer = build(arguments)
        trainer.add_callback(Reporting())
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train(resume_from_checkpoint=_last_whole_checkpoint(training.folder))


def _arguments(settings: Settings, steps: int, folder: Path) -> dict[str, Any]:
    """Return the trainer's arguments for a run of `steps` steps, with checkpoints in `folder`."""
    on_cpu = settings.context.device == "cpu"
    return {
        "output_dir": str(folder),
        "max_steps": steps,
        "per_device_train_batch_size": settings.batch_size,
        "learning_rate": settings.learning_rate,
        "warmup_steps": steps // 10,
        "logging_steps": min(LOG_STEPS, steps),
        "logging_nan_inf_filter": False,
        "save_steps": settings.checkpoint_steps,
        "save_total_limit": 2,
        "seed": settings.context.seed % 2**32,
        "bf16": settings.bf16,
        "use_cpu": on_cpu,
        "dataloader_pin_memory": not on_cpu,
        "remove_unused_columns": False,
        "disable_tqdm": True,
        "report_to": "none",
    }


def _keep_to_one_gpu(arguments: Any, device: torch.device) -> None:
    """Make the trainer use only this GPU.

    It would move the network to cuda:0, and give a whole batch to each GPU that it can see. It has
    no option for either, so two of its private attributes are set.
    """
    arguments._setup_devices = device
    arguments._n_gpu = 1
    torch.cuda.set_device(device)  # accelerate, which moves the batches, uses the current GPU


def _last_whole_checkpoint(folder: Path) -> str | None:
    """Find the latest complete checkpoint. One that was cut off lacks its state file."""
    whole = {}
    for state in folder.glob("checkpoint-*/trainer_state.json"):
        with suppress(ValueError):
            whole[json.loads(state.read_bytes())["global_step"]] = str(state.parent)
    return whole[max(whole)] if whole else None
