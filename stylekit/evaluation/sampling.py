"""Scoring a costly metric on a fixed sample of each test set."""

from collections.abc import Sequence

import numpy as np

from stylekit.contracts.metric import Metric
from stylekit.data.corpus import Corpus, Task


class Sampled(Metric):
    """Wraps a metric so that it reads at most `size` sentences of a test set.

    Every sentence still has a row of statistics, so that tests between systems stay paired.
    """

    def __init__(self, metric: Metric, size: int) -> None:
        self.metric = metric
        self.size = size
        self.needs_references = metric.needs_references
        self.higher_is_better = metric.higher_is_better

    def statistics(self, task: Task, outputs: Sequence[str]) -> np.ndarray:
        """Return the metric's rows for the sampled sentences, and rows of NaN for the others."""
        kept = task.sample_rows(self.size)
        judged = np.asarray(self.metric.statistics(task.only(kept), [outputs[i] for i in kept]))
        rows = np.full((len(outputs), *judged.shape[1:]), np.nan)
        rows[kept] = judged
        return rows

    def total(self, statistics: np.ndarray) -> float:
        """Return the metric's score of those rows that were sampled, or NaN if none was."""
        skipped = np.isnan(statistics).reshape(len(statistics), -1).all(1)
        return np.nan if skipped.all() else self.metric.total(statistics[~skipped])

    def sentence(self, row: np.ndarray) -> float:
        """Return one sentence's score, or NaN if it was not sampled."""
        return np.nan if np.isnan(row).all() else self.metric.sentence(row)

    def prepare(self, corpus: Corpus | None) -> None:
        """Prepare the wrapped metric."""
        self.metric.prepare(corpus)

    def signature(self, task: Task) -> str:
        """Return the wrapped metric's signature for the sample."""
        return self.metric.signature(task.sampled(self.size))

    def judges(self) -> set[str]:
        """Return the wrapped metric's judges."""
        return self.metric.judges()

    def note(self) -> str:
        """Return the wrapped metric's note."""
        return self.metric.note()
