"""The joint score of Krishna, Wieting and Iyyer (2020)."""

from collections.abc import Sequence

import numpy as np

import stylekit
from stylekit import Metric, Part


class Joint(Metric):
    """The mean over sentences of accuracy × similarity × fluency.

    Taken per sentence, it gives nothing for copying half the inputs and garbling the rest. Its
    judges are not the paper's, so it is not comparable with the figures there.

    Paper: Krishna, Wieting and Iyyer (2020), https://arxiv.org/abs/2010.05700

    Options:
        accuracy: The metric that judges the style.
        similarity: The metric that judges the meaning.
        fluency: The metric that judges the form, such as `fluency` or `acceptability`. If it is
            off, the form is not judged.
    """

    def __init__(
        self,
        *,
        accuracy: Part[Metric] = Part(stylekit.metrics, "accuracy"),
        similarity: Part[Metric] = Part(stylekit.metrics, "similarity"),
        fluency: Part[Metric] | None = Part(stylekit.metrics, "fluency"),
    ) -> None:
        self.factors = [(part, part()) for part in (accuracy, similarity, fluency) if part]
        self.needs_references = any(metric.needs_references for _, metric in self.factors)
        self.costly = any(metric.costly for _, metric in self.factors)
        for part, metric in self.factors:
            if metric.higher_is_better is False:
                raise stylekit.StylekitError(f"In a joint score, {part.name!r} cannot be a factor.")

    def prepare(self, corpus: stylekit.Corpus | None) -> None:
        for _, metric in self.factors:
            metric.prepare(corpus)

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        scores = [
            stylekit.sentence_scores(metric, task, outputs, part.label)
            for part, metric in self.factors
        ]
        return 100 * (np.array(scores) / 100).prod(0)

    def total(self, statistics: np.ndarray) -> float:
        """Take the mean of the sentences that every factor could judge."""
        judged = statistics[~np.isnan(statistics)]
        return float(judged.mean()) if len(judged) else np.nan

    def signature(self, task: stylekit.Task) -> str:
        return "|".join(
            f"{part.name}|{metric.signature(task) or dict(part.options)}"
            for part, metric in self.factors
        )

    def judges(self) -> set[str]:
        return {judge for _, metric in self.factors for judge in metric.judges()}

    def note(self) -> str:
        return " ".join(filter(None, (metric.note() for _, metric in self.factors)))
