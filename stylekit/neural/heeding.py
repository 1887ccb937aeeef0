"""Whether a model heeds the style that it is asked for.

A score cannot tell. With two styles the source alone says which is wanted, so a model that ignores
the request can score as well as one that obeys it.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from statistics import fmean

from stylekit.data.controls import prefix
from stylekit.data.corpus import Task
from stylekit.evaluation.scoring import Evaluation, pooled
from stylekit.neural.decoding.rewriter import Rewriter
from stylekit.neural.decoding.strength import AS_TRAINED
from stylekit.recipe.settings import SearchSettings

SENTENCES = 100
HARDLY = 0.1  # of them
FEWEST = 10  # to warn on

log = logging.getLogger(__name__)


def heeds_style(
    rewriter: Rewriter, dev: Sequence[Task], targets: Sequence[str], search: SearchSettings
) -> list[bool]:
    """For some dev sentences, whether the greedy rewrites into two styles differ."""
    sources = pooled(dev).thinned(SENTENCES).sources
    rewriter = replace(rewriter, prefix=prefix(dev[0].controls_of(0)))
    greedy = replace(search.greedy, strength=AS_TRAINED)
    pairs, differing = [*combinations(targets, 2)], []
    for index, pair in enumerate(pairs[: len(sources)]):  # each pair has a share of the sentences
        lines = sources[index :: len(pairs)]
        rewrites = (rewriter.rewrite(lines, to, greedy, cache_tags=True) for to in pair)
        differing += [first != second for first, second in zip(*rewrites, strict=True)]
    return differing


def with_heeding(evaluation: Evaluation, heeded: Sequence[bool]) -> Evaluation:
    """Adds a note, and warns, if the model hardly heeds the style."""
    if len(heeded) < FEWEST or fmean(heeded) >= HARDLY:
        return evaluation
    note = (
        "The model hardly heeds the style asked for: "
        f"its output depends on it for {sum(heeded)} of {len(heeded)} dev sentences."
    )
    log.warning("%s", note)
    return evaluation.with_note("heeding", note)
