"""A metric works in two stages: statistics for each sentence, and then their total.

Intervals and paired tests take totals of resampled rows, so they serve every metric.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from stylekit.data.corpus import Corpus, Task


class Metric(ABC):
    """Built as `Metric(*, options)`, which loads nothing. Scores run from 0 to 100."""

    needs_references: bool = False
    costly: bool = False  # if so, a recipe's `judge_sample` limits the sentences that it reads
    # None for a metric that describes the output, where neither end is the better.
    higher_is_better: bool | None = True

    @abstractmethod
    def statistics(self, task: Task, outputs: Sequence[str]) -> np.ndarray:
        """[N] or [N,K]: a row for each of the N outputs. An output may be empty."""

    def total(self, statistics: np.ndarray) -> float:
        """The score of any selection of those rows. By default, their mean."""
        return float(statistics.mean())

    def sentence(self, row: np.ndarray) -> float:
        """One sentence's score, which the report sorts by."""
        return self.total(row[None])

    def prepare(self, corpus: Corpus | None) -> None:  # noqa: B027
        """Loads or trains what it needs. The corpus, if there is one, has no test split."""

    def signature(self, task: Task) -> str:
        """Everything that two scores must share to be comparable. By default, the options."""
        return ""

    def judges(self) -> set[str]:
        """What gives its verdicts, once prepared. No reranker may share one with a metric."""
        return {f"{type(self).__module__}.{type(self).__qualname__}"}

    def note(self) -> str:
        """What a reader needs to judge the score, such as a classifier's own accuracy."""
        return ""
