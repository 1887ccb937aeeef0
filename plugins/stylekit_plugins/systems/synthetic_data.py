"""Synthetic data: training text that one system writes for another."""

import logging
import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

import stylekit

GROUP = 256  # sentences that a run which is cut off may lose
IN_A_DRY_RUN = 8
Rewrite = Callable[[Sequence[str], stylekit.Style], list[str]]
log = logging.getLogger("stylekit")


def subsample(texts: Sequence[str], size: int | None, training: stylekit.Training) -> list[str]:
    """Subsample at most `size` distinct texts, evenly spaced. A dry run takes only a few."""
    texts = list(dict.fromkeys(texts))
    limit = IN_A_DRY_RUN if training.dry_run else size or len(texts)
    count = min(len(texts), limit)
    if count < len(texts) and not training.dry_run:
        log.info(f"Using {count:,} of {len(texts):,} sentences, by system.size.")
    return [texts[index * len(texts) // count] for index in range(count)]


class SyntheticWriter:
    """Has a system write synthetic data, and saves it in groups so that a run can be resumed.

    Args:
        rewrite: The system's function that rewrites texts in a style.
        statistics: Returns the system's running counts, such as the tokens that it has used.
        seed: The run's seed, from which each group's seed is derived.
    """

    def __init__(
        self, rewrite: Rewrite, statistics: Callable[[], dict[str, float]], seed: int
    ) -> None:
        self.rewrite = rewrite
        self.statistics = statistics
        self.seed = seed
        self.earlier = Counter[str]()  # what the statistics grew by before the run was cut off

    def __call__(
        self, texts: Sequence[str], to: str, name: str, training: stylekit.Training
    ) -> list[str | None]:
        """Rewrite texts, reusing any groups that the training folder already holds.

        Args:
            texts: The sources.
            to: The name of the target style.
            name: Names this set of texts in its files and in the progress bar.
            training: The training run, whose folder keeps the files.

        Returns:
            A line for each text, or None where the system gave no rewrite.
        """
        outputs: list[str | None] = []
        progress = stylekit.Progress(f"Writing training text ({name})", len(texts))
        for first in range(0, len(texts), GROUP):
            group = texts[first : first + GROUP]
            file = training.folder / f"{name}.{first}.json"
            if file.exists():
                self.earlier.update(stylekit.read_json(file)["statistics"])
            else:
                stylekit.write_json(file, self._written(group, to, self.seed + first))
            outputs += stylekit.read_json(file)["lines"]
            progress.advance(len(group))
        return outputs

    def _written(self, texts: Sequence[str], to: str, seed: int) -> dict[str, Any]:
        for seed_with in (random.seed, np.random.seed, torch.manual_seed):
            seed_with(seed % 2**32)  # as it would be had the run never been cut off
        before = self.statistics()
        pairs = zip(texts, self.rewrite(texts, stylekit.Style(to)), strict=True)
        grown = {name: value - before.get(name, 0) for name, value in self.statistics().items()}
        return {"lines": [_line(output) for _, output in pairs], "statistics": grown}


def _line(output: str) -> str | None:
    if isinstance(output, stylekit.NoRewrite):
        return None
    return " ".join(output.strip().splitlines()) or None
