"""Finding the training examples that are most like a sentence."""

import json
import zlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

import stylekit

MOST = 50_000  # examples of each style
Shown = tuple[str | None, str]  # a source, if the data has pairs, and a text in the target style


class Examples(nn.Module):
    """The training text, kept with the weights so that a run folder needs no dataset."""

    def __init__(self, styles: int) -> None:
        super().__init__()
        self.keep([str(style) for style in range(styles)], [[] for _ in range(styles)])

    def keep(self, names: Sequence[str], by_style: Sequence[Sequence[Shown]]) -> None:
        self.names, self.by_style = names, by_style
        self.indexes: dict[int, tuple[Any, Any]] = {}

    def prepare(self, data: stylekit.TrainingData) -> None:
        by_style: list[list[Shown]] = []
        for style in data.corpus.styles:
            rows = [row.texts for row in data.corpus.train if style in row.texts]
            pairs = [(row[other], row[style]) for row in rows for other in row if other != style]
            shown: list[Shown] = [*pairs] or [(None, row[style]) for row in rows]
            by_style.append(shown[:: len(shown) // MOST + 1])
        self.keep(list(data.corpus.styles), by_style)

    def nearest(self, text: str, style: int, count: int) -> list[Shown]:
        """By the cosine of TF-IDF vectors of letter 3-grams, which suit any script. Best last."""
        from sklearn.feature_extraction.text import TfidfVectorizer

        if not (count and (shown := self.by_style[style])):
            return []
        if style not in self.indexes:
            vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), sublinear_tf=True)
            vectors = vectorizer.fit_transform(source or target for source, target in shown)
            self.indexes[style] = vectorizer, vectors.T.tocsr()
        vectorizer, vectors = self.indexes[style]
        alike = (vectorizer.transform([text]) @ vectors).toarray()[0]
        return [shown[row] for row in alike.argsort(kind="stable")[-count:]]

    def get_extra_state(self) -> Tensor:
        packed = zlib.compress(json.dumps([self.names, self.by_style]).encode(), level=1)
        return torch.frombuffer(bytearray(packed), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        self.keep(*json.loads(zlib.decompress(state.numpy().tobytes())))
