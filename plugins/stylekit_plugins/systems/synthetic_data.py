"""Synthetic data: training text that one system writes for another."""

import logging
import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

import stylekit

GROUP = 256  # sentences that a run which is cut off may lose
FIRST_FEW = 8  # sentences that are written first, for the user to read. A dry run has no more
Rewrite = Callable[[Sequence[str], stylekit.Style], list[str]]
log = logging.getLogger("stylekit")


class Source(NamedTuple):
    """A sentence to rewrite, with its row's values of the corpus's controls."""

    text: str
    controls: Mapping[str, Sequence[str]]
    own_style: str = ""

    def style(self, name: str) -> stylekit.Style:
        """Return the style of this name, with the sentence's controls and its own style."""
        return stylekit.Style(name, controls=self.controls, source=self.own_style)


def sources_in(
    rows: Sequence[stylekit.Example], style: str, controls: Sequence[str]
) -> list[Source]:
    """Return the rows' sentences in one style. One that recurs is kept once for each control."""
    distinct = {}
    for row in rows:
        if style in row.texts:
            values = {name: row.columns.get(name, ()) for name in controls}
            source = Source(row.texts[style], values, style)
            distinct[source.text, source.style(style).prefix] = source
    return list(distinct.values())


def subsample(sources: list[Source], size: int | None, training: stylekit.Training) -> list[Source]:
    """Subsample at most `size` sources, evenly spaced. A dry run takes only a few."""
    limit = FIRST_FEW if training.dry_run else size or len(sources)
    count = min(len(sources), limit)
    if count < len(sources) and not training.dry_run:
        log.info(f"Using {count:,} of {len(sources):,} sentences, by system.size.")
    return [sources[index * len(sources) // count] for index in range(count)]


def rows_by_controls(styles: Sequence[stylekit.Style]) -> list[list[int]]:
    """Group the indexes of the styles that have the same controls, since a system takes one."""
    groups: dict[str, list[int]] = {}
    for row, style in enumerate(styles):
        groups.setdefault(style.prefix, []).append(row)
    return list(groups.values())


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
        self.counted: set[str] = set()  # the files whose statistics are not to be added again

    def __call__(
        self, sources: Sequence[Source], to: str, name: str, training: stylekit.Training
    ) -> list[str | None]:
        """Rewrite sources, reusing any groups that the training folder already holds.

        Args:
            sources: The sentences, each with its own controls.
            to: The name of the target style.
            name: Names this set of texts in its files and in the progress bar.
            training: The training run, whose folder keeps the files.

        Returns:
            A line for each source, or None where the system gave no rewrite.
        """
        outputs: list[str | None] = []
        progress = stylekit.Progress(f"Writing training text ({name})", len(sources))
        if any(source.controls for source in sources):
            name += ".controlled"  # text that was written without them must not be taken up
        while len(outputs) < len(sources):
            first = len(outputs)
            file = stylekit.fitted_name(f"{name}.{first}.json")
            # The folder is asked for late, so that a system which fails at once leaves no run.
            if training.resumed and (training.folder / file).exists():
                written = stylekit.read_json(training.folder / file)
                if file not in self.counted:
                    self.earlier.update(written["statistics"])
                progress.advance(len(written["lines"]))
            else:
                end = (first // GROUP + 1) * GROUP if first else min(FIRST_FEW, GROUP)
                group = sources[first:end]
                with progress.part(len(group)):
                    written = self._written(group, to, self.seed + first)
                stylekit.write_json(training.folder / file, written)
            self.counted.add(file)
            outputs += written["lines"]
        return outputs[: len(sources)]  # a stored group may go on beyond them

    def _written(self, sources: Sequence[Source], to: str, seed: int) -> dict[str, Any]:
        for seed_with in (random.seed, np.random.seed, torch.manual_seed):
            seed_with(seed % 2**32)  # as it would be had the run never been cut off
        before = self.statistics()
        styles = [source.style(to) for source in sources]
        lines: list[str | None] = [None] * len(sources)
        reasons = Counter[str]()
        for rows in rows_by_controls(styles):
            outputs = self.rewrite([sources[row].text for row in rows], styles[rows[0]])
            for row, output in zip(rows, outputs, strict=True):
                lines[row] = " ".join(output.strip().splitlines()) or None
                if isinstance(output, stylekit.NoRewrite):
                    reasons[output.reason] += 1
        if reasons:
            listed = ", ".join(f"{count} {reason}" for reason, count in reasons.most_common())
            log.info(f"No rewrite for {reasons.total()} of {len(sources)} sentences: {listed}.")
        grown = {name: value - before.get(name, 0) for name, value in self.statistics().items()}
        return {"lines": lines, "statistics": {name: grown[name] for name in grown if grown[name]}}
