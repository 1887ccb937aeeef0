"""Style accuracy, by a logistic regression on word 1- and 2-grams."""

import hashlib
import json
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import regex

import stylekit

VERSION = 1  # of the features and the training, for the cache and the signature
MOST_SENTENCES = 200_000  # of each style
TOKEN = regex.compile(rf"[\w--{stylekit.UNSPACED}]+|\S", regex.V1)


def features(text: str) -> list[str]:
    """Return a text's distinct features: lower-cased words and bigrams, and words as written.

    The last are included because case can be the style.
    """
    tokens = TOKEN.findall(text)
    words = [token.lower() for token in tokens]
    return list(dict.fromkeys([*words, *map(" ".join, pairwise(words)), *tokens]))


class Accuracy(stylekit.Metric):
    """The share of outputs that a classifier, trained on the training text, puts in the target.

    The classifier is a logistic regression on word 1- and 2-grams, and is cached. Its own accuracy
    on the dev text is shown with the score. An empty output counts as wrong.
    """

    def prepare(self, corpus: stylekit.Corpus | None) -> None:
        if corpus is None:
            raise stylekit.StylekitError(
                "Style accuracy needs text to train a classifier. Add --dataset RECIPE --to STYLE."
            )
        corpus.check_training_text("Style accuracy")
        self.styles = sorted(corpus.styles)
        texts = [corpus.texts("train", style) for style in self.styles]
        texts = [sorted(sentences)[:: len(sentences) // MOST_SENTENCES + 1] for sentences in texts]
        self.identity = hashlib.sha256(json.dumps([self.styles, texts]).encode()).hexdigest()
        model = stylekit.cached("classifiers", [VERSION, self.identity], lambda: _train(texts))
        self.rows = {feature: row for row, feature in enumerate(model["features"])}
        self.weights = np.array(model["weights"])
        self.bias = np.array(model["bias"])
        self.dev = [
            self.classify(text) == style
            for style in self.styles
            for text in corpus.texts("dev", style)
        ]

    def classify(self, text: str) -> str | None:
        """Return the style that the classifier gives a text, or None if the text is empty."""
        rows = [self.rows[feature] for feature in features(text) if feature in self.rows]
        scores = self.weights[rows].sum(0) + self.bias
        return self.styles[scores.argmax()] if text.strip() else None

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        target = task.direction.target
        if target and target not in self.styles:  # a style given by description has no name
            raise stylekit.StylekitError(f"Style accuracy's classifier has not learnt {target!r}.")
        return 100.0 * np.array([self.classify(text) == target for text in outputs])

    def signature(self, task: stylekit.Task) -> str:
        return f"to:{task.direction.target}|classifier:logistic-{VERSION}|train:{self.identity[:8]}"

    def judges(self) -> set[str]:
        return {"logistic regression on n-grams"}  # a subclass has the same judge

    def note(self) -> str:
        if not self.dev:
            return "There is no dev text to test the classifier on."
        return f"The classifier is right on {np.mean(self.dev):.1%} of {len(self.dev):,} dev texts."


def _train(texts: Sequence[Sequence[str]]) -> dict[str, Any]:
    """Fit the classifier to the texts of K styles: F features, weights [F,K] and a bias [K]."""
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression

    labels = [label for label, sentences in enumerate(texts) for _ in sentences]
    vectorizer = CountVectorizer(analyzer=features, min_df=2 if len(labels) > 1000 else 1)
    counts = vectorizer.fit_transform(text for sentences in texts for text in sentences)
    # Balanced, so that the style with more text is not the easier one to reach.
    model = LogisticRegression(class_weight="balanced", max_iter=1000).fit(counts, labels)
    weights = model.coef_
    bias = model.intercept_
    if len(texts) == 2:  # scikit-learn then keeps only the second style's row
        weights = np.vstack([-weights, weights])
        bias = np.hstack([-bias, bias])
    names = vectorizer.get_feature_names_out().tolist()
    return {"features": names, "weights": weights.T.round(6).tolist(), "bias": bias.tolist()}
