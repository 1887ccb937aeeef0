"""A metric works in two stages: statistics for each sentence, and then their total."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from stylekit.data.corpus import Task


class Metric(ABC):
    """Built as `Metric(*, options)`. Scores run from 0 to 100."""

    needs_references: bool = False
    # None for a metric that describes the output, where neither end is the better.
    higher_is_better: bool | None = True

    @abstractmethod
    def statistics(self, task: Task, outputs: Sequence[str]) -> np.ndarray:
        """[N] or [N,K]: a row for each of the N outputs."""

    def total(self, statistics: np.ndarray) -> float:
        """The score of any selection of those rows. By default, their mean."""
        return float(statistics.mean())

    def signature(self, task: Task) -> str:
        """Everything that two scores must share to be comparable. By default, the options."""
        return ""
