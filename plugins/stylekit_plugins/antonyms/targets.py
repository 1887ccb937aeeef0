"""A temporary target for each sentence of a batch."""

import hashlib
import logging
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
SAMPLE, SHOWN = 500, 3  # sentences tried before training, and those shown
log = logging.getLogger("stylekit")


class TemporaryTargets:
    """`listed` is the user's antonyms. Without them, they are mined from the training text."""

    def __init__(self, data: stylekit.TrainingData, listed: list[list[str]] | None) -> None:
        self.data, self.listed = data, listed is not None
        pairs = known_pairs(listed or [], data)
        ngrams = [self._ngrams(style) for style in range(len(data.corpus.styles))]
        directions = np.stack([data.styles[data.pairs[:, 0]], data.target_styles], axis=1)
        self.swappers, self.found = {}, False  # whether any sentence has antonyms to swap
        for before, after in np.unique(directions[data.alone], axis=0).tolist():
            counted = ngrams[before], ngrams[after]
            antonyms = directed(pairs, *counted) if listed else _mined(*counted)
            self.swappers[before, after] = Swapper(*counted, antonyms)
            rows = np.flatnonzero((directions == (before, after)).all(1) & data.alone)
            self.found |= self._report(rows[:: len(rows) // SAMPLE + 1], before, after)
        self.codes = lru_cache(1 << 19)(self._codes)

    def of(self, batch: stylekit.Batch) -> Tensor:
        """ids [B,T]. A sentence that has no target gets only padding."""
        source, rows = batch.source.ids, [self.codes(row) for row in batch.rows.tolist()]
        # One of two or three widths, because a CPU compiles kernels for each shape.
        width = source.size(1) + -(-max(0, max(map(len, rows)) - source.size(1)) // 4) * 4
        codes = torch.tensor([[*row, *[PAD] * (width - len(row))] for row in rows])
        codes = codes.to(source.device, non_blocking=True)
        return torch.where(codes < 0, source.gather(1, (~codes).clamp_min(0)), codes)

    def _codes(self, pair: int) -> Phrase:
        """A target's ids, with ~i for the source's token i, whose id depends on the batch."""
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
        return sentence, (swapper.every_swap if self.listed else swapper.fewest_swaps)(sentence)

    def _sentence(self, row: int) -> Phrase:
        words = self.data.texts.words
        return tuple(i if i < words else UNKNOWN for i in self.data.texts[row][:-1].tolist())

    def _ngrams(self, style: int) -> NGrams:
        rows = np.flatnonzero(self.data.styles == style)
        stride = self.data.texts.lengths()[rows].sum() // MOST_TOKENS + 1
        return NGrams([self._sentence(row) for row in rows[::stride]])

    def _report(self, pairs: np.ndarray, before: int, after: int) -> bool:
        """Shows what becomes of these sentences, since only a reader can tell if it makes sense."""
        swapped = [(old, new) for old, new in map(self._swapped, pairs) if new is not None]
        share = len(swapped) / len(pairs)
        source, target = (self.data.corpus.styles[style] for style in (before, after))
        message = f"Antonyms turn {share:.0%} of the {source!r} sentences into {target!r} targets."
        log.log(logging.INFO if share > 0.2 else logging.WARNING, message)
        for example in swapped[:: len(swapped) // SHOWN + 1]:
            log.info("  %s  ->  %s", *map(self._spelt, example))
        return bool(swapped)

    def _spelt(self, ids: Phrase) -> str:
        return " ".join("?" if i == UNKNOWN else self.data.vocabulary[i].strip() for i in ids)


def _mined(source: NGrams, target: NGrams) -> Antonyms:
    def entries() -> list[object]:
        log.info("Mining antonyms.")
        return [[phrase, [*found.items()]] for phrase, found in mine(source, target).items()]

    key = [hashlib.sha256(np.array(each.tokens).data).hexdigest() for each in (source, target)]
    return {
        tuple(phrase): {tuple(antonym): likeness for antonym, likeness in found}
        for phrase, found in stylekit.cached("antonyms", [VERSION, key], entries)
    }
