"""Encoded text: many sentences end to end in arrays, and a few padded into tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from stylekit.data.vocabulary import PAD, UNKNOWN
from stylekit.hardware import send


@dataclass(frozen=True)
class Sentences:
    """B padded sentences, each ending with END.

    A word outside the vocabulary has the id V + i, where i is its first position in the source
    sentence, so that a model can copy it. A target's word that is in neither is UNKNOWN.
    """

    ids: Tensor  # [B,S]
    tags: Tensor  # [B,S]

    @property
    def mask(self) -> Tensor:
        """[B,S], true on real tokens."""
        return self.ids != PAD

    def to(self, device: torch.device) -> "Sentences":
        return Sentences(send(self.ids, device), send(self.tags, device))


@dataclass(frozen=True)
class EncodedTexts:
    """Sentence i is `ids[starts[i]:starts[i + 1]]`. The id V + j stands for `rare[j]`."""

    ids: np.ndarray
    tags: np.ndarray
    starts: np.ndarray
    words: int  # V
    rare: Sequence[str]

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        return self.ids[self.starts[index] : self.starts[index + 1]]

    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    def sentences(self, rows: np.ndarray) -> Sentences:
        return self.pairs(rows, rows)[0]

    def pairs(
        self,
        sources: np.ndarray,
        targets: np.ndarray,
        hidden: np.ndarray | None = None,
        width: int = 0,
    ) -> tuple[Sentences, Sentences]:
        """Pads sources and targets to at least `width`, and gives rare words their own ids.

        hidden [B,V] marks words that a row is to treat as rare, if its source has them.
        """
        source, source_tags = self._pad(sources, width)
        target, target_tags = self._pad(targets, width)
        rare = source >= self.words
        if hidden is not None:
            rare |= np.take_along_axis(hidden, np.where(rare, PAD, source), axis=1)

        def renumber(ids: np.ndarray) -> Tensor:
            same = (ids[:, :, None] == source[:, None, :]) & rare[:, None, :]  # [B,T,S]
            known = np.where(ids < self.words, ids, UNKNOWN)
            return torch.from_numpy(np.where(same.any(2), self.words + same.argmax(2), known))

        return (
            Sentences(renumber(source), torch.from_numpy(source_tags)),
            Sentences(renumber(target), torch.from_numpy(target_tags)),
        )

    def _pad(self, rows: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        starts, ends = self.starts[rows, None], self.starts[rows + 1, None]
        positions = starts + np.arange((ends - starts).max(initial=width))
        real = positions < ends
        positions = np.where(real, positions, 0)
        ids, tags = (np.where(real, flat[positions], PAD) for flat in (self.ids, self.tags))
        return ids.astype(np.int64), tags.astype(np.int64)
