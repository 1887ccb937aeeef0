"""The contract for metrics, which score a system's outputs.

A metric works in two stages: it computes statistics for each sentence, and then totals them.
Confidence intervals and paired tests only total resampled rows, so they work for every metric.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from stylekit.data.corpus import Corpus, Task

_record: ContextVar["list[Metric] | None"] = ContextVar("record", default=None)


class Metric(ABC):
    """Scores outputs on a scale from 0 to 100.

    A subclass is built as `Metric(*, options)`. Its constructor must load nothing.
    """

    needs_references: bool = False  # whether it can score only a test set that has references
    costly: bool = False  # whether a recipe's `judge_sample` limits the sentences that it reads
    # None for a metric that describes the output, where neither end is the better.
    higher_is_better: bool | None = True

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        """Note each new metric, so that a run knows which ones its system has built."""
        metric = super().__new__(cls)
        record = _record.get()
        if record is not None:
            record.append(metric)
        return metric

    @abstractmethod
    def statistics(self, task: Task, outputs: Sequence[str]) -> np.ndarray:
        """Return a row of statistics for each of the N outputs, as [N] or [N,K].

        Args:
            task: The sources and references that the outputs belong to.
            outputs: One rewrite for each source. A failed one is empty, and must earn nothing. If
                the score is the mean of [N] and ranks, stylekit gives that row the worst score.
        """

    def total(self, statistics: np.ndarray) -> float:
        """Return the score of any selection of rows from `statistics`. The default is the mean."""
        return float(statistics.mean())

    def sentence(self, row: np.ndarray) -> float:
        """Return one sentence's score from its row of statistics. The report sorts by it."""
        return self.total(row[None])

    def prepare(self, corpus: Corpus | None) -> None:  # noqa: B027
        """Load or train whatever the metric needs. The corpus, if given, has no test split."""

    def signature(self, task: Task) -> str:
        """Describe everything that two scores must share to be comparable.

        If the result is empty, as it is by default, the metric's options serve as its signature.
        """
        return ""

    def judges(self) -> set[str]:
        """Identify the models or code that produce this metric's scores, after `prepare`.

        A metric cannot rank a system if it shares a judge with a loss, a filter, a reward or a
        reranker. The default is this class, and the judges of any metric among its attributes.
        """
        judges = {f"{type(self).__module__}.{type(self).__qualname__}"}
        for attribute in vars(self).values():
            if isinstance(attribute, Metric):
                judges |= attribute.judges()
        return judges

    def note(self) -> str:
        """Return what a reader needs to interpret the score, such as a classifier's accuracy."""
        return ""

    @staticmethod
    def from_function(function: Callable[[str, str], float]) -> type["Metric"]:
        """Make a metric of `function(source, output)`, which scores one sentence.

        The metric is the mean of those scores, in which True counts as 100. Higher is better,
        unless the function has an attribute `higher_is_better` that says otherwise.
        """
        from stylekit.contracts.function_metric import metric_of

        return metric_of(function)


@contextmanager
def recording_metrics(record: list[Metric]) -> Iterator[None]:
    """Add each metric that is built within the context to `record`, and to no outer one."""
    token = _record.set(record)
    try:
        yield
    finally:
        _record.reset(token)
