"""Judging by a pretrained classifier: of style, or of grammar."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import stylekit
from stylekit.hub import judged_whole, load_judge, require_extra, signed, window_of


class ClassifierMetric(stylekit.Metric):
    """The base of the metrics that count the outputs to which a classifier gives some label."""

    costly = True

    def __init__(self, model: str | Path) -> None:
        require_extra()
        self.name = model

    def wanted(self, style: str) -> str:
        """Return the label that a good output in this target style should get."""
        raise NotImplementedError

    def prepare(self, corpus: stylekit.Corpus | None) -> None:
        from transformers import pipeline

        judge = load_judge(self.name, "AutoModelForSequenceClassification")
        self.judge = judge
        self.labels: list[str] = list(judge.model.config.id2label.values())
        self.classify = pipeline(
            "text-classification", judge.model, tokenizer=judge.tokenizer, device=judge.model.device
        )
        self.window = window_of(judge.tokenizer, judge.model.config)

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        label = self.labels.index(self.wanted(task.direction.target))
        probabilities = judged_whole(
            outputs, self.judge.tokenizer, self.window, self._probabilities
        )
        return (
            100.0
            * (probabilities.argmax(1) == label)
            * [bool(output.strip()) for output in outputs]
        )

    def signature(self, task: stylekit.Task) -> str:
        label = self.wanted(task.direction.target)
        parts = signed(task.sources, self.judge.tokenizer, self.window)
        return f"judge:{self.judge.signature}|label:{label}{parts}"

    def judges(self) -> set[str]:
        return {self.judge.weights}

    def checked(self, label: str, advice: str = "") -> str:
        """Return the classifier's own spelling of a label, or raise an error with the advice."""
        for known in self.labels:
            if known.casefold() == label.casefold():
                return known
        raise stylekit.StylekitError(
            f"{self.name} has no label {label!r}. {advice}{stylekit.choices(label, self.labels)}"
        )

    def _probabilities(self, texts: list[str]) -> np.ndarray:
        """Return each text's probability of each of the K labels [N,K]."""
        results = self.classify(texts, top_k=None, batch_size=16, truncation=True)
        by_label = [{entry["label"]: entry["score"] for entry in scores} for scores in results]
        return np.array([[scores[label] for label in self.labels] for scores in by_label])


class Classifier(ClassifierMetric):
    """The share of outputs that a pretrained classifier puts in the target style.

    A long text is judged in parts, whose probabilities are averaged. An empty output counts as
    wrong.

    Options:
        model: A text classifier: a Hugging Face name or a folder.
        labels: Each style's label, where it is not the style's name: { kind = "POSITIVE" }.
    """

    def __init__(self, *, model: str | Path, labels: dict[str, str] | None = None) -> None:
        super().__init__(model)
        self.by_style = labels or {}

    def wanted(self, style: str) -> str:
        return self.checked(self.by_style.get(style, style), "Give each style's in `labels`. ")


class Acceptability(ClassifierMetric):
    """The share of outputs that a pretrained classifier finds grammatical.

    It is meant for a classifier that was trained on CoLA, the Corpus of Linguistic Acceptability.
    An empty output counts as wrong.

    Paper: Warstadt et al. (2019), for CoLA, https://arxiv.org/abs/1805.12471

    Options:
        model: A text classifier: a Hugging Face name or a folder.
        label: Its label for an acceptable sentence.
    """

    def __init__(self, *, model: str | Path, label: str = "LABEL_1") -> None:
        super().__init__(model)
        self.label = label

    def prepare(self, corpus: stylekit.Corpus | None) -> None:
        super().prepare(corpus)
        self.checked(self.label)

    def wanted(self, style: str) -> str:
        return self.checked(self.label)
