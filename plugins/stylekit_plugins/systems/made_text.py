"""Training text that one system writes for another."""

import logging
import random
from collections.abc import Callable, Sequence

import numpy as np
import torch

import stylekit

GROUP = 256  # sentences that a run which is cut off may lose
IN_A_DRY_RUN = 8
log = logging.getLogger("stylekit")


def some_of(texts: Sequence[str], size: int | None, training: stylekit.Training) -> list[str]:
    """At most `size` different ones, evenly spaced."""
    texts = list(dict.fromkeys(texts))
    count = min(len(texts), IN_A_DRY_RUN if training.dry_run else size or len(texts))
    if count < len(texts) and not training.dry_run:
        log.info(f"Using {count:,} of {len(texts):,} sentences, by system.size.")
    return [texts[index * len(texts) // count] for index in range(count)]


def rewritten(
    rewrite: Callable[[Sequence[str], stylekit.Style], list[str]],
    texts: Sequence[str],
    to: str,
    name: str,
    training: stylekit.Training,
    seed: int,
) -> list[str | None]:
    """A line for each text, or None where there is no rewrite. They are kept under `name`."""
    outputs: list[str | None] = []
    progress = stylekit.Progress(f"Writing training text ({name})", len(texts))
    for first in range(0, len(texts), GROUP):
        group, file = texts[first : first + GROUP], training.folder / f"{name}.{first}.json"
        if not file.exists():
            for generator in (random.seed, np.random.seed, torch.manual_seed):
                generator((seed + first) % 2**32)  # as it would be had it never been cut off
            found = zip(group, rewrite(group, stylekit.Style(to)), strict=True)
            stylekit.write_json(file, [_line(output) for _, output in found])
        outputs += stylekit.read_json(file)
        progress.advance(len(group))
    return outputs


def _line(output: str) -> str | None:
    if isinstance(output, stylekit.NoRewrite):
        return None
    return " ".join(output.strip().splitlines()) or None
