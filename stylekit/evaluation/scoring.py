"""Scoring a system's outputs, and the copy of its inputs beside them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stylekit.contracts.metric import Metric
from stylekit.data.corpus import Task
from stylekit.errors import StylekitError
from stylekit.hardware import forked_random_state
from stylekit.registry import Part


@dataclass(frozen=True)
class Score:
    score: float
    signature: str


class Scorer:
    """A recipe's metrics, built once."""

    def __init__(self, parts: Mapping[str, Part[Metric]]) -> None:
        self.parts = parts
        self.metrics = {name: part() for name, part in parts.items()}

    def usable(self, task: Task) -> list[str]:
        """The metrics that have what they need."""
        metrics = self.metrics.items()
        return [
            name for name, metric in metrics if task.has_references or not metric.needs_references
        ]

    def scores(self, task: Task, outputs: Sequence[str]) -> dict[str, Score]:
        return {name: self.score(name, task, outputs) for name in self.usable(task)}

    def score(self, name: str, task: Task, outputs: Sequence[str]) -> Score:
        metric, part = self.metrics[name], self.parts[name]
        with forked_random_state():
            statistics = np.asarray(metric.statistics(task, outputs))
        if statistics.shape[:1] != (len(outputs),):
            raise StylekitError(f"{part.label} must give a row of statistics for each output.")
        total = float(metric.total(statistics))
        if not math.isfinite(total):
            raise StylekitError(f"{part.label} gave the score {total}.")
        options = "|".join(f"{key}:{value}" for key, value in part.options.items())
        return Score(total, metric.signature(task) or options or name)
