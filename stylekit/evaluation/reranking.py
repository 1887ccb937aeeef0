"""Metrics that choose among a system's candidates, and may then not judge the choice."""

from collections.abc import Mapping, Sequence

import numpy as np

from stylekit.contracts.metric import Metric
from stylekit.contracts.system import Candidate
from stylekit.data.corpus import Direction, Task
from stylekit.errors import StylekitError
from stylekit.evaluation.scoring import Scorer, sentence_scores
from stylekit.recipe.settings import RerankSettings
from stylekit.registry import Part


def rerank(
    metrics: Sequence[tuple[str, Metric, float]],
    to: str,
    sources: Sequence[str],
    candidates: Sequence[Sequence[Candidate]],
) -> list[list[Candidate]]:
    """Add some metrics' scores to each candidate's own, and sort each source's best first.

    A failed or empty candidate comes after every real one, whatever its score. Of the real
    ones, any that a metric could not judge come last.

    Args:
        metrics: For each prepared metric, a name for errors, the metric, and its weight. The weight
            is what 100 points of the metric are worth, in log-probability.
        to: The name of the target style.
        sources: The texts that were rewritten.
        candidates: The rewrites of each source.
    """
    counts = [len(rewrites) for rewrites in candidates]
    flat = [candidate for rewrites in candidates for candidate in rewrites]
    repeated = [source for source, count in zip(sources, counts, strict=True) for _ in range(count)]
    task = Task(Direction("", to), repeated, [()] * len(repeated))
    texts = [candidate.text for candidate in flat]

    bonus = np.zeros(len(flat))
    for name, metric, weight in metrics:
        sign = -1 if metric.higher_is_better is False else 1
        bonus += sign * weight / 100 * sentence_scores(metric, task, texts, name)
    totals = bonus + [candidate.score for candidate in flat]

    rescored = map(Candidate, texts, totals.tolist())
    by_source = [[next(rescored) for _ in range(count)] for count in counts]
    return [sorted(rewrites, key=_best_first) for rewrites in by_source]


def _best_first(candidate: Candidate) -> tuple[bool, float]:
    has_failed = not candidate.text.strip()  # a `NoRewrite` is empty too
    return has_failed, np.inf if np.isnan(candidate.score) else -candidate.score


class Reranker(Scorer):
    """The metrics of a recipe's [rerank] table, with their weights."""

    def __init__(self, tables: Mapping[str, tuple[Part[Metric], RerankSettings]]) -> None:
        super().__init__({name: part for name, (part, _) in tables.items()})
        self.weighted = []
        for name, (part, settings) in tables.items():
            if self.metrics[name].needs_references:
                raise StylekitError(f"rerank.{name}: It reads the references, so it cannot rerank.")
            self.weighted.append((part.label, self.metrics[name], settings.weight))

    def choose(
        self, to: str, sources: Sequence[str], candidates: Sequence[Sequence[Candidate]]
    ) -> list[str]:
        """Return the best of each source's rewrites, by its own score and the rerankers'."""
        return [rewrites[0].text for rewrites in rerank(self.weighted, to, sources, candidates)]

    def check_apart_from(self, scorer: Scorer) -> None:
        """Refuse a reranker that shares a judge with one of the metrics. Prepare both first."""
        for name, metric in self.metrics.items():
            for other, judge in scorer.metrics.items():
                if metric.judges() & judge.judges():
                    raise StylekitError(
                        f"rerank.{name} and metrics.{other} have the same judge, which would score "
                        "its own choices. Rerank with another, or set one of them to false."
                    )
