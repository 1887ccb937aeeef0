"""PINC: how much of the source's wording a rewrite has changed."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

import stylekit

ORDERS = (1, 2, 3, 4)


def ngrams(words: Sequence[str], order: int) -> list[tuple[str, ...]]:
    return [tuple(words[i : i + order]) for i in range(len(words) - order + 1)]


class Pinc(stylekit.Metric):
    """The paper's PINC: the share of the source's distinct 1- to 4-grams that the output lacks."""

    higher_is_better = None

    def __init__(self, *, lowercase: bool = False) -> None:
        self.lowercase = lowercase

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        return np.array([self.pinc(*pair) for pair in zip(outputs, task.sources, strict=True)])

    def signature(self, task: stylekit.Task) -> str:
        return f"case:{'lc' if self.lowercase else 'mixed'}|tok:none"

    def pinc(self, rewrite: str, source: str) -> float:
        new, old = (
            (text.lower() if self.lowercase else text).split() for text in (rewrite, source)
        )
        kept = [
            len(wanted.intersection(ngrams(new, order))) / len(wanted)
            for order in ORDERS
            if (wanted := set(ngrams(old, order)))  # a short source has no long n-grams
        ]
        return 100 * (1 - fmean(kept)) if kept else 0.0


class RelativePinc(Pinc):
    """The output's PINC less the references'. At 0 it changes as much as people did."""

    needs_references = True

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        expected = [
            fmean(self.pinc(reference, source) for reference in references)
            for source, references in zip(task.sources, task.references, strict=True)
        ]
        return super().statistics(task, outputs) - expected
