"""The training set, and the batch that each step gets from it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from stylekit.data.corpus import Corpus
from stylekit.data.sentences import EncodedTexts, Sentences
from stylekit.data.vocabulary import RESERVED, Vocabulary
from stylekit.hardware import send

WIDTH_RATIO = 1.1  # between one batch width and the next


@dataclass(frozen=True)
class TrainingData:
    """What a model or a loss may prepare itself from. It holds no dev or test text."""

    corpus: Corpus
    vocabulary: Vocabulary
    texts: EncodedTexts  # N sentences
    styles: np.ndarray  # [N], each sentence's index into corpus.styles
    pairs: np.ndarray  # [P,2], the source's and the target's index into texts
    target_styles: np.ndarray  # [P]
    split: Callable[[str], list[str]]  # the tokenizer's
    bare: np.ndarray | None = None  # [N], each text without its controls, if sources have some

    @property
    def alone(self) -> np.ndarray:
        """[P]. A sentence with no answer is its own partner, once for each style to write it in."""
        return self.pairs[:, 0] == self.pairs[:, 1]

    @property
    def paired(self) -> bool:
        """Whether any sentence has an answer."""
        return not self.alone.all()


@dataclass(frozen=True)
class Batch:
    source: Sentences
    target: Sentences | None  # None if these sentences have no answers
    source_style: Tensor  # [B]
    target_style: Tensor  # [B]
    rows: np.ndarray  # [B], each one's index into TrainingData.pairs
    bare: Sentences | None = None  # the sources without their controls, if they have some

    def to(self, device: torch.device) -> "Batch":
        return Batch(
            self.source.to(device),
            self.target and self.target.to(device),
            send(self.source_style, device),
            send(self.target_style, device),
            self.rows,
            self.bare and self.bare.to(device),
        )


class Batches:
    """A batch is a function of the seed and the step alone, so resuming needs no saved position."""

    def __init__(
        self,
        data: TrainingData,
        seed: int,
        tokens: int,
        size: int | None = None,
        unknown_rate: float = 0.0,
        unknown_count: float = 0.0,
    ) -> None:
        self.data, self.seed, self.unknown_rate = data, seed, unknown_rate
        counts = np.bincount(data.texts.ids, minlength=data.texts.words)[: data.texts.words]
        self.rarity = unknown_count / (unknown_count + counts.clip(1))  # [V]
        self.lengths = _round_up(data.texts.lengths()[data.pairs].max(1))
        # Pairs of like length go together, so little is padding. Only the order among equals
        # changes between epochs, so the cuts between batches are found once. Sentences with no
        # answer come last, in batches of their own.
        self.cuts, self._alone = [0], data.alone
        paired = int((~self._alone).sum())
        in_order = self.lengths[np.lexsort((self.lengths, self._alone))]
        for index, length in enumerate(in_order.tolist()):
            rows = index - self.cuts[-1]
            full = rows == size if size else (rows + 1) * length > tokens
            if rows and (full or index == paired):
                self.cuts.append(index)
        self.cuts.append(len(self.lengths))
        self._epoch = -1

    @property
    def per_epoch(self) -> int:
        return len(self.cuts) - 1

    def at(self, step: int) -> Batch:
        """The batch for a step, counting from 1."""
        epoch, position = divmod(step - 1, self.per_epoch)
        if epoch != self._epoch:
            random = np.random.default_rng([self.seed, 0, epoch])
            ties = random.random(len(self.lengths))
            self._by_length = np.lexsort((ties, self.lengths, self._alone))
            self._order, self._epoch = random.permutation(self.per_epoch), epoch
        cut = self._order[position]
        rows = self._by_length[self.cuts[cut] : self.cuts[cut + 1]]
        sources, targets = self.data.pairs[rows].T
        hidden, width = self._hidden(step, len(rows)), self.lengths[rows[-1]]
        source, target = self.data.texts.pairs(sources, targets, hidden, width)
        styles = torch.from_numpy(
            np.stack([self.data.styles[sources], self.data.target_styles[rows]])
        )
        bare = None
        if self.data.bare is not None:
            bare = self.data.texts.pairs(sources, self.data.bare[sources], hidden, width)[1]
        answer = None if self._alone[rows[0]] else target
        return Batch(source, answer, styles[0], styles[1], rows, bare)

    def _hidden(self, step: int, rows: int) -> np.ndarray | None:
        """[B,V]: words to pass off as unknown, which teaches a model to carry such words over.

        By `unknown_rate`, most rows lose almost none and a few lose most, as a line in another
        script would. By `unknown_count`, rare words go (Kiperwasser and Goldberg 2016): in a small
        corpus that is most words, which stops a model from learning its sentences by heart.
        """
        if not (self.unknown_rate or self.rarity.any()):
            return None
        random = np.random.default_rng([self.seed, 1, step])
        rates = random.random((rows, 1)) ** (1 / (self.unknown_rate or 1e-9) - 1)  # of that mean
        hidden = random.random(len(self.rarity)) < rates
        hidden |= random.random(hidden.shape, dtype=np.float32) < self.rarity
        hidden[:, :RESERVED] = False
        return hidden


def _round_up(lengths: np.ndarray) -> np.ndarray:
    """To one of a few widths. A CPU compiles and keeps kernels for each shape that it meets."""
    widths = [2]
    while widths[-1] < lengths.max():
        widths.append(max(widths[-1] + 2, round(widths[-1] * WIDTH_RATIO)))
    return np.array(widths)[np.searchsorted(widths, lengths)]
