"""Metrics that choose among a system's candidates, and may then not judge the choice."""

from collections.abc import Mapping, Sequence

import numpy as np

from stylekit.contracts.metric import Metric
from stylekit.contracts.system import Candidate
from stylekit.data.corpus import Direction, Task
from stylekit.errors import StylekitError
from stylekit.evaluation.scoring import Scorer
from stylekit.recipe.settings import RerankSettings
from stylekit.registry import Part


class Reranker(Scorer):
    def __init__(self, tables: Mapping[str, tuple[Part[Metric], RerankSettings]]) -> None:
        super().__init__({name: part for name, (part, _) in tables.items()})
        self.weights = {}
        for name, metric in self.metrics.items():
            if metric.needs_references:
                raise StylekitError(f"rerank.{name}: It reads the references, so it cannot rerank.")
            sign = -1 if metric.higher_is_better is False else 1
            self.weights[name] = sign * tables[name][1].weight

    def __call__(self, to: str, sources: Sequence[str], rewrites: Sequence[str]) -> np.ndarray:
        """[N]. A weight is the worth, in log-probability, of 100 points of its metric."""
        task = Task(Direction("", to), sources, [()] * len(sources))
        totals = np.zeros(len(sources))
        for name, weight in self.weights.items():
            totals += weight / 100 * self.sentences(name, task, rewrites)
        return totals

    def choose(
        self, to: str, sources: Sequence[str], candidates: Sequence[Sequence[Candidate]]
    ) -> list[str]:
        """The best of each source's rewrites, by its own score and the rerankers'."""
        counts = list(map(len, candidates))
        rewrites, scores = zip(*(one for each in candidates for one in each), strict=True)
        repeated = [text for text, n in zip(sources, counts, strict=True) for _ in range(n)]
        totals = np.split(self(to, repeated, rewrites) + scores, np.cumsum(counts)[:-1])
        return [each[int(own.argmax())].text for each, own in zip(candidates, totals, strict=True)]

    def check_apart_from(self, scorer: Scorer) -> None:
        """Both must be prepared."""
        for name, metric in self.metrics.items():
            for other, judge in scorer.metrics.items():
                if metric.judges() & judge.judges():
                    raise StylekitError(
                        f"rerank.{name} and metrics.{other} have the same judge, which would score "
                        "its own choices. Rerank with another, or set one of them to false."
                    )
