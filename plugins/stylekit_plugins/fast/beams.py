"""`State.select`, without copying the source's states when every row keeps its sentence."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from torch import Tensor

import stylekit


@dataclass(frozen=True)
class SourceState(stylekit.State):
    """A decoder state that does not copy the encoded source when a beam is reordered.

    At most steps a beam only reorders each sentence's hypotheses, which share their source.
    """

    source: Any  # the encoding
    sentences: Tensor | None = field(default=None, kw_only=True)  # [B], each row's sentence

    def keeps_sources(self, rows: Tensor) -> bool:
        """Say whether every row would still hold the same sentence after selecting `rows`."""
        sentences = self.sentences
        # A GPU would lose more by stopping to look.
        return sentences is not None and rows.is_cpu and sentences[rows].equal(sentences)

    def select(self, rows: Tensor) -> Self:
        if self.keeps_sources(rows):
            rest = stylekit.State.select(replace(self, source=None), rows)
            return replace(rest, source=self.source)
        selected = super().select(rows)
        return replace(selected, sentences=rows) if self.sentences is None else selected
