"""A metric plugin for stylekit."""

from collections.abc import Sequence

import numpy as np

import stylekit


@stylekit.metrics.register("starter")
class Starter(stylekit.Metric):
    """The percentage of outputs that equal a reference."""

    needs_references = True
    higher_is_better = True

    # Each parameter after the * is a key of the metric's table, and shows in its signature.
    def __init__(self, *, lowercase: bool = False) -> None:
        self.fold = str.lower if lowercase else str

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        """Return a row for each output. The score is their mean, unless you define `total`."""
        pairs = zip(outputs, task.references, strict=True)
        return 100.0 * np.array([self.fold(text) in map(self.fold, right) for text, right in pairs])
