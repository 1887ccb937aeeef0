"""A temporary target for each sentence of a batch."""

import hashlib
import logging
import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

import stylekit
from stylekit import END, PAD, UNKNOWN
from stylekit_plugins.antonyms.listed import directed, known_pairs
from stylekit_plugins.antonyms.mining import VERSION, Antonyms, mine
from stylekit_plugins.antonyms.ngrams import NGrams, Phrase
from stylekit_plugins.antonyms.swapping import Swapper

MOST_TOKENS = 2_000_000  # of a style, to count phrases in
SAMPLE = 500  # sentences that are tried before training
FEW = 0.2  # a share of sentences with targets, under which antonyms do not suit the styles
SHOWN = 3  # how many of those are shown in the log
log = logging.getLogger("stylekit")


class TemporaryTargets:
    """Makes a training target for each unpaired sentence, by swapping words for their antonyms.

    Args:
        data: The training data.
        listed: The user's pairs of antonyms. With None, antonyms are mined from the training text.
    """

    def __init__(self, data: stylekit.TrainingData, listed: list[list[str]] | None) -> None:
        self.data = data
        self.listed = listed is not None
        pairs = known_pairs(listed or [], data)
        ngrams = [self._ngrams(style) for style in range(len(data.corpus.styles))]
        directions = np.stack([data.styles[data.pairs[:, 0]], data.target_styles], axis=1)
        self.swappers = {}
        self.share = 0.0  # of the sentences that get a target, in the direction where most do
        for source, target in np.unique(directions[data.alone], axis=0).tolist():
            counted = ngrams[source], ngrams[target]
            antonyms = directed(pairs, *counted) if listed else _mined(*counted)
            self.swappers[source, target] = Swapper(*counted, antonyms)
            rows = np.flatnonzero((directions == (source, target)).all(1) & data.alone)
            share = self._report(rows[:: len(rows) // SAMPLE + 1], source, target)
            self.share = max(self.share, share)
        self.codes = lru_cache(1 << 19)(self._codes)

    def of(self, batch: stylekit.Batch) -> Tensor:
        """Return a batch's target ids [B,T]. A sentence with no target gets only padding."""
        source = batch.source.ids
        rows = [self.codes(row) for row in batch.rows.tolist()]
        # One of two or three widths, because a CPU compiles kernels for each shape.
        excess = max(0, max(map(len, rows)) - source.size(1))
        width = source.size(1) + 4 * math.ceil(excess / 4)
        codes = torch.tensor([[*row, *[PAD] * (width - len(row))] for row in rows])
        codes = codes.to(source.device, non_blocking=True)
        return torch.where(codes < 0, source.gather(1, (~codes).clamp_min(0)), codes)

    def _codes(self, pair: int) -> Phrase:
        """Return a target's ids, with ~i for source token i, whose id depends on the batch."""
        sentence, target = self._swapped(pair)
        if target is None:
            return ()
        rare = (i for i, token in enumerate(sentence) if token == UNKNOWN)
        places = {token: ~i for i, token in enumerate(sentence)}
        return (*(~next(rare) if t == UNKNOWN else places.get(t, t) for t in target), END)

    def _swapped(self, pair: int) -> tuple[Phrase, Phrase | None]:
        row = self.data.pairs[pair, 0]
        swapper = self.swappers[self.data.styles[row], self.data.target_styles[pair]]
        sentence = self._sentence(row)
        swap = swapper.every_swap if self.listed else swapper.fewest_swaps
        return sentence, swap(sentence)

    def _sentence(self, row: int) -> Phrase:
        words = self.data.texts.words
        return tuple(i if i < words else UNKNOWN for i in self.data.texts[row][:-1].tolist())

    def _ngrams(self, style: int) -> NGrams:
        rows = np.flatnonzero(self.data.styles == style)
        stride = self.data.texts.lengths()[rows].sum() // MOST_TOKENS + 1
        return NGrams([self._sentence(row) for row in rows[::stride]])

    def _report(self, pairs: np.ndarray, source_style: int, target_style: int) -> float:
        """Log a few targets for the user to check, and return the share of `pairs` with one."""
        swapped = [(old, new) for old, new in map(self._swapped, pairs) if new is not None]
        share = len(swapped) / len(pairs)
        source, target = (self.data.corpus.styles[style] for style in (source_style, target_style))
        message = f"Antonyms turn {share:.0%} of the {source!r} sentences into {target!r} targets."
        log.log(logging.INFO if share > FEW else logging.WARNING, message)
        for example in swapped[:: len(swapped) // SHOWN + 1]:
            log.info("  %s  ->  %s", *map(self._as_text, example))
        return share

    def _as_text(self, ids: Phrase) -> str:
        return " ".join("?" if i == UNKNOWN else self.data.vocabulary[i].strip() for i in ids)


def _mined(source: NGrams, target: NGrams) -> Antonyms:
    def entries() -> list[object]:
        log.info("Mining antonyms.")
        return [[phrase, [*antonyms.items()]] for phrase, antonyms in mine(source, target).items()]

    key = [hashlib.sha256(np.array(ngrams.tokens).data).hexdigest() for ngrams in (source, target)]
    return {
        tuple(phrase): {tuple(antonym): likeness for antonym, likeness in antonyms}
        for phrase, antonyms in stylekit.cached("antonyms", [VERSION, key], entries)
    }
