"""The training loop: when to log, score, save and stop."""

import json
import logging
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor

from stylekit.errors import Interrupted, StylekitError
from stylekit.fitting import Monitor
from stylekit.neural.training.assembly import Assembly
from stylekit.neural.training.learner import GRADIENT, section
from stylekit.neural.training.signals import held_signals
from stylekit.runs.folder import cut_log
from stylekit.runs.tensors import read_tensors, snapshot, write_tensors
from stylekit.team import Team

GET_READY, FINISHED = -1, 0  # what a leader tells its team, beside the number of each step to take
DEV_SCORES = 4  # in a run that does not set dev_steps
DIVERGED = " Try a lower train.learning_rate. That is another run, so give it a new --out."
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DevScore:
    metric: str  # the one that chooses the weights to keep
    higher_is_better: bool
    measure: Callable[[], dict[str, float]]


@dataclass
class Position:
    """What a checkpoint holds beside tensors."""

    step: int = 0
    seconds: float = 0.0
    tokens: int = 0  # of the targets, without padding
    best_step: int = 0
    best_score: float | None = None
    peak: float | None = None  # the best dev score, whichever weights are kept
    scores_since_peak: int = 0
    log_size: int = 0
    unlogged: dict[str, list[float]] = field(default_factory=dict)


class Loop:
    def __init__(self, assembly: Assembly, dev: DevScore, monitor: Monitor, team: Team) -> None:
        self.assembly, self.dev, self.monitor, self.team = assembly, dev, monitor, team
        self.learner, self.folder = learner, folder = assembly.learner, assembly.folder
        self.settings, self.total = learner.settings, learner.total_steps
        self.dev_steps = self.settings.dev_steps or max(50, math.ceil(self.total / DEV_SCORES))
        self.at = Position()
        self.best: dict[str, Tensor] = {}
        self.recent: list[dict[str, Tensor]] = []  # the weights at the last dev scores
        self._unread: list[tuple[int, dict[str, Tensor]]] = []
        if folder.checkpoint.exists():
            tensors, note = read_tensors(folder.checkpoint)
            learner.restore(tensors, folder.checkpoint)
            self.at, self.best = Position(**json.loads(note)), snapshot(section(tensors, "best"))
            kept = (section(tensors, f"recent/{n}") for n in range(self.settings.average))
            self.recent = [snapshot(weights) for weights in kept if weights]
            log.info("Resuming after step %d.", self.at.step)
            self._end_if_stalled()

    def run(self, on_first_step: Callable[[], None]) -> None:
        """Trains, and leaves the model with the weights to keep.

        `on_first_step` is called once a step has worked, before anything is written.
        """
        self.monitor.start(self.at.step, self.total)
        try:
            with held_signals() as signals:
                self._train(on_first_step, signals)
        finally:
            self.monitor.stop()
        if not (self.total or self.folder.checkpoint.exists()):  # a model that is not trained
            on_first_step()
            self._score()
            self._save()
        if self.at.step < self.total:
            log.warning(
                "train.max_minutes stopped training at step %d of %d.", self.at.step, self.total
            )
            if self.at.step % self.dev_steps:
                self._score()  # after the checkpoint, so that a longer run is not changed by it
        self.learner.model.load_state_dict(self.best)

    def _train(self, on_first_step: Callable[[], None], signals: list[int]) -> None:
        at, settings = self.at, self.settings
        started = time.monotonic() - at.seconds
        allowed = 60 * (settings.max_minutes or math.inf)
        cut_log(self.folder.log, at.log_size)
        if at.step < self.total and at.seconds < allowed:
            self.team.tell(GET_READY)
            self.learner.join(self.team)
        while at.step < self.total and at.seconds < allowed:
            at.step += 1
            self.team.tell(at.step)
            losses, tokens = self.assembly.take_step(at.step)
            at.tokens += tokens
            self._unread.append((at.step, losses))
            if at.step == 1:
                on_first_step()
            if self.learner.device.type == "cpu":  # a GPU is not made to wait at every step
                self._read_losses()
            self.monitor.advance(at.step)
            if self._due(settings.log_steps):
                self._log_losses()
            if self._due(self.dev_steps):
                self._score()
                self._end_if_stalled()
            at.seconds = time.monotonic() - started
            if self._due(settings.checkpoint_steps) or at.seconds >= allowed or signals:
                self._save()
                if signals:
                    message = f"Stopped and saved at step {at.step}. Continue with --resume."
                    raise Interrupted(message, signals[0])

    def _end_if_stalled(self) -> None:
        patience = self.settings.patience
        if patience and self.at.scores_since_peak >= patience and self.at.step < self.total:
            log.info("The dev score has stopped improving, so step %d is the last.", self.at.step)
            self.total = self.at.step

    def _due(self, every: int) -> bool:
        return self.at.step % every == 0 or self.at.step == self.total

    def _read_losses(self) -> None:
        named = [
            (step, name, each) for step, values in self._unread for name, each in values.items()
        ]
        numbers = torch.stack([each for _, _, each in named]).tolist() if named else []
        self._unread.clear()
        for (step, name, _), number in zip(named, numbers, strict=True):
            if not math.isfinite(number):
                what = "The gradient" if name == GRADIENT else f"The loss {name!r}"
                advice = DIVERGED if step > 1 else ""
                raise StylekitError(f"{what} became {number} at step {step}.{advice}")
            self.at.unlogged.setdefault(name, []).append(number)

    def _log_losses(self) -> None:
        self._read_losses()
        means = {name: sum(values) / len(values) for name, values in self.at.unlogged.items()}
        self.at.unlogged = {}
        self._write(
            gradient_norm=means.pop(GRADIENT, 0.0),
            losses=means,
            statistics=self.learner.model.statistics(),
            learning_rate=self.learner.learning_rate(self.at.step),
        )

    def _score(self) -> None:
        self._read_losses()
        model = self.learner.model
        weights = own = snapshot(model.state_dict())
        if self.settings.average > 1:
            self.recent = [*self.recent, own][-self.settings.average :]
            model.load_state_dict(weights := _mean(self.recent))
        scores = self.dev.measure()
        if weights is not own:
            model.load_state_dict(own)
        score, best = scores[self.dev.metric], self.at.best_score
        better = best is None or (score >= best if self.dev.higher_is_better else score <= best)
        if better or self.settings.keep == "last":
            self.at.best_step, self.at.best_score = self.at.step, score
            self.best = weights
        peak = self.at.peak
        if peak is None or (score > peak if self.dev.higher_is_better else score < peak):
            self.at.peak, self.at.scores_since_peak = score, 0
        else:
            self.at.scores_since_peak += 1
        self._write(dev=scores)

    def _write(self, **values: Any) -> None:
        line = {"step": self.at.step, **values}
        with self.folder.log.open("ab") as file:
            file.write(json.dumps(line).encode() + b"\n")
            self.at.log_size = file.tell()
        self.monitor.record(line)

    def _save(self) -> None:
        self._read_losses()  # so that weights which have diverged never replace sound ones
        groups = {"best": self.best} | {f"recent/{n}": each for n, each in enumerate(self.recent)}
        kept = {f"{key}/{name}": each for key in groups for name, each in groups[key].items()}
        write_tensors(
            self.folder.checkpoint, self.learner.state() | kept, json.dumps(asdict(self.at))
        )


def follow(assemble: Callable[[], Assembly], team: Team) -> None:
    """The part of each process but the leader, until the leader has finished the whole run."""
    if team.hear() == FINISHED:
        return
    assembly = assemble()  # after the leader, which has filled the caches
    if (checkpoint := assembly.folder.checkpoint).exists():
        assembly.learner.restore(read_tensors(checkpoint)[0], checkpoint)
    assembly.learner.join(team)
    with held_signals():  # the leader decides when to stop, and its last step needs this process
        while (step := team.hear()) != FINISHED:
            assembly.take_step(step)


def _mean(weights: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    return {
        name: torch.stack([each[name] for each in weights]).mean(0)
        if last.is_floating_point()
        else last
        for name, last in weights[-1].items()
    }
