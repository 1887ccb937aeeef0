"""A costly metric, on a fixed sample of each test set."""

from collections.abc import Sequence

import numpy as np

from stylekit.contracts.metric import Metric
from stylekit.data.corpus import Corpus, Task


class Sampled(Metric):
    """Every sentence still has a row, of NaN if it is not judged, so tests stay paired."""

    def __init__(self, metric: Metric, size: int) -> None:
        self.metric, self.size = metric, size
        self.needs_references = metric.needs_references
        self.higher_is_better = metric.higher_is_better

    def statistics(self, task: Task, outputs: Sequence[str]) -> np.ndarray:
        kept = task.sample_rows(self.size)
        judged = np.asarray(self.metric.statistics(task.only(kept), [outputs[i] for i in kept]))
        rows = np.full((len(outputs), *judged.shape[1:]), np.nan)
        rows[kept] = judged
        return rows

    def total(self, statistics: np.ndarray) -> float:
        skipped = np.isnan(statistics).reshape(len(statistics), -1).all(1)
        return self.metric.total(statistics[~skipped])

    def sentence(self, row: np.ndarray) -> float:
        return np.nan if np.isnan(row).all() else self.metric.sentence(row)

    def prepare(self, corpus: Corpus | None) -> None:
        self.metric.prepare(corpus)

    def signature(self, task: Task) -> str:
        return self.metric.signature(task.sampled(self.size))

    def judges(self) -> set[str]:
        return self.metric.judges()

    def note(self) -> str:
        return self.metric.note()
