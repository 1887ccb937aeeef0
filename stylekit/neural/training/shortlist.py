"""The words that a rewrite may add to its source's: those of the training targets."""

import numpy as np

from stylekit.data.batches import TrainingData
from stylekit.data.vocabulary import RESERVED

MOST_MISSED = 0.005  # of the tokens of new targets
DOUBT = 100  # misses added to those counted, so that a small corpus is never trusted


def shortlist(data: TrainingData) -> list[int] | None:
    """None if new targets would often need other words.

    A word that occurs just once in the whole text shows how often that is (Good 1953).
    """
    counts = _target_counts(data)
    everywhere = np.bincount(data.texts.ids, minlength=len(counts))[: len(counts)]
    missed = counts[everywhere == 1].sum() + DOUBT
    return np.flatnonzero(counts).tolist() if missed <= MOST_MISSED * counts.sum() else None


def extended(inherited: list[int] | None, data: TrainingData) -> list[int] | None:
    """For a run that starts from another, and may still write what that one learnt."""
    return inherited and sorted({*inherited, *np.flatnonzero(_target_counts(data)).tolist()})


def _target_counts(data: TrainingData) -> np.ndarray:
    """[V]. With no answers, the targets are the texts of a target style."""
    texts = data.texts
    is_target = np.zeros(len(texts), dtype=bool)
    is_target[data.pairs[:, 1]] = True
    if data.alone.any():
        is_target |= np.isin(data.styles, data.target_styles)
    counts = np.bincount(texts.ids[is_target.repeat(texts.lengths())], minlength=texts.words)
    counts[:RESERVED] = 0
    return counts[: texts.words]
