"""The words that a rewrite may add to its source's: those that training targets add to theirs."""

import numpy as np

from stylekit.data.batches import TrainingData
from stylekit.data.sentences import EncodedTexts
from stylekit.data.vocabulary import RESERVED

MOST_MISSED = 0.02  # of the tokens of new targets
DOUBT = 400  # misses added to those counted, so that a small corpus is never trusted
CHUNK = 20_000  # pairs


def shortlist(data: TrainingData) -> list[int] | None:
    """None if new targets would often need other words.

    The words that are added just once show how often that would be (Good 1953).
    """
    counts, tokens = _added(data), data.texts.lengths()[data.pairs[:, 1]].sum()
    trusted = (counts == 1).sum() + DOUBT <= MOST_MISSED * tokens
    return np.flatnonzero(counts).tolist() if trusted else None


def extended(inherited: list[int] | None, data: TrainingData) -> list[int] | None:
    """For a run that starts from another, and may still write what that one learnt."""
    return inherited and sorted({*inherited, *np.flatnonzero(_added(data)).tolist()})


def _added(data: TrainingData) -> np.ndarray:
    """[V], how many targets add each word. With no answers, any word of a target style counts."""
    texts, size = data.texts, data.texts.words
    counts, pairs = np.zeros(size, dtype=int), data.pairs[~data.alone]
    for first in range(0, len(pairs), CHUNK):
        sources, targets = (_keys(texts, rows) for rows in pairs[first : first + CHUNK].T)
        counts += np.bincount(np.setdiff1d(targets, sources) % size, minlength=size)
    if data.alone.any():
        wanted = np.isin(data.styles, data.target_styles).repeat(texts.lengths())
        counts += np.bincount(texts.ids[wanted], minlength=size)[:size]
    counts[:RESERVED] = 0
    return counts


def _keys(texts: EncodedTexts, rows: np.ndarray) -> np.ndarray:
    """A number for each known word of each row: its place in `rows` times V, plus its id."""
    ids = np.concatenate([texts[row] for row in rows])
    places = np.arange(len(rows)).repeat(texts.starts[rows + 1] - texts.starts[rows])
    return (places * texts.words + ids)[ids < texts.words]
