"""Encoded text: a whole corpus in flat arrays, and a batch of it in padded tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from stylekit.data.vocabulary import PAD, UNKNOWN
from stylekit.hardware import send


@dataclass(frozen=True)
class Sentences:
    """A batch of B padded sentences, each of which ends with END.

    A word outside the vocabulary has the id V + i, where i is its first position in the source
    sentence, so that a model can copy it. A target word that is in neither the vocabulary nor the
    source is UNKNOWN.
    """

    ids: Tensor  # [B,S], the token ids
    tags: Tensor  # [B,S], the id of each token's tag

    @property
    def mask(self) -> Tensor:
        """A mask [B,S] that is true on real tokens and false on padding."""
        return self.ids != PAD

    def to(self, device: torch.device) -> "Sentences":
        """Return the sentences with their tensors on `device`."""
        return Sentences(send(self.ids, device), send(self.tags, device))


@dataclass(frozen=True)
class EncodedTexts:
    """N sentences, stored end to end. Sentence i is `ids[starts[i]:starts[i + 1]]`."""

    ids: np.ndarray  # the token ids of every sentence, each ending with END
    tags: np.ndarray  # the id of each token's tag
    starts: np.ndarray  # [N+1], where each sentence starts, and then where the last one ends
    words: int  # V, the size of the vocabulary
    rare: Sequence[str]  # the tokens outside the vocabulary: the id V + j stands for `rare[j]`

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        return self.ids[self.starts[index] : self.starts[index + 1]]

    def lengths(self) -> np.ndarray:
        """Return each sentence's length in tokens [N], including END."""
        return np.diff(self.starts)

    def sentences(self, rows: np.ndarray) -> Sentences:
        """Return the sentences at the indices `rows` [B] as a padded batch of sources."""
        return self.pairs(rows, rows)[0]

    def pairs(
        self,
        sources: np.ndarray,
        targets: np.ndarray,
        hidden: np.ndarray | None = None,
        width: int = 0,
    ) -> tuple[Sentences, Sentences]:
        """Return padded batches of sources and targets, with rare words numbered for copying.

        Args:
            sources: The index of each source sentence [B].
            targets: The index of each target sentence [B].
            hidden: A mask [B,V] of words that each row treats as rare, if its source has them.
            width: The least width to pad to.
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
        starts = self.starts[rows, None]
        ends = self.starts[rows + 1, None]
        positions = starts + np.arange((ends - starts).max(initial=width))
        real = positions < ends
        positions = np.where(real, positions, 0)
        ids = np.where(real, self.ids[positions], PAD)
        tags = np.where(real, self.tags[positions], PAD)
        return ids.astype(np.int64), tags.astype(np.int64)
