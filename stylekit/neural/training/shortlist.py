"""The vocabulary shortlist: the words that a rewrite may use besides those of its source.

They are the words that training targets add to their own sources. Search is faster when it need
score no others.
"""

import numpy as np

from stylekit.data.batches import TrainingData
from stylekit.data.sentences import EncodedTexts
from stylekit.data.vocabulary import RESERVED

MOST_MISSED = 0.02  # the greatest share of new targets' tokens that a shortlist may miss
EXTRA_MISSES = 400  # added to the misses that are counted, so a small corpus is never trusted
CHUNK = 20_000  # pairs that are counted at a time


def shortlist(data: TrainingData) -> list[int] | None:
    """Return the shortlist's token ids, or None if new targets would often need other words.

    How often they would is estimated from the words that are added just once (Good 1953).
    """
    counts = _added(data)
    target_tokens = data.texts.lengths()[data.pairs[:, 1]].sum()
    trusted = (counts == 1).sum() + EXTRA_MISSES <= MOST_MISSED * target_tokens
    return np.flatnonzero(counts).tolist() if trusted else None


def extended(inherited: list[int] | None, data: TrainingData) -> list[int] | None:
    """Add this data's words to the shortlist of the run that training starts from.

    The model can then still write what the earlier run learnt. If that had no shortlist, neither
    does this.
    """
    return inherited and sorted({*inherited, *np.flatnonzero(_added(data)).tolist()})


def _added(data: TrainingData) -> np.ndarray:
    """Count the targets that add each word to their source [V].

    If some sentences are unpaired, every word in the text of a target style counts too.
    """
    texts = data.texts
    size = texts.words
    counts = np.zeros(size, dtype=int)
    pairs = data.pairs[~data.alone]
    for first in range(0, len(pairs), CHUNK):
        sources, targets = (_keys(texts, rows) for rows in pairs[first : first + CHUNK].T)
        counts += np.bincount(np.setdiff1d(targets, sources) % size, minlength=size)
    if data.alone.any():
        in_target_style = np.isin(data.styles, data.target_styles).repeat(texts.lengths())
        counts += np.bincount(texts.ids[in_target_style], minlength=size)[:size]
    counts[:RESERVED] = 0
    return counts


def _keys(texts: EncodedTexts, rows: np.ndarray) -> np.ndarray:
    """Encode each in-vocabulary token of these sentences as (position in `rows`) * V + id.

    One set difference of such keys then finds the added words of many pairs at once.
    """
    ids = np.concatenate([texts[row] for row in rows])
    positions = np.arange(len(rows)).repeat(texts.starts[rows + 1] - texts.starts[rows])
    return (positions * texts.words + ids)[ids < texts.words]
