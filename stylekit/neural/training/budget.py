"""How many steps a run takes."""

import math
from itertools import pairwise

import numpy as np

from stylekit.data.batches import Batches, TrainingData
from stylekit.recipe.settings import TrainSettings

STEPS_PER_ROOT = 130
FEWEST_STEPS = 200
SAMPLE = 2000  # pairs
UNPAIRED_SHARE = 0.5  # with no targets, the share that cannot be copied is not known


def planned_steps(settings: TrainSettings, batches: Batches) -> int:
    """The recipe's budget, or else one by the data."""
    if settings.max_steps is not None:
        return settings.max_steps
    per_epoch = batches.per_epoch / settings.accumulate
    if settings.epochs:
        return math.ceil(settings.epochs * per_epoch)
    data, share = batches.data, UNPAIRED_SHARE
    if data.paired:
        alone = data.alone.mean()
        share = alone * UNPAIRED_SHARE + (1 - alone) * _new_share(data)
    return steps_by_data(per_epoch, share, settings.max_epochs)


def steps_by_data(per_epoch: float, share: float, max_epochs: float) -> int:
    """The root of the batches in an epoch, times the share of the targets that cannot be copied.

    So a small corpus gets many epochs, a vast one less than one, and distant styles more than near.
    """
    steps = STEPS_PER_ROOT * math.sqrt(per_epoch) * share
    return max(FEWEST_STEPS, 100 * round(min(steps, max_epochs * per_epoch) / 100))


def _new_share(data: TrainingData) -> float:
    """Of the targets' word pairs, those that their sources lack."""
    texts, pairs = data.texts, data.pairs[~data.alone]
    new = total = 0
    for source, target in pairs[np.linspace(0, len(pairs) - 1, SAMPLE, dtype=int)].tolist():
        copyable = set(pairwise(texts[source].tolist()))
        wanted = list(pairwise(texts[target].tolist()))
        new, total = new + sum(pair not in copyable for pair in wanted), total + len(wanted)
    return new / total
