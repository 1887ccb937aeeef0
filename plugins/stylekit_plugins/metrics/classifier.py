"""Judging by a pretrained classifier: of style, or of grammar."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import stylekit
from stylekit.hub import judged_whole, load_judge, require_extra, signed, window_of


class ClassifierMetric(stylekit.Metric):
    """The share of outputs that get the label that `wanted` names."""

    costly = True

    def __init__(self, model: str | Path) -> None:
        require_extra()
        self.name = model

    def wanted(self, style: str) -> str:
        raise NotImplementedError

    def prepare(self, corpus: stylekit.Corpus | None) -> None:
        from transformers import pipeline

        self.judge = judge = load_judge(self.name, "AutoModelForSequenceClassification")
        self.labels: list[str] = list(judge.model.config.id2label.values())
        self.classify = pipeline(
            "text-classification", judge.model, tokenizer=judge.tokenizer, device=judge.model.device
        )
        self.reading = judge.tokenizer, window_of(judge.tokenizer, judge.model.config)

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        label = self.labels.index(self.wanted(task.direction.target))
        verdicts = judged_whole(outputs, *self.reading, self._probabilities).argmax(1)
        return 100.0 * (verdicts == label) * [bool(output.strip()) for output in outputs]

    def signature(self, task: stylekit.Task) -> str:
        label = self.wanted(task.direction.target)
        return f"judge:{self.judge.signature}|label:{label}{signed(task.sources, *self.reading)}"

    def judges(self) -> set[str]:
        return {self.judge.weights}

    def checked(self, label: str, advice: str = "") -> str:
        """The classifier's own spelling of a label."""
        for own in self.labels:
            if own.casefold() == label.casefold():
                return own
        raise stylekit.StylekitError(
            f"{self.name} has no label {label!r}. {advice}{stylekit.choices(label, self.labels)}"
        )

    def _probabilities(self, texts: list[str]) -> np.ndarray:
        """[N,K], in the order of the labels."""
        found = self.classify(texts, top_k=None, batch_size=16, truncation=True)
        named = [{each["label"]: each["score"] for each in scores} for scores in found]
        return np.array([[scores[label] for label in self.labels] for scores in named])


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
