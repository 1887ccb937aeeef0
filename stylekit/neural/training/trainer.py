"""The training loop, from top to bottom: step, log, validate and save."""

import logging
import math
import time
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from stylekit import distributed
from stylekit.contracts.loss import Loss
from stylekit.contracts.model import Model
from stylekit.contracts.system import Context
from stylekit.contracts.training import DevMetric, Training
from stylekit.data.batches import Batches
from stylekit.data.budget import novelty, steps_by_data
from stylekit.errors import Interrupted, StylekitError
from stylekit.hardware import (
    choose_precision,
    denormals_flushed,
    keep_recurrent_in_fp32,
    repeatable_attention,
    seed_everything,
)
from stylekit.neural.features import Featurizer
from stylekit.neural.training.checkpoint import (
    KeptWeights,
    TrainerState,
    Weights,
    load_checkpoint,
    save_checkpoint,
)
from stylekit.neural.training.objective import Objective
from stylekit.neural.training.preparation import VOCABULARIES
from stylekit.neural.training.step import PairText
from stylekit.recipe.settings import LossSettings, TrainSettings
from stylekit.runs.folder import CHECKPOINT
from stylekit.runs.tensors import snapshot
from stylekit.signals import held_signals

GRADIENT = "gradient norm"  # its name among a step's losses
DEV_SCORES = 4  # in a run that does not set dev_steps
log = logging.getLogger(__name__)


class Trainer:
    """Trains one model. Building it reads any checkpoint, and writes nothing.

    Args:
        context: The seed, the device, and the number of processes that train together.
        features: The tokenizer and the tagger, whose vocabularies are kept with the checkpoints.
        model: The model, with its first weights.
        losses: The prepared losses by label, with their weights. With none, no step is taken.
        settings: The budget and the optimiser.
        batches: The data.
        checkpoint: The file to resume from, if there is one.
        as_in_search: Whether the model runs as it does when it samples, so that the losses see the
            very probabilities of its samples. It then has no dropout, shortlist or schedule.
    """

    def __init__(
        self,
        context: Context,
        features: Featurizer,
        model: Model,
        losses: Mapping[str, tuple[Loss, LossSettings]],
        settings: TrainSettings,
        batches: Batches,
        checkpoint: Path | None,
        as_in_search: bool = False,
    ) -> None:
        self.context = context
        self.features = features
        self.model = model
        self.labels = list(losses)
        self.settings = settings
        self.batches = batches
        self.as_in_search = as_in_search
        self.device = torch.device(context.device)
        self.precision = choose_precision(settings.precision, self.device)
        self.total_steps = planned_steps(settings, batches) if losses else 0

        # The losses may have weights of their own, which are trained with the model's.
        objective = Objective(model, losses, PairText(features, batches.data)).to(self.device)
        self.objective: Any = objective  # under torchrun, it is wrapped once training starts
        self.modules = objective.parts
        if self.device.type == "cuda":
            keep_recurrent_in_fp32(objective)
        self.parameters = [
            weights for weights in self.modules.parameters() if weights.requires_grad
        ]
        self.optimizer = _adamw(self.parameters, settings)

        self.state = TrainerState(precision=self.precision)
        self.kept = KeptWeights()
        self._pending_losses: list[tuple[int, str, Tensor]] = []  # still on the device
        if checkpoint:
            self.state, self.kept = load_checkpoint(checkpoint, self.modules, self.optimizer)
            log.info("Resuming after step %d.", self.state.step)
            if self.state.precision not in ("", self.precision):
                began = self.state.precision
                log.warning("The run began in %s. It may end unlike an unbroken one.", began)
            self._end_if_stalled()

    def train(self, training: Training, dev_metric: DevMetric | None) -> None:
        """Take the remaining steps, and leave the model with the weights to keep.

        With no `dev_metric`, dev is not scored, and the last weights are kept. No checkpoint then
        follows the last step, since nothing is left to do before the caller saves them.
        """
        state = self.state
        settings = self.settings
        dev_steps = settings.dev_steps or max(50, math.ceil(self.total_steps / DEV_SCORES))
        started = time.monotonic() - state.seconds
        if self._has_more_to_do():
            steps = f"{'at most ' if settings.patience else ''}{self.total_steps}"
            log.info("Training for %s steps on %s in %s.", steps, self.device, self.precision)
            self._tell_other_processes(distributed.START)
            self._wrap_in_ddp()

        with held_signals() as signals:
            while self._has_more_to_do():
                state.step += 1
                self._tell_other_processes(state.step)
                losses = self.train_step(state.step)
                self._pending_losses += [
                    (state.step, name, value) for name, value in losses.items()
                ]
                if self.device.type == "cpu":  # a GPU is not made to wait at every step
                    self._read_losses()

                if self._is_due(settings.log_steps):
                    self._log_losses(training)
                else:
                    training.report(state.step, self.total_steps)
                if dev_metric and self._is_due(dev_steps):
                    self._validate(training, dev_metric)
                    self._end_if_stalled()
                state.seconds = time.monotonic() - started
                saves = self._is_due(settings.checkpoint_steps)
                if not self._has_more_to_do():
                    saves = dev_metric is not None
                if saves or signals:
                    self._save_checkpoint(training)
                if signals:
                    message = f"Stopped and saved at step {state.step}. Continue with --resume."
                    raise Interrupted(message, signals[0])

        if dev_metric is None:
            return
        if state.step < self.total_steps:
            log.warning(
                "train.max_minutes stopped training at step %d of %d.", state.step, self.total_steps
            )
            if state.step % dev_steps:  # after the checkpoint, so a longer run is not changed by it
                self._validate(training, dev_metric, pausing=True)
        elif state.step == 0:  # there was nothing to train
            self._validate(training, dev_metric)
        self.model.load_state_dict(self.kept.best)
        log.info("Keeping the weights of step %d.", state.best_step)
        training.summarize(
            steps=state.step,
            planned_steps=self.total_steps,
            seconds=state.seconds,
            tokens=state.tokens,
            precision=self.precision,
            best_step=state.best_step,
            dev={dev_metric.name: state.best_score},
        )

    @denormals_flushed()
    def train_step(self, step: int) -> dict[str, Tensor]:
        """Take one optimiser step, on the mean gradient of `accumulate` batches.

        Returns:
            Each loss on this process's batches, without its weight, whatever the losses logged, and
                the gradient's norm.
        """
        self._set_mode()
        numbers = self._batch_numbers(step)
        losses: dict[str, list[Tensor]] = {}
        tokens = 0
        for number in numbers:
            # Randomness follows the batch, so it does not matter which process has the batch.
            seed_everything(self.context.seed, number)
            batch = self.batches.at(number)
            tokens += int((batch.target or batch.source).mask.sum())
            if number == numbers[0] and not self.as_in_search:
                self.model.before_step(step)
            # Processes share their gradients only after the last of their batches.
            waits = self.context.processes > 1 and number != numbers[-1]
            with self.objective.no_sync() if waits else nullcontext():
                with (
                    torch.autocast(self.device.type, torch.bfloat16, self.precision == "bf16"),
                    repeatable_attention(self.device),
                ):
                    total, values = self.objective(step, batch.to(self.device))
                (total / len(numbers)).backward()
            for name, value in values.items():
                losses.setdefault(name, []).append(value)
        if self.context.processes > 1:
            tokens = distributed.sum_over_processes(tokens)
        self.state.tokens += tokens

        means = {name: torch.stack(values).mean() for name, values in losses.items()}
        if all(weights.grad is None for weights in self.parameters):  # no loss ran on this step
            return means
        limit = self.settings.clip_norm or math.inf
        means[GRADIENT] = nn.utils.clip_grad_norm_(self.parameters, limit, foreach=True)
        for group in self.optimizer.param_groups:
            group["lr"] = self.learning_rate(step)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return means

    def learning_rate(self, step: int) -> float:
        """Return the learning rate at a step: a linear warm-up, and then the schedule."""
        peak = self.settings.learning_rate
        warmup = min(self.settings.warmup_steps, self.total_steps // 2)
        if step <= warmup:
            return peak * step / warmup
        if self.settings.schedule == "linear":
            return peak * ((self.total_steps - step + 1) / (self.total_steps - warmup))
        return peak

    def try_first_step(self) -> dict[str, float]:
        """Take one step for `stylekit check`, and return its losses."""
        losses = {name: value.item() for name, value in self.train_step(1).items()}
        for name, value in losses.items():
            if not math.isfinite(value):
                raise StylekitError(f"In the first step, {name} is {value}.")
        return losses

    def assist(self) -> None:
        """Take each step that rank 0 calls for, as one of torchrun's other processes."""
        self._wrap_in_ddp()
        with held_signals():  # rank 0 decides when to stop, and its last step needs this process
            while (step := distributed.broadcast()) != distributed.STOP:
                self.train_step(step)

    def _set_mode(self) -> None:
        self.modules.train(not self.as_in_search)
        if self.as_in_search:
            for module in self.modules.modules():
                if isinstance(module, nn.RNNBase):  # cuDNN gives it no gradient in eval mode
                    module.train()

    def _has_more_to_do(self) -> bool:
        allowed = 60 * (self.settings.max_minutes or math.inf)
        return self.state.step < self.total_steps and self.state.seconds < allowed

    def _is_due(self, every: int) -> bool:
        return self.state.step % every == 0 or self.state.step == self.total_steps

    def _read_losses(self) -> None:
        """Fetch the losses from the device, and stop at the first that is not finite."""
        tensors = [tensor for _, _, tensor in self._pending_losses]
        values = torch.stack(tensors).tolist() if tensors else []
        for (step, name, _), value in zip(self._pending_losses, values, strict=True):
            if not math.isfinite(value):
                what = "The gradient" if name == GRADIENT else f"The loss {name!r}"
                advice = " Try a lower `learning_rate`, with a new --out." if step > 1 else ""
                raise StylekitError(f"{what} became {value} at step {step}.{advice}")
            self.state.unlogged.setdefault(name, []).append(value)
        self._pending_losses.clear()

    def _log_losses(self, training: Training) -> None:
        self._read_losses()
        state = self.state
        means = {name: sum(values) / len(values) for name, values in state.unlogged.items()}
        state.unlogged = {}
        losses = {name: means.pop(name) for name in list(means) if name in self.labels}
        details = {
            "gradient_norm": means.pop(GRADIENT, 0.0),
            "statistics": self.model.statistics() | means,  # the rest is what the losses logged
            "learning_rate": self.learning_rate(state.step),
        }
        training.report(state.step, self.total_steps, losses, details)

    def _validate(self, training: Training, metric: DevMetric, pausing: bool = False) -> None:
        """Score the weights on dev, or the mean of the recent ones, and keep them if they lead."""
        self._read_losses()
        state = self.state
        weights: Weights = self.model.state_dict()
        averages = self.settings.average > 1
        if averages:
            self.kept.recent = [*self.kept.recent, snapshot(weights)][-self.settings.average :]
            weights = _mean(self.kept.recent)
            self.model.load_state_dict(weights)
        score = training.score(state.step, self.total_steps, pausing)
        if averages:
            self.model.load_state_dict(self.kept.recent[-1])

        def gain_over(earlier: float | None) -> float:
            if earlier is None:
                return math.inf
            return score - earlier if metric.higher_is_better else earlier - score

        if gain_over(state.best_score) >= 0 or self.settings.keep == "last":
            state.best_step = state.step
            state.best_score = score
            # A copy is as large as the model. The old one goes first, and the last step needs none.
            self.kept.best = weights
            if state.step < self.total_steps and not averages:
                self.kept.best = snapshot(weights)
        if gain_over(state.peak) > 0:
            state.peak = score
            state.scores_since_peak = 0
        else:
            state.scores_since_peak += 1

    def _end_if_stalled(self) -> None:
        state = self.state
        patience = self.settings.patience or math.inf
        if state.scores_since_peak >= patience and state.step < self.total_steps:
            log.info("The dev score has stopped improving, so step %d is the last.", state.step)
            self.total_steps = state.step

    def _save_checkpoint(self, training: Training) -> None:
        self._read_losses()  # so that weights which have diverged never replace sound ones
        checkpoint = training.folder / CHECKPOINT
        if not checkpoint.exists():
            self.features.save(checkpoint.with_name(VOCABULARIES))
        save_checkpoint(checkpoint, self.modules, self.optimizer, self.state, self.kept)

    # Under torchrun

    def _batch_numbers(self, step: int) -> range:
        """This process's share of a step's batches, which are numbered from 1 through the run."""
        processes = self.context.processes
        share = self.settings.accumulate // processes
        rank = torch.distributed.get_rank() if processes > 1 else 0
        first = 1 + (step - 1) * self.settings.accumulate + rank * share
        return range(first, first + share)

    def _tell_other_processes(self, number: int) -> None:
        if self.context.processes > 1:
            distributed.broadcast(number)

    def _wrap_in_ddp(self) -> None:
        if self.context.processes > 1:
            # A loss with a `share` leaves its own weights out of some steps.
            self.objective = DistributedDataParallel(self.objective, find_unused_parameters=True)


def last_checkpoint(training: Training) -> Path | None:
    """Return the checkpoint that a run which was cut off has left, if there is one."""
    is_resumed = training.resumed and (training.folder / CHECKPOINT).exists()
    return training.folder / CHECKPOINT if is_resumed else None


def planned_steps(settings: TrainSettings, batches: Batches) -> int:
    """Return the recipe's number of steps, or else one that suits the data."""
    if settings.max_steps is not None:
        return settings.max_steps
    per_epoch = batches.per_epoch / settings.accumulate
    if settings.epochs:
        return math.ceil(settings.epochs * per_epoch)
    share = novelty(batches.data)
    return steps_by_data(per_epoch, share, settings.max_epochs, settings.steps_factor)


def is_trainable(model: Model) -> bool:
    """Say whether a model has any parameter that is not frozen."""
    return any(parameter.requires_grad for parameter in model.parameters())


def _adamw(parameters: list[nn.Parameter], settings: TrainSettings) -> torch.optim.AdamW:
    matrices = [weights for weights in parameters if weights.dim() > 1]
    biases_and_gains = [weights for weights in parameters if weights.dim() <= 1]
    groups = [
        {"params": matrices, "weight_decay": settings.weight_decay},
        {"params": biases_and_gains, "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, betas=settings.betas, fused=True)


def _mean(snapshots: list[Weights]) -> Weights:
    """The mean of several sets of weights. A buffer of whole numbers takes its last value."""
    means = {}
    for name, last in snapshots[-1].items():
        history = [weights[name] for weights in snapshots]
        means[name] = torch.stack(history).mean(0) if last.is_floating_point() else last
    return means
