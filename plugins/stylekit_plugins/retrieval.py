"""Finding the examples that are most like a sentence, to show in a prompt."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import stylekit

MOST = 50_000  # examples of each style
Shown = tuple[str | None, str]  # a source, if the data has pairs, and a text in the target style


def examples_of(corpus: stylekit.Corpus, style: str) -> list[Shown]:
    """The training pairs that lead to the style, or else its sentences."""
    rows = [(row.texts, answers[0]) for row in corpus.train if (answers := row.answers(style))]
    pairs = [(texts[other], answer) for texts, answer in rows for other in texts if other != style]
    shown: list[Shown] = [*pairs] or [(None, answer) for _, answer in rows]
    return shown[:: len(shown) // MOST + 1]


def check_styles(by_style: Mapping[str, Any], styles: Sequence[str], key: str) -> None:
    if unknown := sorted(by_style.keys() - styles):
        raise stylekit.StylekitError(
            f"{key}: The data has no style {unknown[0]!r}. {stylekit.choices(unknown[0], styles)}"
        )


class Retriever:
    """By the cosine of TF-IDF vectors of letter 3-grams, which suit any script."""

    def __init__(self, shown: Sequence[Shown]) -> None:
        self.shown = shown

    def nearest(self, text: str, count: int) -> list[Shown]:
        """Best last."""
        if not (count and self.shown):
            return []
        vectorizer, vectors = self._index
        alike = (vectorizer.transform([text]) @ vectors).toarray()[0]
        return [self.shown[row] for row in alike.argsort(kind="stable")[-count:]]

    @cached_property
    def _index(self) -> tuple[Any, Any]:
        from sklearn.feature_extraction.text import TfidfVectorizer

        vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), sublinear_tf=True)
        vectors = vectorizer.fit_transform(source or target for source, target in self.shown)
        return vectorizer, vectors.T.tocsr()
