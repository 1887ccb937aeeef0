"""How many training steps a corpus needs, when the recipe does not say."""

import math
from itertools import pairwise

import numpy as np

from stylekit.data.batches import TrainingData

STEPS_PER_ROOT = 130
FEWEST_STEPS = 200
SAMPLE = 2000  # pairs
UNPAIRED_SHARE = 0.5  # with no targets, the share that cannot be copied is not known


def novelty(data: TrainingData) -> float:
    """Return the share of the targets that cannot be copied from their sources."""
    if not data.paired:
        return UNPAIRED_SHARE
    unpaired = data.alone.mean()
    return unpaired * UNPAIRED_SHARE + (1 - unpaired) * _new_share(data)


def steps_by_data(per_epoch: float, share: float, max_epochs: float, factor: float) -> int:
    """Return steps in proportion to the root of those in an epoch, and to the data's `novelty`.

    So a small corpus gets many epochs, a vast one less than one, and distant styles more than near.
    """
    steps = factor * STEPS_PER_ROOT * math.sqrt(per_epoch) * share
    return max(FEWEST_STEPS, 100 * round(min(steps, max_epochs * per_epoch) / 100))


def _new_share(data: TrainingData) -> float:
    """The share of the targets' bigrams that their sources lack."""
    texts = data.texts
    pairs = data.pairs[~data.alone]
    new = total = 0
    for source, target in pairs[np.linspace(0, len(pairs) - 1, SAMPLE, dtype=int)].tolist():
        copyable = set(pairwise(texts[source].tolist()))
        wanted = list(pairwise(texts[target].tolist()))
        new += sum(bigram not in copyable for bigram in wanted)
        total += len(wanted)
    return new / total
