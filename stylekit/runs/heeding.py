"""Whether a model heeds the style that it is asked for.

A score cannot tell. With two styles the source alone says which is wanted, so a model that ignores
the request can score as well as one that obeys it.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

from stylekit.data.corpus import Task
from stylekit.decoding.rewriter import Rewriter
from stylekit.decoding.strength import AS_TRAINED
from stylekit.evaluation.scoring import Evaluation, pooled
from stylekit.recipe.settings import SearchSettings

SENTENCES = 100
HARDLY = 10.0  # percent

log = logging.getLogger(__name__)


def heeds_style(
    rewriter: Rewriter, dev: Sequence[Task], targets: Sequence[str], search: SearchSettings
) -> float:
    """The percentage of dev sentences whose greedy rewrites into two styles differ."""
    sources = pooled(dev).thinned(SENTENCES).sources
    greedy = replace(search, beam=1, sample=False, strength=AS_TRAINED)
    rewriter, differing = replace(rewriter, rerank=None), 0
    for index, target in enumerate(targets):  # each style meets its neighbour, on a share of them
        lines = sources[index :: len(targets)]
        rewrites = (rewriter.rewrite(lines, to, greedy) for to in (target, targets[index - 1]))
        differing += sum(first != second for first, second in zip(*rewrites, strict=True))
    return 100 * differing / len(sources)


def with_heeding(evaluation: Evaluation, percent: float) -> Evaluation:
    """Adds a note, and warns, if the model hardly heeds the style."""
    if percent >= HARDLY:
        return evaluation
    note = (
        "The model hardly heeds the style asked for: "
        f"its output depends on it for {percent:.0f}% of dev sentences."
    )
    log.warning("%s", note)
    return replace(evaluation, notes={**evaluation.notes, "heeding": note})
