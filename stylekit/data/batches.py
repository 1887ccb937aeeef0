"""The encoded training set, and its division into a batch for each training step."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from stylekit.data.corpus import Corpus
from stylekit.data.sentences import EncodedTexts, Sentences
from stylekit.data.vocabulary import RESERVED, Vocabulary
from stylekit.hardware import send

WIDTH_RATIO = 1.1  # the ratio between one padded batch width and the next
MOST_REPEATS = 10  # of a batch of pairs, in an epoch


@dataclass(frozen=True)
class TrainingData:
    """The training split as N encoded sentences and P source-target pairs of them.

    Models and losses prepare themselves from it. It holds no dev or test text.
    """

    corpus: Corpus  # the same data as text
    vocabulary: Vocabulary  # the tokens that the ids in `texts` stand for
    texts: EncodedTexts  # the N sentences, of every style
    styles: np.ndarray  # [N], each sentence's index into corpus.styles
    pairs: np.ndarray  # [P,2], the source's and the target's index into texts
    target_styles: np.ndarray  # [P], each pair's target style, as an index into corpus.styles
    split: Callable[[str], list[str]]  # the tokenizer's function from text to tokens
    # [N], the index of each text without its control prefix, or None if there are no controls.
    bare: np.ndarray | None = None
    # [N], the corpus's example that each text is from, or None if no two are from the same one.
    origins: np.ndarray | None = None

    @property
    def alone(self) -> np.ndarray:
        """A mask [P] that is true for unpaired sentences, which have no reference.

        Such a sentence is paired with itself, once for each style that it is to be rewritten in.
        """
        return self.pairs[:, 0] == self.pairs[:, 1]

    @property
    def paired(self) -> bool:
        """Whether any sentence has a reference."""
        return not self.alone.all()


@dataclass(frozen=True)
class Batch:
    """The B examples of one training step."""

    source: Sentences  # the sentences to rewrite
    target: Sentences | None  # their references, or None if they are unpaired
    source_style: Tensor  # [B], the index of each source's style
    target_style: Tensor  # [B], the index of the style to rewrite it in
    rows: np.ndarray  # [B], each example's index into TrainingData.pairs
    bare: Sentences | None = None  # the sources without their control prefix, if they have one

    def to(self, device: torch.device) -> "Batch":
        """Return the batch with its tensors on `device`."""
        return Batch(
            self.source.to(device),
            self.target and self.target.to(device),
            send(self.source_style, device),
            send(self.target_style, device),
            self.rows,
            self.bare and self.bare.to(device),
        )


class Batches:
    """Gives each training step a batch of pairs of similar length.

    A batch depends only on the seed and the step, so resuming needs no saved position.

    Args:
        data: The training set.
        seed: The seed of the shuffling and of word dropout.
        tokens: The most padded tokens on either side of a batch.
        size: The number of pairs in a batch. If it is given, it replaces `tokens`.
        unknown_rate: The mean share of words that word dropout treats as unknown.
        unknown_count: The constant α by which a word seen n times is also treated as unknown, with
            probability α / (α + n).
        repeat_pairs: Whether pairs that are outnumbered by unpaired sentences come several times in
            an epoch, so that they get about half of the steps.
    """

    def __init__(
        self,
        data: TrainingData,
        seed: int,
        tokens: int,
        size: int | None = None,
        unknown_rate: float = 0.0,
        unknown_count: float = 0.0,
        repeat_pairs: bool = False,
    ) -> None:
        self.data = data
        self.seed = seed
        self.unknown_rate = unknown_rate
        counts = np.bincount(data.texts.ids, minlength=data.texts.words)[: data.texts.words]
        self.rarity = unknown_count / (unknown_count + counts.clip(1))  # [V]
        self.lengths = _round_up(data.texts.lengths()[data.pairs].max(1))
        # Pairs of similar length go together, so that there is little padding. Only the order among
        # equal lengths changes between epochs, so the cuts between batches are found once.
        # Unpaired sentences come last, in batches of their own.
        self.cuts = [0]
        self._unpaired = data.alone
        first_unpaired = int((~self._unpaired).sum())
        sorted_lengths = self.lengths[np.lexsort((self.lengths, self._unpaired))]
        for index, length in enumerate(sorted_lengths.tolist()):
            rows = index - self.cuts[-1]
            full = rows == size if size else (rows + 1) * length > tokens
            if rows and (full or index == first_unpaired):
                self.cuts.append(index)
        self.cuts.append(len(self.lengths))
        paired = self.cuts.index(first_unpaired)  # the number of batches of pairs
        unpaired = len(self.cuts) - 1 - paired
        repeats = min(MOST_REPEATS, unpaired // paired) if repeat_pairs and paired else 1
        # Each batch of an epoch, as an index into `cuts`.
        self._batches = [*range(paired + unpaired), *[*range(paired)] * (repeats - 1)]
        self._epoch = -1

    @property
    def per_epoch(self) -> int:
        """The number of batches in one pass over the data."""
        return len(self._batches)

    def at(self, step: int) -> Batch:
        """Return the batch for a step, counting from 1."""
        epoch, position = divmod(step - 1, self.per_epoch)
        if epoch != self._epoch:
            random = np.random.default_rng([self.seed, 0, epoch])
            tie_breaks = random.random(len(self.lengths))
            self._by_length = np.lexsort((tie_breaks, self.lengths, self._unpaired))
            self._order = random.permutation(self._batches)
            self._epoch = epoch
        cut = self._order[position]
        rows = self._by_length[self.cuts[cut] : self.cuts[cut + 1]]
        sources, targets = self.data.pairs[rows].T
        dropped = self._dropped_words(step, len(rows))
        width = self.lengths[rows[-1]]
        source, target = self.data.texts.pairs(sources, targets, dropped, width)
        styles = torch.from_numpy(
            np.stack([self.data.styles[sources], self.data.target_styles[rows]])
        )
        without_prefix = None
        if self.data.bare is not None:
            without_prefix = self.data.texts.pairs(
                sources, self.data.bare[sources], dropped, width
            )[1]
        reference = None if self._unpaired[rows[0]] else target
        return Batch(source, reference, styles[0], styles[1], rows, without_prefix)

    def _dropped_words(self, step: int, rows: int) -> np.ndarray | None:
        """Choose the words [B,V] to treat as unknown, which teaches a model to copy such words.

        By `unknown_rate`, most rows lose almost no words and a few lose most, as a line in another
        script would. By `unknown_count`, rare words are dropped (Kiperwasser and Goldberg 2016). In
        a small corpus that is most words, which stops a model from memorising its sentences.
        """
        if not (self.unknown_rate or self.rarity.any()):
            return None
        random = np.random.default_rng([self.seed, 1, step])
        # Each row gets a rate of its own. This power makes their mean `unknown_rate`.
        rates = random.random((rows, 1)) ** (1 / (self.unknown_rate or 1e-9) - 1)
        dropped = random.random(len(self.rarity)) < rates
        dropped |= random.random(dropped.shape, dtype=np.float32) < self.rarity
        dropped[:, :RESERVED] = False
        return dropped


def _round_up(lengths: np.ndarray) -> np.ndarray:
    """Round lengths up to one of a few widths, since a CPU compiles a kernel for each shape."""
    widths = [2]
    while widths[-1] < lengths.max():
        widths.append(max(widths[-1] + 2, round(widths[-1] * WIDTH_RATIO)))
    return np.array(widths)[np.searchsorted(widths, lengths)]
